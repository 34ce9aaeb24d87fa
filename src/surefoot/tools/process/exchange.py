"""One run of a program under its warden: what goes in, what comes out, and how it ended."""

from __future__ import annotations

import contextlib
import math
import os
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from surefoot.tools.blocking import stoppable

_WARDEN = str(Path(__file__).with_name("warden.py"))
_CHUNK = 2**16
_STDERR_KEPT = 2**16
_GRACE = 1.0
"""Seconds in which a program past its output cap may still exit, and so keep a write out of doubt."""


class Exchange:
    def __init__(self, stdin: bytes, max_bytes: int) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.overflowed = False
        self.ending = "unstarted"
        """The warden's last word. It stays `starting` if the warden itself was killed."""
        self.detail = ""
        self._unsent = memoryview(stdin)
        self._max_bytes = max_bytes
        self._report = bytearray()
        self._stop_at = math.inf

    async def run(
        self, command: Sequence[str], cwd: str, env: Mapping[str, str], memory: int, deadline: float
    ) -> None:
        def work() -> None:
            limits = map(str, (theirs.fileno(), memory, deadline or math.inf))
            try:
                with theirs:
                    warden = subprocess.Popen(
                        [sys.executable, "-I", "-S", _WARDEN, *limits, *command],
                        bufsize=0,
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.PIPE,
                        cwd=cwd,
                        env=env,
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,  # Ctrl-C is for us, and we decide what it ends
                    )
            except (OSError, ValueError) as error:
                self.detail = str(error)
                return
            with warden:
                try:
                    self._pump(warden)
                finally:
                    self._stop()
            words = self._report.decode().splitlines() or ["unstarted Python did not start"]
            self.ending, _, self.detail = words[:2][-1].partition(" ")

        try:
            self._line, theirs = socket.socketpair()
        except OSError as error:
            self.detail = str(error)
            return
        with self._line, theirs:
            await stoppable(work, self._stop)

    def _stop(self) -> None:
        self._stop_at = math.inf
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def _pump(self, warden: subprocess.Popen[bytes]) -> None:
        """It ends with the warden, and not with the pipes, which a process that got away may hold."""
        line = self._line.fileno()
        with selectors.PollSelector() as waiting:
            for end, event, handle in (
                (warden.stdin, selectors.EVENT_WRITE, self._feed),
                (warden.stdout, selectors.EVENT_READ, self._take_stdout),
                (warden.stderr, selectors.EVENT_READ, self._take_stderr),
                (self._line, selectors.EVENT_READ, self._take_report),
            ):
                assert end
                os.set_blocking(end.fileno(), False)
                waiting.register(end, event, handle)
            while True:
                watched = line in waiting.get_map()
                ready = waiting.select(0.1 if watched else 0)
                if not watched and (not ready or self.overflowed):
                    return
                for key, _ in ready:
                    if not key.data(key.fd):
                        waiting.unregister(key.fd)
                        if key.fileobj is warden.stdin:
                            warden.stdin.close()
                if time.monotonic() >= self._stop_at:
                    self._stop()

    def _feed(self, fd: int) -> bool:
        try:
            self._unsent = self._unsent[os.write(fd, self._unsent[:_CHUNK]) :]
        except BrokenPipeError:
            return False
        return bool(self._unsent)

    def _take_stdout(self, fd: int) -> bool:
        data = os.read(fd, _CHUNK)
        if not self.overflowed:
            self.stdout += data
            if len(self.stdout) > self._max_bytes:
                self.overflowed, self._stop_at = True, time.monotonic() + _GRACE
                self.stdout.clear()
        return bool(data)

    def _take_stderr(self, fd: int) -> bool:
        self.stderr += (data := os.read(fd, _CHUNK))
        del self.stderr[:-_STDERR_KEPT]
        return bool(data)

    def _take_report(self, fd: int) -> bool:
        self._report += (data := os.read(fd, _CHUNK))
        return bool(data)

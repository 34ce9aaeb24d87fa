"""A server as a child process, with one message a line on its stdin and stdout.

The SDK's own transport is not used. It has no limit on a line, leaves grandchildren behind when the server
exits, and cannot tell a request that the server never read from one that it died of.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import anyio
from anyio.abc import ObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from surefoot.core import codec
from surefoot.core.errors import ConfigError, NotSent, SurefootError, Unknown
from surefoot.tools.command import Command, CommandSource, words
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Credential, Secret
from surefoot.tools.mcp.endpoint import Line, Stale, Streams, too_large
from surefoot.tools.mcp.loop import happens
from surefoot.tools.process.environment import Environment
from surefoot.tools.process.source import tail

_GUARD = str(Path(__file__).with_name("guard.py"))
_STDERR_KEPT = 2**16
_EDGE = 100
_RESPONSE = re.compile(rb'\{(?:"jsonrpc":"2.0",)?(?:"id":(\d+),)?(?:"jsonrpc":"2.0",)?"(result|error)":')
_ID_AT_END = re.compile(rb'"id":(\d+)(?:,"jsonrpc":"2.0")?\}$')


class Program:
    def __init__(
        self,
        command: Command,
        env: Mapping[str, Secret] | None,
        cwd: str | os.PathLike[str] | None,
        max_bytes: int,
    ) -> None:
        self._words, self._env, self._max_bytes = words(command), env, max_bytes
        self._cwd = os.path.abspath(os.path.expanduser(cwd or "."))
        environment = Environment(env)
        self.label = os.path.basename(self._words[0])
        self.credentials: Mapping[str, Credential] = environment.credentials
        self.hidden = environment.hidden

    @contextlib.asynccontextmanager
    async def open(self, line: Line) -> AsyncIterator[Streams]:
        async with contextlib.AsyncExitStack() as stack:
            pipes = stack.enter_context(contextlib.closing(_Pipes(line, self._max_bytes)))
            try:
                await self._start(stack, pipes, line)
            except (OSError, ValueError) as error:
                cause = error.message if isinstance(error, ConfigError) else f"{error}."
                raise NotSent(f"It could not be started. {cause}", hint=getattr(error, "hint", "")) from None
            yield pipes.messages, pipes

    async def _start(self, stack: contextlib.AsyncExitStack, pipes: _Pipes, line: Line) -> None:
        # Looked for at each start, since an optional server may be installed later.
        found = CommandSource(self._words, (), cwd=self._cwd, env=self._env)
        loop = asyncio.get_running_loop()
        pipes.stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, pipes.write_end)
        guard = await asyncio.create_subprocess_exec(
            sys.executable, "-I", "-S", _GUARD, stdin=PIPE, stdout=DEVNULL, env={}, start_new_session=True
        )
        assert guard.stdin
        stack.push_async_callback(pipes.stop, guard)
        pipes.process, _ = await loop.subprocess_exec(
            lambda: pipes,
            *found.command,
            stdin=pipes.read_end,
            cwd=self._cwd,
            env=found.environment.of(ToolContext(), line.secrets),
            start_new_session=True,  # its own group, and Ctrl-C is ours to act on
        )
        guard.stdin.write(b"%d\n" % pipes.process.get_pid())


class _Pipes(asyncio.SubprocessProtocol, ObjectSendStream[SessionMessage]):
    def __init__(self, line: Line, max_bytes: int) -> None:
        self._line, self._max_bytes = line, max_bytes
        self.process: asyncio.SubprocessTransport | None = None
        self.stdin: asyncio.WriteTransport | None = None
        # We keep the server's end of its stdin too, so as to take back what it did not read.
        self.read_end, write_end = os.pipe()
        self.write_end = os.fdopen(write_end, "wb", 0)
        self._incoming, self.messages = anyio.create_memory_object_stream[SessionMessage](float("inf"))
        self._partial, self._overlong = bytearray(), False
        self._stderr = bytearray()
        self._exited, self._over = asyncio.Event(), False
        line.last_words = lambda: tail(self._stderr, line.hidden)

    async def send(self, item: SessionMessage) -> None:
        assert self.stdin
        if not self._over:
            self.stdin.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        elif isinstance(item.message, types.JSONRPCRequest):
            raise Stale(self._line.ending)

    async def aclose(self) -> None:
        pass

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr += data
            del self._stderr[:-_STDERR_KEPT]
            return
        for piece in data.splitlines(keepends=True):
            self._partial += piece
            if self._overlong or len(self._partial) > self._max_bytes:
                self._overlong = True
                del self._partial[_EDGE:-_EDGE]
            if piece.endswith(b"\n"):
                self._take(self._partial)
                self._partial, self._overlong = bytearray(), False

    def _take(self, text: bytearray) -> None:
        start = text.find(b"{")  # it may follow junk that had no line end
        if start < 0:
            return
        del text[:start]
        if self._overlong:
            self._give_up(text, too_large(self._max_bytes))
            return
        try:
            plain = codec.plain(json.loads(text.decode(errors="replace")))
            message = types.jsonrpc_message_adapter.validate_python(plain, by_name=False)
        except (ValueError, RecursionError):
            self._give_up(text, None)
        else:
            self._deliver(message)

    def _give_up(self, text: bytearray, why: SurefootError | None) -> None:
        """Fail the request that an unusable line answers, if its ends show which. All else is junk."""
        head, end = (b"".join(edge.split()) for edge in (text[:_EDGE], text[-_EDGE:]))
        response, at_end = _RESPONSE.match(head), _ID_AT_END.search(end)
        if response and (request := response[1] or (at_end and at_end[1])):
            unreadable = Unknown("The server's answer cannot be read.")
            self._fail(int(request), why if why and response[2] == b"result" else unreadable)

    def _fail(self, request: Any, outcome: SurefootError) -> None:
        error = types.ErrorData(code=types.INTERNAL_ERROR, message=outcome.message, data=outcome)
        self._deliver(types.JSONRPCError(jsonrpc="2.0", id=request, error=error))

    def _deliver(self, message: types.JSONRPCMessage) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            self._incoming.send_nowait(SessionMessage(message))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._end_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._end_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()

    def _end_soon(self) -> None:
        """Its last output is still on the way, but a grandchild may hold the pipes for ever."""
        asyncio.get_running_loop().call_later(0.5, self._end)

    def _end(self) -> None:
        if self._over:
            return
        self._over = True
        status = self.process.get_returncode() if self.process else None
        how = f"exited with status {status}" if (status or 0) >= 0 else f"died of signal {-(status or 0)}"
        self._line.ending = f"The server {'closed its stdout' if status is None else how}."
        self._line.ended()
        self._close_stdin()
        self._take(self._partial)
        os.set_blocking(self.read_end, False)
        with contextlib.suppress(BlockingIOError):
            for unread in os.read(self.read_end, 2**20).splitlines():
                with contextlib.suppress(ValueError):
                    request = types.JSONRPCRequest.model_validate_json(unread)
                    self._fail(request.id, Stale(self._line.ending))
        self._incoming.close()

    def _close_stdin(self) -> None:
        if self.stdin and not self.stdin.is_closing():
            self.stdin.abort()

    async def stop(self, guard: asyncio.subprocess.Process) -> None:
        self._over = True
        self._close_stdin()
        await guard.communicate(b"\n")
        if self.process:
            await happens(self._exited, within=1)
            self.process.close()

    def close(self) -> None:
        self._close_stdin()
        if not self.stdin:
            self.write_end.close()
        os.close(self.read_end)
        self._incoming.close()
        self.messages.close()

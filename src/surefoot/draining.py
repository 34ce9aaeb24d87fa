"""SIGTERM: open runtimes finish their writes and hand their runs back.

Then the process ends as it would have. This is done only where the program has no handler of its own.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import wait

from surefoot.kernel.scheduler import Scheduler

_LEEWAY_SECONDS = 3.0

open_schedulers: dict[Scheduler, int] = {}
"""Each with the id of the process that opened it."""

begun = threading.Event()
_listeners = 0


@contextlib.contextmanager
def listening() -> Iterator[None]:
    global _listeners
    ours = threading.current_thread() is threading.main_thread() and (
        _listeners > 0 or signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    )
    if ours and (_listeners := _listeners + 1) == 1:
        signal.signal(signal.SIGTERM, _begin)
    try:
        yield
    finally:
        if ours and (_listeners := _listeners - 1) == 0 and signal.getsignal(signal.SIGTERM) is _begin:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _begin(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # so that a second one does not wait
    begun.set()
    threading.Thread(target=_drain, name="surefoot-drain").start()


def _drain() -> None:
    try:
        ours = [scheduler for scheduler, pid in list(open_schedulers.items()) if pid == os.getpid()]
        closing = [asyncio.run_coroutine_threadsafe(s.close(s.drain), s.loop) for s in ours]
        wait(closing, max((s.drain for s in ours), default=0) + _LEEWAY_SECONDS)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
        os._exit(128 + signal.SIGTERM)  # a container's first process is not ended by the signal


async def stay_if_begun() -> None:
    """The process is about to end, so the program must not carry on as though its run had failed."""
    while begun.is_set():
        await asyncio.sleep(1)

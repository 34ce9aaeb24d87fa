"""Waiting for async work from sync code, whether or not the calling thread has an event loop of its own."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from surefoot import draining, threads

T = TypeVar("T")

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id. One loop serves all calls, so connections that tools and models hold stay usable."""


def run(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C cancels the work and lets it tidy up. A second Ctrl-C does not wait."""
    loop = _loop()
    if asyncio._get_running_loop() is loop:  # called from an async tool, which this loop is running
        result: T = threads.start(lambda: asyncio.run(work)).result()
        return result
    ended: Future[T] = Future()
    tasks: list[asyncio.Task[None]] = []

    async def relay() -> None:
        try:
            ended.set_result(await work)
        except BaseException as error:
            ended.set_exception(error)

    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(relay())))
    try:
        with draining.listening():  # only this thread can, if it is the main one
            return ended.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(lambda: loop.call_soon(tasks[0].cancel))
        ended.exception()
        raise


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="surefoot-loop", daemon=True).start()
        return _loops[os.getpid()]


@atexit.register
def _close_connections() -> None:
    if loop := _loops.get(os.getpid()):
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(timeout=1)

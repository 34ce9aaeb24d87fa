"""The event loop on which all connections live, so that any loop or thread can call their tools."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_THREAD = "surefoot-mcp"
_LONGEST_EXIT = 6.0

_lock = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By process id, since a forked child has no thread of its parent's."""

_tasks: dict[asyncio.Task[Any], Callable[[], object]] = {}


def current() -> asyncio.AbstractEventLoop:
    if loop := _loops.get(os.getpid()):
        return loop
    with _lock:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
        return _loops[os.getpid()]


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, current())


def spawn(work: Coroutine[Any, Any, T], stop: Callable[[], object] | None = None) -> asyncio.Task[T]:
    """A task that outlives the call that began it. When the program exits it is told to `stop`."""
    task = asyncio.create_task(work, context=contextvars.Context())
    _tasks[task] = stop or task.cancel
    task.add_done_callback(_tasks.pop)
    return task


async def happens(event: asyncio.Event, within: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(within):
            await event.wait()
    return event.is_set()


def longer(wait: float) -> float:
    """The next pause before trying again."""
    return min(max(2 * wait, 0.25), 30.0)


def silence_libraries() -> None:
    """The SDK and httpx log whole messages, headers and session ids. Their other users are left alone."""
    for name in list(logging.root.manager.loggerDict):
        if name == "client" or name.partition(".")[0] in ("mcp", "httpx2", "httpcore2"):
            logging.getLogger(name).addFilter(_from_elsewhere)


def _from_elsewhere(record: logging.LogRecord) -> bool:
    return threading.current_thread().name != _THREAD


async def _stop_all() -> None:
    ours = {task: stop for task, stop in _tasks.items() if task.get_loop() is current()}
    for stop in ours.values():
        stop()
    if ours:
        await asyncio.wait(ours)


@atexit.register
def _exit() -> None:
    if os.getpid() in _loops:
        with contextlib.suppress(TimeoutError, KeyboardInterrupt):
            submit(_stop_all()).result(_LONGEST_EXIT)

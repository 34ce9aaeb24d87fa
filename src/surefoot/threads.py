"""Running a user's sync function without blocking the event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

_IDLE_SECONDS = 30


class _Pool:
    """`ThreadPoolExecutor` will not do: a tool that hangs would take up one of a fixed number of threads,
    keep later calls waiting past their deadlines, and stop the process from exiting."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, job: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="surefoot-tool", daemon=True).start()
        self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
                self._idle.release()
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def start(function: Callable[[], Any]) -> Future[Any]:
    """Run a function in a thread. It cannot be cancelled, and the future says when it has really ended."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def job() -> None:
        try:
            future.set_result(context.run(function))
        except Exception as error:
            # asyncio cannot carry a StopIteration.
            future.set_exception(_stand_in(error) if isinstance(error, StopIteration) else error)
        except BaseException as error:
            future.set_exception(_stand_in(error))

    _pool.submit(job)
    return future


def _stand_in(error: BaseException) -> Exception:
    replacement = RuntimeError(f"the function raised {error!r}")
    replacement.__cause__ = error
    return replacement


def is_cancelled() -> bool:
    """Whether this task was cancelled. User code can raise `CancelledError` without that."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def as_failure(error: Exception | asyncio.CancelledError) -> Exception:
    """What user code raised, as an ordinary error. If this task really was cancelled, that goes on."""
    if isinstance(error, Exception):
        return error
    if is_cancelled():
        raise error
    return _stand_in(error)


async def call(function: Callable[[], Any], is_async: bool) -> Any:
    """Call a function of either kind, or a sync one that returns an awaitable."""
    try:
        result = function() if is_async else await asyncio.wrap_future(start(function))
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError as error:
        raise as_failure(error) from error

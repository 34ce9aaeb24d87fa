"""An event loop with no clock and no I/O, on which a workflow does the same each time that it is replayed."""

from __future__ import annotations

import asyncio
import itertools
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any

Timer = Callable[[float, asyncio.TimerHandle], None]


class _Task(asyncio.Task[Any]):
    """asyncio keeps tasks in sets, whose order would otherwise depend on where they lie in memory."""

    def __init__(self, number: int, work: Coroutine[Any, Any, Any], **options: Any) -> None:
        self._number = number
        super().__init__(work, **options)
        self._log_destroy_pending = False

    def __hash__(self) -> int:
        return self._number


class ReplayLoop(asyncio.AbstractEventLoop):
    """`now` is set from the journal, and timers are left to the two functions."""

    def __init__(self, start_timer: Timer, cancel_timer: Callable[[asyncio.TimerHandle], None]) -> None:
        self.now = 0.0
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._start_timer = start_timer
        self._timer_handle_cancelled = cancel_timer
        self._ready: deque[asyncio.Handle] = deque()
        self._numbers = itertools.count()

    def settle(self, until: asyncio.Future[Any] | None = None, most: int = 1_000_000) -> None:
        """Run all that can run. This is called from a task of the real loop, which is set aside meanwhile."""
        outer = asyncio._get_running_loop()
        task = asyncio.current_task(outer) if outer else None
        if outer and task:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(self)
        hooks = sys.get_asyncgen_hooks()  # or the real loop would close a generator that is dropped
        sys.set_asyncgen_hooks(None, self._close_generator)
        try:
            while self._ready and not (until and until.done()):
                if (most := most - 1) < 0:
                    raise RuntimeError("The workflow keeps running and never waits for a step.")
                if not (handle := self._ready.popleft()).cancelled():
                    handle._run()
        finally:
            sys.set_asyncgen_hooks(*hooks)
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    def _close_generator(self, generator: Any) -> None:
        self.create_task(generator.aclose())

    def fire(self, timer: asyncio.TimerHandle) -> None:
        self._ready.append(timer)

    def time(self) -> float:
        return self.now

    # The base class types a callback by its arguments, which only matters to callers.
    def call_soon(  # type: ignore[override]
        self, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        self._start_timer(
            delay, timer := asyncio.TimerHandle(self.now + delay, callback, args, self, context)
        )
        return timer

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        return self.call_later(round(when - self.now, 3), callback, *args, context=context)

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        options.pop("eager_start", None)
        task = _Task(next(self._numbers), coro, loop=self, **options)
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def get_debug(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """A step's failure that nobody awaited is in the journal already."""

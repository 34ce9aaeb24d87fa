"""Rate and concurrency limits. One limit may serve several event loops, and a thread may end its call."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future

from surefoot.tools.policy import Throttle


class Turnstile:
    """The state of one `Throttle`. Calls pass in the order in which they came."""

    def __init__(self, throttle: Throttle) -> None:
        self._calls, self._per, self._wait = throttle.calls, throttle.per, throttle.wait
        self._free = throttle.at_once
        self._lock = threading.RLock()
        self._queue: deque[Future[None]] = deque()
        self._starts: deque[float] = deque(maxlen=throttle.calls and int(throttle.calls))

    async def enter(self) -> bool:
        """Wait for a turn, and say if it came in time. If so, `leave` must follow."""
        latest = time.monotonic() + self._wait
        if not await self._take_place():
            return False
        passed = False
        try:
            if (start := self._reserve(latest)) is not None:
                if (pause := start - time.monotonic()) > 0:
                    await asyncio.sleep(pause)
                passed = True
        finally:
            if not passed:
                self.leave()
        return passed

    def leave(self, _: object = None) -> None:
        with self._lock:
            while self._queue:
                if (waiter := self._queue.popleft()).set_running_or_notify_cancel():
                    return waiter.set_result(None)
            if self._free is not None:
                self._free += 1
        return None

    async def _take_place(self) -> bool:
        with self._lock:
            if self._free is None:
                return True
            if self._free >= 1:
                self._free -= 1
                return True
            waiter: Future[None] = Future()
            self._queue.append(waiter)
        try:
            async with asyncio.timeout(self._wait):
                await asyncio.wrap_future(waiter)
        except (TimeoutError, asyncio.CancelledError) as error:
            if not waiter.cancel():  # its turn came at the same moment
                self.leave()
            if isinstance(error, TimeoutError):
                return False
            raise
        return True

    def _reserve(self, latest: float) -> float | None:
        with self._lock:
            start = time.monotonic()
            if self._calls:
                if len(self._starts) == self._starts.maxlen and self._starts[0] + self._per > start:
                    start = self._starts[0] + self._per
                    if start > latest:
                        return None
                self._starts.append(start)
            return start

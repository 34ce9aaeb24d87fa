"""Health probes, which take a tool out while its service is down."""

from __future__ import annotations

import asyncio
import time

from surefoot import threads
from surefoot.core.errors import Failure, Rejected
from surefoot.tools.handler import is_async
from surefoot.tools.policy import Health


async def probe(health: Health) -> str:
    """What is wrong, if anything."""
    try:
        async with asyncio.timeout(health.timeout):
            answer = await threads.call(health.probe, is_async(health.probe))
    except TimeoutError:
        return f"no answer within {health.timeout:g} s"
    except Exception as error:
        if isinstance(error, Rejected) and error.retry_after is not None:
            return ""  # it is throttling us, and so it is up
        return Failure.of(error).message
    return "the probe returned False" if answer is False else ""


class Pulse:
    """What one `Health` has found, on the monotonic clock."""

    def __init__(self) -> None:
        self.due_at = 0.0
        self._failures = 0
        self._trouble = ""
        self._seen_at = 0.0

    def trouble(self, health: Health) -> str:
        """An old finding does not count: with no runtime open, nothing would have seen a recovery."""
        recent = time.monotonic() - self._seen_at < 2 * (health.every + health.timeout)
        return self._trouble if self._failures >= health.failures and recent else ""

    async def take(self, health: Health) -> None:
        began = time.monotonic()
        try:
            self._trouble = await probe(health)
            self._failures = self._failures + 1 if self._trouble else 0
            self._seen_at = time.monotonic()
        finally:
            self.due_at = began + health.every

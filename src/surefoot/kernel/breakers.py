"""Circuit breakers: a tool that keeps failing is left alone for a while."""

from __future__ import annotations

import time

from surefoot.core.errors import BadResult, Fatal, Rejected
from surefoot.tools.policy import Breaker

_NO_OUTAGE = (
    *(Rejected, BadResult, Fatal),
    *(ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError),
)
"""The service answered, or a function tripped on its arguments. One user's input must not stop everyone."""


class Circuit:
    """The state of one tool's breaker, on the monotonic clock."""

    __slots__ = ("failures", "shut_until", "worked_at")

    def __init__(self) -> None:
        self.failures = 0
        self.shut_until = 0.0
        self.worked_at = 0.0

    def wait(self, breaker: Breaker) -> float:
        """How long it will still hold calls back."""
        return max(0.0, self.shut_until - time.monotonic()) if self.failures >= breaker.failures else 0.0

    def enter(self, breaker: Breaker, timeout: float) -> None:
        """The first call after the pause is the probe, and the others are held back until it has ended."""
        if self.failures >= breaker.failures:
            self.shut_until = time.monotonic() + timeout

    def worked(self) -> None:
        self.failures = 0
        self.worked_at = time.monotonic()

    def failed(self, breaker: Breaker, began: float, error: BaseException | None) -> None:
        if isinstance(error, _NO_OUTAGE):
            self.worked()
        # Timeouts come in late and together. Those that a success has overtaken are not "in a row".
        elif began >= self.worked_at:
            self.failures += 1
            self.shut_until = time.monotonic() + breaker.seconds

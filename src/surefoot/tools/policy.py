"""What a tool may ask of the pipeline: when to hold calls back, and what to do when they fail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from surefoot.core import codec
from surefoot.core.errors import ConfigError
from surefoot.core.policy import check_number

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool


@dataclass(frozen=True, kw_only=True)
class Breaker:
    """After `failures` attempts in a row have failed, nothing is sent for `seconds`; then one call probes."""

    failures: int = 5
    seconds: float = 30.0

    def __post_init__(self) -> None:
        check_number("Breaker(failures=)", self.failures, least=1)
        check_number("Breaker(seconds=)", self.seconds)


@dataclass(frozen=True, kw_only=True, eq=False)
class Throttle:
    """At most `calls` in any `per` seconds, and `at_once` together. Tools that share one share its allowance.

    A call queues for up to `wait` seconds, and then counts as not sent.
    """

    calls: int | None = None
    per: float = 1.0
    at_once: int | None = None
    wait: float = 300.0

    def __post_init__(self) -> None:
        for name in ("calls", "at_once"):
            if (limit := getattr(self, name)) is not None:
                check_number(f"Throttle({name}=)", limit, least=1)
        check_number("Throttle(per=)", self.per, least=0.001)
        check_number("Throttle(wait=)", self.wait)


@dataclass(frozen=True, eq=False)
class Health:
    """`probe` is a sync or async function that raises or returns False when the service is down."""

    probe: Callable[[], Any]
    every: float = 15.0
    timeout: float = 3.0
    failures: int = 2

    def __post_init__(self) -> None:
        if not callable(self.probe):
            raise ConfigError(f"The probe {self.probe!r} is not a function.", hint="Give a function.")
        check_number("Health(every=)", self.every, least=0.01)
        check_number("Health(timeout=)", self.timeout, least=0.001)
        check_number("Health(failures=)", self.failures, least=1)


@dataclass(frozen=True, kw_only=True)
class Fallback:
    """What stands in for a call that failed for good and surely did not happen, tried in this order.

    `last_good` is the last result for the same caller and arguments: True, or its greatest age in seconds.
    """

    tool: Tool | None = None
    last_good: bool | float = False
    value: Any = UNSET

    def __post_init__(self) -> None:
        if not isinstance(self.last_good, bool):
            check_number("Fallback(last_good=)", self.last_good)
        if self.value is not UNSET:
            object.__setattr__(self, "value", codec.plain(self.value))
        elif self.tool is None and not self.last_good:
            raise ConfigError("The fallback is empty.", hint="Give it a tool, last_good or a value.")

"""Who is asking, how much a run may spend, and how often a call is tried."""

from __future__ import annotations

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from surefoot.core.errors import ConfigError

Effect = Literal["read", "idempotent", "write"]
Permission = Literal["public", "restricted", "admin"]

EFFECTS: tuple[Effect, ...] = ("read", "idempotent", "write")
"""From the loosest to the strictest."""

DEFAULT_TENANT = "default"
DEFAULT_TURNS = 50
DEFAULT_MODEL_SECONDS = 600.0

COUNTS = ("turns", "tool_calls", "tokens")
_DEADLINES = ("model_seconds", "agent_seconds", "seconds")

Decider = Literal["anyone", "approver", "user"]
"""Who may approve: anyone at all, a named person other than the run's user, or that user."""

IfBusy = Literal["queue", "steer", "interrupt", "refuse"]


def may_approve(decider: Decider, by: str | None, user: str | None) -> bool:
    if decider == "approver":
        return bool(by and by.strip()) and str(by).strip().casefold() != (user or "").strip().casefold()
    return decider == "anyone" or user is None or by == user


def check_number(name: str, value: object, *, least: float = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value < math.inf:
        raise ConfigError(f"{name} is {value!r}.", hint=f"Give a finite number of at least {least:g}.")


class Caller(Struct, frozen=True, omit_defaults=True):
    """The identity that a run acts for. It comes from the application, never from a model."""

    tenant: str = DEFAULT_TENANT
    user: str | None = None
    roles: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    """The names of the restricted tools that this caller may use."""

    def may_use(self, tool: str, permission: Permission) -> bool:
        if permission == "public" or "admin" in self.roles:
            return True
        return permission == "restricted" and tool in self.grants


class Budget(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a run may spend, together with its children. `cost` is in US dollars.

    The three deadlines nest: a model call, one agent's own work, the whole request. Waiting is not counted.
    """

    turns: int | None = None
    tool_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    agent_seconds: float | None = None
    model_seconds: float | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (limit := getattr(self, name)) is not None:
                check_number(f"Budget({name}=)", limit)
                # As the journal will read it back: 1e6 tokens is a whole number.
                force_setattr(self, name, int(limit) if name in COUNTS else float(limit))
        self.check_within(self)

    def check_within(self, outer: Budget) -> None:
        """Refuse an inner deadline of this budget that an outer one would always cut short."""
        for index, name in enumerate(_DEADLINES):
            for outer_name in _DEADLINES[index + 1 :] if outer is self else ("seconds",):
                inner, limit = getattr(self, name), getattr(outer, outer_name)
                if inner is not None and limit is not None and inner > limit:
                    message = f"{name}={inner:g} is longer than {outer_name}={limit:g}, which holds it."
                    raise ConfigError(message, hint="Shorten it, or leave it out so that it shrinks to fit.")

    def limit(self, name: str) -> float | None:
        limit: float | None = getattr(self, name)
        return DEFAULT_TURNS if limit is None and name == "turns" else limit


class Retry(Struct, frozen=True, kw_only=True):
    """`attempts` counts the first one too. The wait starts at `backoff` seconds and doubles."""

    attempts: int = 3
    backoff: float = 0.2
    max_backoff: float = 30.0

    def __post_init__(self) -> None:
        check_number("Retry(attempts=)", self.attempts, least=1)
        check_number("Retry(backoff=)", self.backoff)
        check_number("Retry(max_backoff=)", self.max_backoff)

    def delay(self, failures: int, chance: float) -> float:
        """The wait after that many failures. `chance`, from 0 to 1, adds up to a quarter as jitter."""
        return min(self.backoff * 2.0 ** min(failures - 1, 64), self.max_backoff) * (1 + chance / 4)


class Terms(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a strategy asks of one call, over its tool's own policy. None of it loosens rule 11."""

    timeout: float | None = None
    """It can only shorten the tool's."""
    retries: int | None = None
    fallback: str = ""
    condition: str = ""
    """CEL over `output`."""
    catches: bool = False
    """A child run that fails ends the call, and not this run."""

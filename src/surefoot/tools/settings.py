"""The settings that every tool has, whatever its source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from surefoot.core.errors import ConfigError
from surefoot.core.policy import EFFECTS, Effect, Permission, Retry, check_number
from surefoot.tools.approval import Rules
from surefoot.tools.cleanup import Cleanup
from surefoot.tools.compensation import Compensation
from surefoot.tools.contract import Contract
from surefoot.tools.credentials import Secret
from surefoot.tools.policy import Breaker, Fallback, Health, Throttle

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

Key = str | Sequence[str] | Callable[..., Any]


class ToolOptions(TypedDict, total=False):
    """`Settings` as keywords, with the output contract and the reconcile hook."""

    effect: Effect
    output_schema: dict[str, Any] | Contract | None
    enforce_output: bool
    approval: Rules
    compensation: Compensation | Tool | None
    timeout: float
    settle: float
    reconcile: Callable[..., Any] | None
    retry: Retry
    retryable_errors: Sequence[str | int | type[Exception]] | None
    breaker: Breaker | None
    throttle: Throttle | None
    health: Health | None
    fallback: Fallback | None
    cleanup: Cleanup | None
    key: Key | None
    cost: float
    substitute: Tool | str | None
    tags: Sequence[str]
    examples: Sequence[str]
    credentials: Mapping[str, Secret]
    hide: Sequence[str]
    hide_in_errors: Sequence[str]
    permission: Permission
    untrusted: bool


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    effect: Effect = "write"
    enforce_output: bool = True
    """Off, a result that breaks the output contract is flagged in the journal and passed on."""
    approval: Rules = False
    timeout: float = 60.0
    settle: float = 30.0
    """How long after its timeout an unknown write may still land."""
    retry: Retry = field(default_factory=Retry)
    retryable_errors: Sequence[str | int | type[Exception]] | None = None
    """Retry just these: error codes, HTTP statuses such as 503 or "5xx", and exception classes."""
    breaker: Breaker | None = field(default_factory=Breaker)
    throttle: Throttle | None = None
    health: Health | None = None
    fallback: Fallback | None = None
    compensation: Compensation | None = None
    cleanup: Cleanup | None = None
    key: Key | None = None
    """The arguments that make a business key, or a function of them. Each key is written at most once."""
    cost: float = 0.0
    substitute: str | None = None
    """A cheaper tool of the same agent, which takes its place in a plan that is over budget."""
    tags: Sequence[str] = ()
    examples: Sequence[str] = ()
    """Requests that it serves, by which it is chosen from many tools."""
    credentials: Mapping[str, Secret] = field(default_factory=dict)
    hide: Sequence[str] = ()
    """Secrets that it holds in some other way, such as in its URL."""
    hide_in_errors: Sequence[str] = ()
    permission: Permission = "public"
    untrusted: bool = False
    """It returns text which a third party wrote."""

    def check(self) -> None:
        _check_choice("effect", self.effect, EFFECTS)
        _check_choice("permission", self.permission, get_args(Permission))
        check_number("timeout", self.timeout, least=0.001)
        check_number("settle", self.settle)
        check_number("cost", self.cost)
        for name, (kind, example) in _KINDS.items():
            value = getattr(self, name)
            if not (isinstance(value, kind) or (value is None and name not in ("retry", "tags"))):
                shown = type(value).__name__ if name == "credentials" else repr(value)
                raise ConfigError(f"{name} is {shown}.", hint=f"Give one such as {example}.")
        if not (isinstance(self.examples, list | tuple) and all(isinstance(e, str) for e in self.examples)):
            hint = 'Give a list of requests, such as ["Where is my parcel?"].'
            raise ConfigError(f"examples is {self.examples!r}.", hint=hint)
        if self.key is not None and self.effect == "read":
            raise ConfigError("A read has a key.", hint="A key keeps a write from repeating: take it out.")
        if self.compensation and self.effect == "read":
            raise ConfigError("A read has a compensation.", hint="It has nothing to undo: take that out.")
        if self.fallback:
            self._check_fallback(self.fallback)

    def _check_fallback(self, fallback: Fallback) -> None:
        if fallback.last_good and self.effect != "read":
            hint = "An old result would pass for a write that did not happen. Declare a read as one."
            raise ConfigError("Only a read can fall back to its last good result.", hint=hint)
        if fallback.tool is None:
            return
        if getattr(fallback.tool, "kind", None) != "function":
            raise ConfigError(
                f"Its fallback {fallback.tool!r} is not a Tool.", hint="Make it one with @tool."
            )
        if self.effect == "read" and fallback.tool.effect != "read":
            hint = f"Declare {fallback.tool.name!r} a read, if it is one."
            raise ConfigError("A read cannot fall back to a tool that writes.", hint=hint)


_KINDS: dict[str, tuple[Any, str]] = {
    "retry": (Retry, "Retry(attempts=3)"),
    "retryable_errors": (list | tuple, '["timeout", 503]'),
    "breaker": (Breaker, "Breaker(failures=5), or None"),
    "throttle": (Throttle, "Throttle(calls=10, per=1, at_once=4)"),
    "health": (Health, "Health(ping)"),
    "fallback": (Fallback, "Fallback(tool=other)"),
    "cleanup": (Cleanup, "Cleanup(enums=True)"),
    "substitute": (str, "a cheaper tool, or its name"),
    "tags": (list | tuple, '["billing"]'),
    "credentials": (Mapping, '{"token": Env("CRM_TOKEN")}'),
}


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} is {value!r}.", hint=f"Use one of: {', '.join(map(repr, choices))}.")

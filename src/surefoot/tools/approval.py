"""Which calls wait for a person, and for whom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, get_args

from surefoot.core.conditions import Condition
from surefoot.core.errors import ConfigError, Failure, suggestion
from surefoot.core.policy import Decider, check_number
from surefoot.tools.arguments import ByName, check_fields, with_defaults
from surefoot.tools.contract import Contract


class Approval:
    """`when` is a function that takes arguments by name, or a CEL condition; without it, every call waits.

    `by` is "anyone", an "approver" other than the run's user, or that "user". `expires` is in seconds.
    """

    def __init__(
        self,
        when: Callable[..., Any] | str | None = None,
        *,
        by: Decider = "anyone",
        expires: float | None = None,
        reason: str = "",
    ) -> None:
        if by not in get_args(Decider):
            raise ConfigError(f"An approval is by {by!r}.", hint=suggestion(by, get_args(Decider)))
        if expires is not None:
            check_number("Approval(expires=)", expires, least=0.001)
        if not (when is None or callable(when) or isinstance(when, str)):
            raise ConfigError(f"An approval's condition is {when!r}.", hint="Give a function, or CEL text.")
        self.when = Condition(when) if isinstance(when, str) else ByName(when) if when else None
        self.by: Decider = by
        self.expires, self.reason = expires, reason

    def check_against(self, schema: dict[str, Any]) -> None:
        if isinstance(self.when, Condition) and "properties" in schema:
            self.when.check_names(schema["properties"])
        elif isinstance(self.when, ByName):
            check_fields("approval rule", self.when.names, schema)


Rules = bool | Approval | Callable[..., Any] | Sequence[Approval]

_ALWAYS = Approval()


def as_rules(given: Rules) -> list[Approval]:
    if isinstance(given, bool):
        return [_ALWAYS] if given else []
    if isinstance(given, Approval) or callable(given):
        return [given if isinstance(given, Approval) else Approval(given)]
    if isinstance(given, list | tuple) and all(isinstance(rule, Approval) for rule in given):
        return list(given)
    raise ConfigError(f"approval is {given!r}.", hint="Give True, False, a function, or Approval(…).")


def rule_for(rules: Sequence[Approval], contract: Contract, arguments: Any) -> tuple[Approval, str] | None:
    """The first rule that holds, and a note. One that cannot be worked out holds: a bug must not approve."""
    for rule in rules:
        try:
            given = contract.convert(arguments) if isinstance(rule.when, ByName) else arguments
            if not rule.when or rule.when(with_defaults(contract.schema, given)):
                return rule, ""
        except Exception as error:
            return rule, f"Its rule could not be worked out: {Failure.of(error).message}"
    return None

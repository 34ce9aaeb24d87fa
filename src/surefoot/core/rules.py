"""Business rules: when the request or the facts so far match, a tool is required or forbidden."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from surefoot.core import codec
from surefoot.core.conditions import Condition, compiled
from surefoot.core.errors import ConfigError, InvalidValue

_NAMES = ("request", "input", "user", "roles", "facts", "arguments")


class Rule(Struct, frozen=True, omit_defaults=True):
    """While `when` holds, `forbid` cannot be called; or `require` must be, before `before` or the answer.

    With `same`, only earlier calls with the same values for those arguments count.
    """

    id: str
    when: str = ""
    require: str = ""
    before: Sequence[str] = ()
    forbid: Sequence[str] = ()
    same: Sequence[str] = ()
    message: str = ""

    def __post_init__(self) -> None:
        for name in ("before", "forbid", "same"):
            given = getattr(self, name)
            force_setattr(
                self, name, tuple(map(_name, given if isinstance(given, list | tuple) else [given]))
            )
        force_setattr(self, "require", _name(self.require))

    @property
    def condition(self) -> Condition | None:
        return compiled(self.when) if self.when else None

    @property
    def governed(self) -> Sequence[str]:
        """Empty where it governs the answer."""
        return self.forbid or self.before

    @property
    def consulted(self) -> list[str]:
        """The tools whose results its condition reads."""
        paths = self.condition.paths if self.condition else ()
        return [path[1] for path in paths if path[0] == "facts" and len(path) > 1]

    @property
    def watched(self) -> list[str]:
        return [*self.consulted, self.require] if self.require else self.consulted

    def check(self) -> None:
        if not all(isinstance(text, str) for text in (self.id, self.when, self.message)) or not self.id:
            raise ConfigError(
                "Its id, `when` and message must be text.", hint='Write Rule("name", when="…").'
            )
        if bool(self.require) == bool(self.forbid) or (self.before and self.forbid):
            hint = "Give `forbid`; or `require`, with `before` unless that is the answer."
            raise ConfigError("It must either require or forbid.", hint=hint)
        if self.require in self.before:
            raise ConfigError(f"It requires {self.require} before itself.", hint="Name another tool.")
        if self.same and not self.governed:
            raise ConfigError("`same` compares two calls, and it names one.", hint="Add `before`.")
        if self.condition:
            self.condition.check_names(_NAMES if self.governed else _NAMES[:-1])
            if ("facts",) in self.condition.paths:
                hint = "Write facts.TOOL or facts['TOOL']; has(facts.TOOL) says if it was called."
                raise ConfigError("Its condition reads `facts`, and names no tool.", hint=hint)

    def demand(self, tool: str = "") -> str:
        same = f" with the same {', '.join(self.same)}" if self.same else ""
        what = f"requires a successful call to {self.require}{same} before {tool or 'the answer'}"
        return f"The rule {self.id} {f'forbids {tool} here' if self.forbid else what}. {self.message}".strip()


def _name(tool: Any) -> str:
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


class Known(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call that gave a result."""

    tool: str
    arguments: Any
    result: Any
    blob: str = ""
    id: str = ""
    stood_in: bool = False
    """The result is a fallback's, so it is a fact, but meets no requirement."""


class Scope(Struct, frozen=True):
    """Rules, and the request that they are held against."""

    rules: Sequence[Rule]
    request: str
    input: Any


class Bound(Struct, frozen=True):
    """What a child takes over, so that handing work to it gets round no rule."""

    scopes: tuple[Scope, ...]
    known: tuple[Known, ...]
    """Each tool's, newest first."""
    watched: tuple[str, ...]
    """The tools whose results it is to report back."""


def latest(rule: Rule, history: Iterable[Known], arguments: Any, *, loosely: bool) -> Known | None:
    """`history` is one tool's, newest first. A fact must not be escaped by respelling an id: `loosely`."""

    def values(given: Any) -> list[str]:
        return [spelling(given.get(name) if isinstance(given, dict) else None, loosely) for name in rule.same]

    wanted = values(arguments)
    return next((known for known in history if values(known.arguments) == wanted), None)


def spelling(value: Any, loosely: bool) -> str:
    text = codec.as_text(int(value) if type(value) is float and value.is_integer() else value)
    return unicodedata.normalize("NFKC", text).strip().casefold() if loosely else text


def applies(rule: Rule, values: dict[str, Any], fact: Callable[[str], tuple[Any] | None]) -> tuple[bool, str]:
    """With a note. A condition that cannot be worked out holds, unless it awaits a call that is not made."""
    if not rule.condition:
        return True, ""
    found = {tool: fact(tool) for tool in rule.consulted}
    values = {**values, "facts": {tool: result[0] for tool, result in found.items() if result}}
    try:
        return rule.condition({name: values[name] for name in rule.condition.names & values.keys()}), ""
    except InvalidValue as error:
        if any(not result and error.message.endswith(f'"{tool}"') for tool, result in found.items()):
            return False, ""
        return True, f"(Its condition could not be worked out: {error.message})"

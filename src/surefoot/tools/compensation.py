"""How a write is undone."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError
from surefoot.tools.arguments import ByName, check_fields, filled, places

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

_EXTRA = ("result", "idempotency_key")


class Compensation:
    """A tool that reverses a write. By default it gets the write's arguments, and failing those the fields of
    its result, that it has names for.

    `arguments` may be a template, such as `{"id": "{result.id}"}`, or a function that returns them. Both can
    name the write's arguments, `result` and `idempotency_key`.
    """

    def __init__(self, tool: Tool, arguments: Mapping[str, Any] | Callable[..., Any] | None = None) -> None:
        if getattr(tool, "kind", None) != "function":
            raise ConfigError(f"The compensation {tool!r} is not a Tool.", hint="Make it one with @tool.")
        self.tool, self.arguments = tool, arguments

    def check_against(self, write: dict[str, Any]) -> None:
        if self.tool.effect == "read":
            raise ConfigError(
                f"Its compensation {self.tool.name!r} is a read.", hint="Name a tool that writes."
            )
        if callable(self.arguments):
            check_fields("compensation", ByName(self.arguments).names, write, _EXTRA)
        elif self.arguments:
            check_fields("compensation", self.arguments, self.tool.input_schema)
            check_fields("compensation", places(self.arguments), write, _EXTRA)

    def arguments_for(self, arguments: dict[str, Any], result: Any, key: str) -> dict[str, Any]:
        known = {**arguments, "result": result, "idempotency_key": key}
        if callable(self.arguments):
            return dict(codec.plain(ByName(self.arguments)(known)))
        if self.arguments is not None:
            return filled(self.arguments, known)
        fields = result if isinstance(result, dict) else {}
        wanted = self.tool.input_schema.get("properties", arguments)
        # With `id` in both, one may be the trip's and the other the booking's: a guess may cancel either.
        if unclear := [n for n in wanted if n in arguments and fields.get(n, arguments[n]) != arguments[n]]:
            raise ConfigError(f"The write's arguments and result differ in {unclear[0]!r}.")
        return {name: value for name, value in (fields | known).items() if name in wanted}

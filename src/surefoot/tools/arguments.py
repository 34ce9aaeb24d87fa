"""Picking values out of a call's arguments: by a path, a template, or a function's parameter names."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError, suggestion

_PLACE = re.compile(r"\{([^{}]+)\}")
_COMBINED = {"allOf", "anyOf", "oneOf"}


def dig(value: Any, path: str) -> Any:
    """The part of a JSON value at a path such as `items.0.id`, or None."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for key in filter(None, path.split(".")):
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def check_fields(what: str, fields: Iterable[str], schema: dict[str, Any], also: Container[str] = ()) -> None:
    for field in fields:
        parts = [field] if field in schema.get("properties", ()) else field.split(".")
        node: Any = schema
        for part in () if parts[0] in also else parts:
            while isinstance(node, dict) and str(node.get("$ref")).startswith("#/$defs/"):
                node = schema.get("$defs", {}).get(node["$ref"].removeprefix("#/$defs/"))
            if not isinstance(node, dict) or (node is not schema and node.keys() & _COMBINED):
                break
            known = node.get("properties")
            if known and part not in (*known, "*"):
                message = f"Its {what} names {field!r}, which is not one of its arguments."
                raise ConfigError(message, hint=suggestion(part, known, "names there"))
            node = known.get(part) if known else node.get("items")


def places(template: Mapping[str, Any]) -> list[str]:
    return _PLACE.findall(" ".join(value for value in template.values() if isinstance(value, str)))


def filled(template: Mapping[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """`"{a.b}"` becomes that value, and within longer text its text. What is not known is left out."""

    def fill(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if whole := _PLACE.fullmatch(value):
            return dig(known, whole[1])
        return _PLACE.sub(lambda found: codec.as_text(dig(known, found[1])), value)

    return {name: found for name, value in template.items() if (found := fill(value)) is not None}


class ByName:
    """A function of the user's that gets just those arguments which it has parameters for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(function):
            raise ConfigError(f"{function!r} is async.", hint="Give a plain function that does no I/O.")
        parameters = inspect.signature(function).parameters.values()
        self._function = function
        self._takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.names = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]

    def __call__(self, arguments: Mapping[str, Any]) -> Any:
        return self._function(**{n: v for n, v in arguments.items() if self._takes_all or n in self.names})


def with_defaults(schema: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties", {}).items()
    return {
        name: p["default"] for name, p in properties if isinstance(p, dict) and "default" in p
    } | arguments

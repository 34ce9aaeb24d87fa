"""A call's business key, from its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.tools.contract import problem
from surefoot.tools.settings import Key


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


def check_fields(what: str, fields: list[str], schema: dict[str, Any]) -> None:
    for field in fields:
        node: Any = schema
        for part in [field] if field in schema.get("properties", ()) else field.split("."):
            while isinstance(node, dict) and str(node.get("$ref")).startswith("#/$defs/"):
                node = schema.get("$defs", {}).get(node["$ref"].removeprefix("#/$defs/"))
            if not isinstance(node, dict) or (
                node is not schema and node.keys() & {"allOf", "anyOf", "oneOf"}
            ):
                break
            known = node.get("properties")
            if known and part not in (*known, "*"):
                hint = suggestion(part, known, "names there")
                raise ConfigError(
                    f"Its {what} names {field!r}, which is not one of its arguments.", hint=hint
                )
            node = known.get(part) if known else node.get("items")


def key_function(key: Key, schema: dict[str, Any]) -> Callable[[dict[str, Any]], str]:
    """A function from a call's checked and converted arguments to its key as text."""
    if callable(key):
        parameters = inspect.signature(key).parameters.values()
        takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
        named = [p.name for p in parameters if p.kind is not p.VAR_KEYWORD]
        check_fields("key", named, schema)

        def computed(arguments: dict[str, Any]) -> str:
            try:
                value = key(**{name: v for name, v in arguments.items() if takes_all or name in named})
            except Exception as error:
                raise InvalidValue(f"its key could not be made: {error!r}") from error
            return _text("key", codec.plain(value))

        return computed
    fields = [key] if isinstance(key, str) else key
    if not (isinstance(fields, list | tuple) and fields and all(isinstance(name, str) for name in fields)):
        raise ConfigError(f"key is {key!r}.", hint="Give an argument's name, a list of them, or a function.")
    check_fields("key", list(fields), schema)

    def picked(arguments: dict[str, Any]) -> str:
        plain = codec.plain(arguments)
        parts = [_text(field, dig(plain, field)) for field in sorted(fields)]
        return parts[0] if len(parts) == 1 else codec.as_text(parts)

    return picked


def _text(field: str, value: Any) -> str:
    """The same for 7, 7.0, "7" and " 7", since a model may write any of them for one order."""
    if isinstance(value, dict | list) and value:
        parts = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
        return codec.as_text({name: _text(field, part) for name, part in parts if part is not None})
    text = "" if value in (None, [], {}) else codec.as_text(value).strip()
    if not text:
        raise InvalidValue(problem([field], "a value (it is the business key)", "nothing"))
    return text.removesuffix(".0") if isinstance(value, float) else text

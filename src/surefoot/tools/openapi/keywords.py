"""The keywords that hold no schema, from any version's dialect to JSON Schema 2020-12.

One whose value makes no sense is left out, so what comes out always compiles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jsonschema_rs

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.tools.openapi.operation import is_json
from surefoot.tools.openapi.references import is_set, listed, mapping, text

Schema = dict[str, Any]

_TYPES = {name: name for name in ("null", "boolean", "object", "array", "number", "string", "integer")} | {
    "bool": "boolean",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "file": "string",
}
_RANGES = {"int32": (-(2**31), 2**31 - 1), "uint32": (0, 2**32 - 1), "uint": (0, None), "uint64": (0, None)}
_LONGEST_EXAMPLE = 120


@lru_cache(maxsize=4096)
def compiles(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True


def types_of(node: Schema) -> list[str]:
    """Empty if any type will do."""
    written = node.get("type")
    if isinstance(written, str) and written in _TYPES:
        return [_TYPES[written]]
    names = ["null" if name is None else text(name).lower() for name in listed(written)]
    return list(dict.fromkeys(_TYPES[name] for name in names)) if all(n in _TYPES for n in names) else []


def is_file(node: Schema) -> bool:
    if node.get("type") == "file":
        return True
    media_type = text(node.get("contentMediaType"))
    is_raw = bool(media_type) and not is_json(media_type) and "contentEncoding" not in node
    is_binary = is_raw or "binary" in (node.get("format"), node.get("contentEncoding"))
    return is_binary and set(types_of(node)) <= {"string", "null"}


def is_enum_of_items(node: Schema) -> bool:
    """Generators for Swagger 2 put the choices of a list's items on the list."""
    choices = listed(node.get("enum")) if node.get("type") == "array" else []
    return bool(choices) and not any(choice is None or isinstance(choice, list) for choice in choices)


def _parsed(value: Any) -> Any:
    try:
        return codec.parse(value) if isinstance(value, str) else value
    except InvalidValue:
        return value


def _number(value: Any) -> Any:
    value = _parsed(value)
    return value if type(value) is int or (type(value) is float and math.isfinite(value)) else None


def _count(value: Any) -> int | None:
    value = value if type(value) is int else _number(value)
    return int(value) if value is not None and 0 <= value < 2**63 else None


def _words(value: Any) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def _pattern(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    if value.startswith("/^") and value.endswith("/"):  # a literal from JavaScript, which nothing could match
        value = value[1:-1]
    return value if not value.startswith("/^") and compiles(value) else None


def names_in(value: Any) -> list[str]:
    return list(dict.fromkeys(str(name) for name in value if text(name))) if isinstance(value, list) else []


def _dependent_names(value: Any) -> dict[str, list[str]] | None:
    return {name: names_in(names) for name, names in mapping(value).items() if names_in(names)} or None


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("title", "description", "format", "contentEncoding", "contentMediaType"), _words),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _number),
    **{
        end + what: _count for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")
    },
    **dict.fromkeys(("uniqueItems", "deprecated"), lambda value: is_set(value) or None),
    "multipleOf": lambda value: _number(value) if (_number(value) or 0) > 0 else None,
    "pattern": _pattern,
    "dependentRequired": _dependent_names,
    "default": lambda value: value,
}


def plain_keywords(node: Schema) -> Schema:
    types = types_of(node)
    schema: Schema = {"type": types[0] if len(types) == 1 else types} if types else {}
    for key, written in node.items():
        if key in _READERS and (value := _READERS[key](written)) is not None:
            schema[key] = value
    if "const" in node:
        schema["const"] = node["const"]
    if isinstance(node.get("enum"), list) and node["enum"] and not is_enum_of_items(node):
        schema["enum"] = [_as_type(choice, types) for choice in node["enum"]]
    if "dependencies" in node and (names := _dependent_names(node["dependencies"])):
        schema["dependentRequired"] = names
    if "minimum" in schema or "maximum" in schema or "format" in schema:
        _settle_bounds(schema, node, types)
    if "example" in node or "examples" in node:
        schema |= short_example(node)
    return schema


def short_example(node: Schema) -> Schema:
    """One at most, since a model pays for each on every turn."""
    examples = node["examples"] if isinstance(node.get("examples"), list) else [node.get("example")]
    short = [e for e in examples[:1] if e is not None and len(codec.encode(e)) <= _LONGEST_EXAMPLE]
    return {"examples": short} if short else {}


def _as_type(choice: Any, types: list[str]) -> Any:
    """`type: string` with `enum: [1, 2]`, or the reverse, would allow nothing at all."""
    if "string" in types or not types:
        is_stray = set(types) - {"null"} == {"string"} and isinstance(choice, int | float)
        return codec.as_text(choice) if is_stray else choice
    return _parsed(choice)


def _settle_bounds(schema: Schema, node: Schema, types: list[str]) -> None:
    implied = _RANGES.get(schema.get("format", "")) if "integer" in types else None
    for index, (bound, exclusive) in enumerate(
        (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))
    ):
        if bound in schema and is_set(node.get(exclusive)):
            schema[exclusive] = schema.pop(bound)
        elif implied and implied[index] is not None and exclusive not in schema:
            schema.setdefault(bound, implied[index])
    if schema.get("format") == "byte":
        schema["contentEncoding"] = "base64"

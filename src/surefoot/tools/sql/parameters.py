"""A template's typed parameters: their contract, and their values as Python objects."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from surefoot.core.errors import ConfigError, suggestion

Schema = dict[str, Any]

FROM_CONTEXT = ("ctx_user", "ctx_tenant", "ctx_idempotency_key")

_TYPES: dict[str, Schema] = {
    **{name: {"type": name} for name in ("string", "integer", "number", "boolean")},
    "decimal": {"type": ["string", "number"], "format": "decimal", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "uuid": {"type": "string", "format": "uuid"},
    "json": {"format": "json"},
}


class Json:
    """A value that goes into one JSON column, whatever it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


def schema_of(written: str | Schema) -> Schema:
    """A type's name, with `[]` after it for a list; or a schema, whose `type` may be such a name."""
    if isinstance(written, dict):
        kind = written.get("type")
        return (
            written | schema_of(kind)
            if isinstance(kind, str) and kind not in ("array", "object")
            else written
        )
    if isinstance(written, str) and written.endswith("[]"):
        return {"type": "array", "items": schema_of(written[:-2])}
    if written not in _TYPES:
        raise ConfigError(f"A parameter has the type {written!r}.", hint=suggestion(written, _TYPES, "types"))
    return _TYPES[written]


def contract(schemas: Mapping[str, Schema], used: list[str]) -> Schema:
    for name in used:
        if name not in schemas and name not in FROM_CONTEXT:
            hint = f"Add it to parameters. {suggestion(name, [*schemas, *FROM_CONTEXT], 'known ones')}"
            raise ConfigError(f"Its query has :{name}, which has no type.", hint=hint)
    for name in schemas:
        if name not in used or name in FROM_CONTEXT:
            raise ConfigError(f"Its query takes no argument {name!r}.", hint="Take it out of parameters.")
    required = [name for name, schema in schemas.items() if "default" not in schema]
    return {
        "type": "object",
        "properties": dict(schemas),
        "required": required,
        "additionalProperties": False,
    }


def typed(value: Any, schema: Schema) -> Any:
    form = schema.get("format")
    if value is None:
        return None
    if form == "json" or isinstance(value, dict):
        return Json(value)
    if isinstance(value, list):
        return [typed(item, schema.get("items", {})) for item in value]
    if form in ("date", "date-time"):
        return date.fromisoformat(value) if form == "date" else datetime.fromisoformat(value.upper())
    if form == "decimal":
        return Decimal(str(value))
    return int(value) if schema.get("type") == "integer" else value

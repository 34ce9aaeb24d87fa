"""Contracts: JSON Schemas that say which field is wrong, what was expected and what was received."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jsonschema_rs

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue

_MOST_PROBLEMS = 10
_MOST_SHOWN = 200
_DECODABLE: dict[type, str] = {dict: "object", list: "array", float: "number"}

Path = Sequence[str | int]


def problem(path: Path, expected: str, received: str) -> str:
    return f"{'.'.join(map(str, path)) or '(the whole value)'}: expected {expected}, received {received}"


def shown(value: Any) -> str:
    text = codec.encode(value).decode()
    return text if len(text) <= _MOST_SHOWN else text[:_MOST_SHOWN] + "…"


def broken(problems: Iterable[str]) -> InvalidValue:
    return InvalidValue("; ".join(itertools.islice(problems, _MOST_PROBLEMS)), code="broken_contract")


class _LeftToConvert:
    def __init__(self, *where: Any) -> None:
        pass

    def validate(self, instance: Any) -> None:
        pass


class Contract:
    """`convert` makes Python objects of a value that fits the schema, and may still refuse it.

    A `typed` schema came from a Python type, which checks its own formats and patterns by its own rules: a
    time may have no zone, and a word may be Chinese.
    """

    def __init__(
        self, schema: dict[str, Any], *, typed: bool = False, convert: Callable[[Any], Any] = codec.plain
    ) -> None:
        if not isinstance(schema, dict):
            raise ConfigError(f"A schema must be a dict, not {schema!r}.", hint="Give a JSON Schema.")
        try:
            self.schema: dict[str, Any] = codec.plain(schema)
            self._validator = jsonschema_rs.validator_for(
                self.schema,
                validate_formats=not typed,
                keywords={"pattern": _LeftToConvert} if typed else None,
                offline=True,
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ConfigError(
                f"The schema is not valid: {getattr(error, 'message', error)}",
                hint="Give a self-contained JSON Schema; references to files and URLs are not followed.",
            ) from None
        self.convert = convert

    def errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return self._validator.iter_errors(value)

    def check(self, value: Any) -> None:
        if not self._validator.is_valid(value):
            errors = self._validator.iter_errors(value)
            raise broken(text for error in errors for text in self._describe(error))

    def repair(self, value: Any) -> tuple[Any, tuple[str, ...]]:
        """Decode objects and lists that came as JSON text, only where the schema refuses the text.

        Returns a value that fits and the fields that were decoded, or raises.
        """
        if self._validator.is_valid(value):
            return value, ()
        value, repairs = self.decoded(value)
        self.check(value)
        return value, repairs

    def decoded(self, value: Any) -> tuple[Any, tuple[str, ...]]:
        """As `repair`, but the value may still not fit."""
        holder, repairs = [codec.plain(value)], []
        while found := next(self._encoded(holder[0]), None):
            path, decoded = found
            parent: Any = holder
            *outer, last = (0, *path)
            for key in outer:
                parent = parent[key]
            parent[last] = decoded
            repairs.append(".".join(map(str, path)))
        return holder[0] if repairs else value, tuple(repairs)

    def _encoded(self, value: Any) -> Iterator[tuple[Path, Any]]:
        for error in self._validator.iter_errors(value):
            if not (isinstance(error.instance, str) and error.kind.name in ("type", "anyOf", "oneOf")):
                continue
            try:
                decoded = codec.parse(error.instance)
            except InvalidValue:
                continue
            if type(decoded) is float and not codec.too_precise(error.instance.strip()):
                continue  # only a number that we ourselves kept as text
            if _DECODABLE.get(type(decoded)) in _types_wanted(error):
                yield error.instance_path, decoded

    def _describe(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        path, facts = error.instance_path, error.kind.as_dict()
        match error.kind.name:
            case "required":
                yield problem([*path, str(facts["property"])], "a value (it is required)", "nothing")
            case "additionalProperties" | "unevaluatedProperties":
                whole: Any = error.instance
                for name in getattr(error.kind, "unexpected", ()):
                    yield problem([*path, name], "no such field", shown(whole[name]))
            case "type":
                yield problem(path, " or ".join(_types_wanted(error)), shown(error.instance))
            case "anyOf" | "oneOf" if branches := getattr(error.kind, "context", None):
                # Where just one choice has the right type, as with an optional value, its errors say most.
                near = [errors for errors in branches if not any(_is_wrong_type(e, path) for e in errors)]
                if len(near) == 1 and near[0]:
                    yield from (text for inner in near[0] for text in self._describe(inner))
                else:
                    expected = (
                        "exactly one of the schema's choices" if near else " or ".join(_types_wanted(error))
                    )
                    yield problem(path, expected, shown(error.instance))
            case name:
                yield problem(
                    path, " ".join([name, *map(_shown_fact, facts.values())]), shown(error.instance)
                )


def _shown_fact(fact: Any) -> str:
    return shown(fact) if isinstance(fact, str | int | float | list | dict) else ""


def _is_wrong_type(error: jsonschema_rs.ValidationError, path: Path) -> bool:
    return error.kind.name == "type" and error.instance_path == path


def _types_wanted(error: jsonschema_rs.ValidationError) -> list[str]:
    if error.kind.name == "type":
        return list(getattr(error.kind, "types", ()))
    inner = (e for errors in getattr(error.kind, "context", ()) for e in errors)
    return [name for e in inner if e.instance_path == error.instance_path for name in _types_wanted(e)]

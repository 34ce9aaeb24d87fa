"""Contracts: JSON Schemas that say which field is wrong, what was expected and what was received."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import jsonschema_rs

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools.contract_choices import Choices, has_nested_choices
from surefoot.tools.contract_refs import check_references

_MOST_PROBLEMS = 10
_MOST_SHOWN = 200
_DECODABLE: dict[type, str] = {dict: "object", list: "array", float: "number"}
_EXPECTED = {
    "additionalItems": "at most {limit} items",
    "contains": "a list with an item that fits `contains`",
    "minContains": "at least {limit} items that fit `contains`",
    "maxContains": "at most {limit} items that fit `contains`",
    "unevaluatedItems": "no items but those that the schema describes",
    "uniqueItems": "items that all differ",
}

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

    A schema behaves just as the dialect that its `$schema`, or else `dialect`, names. With neither it is
    2020-12 with formats checked. A `$ref` may lead to `resources`, by their URIs, and is never fetched.
    """

    def __init__(
        self,
        schema: dict[str, Any] | bool,
        *,
        typed: bool = False,
        convert: Callable[[Any], Any] = codec.plain,
        resources: Mapping[str, Any] | None = None,
        dialect: str | None = None,
    ) -> None:
        if isinstance(schema, bool):
            schema = {} if schema else {"not": {}}
        if not isinstance(schema, dict):
            raise ConfigError(f"A schema must be a dict, not {schema!r}.", hint="Give a JSON Schema.")
        try:
            self.schema: dict[str, Any] = codec.plain({"$schema": dialect, **schema} if dialect else schema)
            self._options = _options("$schema" in self.schema, typed, resources or {})
            check_references(self.schema, self._options["retriever"])
            self._validator = jsonschema_rs.validator_for(self.schema, **self._options)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            hint = "Give a self-contained JSON Schema; references to files and URLs are not followed."
            raise ConfigError(
                f"The schema is not valid: {getattr(error, 'message', error)}",
                hint=getattr(error, "hint", hint),
            ) from None
        self.convert, self.typed = convert, typed

    def errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        if self._validator.is_valid(value):
            return iter(())
        return self._choices.errors(value) if self._choices else self._validator.iter_errors(value)

    @cached_property
    def _choices(self) -> Choices | None:
        return Choices(self.schema, self._options) if has_nested_choices(self.schema) else None

    def check(self, value: Any) -> None:
        if not self._validator.is_valid(value):
            errors = self.errors(value)
            raise broken(text for error in errors for text in self.describe(error))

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
        for error in self.errors(value):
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

    def describe(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        path, facts = error.instance_path, error.kind.as_dict()
        match error.kind.name:
            case "required":
                yield problem([*path, str(facts["property"])], "a value (it is required)", "nothing")
            case "additionalProperties" | "unevaluatedProperties":
                whole: Any = error.instance
                for name in getattr(error.kind, "unexpected", ()):
                    yield problem([*path, name], "no such field", shown(whole[name]))
            case "falseSchema":
                yield problem(path, "no value here", shown(error.instance))
            case "not":
                yield problem(
                    path, f"a value that does not fit {shown(facts['schema'])}", shown(error.instance)
                )
            case "propertyNames":
                inner: Any = facts["error"]
                yield problem(
                    [*path, inner.instance], "a field name that the schema allows", shown(inner.instance)
                )
            case name if name in _EXPECTED:
                yield problem(path, _EXPECTED[name].format(**facts), shown(error.instance))
            case "type":
                yield problem(path, " or ".join(_types_wanted(error)), shown(error.instance))
            case "anyOf" | "oneOf":
                yield from self._describe_choice(error)
            case name:
                yield problem(
                    path, " ".join([name, *map(_shown_fact, facts.values())]), shown(error.instance)
                )

    def _describe_choice(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        """Where just one choice has the right type, or the right tag such as `kind`, its errors say most."""
        path, branches = error.instance_path, getattr(error.kind, "context", ())
        near = [errors for errors in branches if not any(_is_wrong_type(e, path) for e in errors)]
        tagged = [errors for errors in near if not any(_is_wrong_tag(e, path) for e in errors)]
        best = near if len(near) == 1 else tagged
        if len(best) == 1 and best[0]:
            yield from (text for inner in best[0] for text in self.describe(inner))
        elif near or not branches:
            some = "exactly one" if error.kind.name == "oneOf" else "one"
            yield problem(path, f"{some} of the schema's choices", shown(error.instance))
        else:
            yield problem(path, " or ".join(dict.fromkeys(_types_wanted(error))), shown(error.instance))


class DeferredContract(Contract):
    """For a schema that is known to be sound, and is built and compiled only once it is needed."""

    def __init__(self, build: Callable[[], dict[str, Any]]) -> None:
        self._build, self.convert, self.typed = build, codec.plain, False
        self._options = _options(names_dialect=False, typed=False, resources={})

    @cached_property
    def schema(self) -> dict[str, Any]:  # type: ignore[override]
        return self._build()

    @cached_property
    def _validator(self) -> jsonschema_rs.Validator:  # type: ignore[override]
        return jsonschema_rs.validator_for(self.schema, **self._options)


def _options(names_dialect: bool, typed: bool, resources: Mapping[str, Any]) -> dict[str, Any]:
    known = {uri.removesuffix("#"): schema for uri, schema in resources.items()}

    def retrieve(uri: str) -> Any:  # in place of the library's own, which reads files and URLs
        if uri not in known:
            raise LookupError("it is not among the contract's resources")
        return codec.plain(known[uri])

    return {
        "validate_formats": False if typed else None if names_dialect else True,
        "keywords": {"pattern": _LeftToConvert} if typed else None,
        "retriever": retrieve,
    }


def _shown_fact(fact: Any) -> str:
    return shown(fact) if isinstance(fact, str | int | float | list | dict | None) else ""


def _is_wrong_type(error: jsonschema_rs.ValidationError, path: Path) -> bool:
    return error.kind.name == "type" and error.instance_path == path


def _is_wrong_tag(error: jsonschema_rs.ValidationError, path: Path) -> bool:
    if error.kind.name not in ("const", "enum") or len(error.instance_path) != len(path) + 1:
        return False
    return len(getattr(error.kind, "options", [0])) == 1


def _types_wanted(error: jsonschema_rs.ValidationError) -> list[str]:
    if error.kind.name == "type":
        return list(getattr(error.kind, "types", ()))
    inner = (e for errors in getattr(error.kind, "context", ()) for e in errors)
    return [name for e in inner if e.instance_path == error.instance_path for name in _types_wanted(e)]


def boxed(schema: dict[str, Any], field: str) -> dict[str, Any]:
    """A tool's arguments must be an object, so any other value goes in a field."""
    shared: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in shared}
    return {"type": "object", "properties": {field: inner}, "required": [field], **shared}

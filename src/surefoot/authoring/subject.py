"""What the rules look at: an OpenAPI operation or a tool, in one form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jsonschema_rs

from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools.contract import Contract
from surefoot.tools.openapi.references import Path, listed, mapping

Node = tuple[dict[str, Any], Path]

_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTED = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLE = ("items", "additionalProperties", "contains", "then", "else")


class Fault(NamedTuple):
    at: Path
    message: str
    fix: str


class Mismatch(NamedTuple):
    why: str
    only_format: bool


@dataclass
class Example:
    value: Any
    at: Path
    check: Callable[[Any], Mismatch | None]

    @cached_property
    def mismatch(self) -> Mismatch | None:
        return self.check(self.value)


@dataclass(kw_only=True)
class Payload:
    """Something that is sent or returned."""

    what: str
    at: Path
    is_response: bool = False
    lacks_schema: bool = False
    lacks_example: bool = False
    examples: list[Example] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    """Its schema and the schemas inside, apart from those that an earlier payload shares."""


@dataclass(kw_only=True)
class Subject:
    label: str
    place: Callable[[Path], str]
    at: Path = ()
    id: str
    id_at: Path = ()
    description: str
    description_at: Path = ()
    summary: str = ""
    """What a model reads ahead of the description."""
    category: Any = None
    """Declared outright, where a tag only may be one."""
    tags: list[str]
    payloads: list[Payload]
    reconcile_fix: str = ""
    """Set for a write that has no way to be reconciled."""
    bad_reconcile: list[Fault] = field(default_factory=list)
    bad_references: list[Fault] = field(default_factory=list)
    refusals: list[Fault] = field(default_factory=list)


def inner_schemas(node: dict[str, Any], at: Path) -> Iterator[tuple[Any, Path]]:
    for key, value in node.items():
        if key in _NAMED:
            yield from ((inner, (*at, key, name)) for name, inner in mapping(value).items())
        elif key in _LISTED:
            yield from ((inner, (*at, key, index)) for index, inner in enumerate(listed(value)))
        elif key in _SINGLE:
            yield value, (*at, key)


def own_examples(schema: dict[str, Any], at: Path) -> Iterator[tuple[Any, Path]]:
    if "example" in schema:
        yield schema["example"], (*at, "example")
    if isinstance(schema.get("examples"), list):
        yield from ((value, (*at, "examples", index)) for index, value in enumerate(schema["examples"]))


def says_nothing(schema: Any) -> bool:
    return mapping(schema).keys() <= {"title", "description", "example", "examples"}


def mismatch(schema: Callable[[], dict[str, Any]], value: Any) -> Mismatch | None:
    try:
        contract = Contract(schema())
    except ConfigError:
        return None  # a schema that cannot be used is another rule's finding
    if not (why := _why(contract, value)):
        return None
    if jsonschema_rs.validator_for(contract.schema, validate_formats=False, offline=True).is_valid(value):
        return Mismatch(why, only_format=True)
    without_formats = Contract(contract.schema, typed=True)  # so that they do not crowd out the graver faults
    return Mismatch(_why(without_formats, value) or why, only_format=False)


def _why(contract: Contract, value: Any) -> str:
    try:
        contract.check(value)
    except InvalidValue as error:
        return error.message
    return ""

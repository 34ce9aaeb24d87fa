"""Whether arguments that refer to other steps' results can fit a tool, as far as the contracts tell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from surefoot.core import codec
from surefoot.core.errors import InvalidValue, suggestion
from surefoot.core.references import Path, Place, Reference, resolved, spelt
from surefoot.tools.contract import Contract
from surefoot.tools.tool import Tool

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_MOST_NESTED = 20

Sources = Callable[[str], Sequence[Contract | None]]
"""The contracts that the value of a name may come under. It raises for a name that cannot be used."""


class _Shape(NamedTuple):
    """The alternatives that a value has. An empty schema among them allows anything."""

    root: dict[str, Any]
    choices: list[dict[str, Any]]

    @property
    def types(self) -> set[str] | None:
        found: set[str] = set()
        for choice in self.choices:
            named = choice.get("type")
            values = [choice["const"]] if "const" in choice else choice.get("enum")
            if not (named or values):
                return None
            names = [named] if isinstance(named, str) else named
            found.update(names or (_JSON_TYPES.get(type(value), "null") for value in values or ()))
        return {"number" if name == "integer" else name for name in found}

    def into(self, key: str) -> _Shape:
        inner = (_part(choice, key) for choice in self.choices)
        return _Shape(self.root, [c for part in inner if part is not None for c in _choices(self.root, part)])


_TEXT = _Shape({}, [{"type": "string"}])


def _shape(contract: Contract) -> _Shape:
    return _Shape(contract.schema, _choices(contract.schema, contract.schema))


def _choices(root: dict[str, Any], schema: Any, depth: int = 0) -> list[dict[str, Any]]:
    if not isinstance(schema, dict) or depth > _MOST_NESTED:
        return [] if schema is False else [{}]
    if isinstance(target := schema.get("$ref"), str):
        _, home, name = [*target.split("/"), "", ""][:3]
        plain = target == f"#/{home}/{name}" and "properties" not in schema
        return _choices(root, root.get(home, {}).get(name) if plain else None, depth + 1)
    merged = schema.get("allOf", ())
    branches = schema.get("anyOf") or schema.get("oneOf") or merged
    if len(merged) > 1 or "if" in schema or (branches and "properties" in schema):
        return [{"type": schema["type"]} if "type" in schema else {}]  # its fields are in several places
    if not branches:
        return [schema]
    return [choice for branch in branches for choice in _choices(root, branch, depth + 1)]


def _part(schema: dict[str, Any], key: str) -> Any:
    """The schema of a field or an item, or None where there can be none."""
    types = schema.get("type") or ("object", "array")
    if key.isdecimal() and "array" in types and "properties" not in schema:
        return {} if "prefixItems" in schema else schema.get("items", {})
    if "object" not in types:
        return None
    declared = schema.get("properties", {})
    if key in declared or key in schema.get("required", ()) or "patternProperties" in schema:
        return declared.get(key, {})
    others = schema.get("additionalProperties")
    # JSON Schema lets undeclared fields pass, but a contract that lists its fields promises no other.
    return (None if declared else {}) if others is None else None if others is False else others


def _shape_at(contract: Contract, path: Path) -> _Shape:
    shape = _shape(contract)
    for depth, key in enumerate(path[1:], 1):
        outer, shape = shape, shape.into(key)
        if not shape.choices:
            fields = [name for choice in outer.choices for name in choice.get("properties", ())]
            advice = suggestion(key, fields, "fields") if fields else f"It is {_either(outer.types)}."
            raise InvalidValue(f"By its contract, {'.'.join(path[:depth])} has no {key!r}. {advice}")
    return shape


def check_path(contract: Contract | None, path: Path) -> None:
    """Raise if the contract has no such place. The path's first name is the whole value's."""
    if contract:
        _shape_at(contract, path)


def outline(contract: Contract, characters: int) -> Any:
    """The schema; or if that is too long, its fields and their types, as deep as there is room for."""
    found: Any = contract.schema
    for depth in (3, 2, 1):
        if len(codec.encode(found)) > characters:
            found = _outline(_shape(contract), depth)
    return found


def _outline(shape: _Shape, depth: int) -> Any:
    names = dict.fromkeys(name for choice in shape.choices for name in choice.get("properties", ()))
    found: dict[str, Any] = {"type": _either(shape.types)} if shape.types else {}
    if depth and names:
        found["properties"] = {name: _outline(shape.into(name), depth - 1) for name in list(names)[:60]}
        found |= {"required": shape.choices[0]["required"]} if "required" in shape.choices[0] else {}
    elif depth and "array" in (shape.types or ()):
        found["items"] = _outline(shape.into("0"), depth - 1)
    return found


def _either(types: set[str] | None) -> str:
    return " or ".join(sorted(types or ()))


def reference_problems(found: Sequence[Reference], sources: Sources, tool: Tool | None) -> Iterator[str]:
    for reference in found:
        try:
            given = [
                _shape_at(contract, reference.path) for contract in sources(reference.path[0]) if contract
            ]
        except InvalidValue as error:
            yield f"{spelt(reference.path)}: {error.message}"
            continue
        if tool is None:
            continue
        wanted = functools.reduce(_Shape.into, map(str, reference.place), _shape(tool.input))
        misfits = (_misfit(shape, wanted) for shape in (given if reference.whole else [_TEXT]))
        if misfit := next(filter(None, misfits), None):
            what = spelt(reference.path) if reference.whole else f"text around {spelt(reference.path)}"
            yield f"{'.'.join(map(str, reference.place))}: expected {misfit[0]}, but {what} is {misfit[1]}"


def _misfit(given: _Shape, wanted: _Shape, depth: int = 0) -> tuple[str, str] | None:
    theirs, ours = given.types, wanted.types
    if not (theirs and ours):
        return None
    common = ours & (theirs - {"null"} or theirs)  # that both may be null is no fit
    if (
        common == {"array"}
        and depth < _MOST_NESTED
        and (inner := _misfit(given.into("0"), wanted.into("0"), depth + 1))
    ):
        return f"a list of {inner[0]}", f"a list of {inner[1]}"
    return None if common else (_either(ours), _either(theirs))


def literal_problems(tool: Tool, arguments: Any, found: Sequence[Reference]) -> Iterator[str]:
    """What is wrong whatever the references come to. The pipeline checks the rest when they are known."""
    contract, places = tool.input, [reference.place for reference in found]
    try:
        if found:
            decoded = contract.decoded(arguments)[0]
            misfits = [
                error for error in contract.errors(decoded) if _is_sure(error, places, bool(tool.cleanup))
            ]
            yield from (text for misfit in misfits for text in contract.describe(misfit))
            if contract.typed and not (misfits or tool.cleanup):
                contract.convert(decoded)
        else:
            literal = resolved(arguments, str)
            contract.convert(
                (tool.cleanup.apply(literal, contract) if tool.cleanup else contract.repair(literal))[0]
            )
    except InvalidValue as error:
        # A type's own checks name their fields, and count only for those that hold no reference.
        plain = tuple(f"{name}{mark}" for name in arguments.keys() - {p[0] for p in places} for mark in ":.")
        yield from (part for part in error.message.split("; ") if not found or part.startswith(plain))


def _is_sure(error: Any, places: Sequence[Place], cleaned: bool) -> bool:
    place, kind = tuple(error.instance_path), error.kind.name
    if place in places:
        return False
    if kind in ("anyOf", "oneOf") and (branches := getattr(error.kind, "context", ())):
        return all(any(_is_sure(inner, places, cleaned) for inner in branch) for branch in branches)
    within = any(other[: len(place)] == place for other in places)
    return kind in ("required", "additionalProperties", "type", "minItems", "maxItems") or not (
        within or cleaned
    )


def implied_input(paths: Iterable[Path]) -> dict[str, Any] | None:
    """With no schema given, the fields of the input that are read."""
    fields: dict[str, Any] = {path[1]: {} for path in paths if path[0] == "input" and path[1:]}
    if not fields or any(name.isdecimal() for name in fields):
        return None
    return {"type": "object", "properties": fields}

"""Whether arguments that refer to other steps' results can fit a tool, as far as the contracts tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from surefoot.core.errors import InvalidValue, suggestion
from surefoot.core.references import Path, Reference, resolved, spelt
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


def types_at(contract: Contract | None, path: Path) -> set[str] | None:
    """Of what a path leads to, past its first name. It raises if the contract has no such place."""
    if contract is None:
        return None
    shape = _shape(contract)
    for depth, key in enumerate(path[1:], 1):
        outer, shape = shape, shape.into(key)
        if not shape.choices:
            fields = [name for choice in outer.choices for name in choice.get("properties", ())]
            advice = suggestion(key, fields, "fields") if fields else f"It is {_either(outer.types)}."
            raise InvalidValue(f"By its contract, {'.'.join(path[:depth])} has no {key!r}. {advice}")
    return shape.types


def _either(types: set[str] | None) -> str:
    return " or ".join(sorted(types or ()))


def reference_problems(found: Sequence[Reference], sources: Sources, tool: Tool | None) -> Iterator[str]:
    for reference in found:
        try:
            given = [types_at(contract, reference.path) for contract in sources(reference.path[0])]
        except InvalidValue as error:
            yield f"{spelt(reference.path)}: {error.message}"
            continue
        wanted = _wanted(tool, reference) if tool else None
        for types in given if reference.whole else [{"string"}]:
            # That both may be null is no fit.
            if types and wanted and wanted.isdisjoint(types - {"null"} or types):
                place = ".".join(map(str, reference.place))
                what = spelt(reference.path) if reference.whole else f"text around {spelt(reference.path)}"
                yield f"{place}: expected {_either(wanted)}, but {what} is {_either(types)}"
                break


def _wanted(tool: Tool, reference: Reference) -> set[str] | None:
    shape = _shape(tool.input)
    for key in reference.place:
        shape = shape.into(str(key))
    return shape.types


def literal_problems(tool: Tool, arguments: Any, found: Sequence[Reference]) -> Iterator[str]:
    """What is wrong whatever the references come to. The pipeline checks the rest when they are known."""
    contract = tool.input
    try:
        if not found:
            literal = resolved(arguments, str)
            contract.convert(
                (tool.cleanup.apply(literal, contract) if tool.cleanup else contract.repair(literal))[0]
            )
            return
    except InvalidValue as error:
        yield error.message
        return
    for misfit in contract.errors(contract.decoded(arguments)[0]):
        place, kind = tuple(misfit.instance_path), misfit.kind.name
        at = any(reference.place == place for reference in found)
        within = any(reference.place[: len(place)] == place for reference in found)
        of_form = kind in ("required", "additionalProperties", "type", "minItems", "maxItems")
        if not at and (of_form or not (within or tool.cleanup)):
            yield from contract.describe(misfit)


def implied_input(paths: Iterable[Path]) -> dict[str, Any] | None:
    """With no schema given, the fields of the input that are read."""
    fields: dict[str, Any] = {path[1]: {} for path in paths if path[0] == "input" and path[1:]}
    if not fields or any(name.isdecimal() for name in fields):
        return None
    return {"type": "object", "properties": fields}

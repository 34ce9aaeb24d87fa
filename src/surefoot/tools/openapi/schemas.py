"""A document's schemas as self-contained JSON Schema 2020-12."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from surefoot.core.codec import MAX_DEPTH
from surefoot.core.errors import InvalidValue
from surefoot.tools.contract_refs import Step, check_chains, subschemas
from surefoot.tools.openapi.keywords import (
    Schema,
    compiles,
    is_enum_of_items,
    is_file,
    names_in,
    plain_keywords,
    types_of,
)
from surefoot.tools.openapi.references import (
    Path,
    References,
    Unusable,
    is_set,
    listed,
    mapping,
    reference_of,
    text,
)
from surefoot.tools.openapi.uploads import file_schema

Use = Literal["request", "upload", "response"]
"""An upload is a request in which a binary string is a file."""

_DEFS = "#/$defs/"
_CHOICES = ("oneOf", "anyOf")
_IN_PLACE = ("not", "if", "then", "else")
_INNER = (
    "items",
    "additionalProperties",
    "contains",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
)
_HOLDERS = frozenset(
    ("allOf", *_CHOICES, *_IN_PLACE, *_INNER, "prefixItems", "patternProperties", "dependentSchemas")
)
_BESIDE_REF = ("description", "default", "deprecated", "nullable", "x-nullable")
_PLAIN = frozenset(("type", "description", "format", "enum", "example", "maxLength", "nullable"))
_IMPLIES = {"properties": "object", "items": "array"}
_NOTES = ("title", "description", "default", "examples", "deprecated")


@dataclass
class _Definition:
    path: Path
    node: Any
    schema: Any = None
    needs: dict[str, None] = field(default_factory=dict)
    problem: Unusable | None = None
    is_sound: bool = False
    """It is converted, as is all that it leads to, and none of that has a problem."""


class Schemas:
    """Each named schema is converted once, and shared by all the schemas that need it."""

    def __init__(self, references: References, use: Use, siblings_apply: bool) -> None:
        self._references, self._use, self._siblings_apply = references, use, siblings_apply
        self._unseen = "writeOnly" if use == "response" else "readOnly"
        self._names: dict[Path, str] = {}
        self._definitions: dict[str, _Definition] = {}
        self._hidden_by_ref: dict[str, frozenset[str]] = {}
        self._chains: dict[str, int] = {}

    def convert(self, node: Any, needs: dict[str, None]) -> Schema:
        """The schema without its `$defs`, whose names are added to `needs`. Raises `Unusable`."""
        if reference_of(node) is not None and len(node) == 1:  # a model reads it better in place
            definition = self._converted(self._name(node["$ref"]))
            needs |= definition.needs
            schema = definition.schema
        else:
            schema = self._convert(node, _Definition((), node, needs=needs), 0)
        return dict(schema) if isinstance(schema, dict) else {} if schema else {"not": {}}

    def check(self, needs: Iterable[str]) -> None:
        """Raise `Unusable` unless all that these names lead to can be converted."""
        reached = list(self._reach(needs, skip_sound=True))
        try:
            check_chains(reached, lambda name: _refs_in_place(self._definitions[name].schema), self._chains)
        except InvalidValue as error:
            raise Unusable(error.message, hint=error.hint) from None
        for name in reached:
            self._definitions[name].is_sound = True

    def definitions(self, needs: Iterable[str]) -> dict[str, Any]:
        self.check(needs)
        return {name: self._definitions[name].schema for name in self._reach(needs)}

    def bundle(self, schema: Schema, needs: Iterable[str]) -> Schema:
        definitions = self.definitions(needs)
        return {**schema, "$defs": definitions} if definitions else schema

    def _reach(self, needs: Iterable[str], skip_sound: bool = False) -> Iterator[str]:
        waiting = list(needs)
        seen = set(waiting)
        for name in waiting:
            if skip_sound and self._definitions[name].is_sound:
                continue
            fresh = [other for other in self._converted(name).needs if other not in seen]
            seen.update(fresh)
            waiting += fresh
            yield name

    def _name(self, ref: str) -> str:
        node, path = self._references.lookup(ref)
        if path not in self._names:
            name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", str(path[-1])).strip("_") or "schema"
            if self._use == "upload":  # it shares `$defs` with the parameters
                name = stem = f"form-{stem}"
            while name in self._definitions:
                name = f"{stem}_{len(self._definitions)}" if name == stem else name + "_"
            self._names[path], self._definitions[name] = name, _Definition(path, node)
        return self._names[path]

    def _converted(self, name: str) -> _Definition:
        definition = self._definitions[name]
        if definition.schema is None and definition.problem is None:
            try:
                definition.schema = self._convert(definition.node, definition, 0)
            except Unusable as problem:
                definition.problem = problem
        if definition.problem:
            raise definition.problem.with_traceback(None)
        return definition

    def _convert(
        self, node: Any, owner: _Definition, depth: int, hidden: frozenset[str] = frozenset()
    ) -> Any:
        """`hidden` are the properties that another schema for the same object keeps out of this use."""
        if not isinstance(node, dict):
            return node if isinstance(node, bool) else plain_keywords({"type": node})
        if depth > MAX_DEPTH - 8:  # the levels that an argument and `$defs` add count too
            raise Unusable(
                f"A schema is nested past {MAX_DEPTH} levels, or is made of itself.", hint="Flatten it."
            )
        if "enum" in node and is_enum_of_items(node):
            node = node | {"items": {"enum": node["enum"]} | mapping(node.get("items"))}
        if _PLAIN.issuperset(node) and self._use != "upload":  # most are, in a document of any size
            return _or_null(plain_keywords(node)) if is_set(node.get("nullable")) else plain_keywords(node)
        if "$dynamicRef" in node:
            raise Unusable("A schema uses $dynamicRef, which cannot be moved.", hint="Use $ref.")
        ref = reference_of(node)
        if ref is not None and len(node) == 1:
            return self._reference(ref, owner, depth, hidden)
        if ref is not None and not self._siblings_apply:
            node = {key: node[key] for key in _BESIDE_REF if key in node}
        if self._use == "upload" and is_file(node):
            return file_schema(text(node.get("description")))
        if "allOf" in node:
            node = self._opened(node, owner)
            ref = reference_of(node)
        is_nullable = is_set(node.get("nullable")) or is_set(node.get("x-nullable"))
        depth += 2 * is_nullable
        schema = plain_keywords(node)
        if "properties" in node or "allOf" in node or "required" in node:
            hidden |= self._hidden(node) | (self._hidden({"$ref": ref}) if ref else frozenset())
            schema |= self._properties(node, owner, depth, hidden)
        if not _HOLDERS.isdisjoint(node):
            schema |= self._inner(node, owner, depth) | self._in_place(node, owner, depth, hidden)
        if ref is not None:
            target = self._reference(ref, owner, depth, hidden)
            is_bare = reference_of(target) is not None and len(target) == 1
            schema |= target if is_bare else {"allOf": [target, *schema.get("allOf", ())]}
        return _or_null(schema) if is_nullable else schema

    def _opened(self, node: Schema, owner: _Definition) -> Schema:
        """Generators close a parent and then extend it, which to the letter forbids the child's fields."""
        parts = self.parts(node)
        names = [mapping(part.get("properties")).keys() for part in parts]
        closed = [
            own for part, own in zip(parts, names, strict=True) if part.get("additionalProperties") is False
        ]
        if all(other <= own for own in closed for other in names):
            return node
        first, *rest = (
            {
                k: v
                for k, v in part.items()
                if k not in ("allOf", "$ref") and (k, v) != ("additionalProperties", False)
            }
            for part in parts
        )
        return first | {"allOf": [self._without_children(part, owner) or part for part in rest if part]}

    def _reference(self, ref: str, owner: _Definition, depth: int, hidden: frozenset[str]) -> Any:
        target = self._references.lookup(ref)[0]
        if hidden and (hidden - self._hidden({"$ref": ref})) & self._mentioned(target):
            return self._convert(target, owner, depth + 2, hidden)
        name = self._name(ref)
        owner.needs[name] = None
        return {"$ref": _DEFS + name}

    def _properties(self, node: Schema, owner: _Definition, depth: int, hidden: frozenset[str]) -> Schema:
        written = {
            name: child
            for name, child in mapping(node.get("properties")).items()
            if name not in hidden and not (name.startswith(("x-", "$")) and not isinstance(child, dict))
        }
        properties = {name: self._convert(child, owner, depth + 2) for name, child in written.items()}
        marked = [name for name, child in written.items() if mapping(child).get("required") is True]
        required = [
            name for name in names_in([*names_in(node.get("required")), *marked]) if name not in hidden
        ]
        return ({"properties": properties} if properties else {}) | (
            {"required": required} if required else {}
        )

    def _inner(self, node: Schema, owner: _Definition, depth: int) -> Schema:
        if isinstance(items := node.get("items"), list):  # a tuple of older drafts, or a slip for one schema
            rest = items[0] if len(items) == 1 else node.get("additionalItems")
            node = node | {"items": rest, "prefixItems": items if len(items) > 1 else None}
        schema = {
            key: self._convert(node[key], owner, depth + 1) for key in _INNER if node.get(key) is not None
        }
        if node.get("prefixItems"):
            schema["prefixItems"] = [
                self._convert(item, owner, depth + 2) for item in listed(node["prefixItems"])
            ]
        if patterns := mapping(node.get("patternProperties")):
            kept = {p: self._convert(child, owner, depth + 2) for p, child in patterns.items() if compiles(p)}
            schema["patternProperties"] = kept
            if len(kept) < len(patterns):
                schema.pop("additionalProperties", None)
        return schema

    def _in_place(self, node: Schema, owner: _Definition, depth: int, hidden: frozenset[str]) -> Schema:
        schema = {
            key: self._convert(node[key], owner, depth + 1) for key in _IN_PLACE if mapping(node.get(key))
        }
        if dependents := mapping(node.get("dependentSchemas")):
            schema["dependentSchemas"] = {
                n: self._convert(s, owner, depth + 2) for n, s in dependents.items()
            }
        if parts := listed(node.get("allOf")):
            schema["allOf"] = [
                self._convert(self._as_parent(p, owner), owner, depth + 2, hidden) for p in parts
            ]
        for key in _CHOICES:
            if branches := listed(node.get(key)):
                schema[key] = [self._branch(branch, node, owner, depth + 2, hidden) for branch in branches]
        # Branches may overlap where a discriminator chooses, or where text may stand for a file.
        has_file = self._use == "upload" and any(is_file(mapping(b)) for b in listed(node.get("oneOf")))
        if "oneOf" in schema and "anyOf" not in schema and (has_file or _discriminator(node)):
            schema["anyOf"] = schema.pop("oneOf")
        return schema

    def _as_parent(self, part: Any, child: _Definition) -> Any:
        ref = reference_of(part)
        cut = None if ref is None else self._without_children(mapping(self._references.lookup(ref)[0]), child)
        return part if cut is None else cut

    def _without_children(self, parent: Schema, child: _Definition) -> Schema | None:
        """A parent that lists this child among its choices would make a loop with it."""
        choices = [reference_of(branch) for key in _CHOICES for branch in listed(parent.get(key))]
        if any(choice and self._references.lookup(choice)[1] == child.path for choice in choices):
            return {key: value for key, value in parent.items() if key not in _CHOICES}
        return None

    def _branch(
        self, branch: Any, node: Schema, owner: _Definition, depth: int, hidden: frozenset[str]
    ) -> Any:
        if branch == {"nullable": True}:  # how generators for 3.0 write the null type
            return {"type": "null"}
        schema = self._convert(branch, owner, depth + 2, hidden)
        tag, ref = _discriminator(node), reference_of(branch)
        if not tag or ref is None or tag in hidden or not isinstance(schema, dict):
            return schema
        own = str(self._references.lookup(ref)[1][-1])
        targets = mapping(mapping(node["discriminator"]).get("mapping"))
        values = [value for value, target in targets.items() if text(target) in (ref, own)]
        declared = [mapping(part.get("properties")).get(tag) for part in self.parts(branch)]
        said = [part for child in declared for part in self.parts(child)]
        is_pinned = any("enum" in part or "const" in part for part in said)
        is_text = all(part.get("type", "string") == "string" for part in said)
        pin = (
            {"properties": {tag: {"enum": values or [own]}}} if is_text and (values or not is_pinned) else {}
        )
        rule = pin | {"required": [tag]}
        return schema | rule if schema.keys().isdisjoint(rule) else {"allOf": [schema], **rule}

    def parts(self, node: Any, keys: tuple[str, ...] = ("allOf",)) -> list[Schema]:
        """A schema as written, and those that it is made of through `$ref` and these keywords."""
        parts, seen = [node] if isinstance(node, dict) else [], {id(node)}
        for part in parts:
            ref = reference_of(part)
            inner = [] if ref is None else [self._references.lookup(ref)[0]]
            for other in (*inner, *(entry for key in keys for entry in listed(part.get(key)))):
                if isinstance(other, dict) and id(other) not in seen:
                    seen.add(id(other))
                    parts.append(other)
        return parts

    def shapes(self, node: Any) -> list[Schema]:
        """`parts`, with every choice."""
        return self.parts(node, ("allOf", *_CHOICES))

    def types(self, node: Any) -> set[str]:
        """The types but null that a schema as written names or implies."""
        shapes = self.shapes(node)
        implied = {kind for key, kind in _IMPLIES.items() if any(key in shape for shape in shapes)}
        return {kind for shape in shapes for kind in types_of(shape)} - {"null"} or implied

    def properties(self, node: Any) -> dict[str, Any]:
        """As written, with those of the schemas that it extends first."""
        shapes = self.shapes(node)
        return {
            n: s for shape in (*shapes[1:], *shapes[:1]) for n, s in mapping(shape.get("properties")).items()
        }

    def _mentioned(self, node: Any) -> set[str]:
        parts = self.parts(node)
        return {name for p in parts for name in (*mapping(p.get("properties")), *names_in(p.get("required")))}

    def _hidden(self, node: Schema) -> frozenset[str]:
        """The properties that are read-only in a request, or write-only in a response."""
        ref = reference_of(node) if len(node) == 1 else None
        if ref in self._hidden_by_ref:
            return self._hidden_by_ref[ref]
        hidden = frozenset(
            name
            for part in self.parts(node)
            for name, child in mapping(part.get("properties")).items()
            if isinstance(child, dict) and self._is_unseen(child)
        )
        if ref is not None:
            self._hidden_by_ref[ref] = hidden
        return hidden

    def _is_unseen(self, node: Schema) -> bool:
        if self._unseen in node or not ("$ref" in node or "allOf" in node):
            return is_set(node.get(self._unseen))
        return any(is_set(part.get(self._unseen)) for part in self.parts(node))


def _discriminator(node: Schema) -> str:
    written = node.get("discriminator")
    return text(mapping(written).get("propertyName", written))


def _or_null(schema: Schema) -> Schema:
    if not schema.keys().isdisjoint(("$ref", "allOf", "const", *_CHOICES, *_IN_PLACE)):
        notes = {key: schema.pop(key) for key in _NOTES if key in schema}
        return {"anyOf": [schema, {"type": "null"}], **notes}
    if "type" in schema and "null" not in listed(schema["type"]):
        schema["type"] = [*listed(schema["type"]), "null"]
    if None not in schema.get("enum", [None]):
        schema["enum"].append(None)
    return schema


def _refs_in_place(schema: Any, level: int = 1) -> Iterator[Step]:
    if isinstance(schema, dict):
        if "$ref" in schema:
            yield schema["$ref"].removeprefix(_DEFS), level
        for entry in subschemas(schema):
            yield from _refs_in_place(entry, level + 1)

"""A copy of a tool's schema that providers accept.

The copy may allow more than the original, never less. The kernel checks arguments against the original.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from surefoot.core.messages import argument_aliases

Schema = dict[str, Any]

_REFUSED_AT_TOP = ("$schema", "not", "enum", "const", "if", "then", "else")
_CHOICES = ("anyOf", "oneOf")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_LISTS = ("allOf", *_CHOICES, "prefixItems")
_SINGLES = ("items", "additionalProperties")


def adapt_schema(schema: Schema) -> Schema:
    """A plain object at the top, every required name among the properties, and items for every array."""
    top = {key: value for key, value in _flatten(schema, schema, ()).items() if key not in _REFUSED_AT_TOP}
    adapted: Schema = _adapt({"properties": {}} | top | {"type": "object"})
    return adapted


def with_legal_names(schema: Schema) -> Schema:
    """An adapted schema for a provider that is strict about arguments' names. The kernel maps them back."""
    aliases = argument_aliases(schema)
    if not aliases:
        return schema
    properties = {}
    for name, form in schema["properties"].items():
        if name in aliases and isinstance(form, dict):
            form = {**form, "description": f"{name}: {form.get('description', '')}".removesuffix(": ")}
        properties[aliases.get(name, name)] = form
    required = [aliases.get(name, name) for name in schema.get("required", ())]
    return {**schema, "properties": properties, "required": required}


def _flatten(node: Any, root: Schema, followed: tuple[str, ...]) -> Schema:
    """Fold a reference and combinators into one object."""
    if not isinstance(node, dict):
        return {}
    flat = {key: value for key, value in node.items() if key not in ("$ref", "allOf", *_CHOICES)}
    parts = [_flatten(part, root, followed) for part in node.get("allOf", ())]
    if (ref := node.get("$ref")) and ref not in followed:
        parts.append(_flatten(_resolve(ref, root), root, (*followed, ref)))
    for key in _CHOICES:
        if node.get(key):
            parts.append(_any_of([_flatten(branch, root, followed) for branch in node[key]]))
    for part in parts:
        properties = part.get("properties", {}) | flat.get("properties", {})
        required = list(dict.fromkeys([*flat.get("required", ()), *part.get("required", ())]))
        flat = part | flat | {"properties": properties} | ({"required": required} if required else {})
    return flat


def _any_of(branches: list[Schema]) -> Schema:
    objects = [branch for branch in branches if branch.get("type") != "null"] or [{}]
    forms: dict[str, list[Any]] = {}
    for branch in objects:
        for name, form in branch.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
    required = [branch.get("required", ()) for branch in objects]
    return {
        "properties": {
            name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()
        },
        "required": [name for name in required[0] if all(name in names for names in required)],
    }


def _resolve(ref: str, root: Schema) -> Any:
    node: Any = root if ref == "#" or ref.startswith("#/") else None
    for step in unquote(ref).split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node


def _adapt(node: Any) -> Any:
    if not isinstance(node, dict):
        return {} if node is True else node
    copy = dict(node)
    if isinstance(copy.get("items"), list):  # draft 7's tuple; Anthropic takes draft 2020-12 only
        copy["prefixItems"] = copy.pop("items")
        copy.pop("additionalItems", None)
    for key, value in copy.items():
        if key in _MAPS and isinstance(value, dict):
            copy[key] = {name: _adapt(child) for name, child in value.items()}
        elif key in _LISTS and isinstance(value, list):
            copy[key] = [_adapt(child) for child in value]
        elif key in _SINGLES and isinstance(value, dict):
            copy[key] = _adapt(value)
    kind = copy.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        copy.setdefault("items", {})
    if isinstance(copy.get("required"), list):
        for name in copy["required"]:
            copy.setdefault("properties", {}).setdefault(name, {})
    return copy

"""References that the validator cannot be trusted with.

At a loop it passes any value, and on a long chain it overflows the stack, which ends the process.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

import jsonschema_rs

from surefoot.core import codec
from surefoot.core.errors import InvalidValue

Step = tuple[str, int]
"""A schema that applies to the same value as another, and how many levels below that one it lies."""

_LONGEST_CHAIN = 48
"""The stack must hold this many levels for each of a value's own 128."""

_ROOT = "json-schema:///"
_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ITS_PARTS = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
)
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")


def subschemas(schema: dict[str, Any], keywords: Iterable[str] = _SAME_VALUE) -> Iterator[dict[str, Any]]:
    """Those under these keywords: by default, the ones that apply to the same value as the schema."""
    for keyword in filter(schema.__contains__, keywords):
        held = schema[keyword]
        held = list(held.values()) if keyword in _BY_NAME and isinstance(held, dict) else held
        yield from (
            entry for entry in (held if isinstance(held, list) else [held]) if isinstance(entry, dict)
        )


def check_chains(
    names: Iterable[str], leads_to: Callable[[str], Iterable[Step]], lengths: dict[str, int]
) -> None:
    """Refuse references that lead on without end, or too far, for one value. `lengths` is a memo."""

    def length(name: str, trail: tuple[str, ...]) -> int:
        if name in trail:
            raise InvalidValue(f"The $ref to {name!r} leads back to itself.", hint="Break the loop.")
        if name not in lengths and len(trail) <= _LONGEST_CHAIN:
            lengths[name] = max([n + length(other, (*trail, name)) for other, n in leads_to(name)], default=0)
        if lengths.get(name, len(trail)) > _LONGEST_CHAIN:
            message = f"The $refs for one value are nested more than {_LONGEST_CHAIN} levels deep."
            raise InvalidValue(message, hint="Flatten them.")
        return lengths[name]

    for name in names:
        length(name, ())


def check_references(root: dict[str, Any], retriever: Callable[[str], Any]) -> None:
    text = codec.encode(root)
    if b'"$ref"' not in text and b'"$dynamicRef"' not in text:
        return
    top = jsonschema_rs.Registry([(_ROOT, root)], retriever=retriever).resolver(_ROOT).lookup("#")
    leads_to: dict[str, list[Step]] = {}
    waiting = [(root, top.resolver, top.draft, "", 1)]
    for schema, resolver, draft, owner, level in waiting:
        for ref in (schema[key] for key in ("$ref", "$dynamicRef") if isinstance(schema.get(key), str)):
            base = resolver.base_uri.removeprefix(_ROOT)
            name = base + ref if ref.startswith("#") else urljoin(base, ref) or "#"
            if name not in leads_to:
                leads_to[name] = []
                with contextlib.suppress(jsonschema_rs.ReferencingError):  # compiling will say what is wrong
                    found = resolver.lookup(ref)
                    if isinstance(contents := found.contents, dict):
                        waiting.append((contents, found.resolver, found.draft, name, 1))
            if owner:
                leads_to[owner].append((name, level))
        if "$ref" in schema and draft <= jsonschema_rs.Draft7:  # what stands beside it is ignored
            continue
        for keywords, heir in ((_SAME_VALUE, owner), (_ITS_PARTS, "")):
            inner = subschemas(schema, keywords)
            waiting += [(each, _scoped(each, resolver, draft), draft, heir, level + 1) for each in inner]
    check_chains(leads_to, leads_to.__getitem__, {})


def _scoped(schema: dict[str, Any], resolver: jsonschema_rs.Resolver, draft: int) -> jsonschema_rs.Resolver:
    uri = schema.get("id" if draft == jsonschema_rs.Draft4 else "$id")
    with contextlib.suppress(jsonschema_rs.ReferencingError):
        return resolver.lookup(uri).resolver if isinstance(uri, str) else resolver
    return resolver

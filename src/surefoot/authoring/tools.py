"""A tool as a subject of the rules."""

from __future__ import annotations

from functools import partial
from typing import Any
from urllib.parse import quote

from surefoot.authoring.subject import (
    Example,
    Mismatch,
    Node,
    Payload,
    Subject,
    inner_schemas,
    mismatch,
    own_examples,
    says_nothing,
)
from surefoot.tools.openapi.references import Path, mapping
from surefoot.tools.tool import Tool

Seen = dict[tuple[str, str], Any]
"""The named schemas of earlier tools, whose faults need not be told again."""

_RECONCILE = "Give it a `reconcile`, or declare its effect as read or idempotent if it is one."


def subject_of(tool: Tool, place: str, seen: Seen) -> Subject:
    arguments = _payload("Its input", tool.input_schema, seen)
    takes_anything = tool.input_schema.keys() - {"title", "description"} <= {"type"}
    arguments.lacks_schema = takes_anything
    arguments.lacks_example &= bool(tool.input_schema.get("properties"))
    result = _payload("Its output", tool.output_schema or {}, seen)
    result.is_response = True
    is_blind = tool.effect == "write" and tool.reconciler is None
    return Subject(
        label=tool.name,
        place=lambda at: place,
        id=tool.name,
        description=tool.description,
        tags=list(tool.tags),
        payloads=[arguments, result],
        reconcile_fix=_RECONCILE if is_blind else "",
    )


def _payload(what: str, schema: dict[str, Any], seen: Seen) -> Payload:
    nodes: list[Node] = [(schema, ())]
    for node, at in nodes:
        nodes += [(inner, path) for inner, path in inner_schemas(node, at) if isinstance(inner, dict)]
    lacks_example = not any(any(own_examples(*node)) for node in nodes)
    named = mapping(schema.get("$defs"))
    shared = {("$defs", name) for name in named if seen.get((what, name)) == named[name]}
    seen |= {(what, name): inner for name, inner in named.items()}
    nodes = [(node, at) for node, at in nodes if at[:2] not in shared]
    examples = [
        Example(value, path, partial(_mismatch, what, schema, node, at))
        for node, at in nodes
        for value, path in own_examples(node, at)
    ]
    return Payload(
        what=what,
        at=(),
        lacks_schema=says_nothing(schema),
        lacks_example=lacks_example,
        examples=examples,
        nodes=nodes,
    )


def _mismatch(
    what: str, whole: dict[str, Any], node: dict[str, Any], at: Path, value: Any
) -> Mismatch | None:
    """Check against one part of a schema, whose references still mean what they do in the whole."""
    pointer = "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in at)
    whole = {"$id": "urn:surefoot:whole", **whole}
    part = {"$defs": {"whole": whole}, "$ref": f"{whole['$id'].rstrip('#')}#{quote(pointer)}"}
    found = mismatch(lambda: part if "$ref" in repr(node) or "$schema" in whole else node, value)
    return found and found._replace(why=f"{found.why} (in {what.lower()}, at #{pointer})")

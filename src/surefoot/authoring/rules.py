"""The rules. Each takes a subject and yields its faults."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from surefoot.authoring.hedges import hedges_in
from surefoot.authoring.subject import Fault, Subject
from surefoot.tools.contract import shown
from surefoot.tools.openapi.references import listed, mapping

if TYPE_CHECKING:
    from surefoot.authoring.profiles import Profile

Level = Literal["error", "warning", "note"]
Faults = Iterator[Fault]

_LONGEST_MISMATCH = 300


class Scope(NamedTuple):
    profile: Profile
    first_by_id: dict[str, Subject]


class Rule(NamedTuple):
    level: Level
    check: Callable[[Subject, Scope], Faults]


def _id_missing(subject: Subject, scope: Scope) -> Faults:
    if not subject.id:
        yield Fault(subject.at, "It has no operationId.", "Add a verb and a noun, such as getOrder.")


def _id_duplicate(subject: Subject, scope: Scope) -> Faults:
    first = scope.first_by_id[subject.id]
    if subject.id and first is not subject:
        message = f"The id {subject.id!r} is also that of {first.label}, at {first.place(first.id_at)}."
        yield Fault(subject.id_at, message, "Rename one of them.")


def _id_illegal(subject: Subject, scope: Scope) -> Faults:
    if subject.id and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", subject.id):
        message = f"Providers refuse the name {subject.id!r}, so a model sees an alias."
        yield Fault(subject.id_at, message, "Use up to 64 ASCII letters, digits, _ and -, from a letter on.")


def _description_missing(subject: Subject, scope: Scope) -> Faults:
    if not subject.description.strip():
        yield Fault(subject.at, "It has no description.", "Say what it does and when to use it.")


def _description_length(subject: Subject, scope: Scope) -> Faults:
    text = " ".join(subject.description.split())
    least, most = scope.profile.min_description, scope.profile.max_description
    # A Chinese character says as much as two letters or more, so a short sentence of them is enough.
    weight = len(text) + sum(unicodedata.east_asian_width(character) == "W" for character in text)
    if text and weight < least:
        counted = f", which count as {weight}" if weight != len(text) else ""
        message = f"The description has {len(text)} characters{counted}; the least is {least}."
        yield Fault(subject.description_at, message, "Say what it does and when to use it.")
    elif len(text) > most:
        message = f"The description has {len(text)} characters; the most is {most}."
        yield Fault(subject.description_at, message, "Move the details to the parameters' descriptions.")


def _description_hedges(subject: Subject, scope: Scope) -> Faults:
    texts = {(*subject.at, "summary"): subject.summary, subject.description_at: subject.description}
    for at, text in texts.items():
        if words := hedges_in(text, scope.profile.hedges):
            message = f"The description hedges: {', '.join(map(repr, words))}."
            yield Fault(at, message, "Say what happens, and under which condition.")


def _schema_missing(subject: Subject, scope: Scope) -> Faults:
    for payload in subject.payloads:
        if payload.lacks_schema:
            yield Fault(payload.at, f"{payload.what} has no schema.", "Give its type and its fields.")


def _example_missing(subject: Subject, scope: Scope) -> Faults:
    for payload in subject.payloads:
        if payload.lacks_example and not payload.lacks_schema:
            yield Fault(payload.at, f"{payload.what} has no example.", "Add a realistic one.")


def _example_invalid(subject: Subject, scope: Scope, only_format: bool = False) -> Faults:
    for payload in subject.payloads:
        for example in payload.examples:
            if example.mismatch and example.mismatch.only_format == only_format:
                why = example.mismatch.why
                why = why if len(why) <= _LONGEST_MISMATCH else why[:_LONGEST_MISMATCH] + "…"
                message = f"The example breaks its schema: {why}."
                yield Fault(example.at, message, "Correct the example, or the schema if that is wrong.")


def _response_union(subject: Subject, scope: Scope) -> Faults:
    nodes = (node for payload in subject.payloads if payload.is_response for node in payload.nodes)
    for node, at in nodes:
        for key in ("anyOf", "oneOf"):
            if (shapes := sum(map(_is_a_shape, listed(node.get(key))))) > 1:
                message = f"The response can take {shapes} shapes at {'/'.join(map(str, (*at[-3:], key)))}."
                yield Fault((*at, key), message, "Return one shape, with optional fields if need be.")


def _is_a_shape(branch: Any) -> bool:
    """Null only makes a value optional, and constants only make an enum."""
    branch = mapping(branch)
    is_null = branch.get("type") == "null" or branch == {"nullable": True}
    return not (is_null or "const" in branch or "enum" in branch)


def _category(subject: Subject, scope: Scope) -> Faults:
    known = scope.profile.categories
    named = subject.tags if subject.category is None else [str(subject.category)]
    if {name.casefold() for name in known}.isdisjoint(name.casefold() for name in named):
        if subject.category is None:
            yield Fault(subject.at, "It has no category.", f"Tag it with one of: {', '.join(known)}.")
        else:
            message = f"There is no category {shown(subject.category)}."
            yield Fault((*subject.at, "x-category"), message, f"Use one of: {', '.join(known)}.")


def _reconcile_missing(subject: Subject, scope: Scope) -> Faults:
    if subject.reconcile_fix:
        message = "It writes, and after a timeout or a crash only a person can tell whether it happened."
        yield Fault(subject.at, message, subject.reconcile_fix)


RULES = {
    "not-importable": Rule("error", lambda subject, scope: iter(subject.refusals)),
    "ref-broken": Rule("error", lambda subject, scope: iter(subject.bad_references)),
    "id-missing": Rule("error", _id_missing),
    "id-duplicate": Rule("error", _id_duplicate),
    "id-illegal": Rule("warning", _id_illegal),
    "description-missing": Rule("error", _description_missing),
    "description-length": Rule("warning", _description_length),
    "description-hedges": Rule("warning", _description_hedges),
    "schema-missing": Rule("warning", _schema_missing),
    "example-missing": Rule("note", _example_missing),
    "example-invalid": Rule("error", _example_invalid),
    "example-format": Rule("warning", partial(_example_invalid, only_format=True)),
    "response-union": Rule("warning", _response_union),
    "category": Rule("note", _category),
    "reconcile-missing": Rule("warning", _reconcile_missing),
    "reconcile-invalid": Rule("error", lambda subject, scope: iter(subject.bad_reconcile)),
}

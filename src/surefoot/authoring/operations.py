"""The operations of an OpenAPI document as subjects of the rules."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.authoring.examples import decoded, examples_beside, mismatch_in
from surefoot.authoring.subject import (
    Example,
    Fault,
    Mismatch,
    Node,
    Payload,
    Subject,
    inner_schemas,
    own_examples,
    says_nothing,
)
from surefoot.core.errors import suggestion
from surefoot.core.messages import bare_type
from surefoot.core.policy import EFFECTS
from surefoot.tools.openapi.importer import RefusedOperation, from_openapi
from surefoot.tools.openapi.operation import FORM, MULTIPART
from surefoot.tools.openapi.references import reference_of
from surefoot.tools.openapi.schemas import Use
from surefoot.tools.openapi.spec import Media, Operation, Parameter, Path, Response, Spec, Unusable, is_json

_RECONCILE = (
    "Name a read operation in `x-reconcile`, take an Idempotency-Key header, "
    "or declare `x-effect: read` or `idempotent` if it is one."
)
_EXAMPLE_LEVELS = 4  # enough for a field of the items of a list in an envelope
_EMPTY = ("204", "205")


def subjects_of(spec: Spec) -> list[Subject]:
    reader = _Subjects(spec)
    return [reader.subject(operation) for operation in spec.operations]


def _refused(spec: Spec) -> dict[str, RefusedOperation]:
    """The importer is the one judge of what it takes. No tool is called, so any address serves."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if spec.operations:
            from_openapi(spec, base_url="http://127.0.0.1")
    return {w.message.name: w.message for w in caught if isinstance(w.message, RefusedOperation)}


class _Subjects:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.refused = _refused(spec)
        self.bad_references: list[Fault] = []  # of the operation at hand; `walk` adds to it
        self.by_name = {operation.name: operation for operation in spec.operations}
        self.walked: dict[Use, set[Path]] = {"request": set(), "response": set()}

    def subject(self, operation: Operation) -> Subject:
        at = operation.at
        refusal = self.refused.get(operation.name)
        self.bad_references = [
            Fault(r.at, p.message, p.hint) for r in operation.responses if (p := r.problem)
        ]
        is_blind = _effect(operation) == "write" and not (
            _has_key(operation) or "x-reconcile" in operation.node
        )
        return Subject(
            label=operation.label + (f" ({operation.id})" if operation.id else ""),
            place=self.spec.place,
            at=at,
            id=operation.id,
            id_at=(*at, "operationId"),
            description=operation.description or operation.summary,
            description_at=(*at, "description" if operation.description else "summary"),
            summary=operation.summary,
            category=operation.extensions.get("x-category"),
            tags=operation.tags,
            payloads=list(self.payloads(operation)),
            reconcile_fix=_RECONCILE if is_blind else "",
            bad_reconcile=list(self.bad_reconcile(operation)),
            bad_references=self.bad_references,
            refusals=[Fault(at, refusal.reason, refusal.hint)] if refusal else [],
        )

    def bad_reconcile(self, operation: Operation) -> Iterator[Fault]:
        effect = operation.extensions.get("x-effect", "write")
        if effect not in EFFECTS:
            at = (*operation.at, "x-effect")
            yield Fault(at, f"There is no effect {effect!r}.", suggestion(effect, EFFECTS, "effects"))
        if "x-reconcile" not in operation.extensions:
            return
        name, at = operation.extensions["x-reconcile"], (*operation.at, "x-reconcile")
        target = self.by_name.get(str(name))
        if target is None or _effect(target) != "read":
            reads = [name for name, other in self.by_name.items() if _effect(other) == "read"]
            cause = "is no operation of this document" if target is None else "is not a read"
            yield Fault(at, f"x-reconcile names {name!r}, which {cause}.", suggestion(name, reads, "reads"))

    def payloads(self, operation: Operation) -> Iterator[Payload]:
        for parameter in operation.parameters:
            yield self.payload(f"The parameter {parameter.name!r}", parameter, "request")
        if operation.body:
            yield from self.contents("The request body", operation.body.content, "request", True)
        for response in operation.responses:
            what = f"The response {response.status}"
            yield from self.contents(what, response.content, "response", response.is_success)
            if _lacks_content(operation, response):
                yield Payload(what=what, at=response.at, lacks_schema=True)
        if not operation.responses and not operation.problem:
            yield Payload(what="The response", at=operation.at, lacks_schema=True)

    def contents(self, what: str, content: list[Media], use: Use, is_main: bool) -> Iterator[Payload]:
        """One example serves for all the media types of a body."""
        structured = [media for media in content if _is_structured(media.type)]
        has_example = not is_main or any(map(self.has_example, structured))
        for media in structured:
            payload = self.payload(what, media, use)
            payload.lacks_example = not has_example and media is structured[0]
            yield payload

    def payload(self, what: str, holder: Media | Parameter, use: Use) -> Payload:
        nodes = list(self.walk(holder.schema, holder.schema_at, self.walked[use]))
        media_type = holder.type if isinstance(holder, Media) else holder.media_type
        check = partial(self.mismatch, holder.schema, (use,))
        beside = {at: decoded(value, media_type) for value, at in examples_beside(self.spec, holder)}
        examples = [Example(value, at, check) for at, value in beside.items()]
        for node, node_at in nodes:
            # A schema may serve both ways, and its example may show either.
            check = partial(self.mismatch, node, ("request", "response"))
            examples += [Example(v, at, check) for v, at in own_examples(node, node_at) if at not in beside]
        return Payload(
            what=what,
            at=holder.at,
            is_response=use == "response",
            lacks_schema=says_nothing(holder.schema),
            examples=examples,
            nodes=nodes,
        )

    def mismatch(self, schema: Any, uses: tuple[Use, ...], value: Any) -> Mismatch | None:
        found = None
        for use in uses:
            if schema is None or not (found := mismatch_in(self.spec, schema, use, value)):
                break
        return found

    def has_example(self, media: Media) -> bool:
        nodes = self.walk(media.schema, media.schema_at, set(), _EXAMPLE_LEVELS)
        return any(examples_beside(self.spec, media)) or any(any(own_examples(*node)) for node in nodes)

    def walk(self, schema: Any, at: Path, seen: set[Path], levels: float = float("inf")) -> Iterator[Node]:
        waiting = [(schema, at, 0)]
        for node, at, level in waiting:
            if not isinstance(node, dict) or at in seen or level > levels:
                continue
            seen.add(at)
            yield node, at
            waiting += [(inner, path, level + 1) for inner, path in inner_schemas(node, at)]
            if (ref := reference_of(node)) is not None:
                try:
                    waiting.append((*self.spec.references.lookup(ref), level))
                except Unusable as problem:
                    self.bad_references.append(Fault((*at, "$ref"), problem.message, problem.hint))


def _effect(operation: Operation) -> Any:
    return operation.extensions.get("x-effect", "read" if operation.method in ("GET", "HEAD") else "write")


def _has_key(operation: Operation) -> bool:
    headers = (p.name.lower() for p in operation.parameters if p.location == "header")
    return any(name.replace("-", "").replace("_", "").endswith("idempotencykey") for name in headers)


def _is_structured(media_type: str) -> bool:
    """A file or a text needs no schema, and an example of one is no JSON value."""
    return is_json(media_type) or bare_type(media_type) in (FORM, MULTIPART, "*/*")


def _lacks_content(operation: Operation, response: Response) -> bool:
    is_expected = response.status == "200" or (operation.method == "GET" and response.status not in _EMPTY)
    is_described = response.content or response.problem or operation.method == "HEAD"
    return response.is_success and is_expected and not is_described

"""A document as the `contract.json` that a generated service checks against: one form for every version."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from surefoot.authoring.examples import decoded, examples_beside, mismatch_in
from surefoot.authoring.subject import own_examples
from surefoot.core.messages import bare_type
from surefoot.tools.openapi.operation import FORM, JSON, MULTIPART
from surefoot.tools.openapi.references import is_set, mapping, text
from surefoot.tools.openapi.schemas import Use
from surefoot.tools.openapi.spec import Media, Operation, Response, Spec, Unusable, is_json

_SLOT = r"\{([^{}]+)\}"
_NOT_PARAMETERS = ("accept", "content-type", "authorization")  # the specification says to ignore these


class ServiceContract:
    """`served` are the operations in it, and `left_out` says why each other one is not."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._definitions: dict[Use, dict[str, Any]] = {"request": {}, "response": {}}
        self.served: list[tuple[Operation, dict[str, Any]]] = []
        self.left_out: list[str] = []
        for operation in spec.operations:
            try:
                self.served.append((operation, self._operation(operation)))
            except Unusable as problem:
                self.left_out.append(f"{spec.place(operation.at)}: {operation.label}: {problem.message}")
        taken = {_route(operation) for operation in spec.operations}
        names = ("/" + "_" * count + "health" for count in itertools.count())
        self.health = next(name for name in names if name not in taken)

    def value(self) -> dict[str, Any]:
        in_order = sorted(self.served, key=lambda pair: _vagueness(_route(pair[0])))
        return {
            "health": self.health,
            "base_path": _base_path(self.served[0][0].server),
            "operations": [entry for _, entry in in_order],
            "definitions": self._definitions,
        }

    def _operation(self, operation: Operation) -> dict[str, Any]:
        for problem in (operation.problem, *(r.problem for r in operation.responses if r.is_success)):
            if problem:
                raise problem
        literals, slots = (pieces := re.split(_SLOT, _route(operation)))[::2], pieces[1::2]
        parameters = [
            self._parameter(p.name, p.location, p.schema, p.style, p.explode) | {"required": p.required}
            for p in operation.parameters
            if not (p.location == "header" and p.name.lower() in _NOT_PARAMETERS)
            and not (p.location == "path" and p.name not in slots)
        ]
        declared = {p["name"] for p in parameters if p["in"] == "path"}
        parameters += [self._parameter(s, "path", None, "simple", False) for s in slots if s not in declared]
        successes = sorted((r for r in operation.responses if r.is_success), key=lambda r: r.status)
        entry = {
            "label": operation.label,
            "method": operation.method,
            "pattern": "([^/]+)".join(re.escape(unquote(literal)) for literal in literals),
            "slots": slots,
            "parameters": parameters,
            "success": _status(successes[0]) if successes else 200,
            "responses": {
                r.status.upper(): self._content(r.content, "response") for r in operation.responses
            },
        }
        if operation.body:
            content = self._content(operation.body.content, "request")
            entry["body"] = {"required": operation.body.required, "content": content}
        if example := next((found for response in successes for found in self._examples(response)), None):
            entry["example"] = example
        return entry

    def _checked(self, schema: Any, use: Use) -> dict[str, Any]:
        converted = dict(self._spec.json_schema({} if schema is None else schema, use))
        needs = converted.pop("$defs", {})
        self._definitions[use] |= needs
        return {"schema": converted, "needs": list(needs)}

    def _parameter(self, name: str, location: str, schema: Any, style: str, explode: bool) -> dict[str, Any]:
        types = self._spec.schemas("request").types(schema)
        return {
            "name": name,
            "in": location,
            "required": False,
            "style": "form" if style == "cookie" else style,
            "explode": explode,
            "kinds": sorted(types & {"array", "object"}),
            "properties": list(self._properties(schema)),
            **self._checked(schema, "request"),
        }

    def _properties(self, schema: Any) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for part in self._spec.schemas("request").shapes(schema):
            for name, inner in mapping(part.get("properties")).items():
                found.setdefault(name, []).append(inner)
        return found

    def _content(self, content: list[Media], use: Use) -> dict[str, Any]:
        entries = {}
        for media in content:
            entry = entries[bare_type(media.type)] = self._checked(media.schema, use)
            if use == "request":
                is_form = bare_type(media.type) in (FORM, MULTIPART)
                entry["fields"] = list(self._fields(media)) if is_form else []
        return entries

    def _fields(self, media: Media) -> Iterator[dict[str, Any]]:
        for name, schemas in self._properties(media.schema).items():
            encoding = mapping(media.encoding.get(name))
            style = text(encoding.get("style")) or "form"
            explode = is_set(encoding.get("explode", style == "form"))
            schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
            yield self._parameter(name, "body", schema, style, explode)

    def _examples(self, response: Response) -> Iterator[dict[str, Any]]:
        """Those that fit their schema, since the service would refuse to send any other."""
        for media in sorted(response.content, key=lambda media: not is_json(media.type)):
            kind = JSON if bare_type(media.type) == "*/*" else bare_type(media.type)
            schema = mapping(media.schema)
            inside = [*own_examples(schema, ()), *own_examples(mapping(self._spec.resolve(schema)[0]), ())]
            for written, _ in (*examples_beside(self._spec, media), *inside):
                value = decoded(written, kind)
                if is_json(kind):
                    fits = not mismatch_in(self._spec, schema, "response", value)
                else:
                    fits = isinstance(value, str) and "*" not in kind
                if fits:
                    yield {"body": value, "status": _status(response), "media_type": kind}


def _route(operation: Operation) -> str:
    """Some documents tell operations apart by a query or a fragment in the path."""
    return "/" + re.split("[?#]", operation.path)[0].removeprefix("/")


def _vagueness(path: str) -> list[tuple[bool, int]]:
    """`/pets/mine` is tried before `/pets/{id}.json`, and that before `/pets/{id}`."""
    return [("{" in segment, -len(re.sub(_SLOT, "", segment))) for segment in path.split("/")]


def _base_path(server: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(server).path.rstrip("/")
    return ""


def _status(response: Response) -> int:
    return int(response.status) if re.fullmatch("2[0-9][0-9]", response.status) else 200

"""An operation as the arguments that a model is offered, and the request that they make."""

from __future__ import annotations

import dataclasses
import os
import re
from typing import Any
from urllib.parse import quote, unquote

from surefoot.core import codec
from surefoot.core.errors import Rejected
from surefoot.tools.contract import Contract, DeferredContract
from surefoot.tools.http.messages import Request, check_path, scalar
from surefoot.tools.openapi import styles
from surefoot.tools.openapi.bodies import payload
from surefoot.tools.openapi.keywords import Schema, short_example
from surefoot.tools.openapi.operation import Operation, Parameter, is_json
from surefoot.tools.openapi.references import Unusable, is_set, listed
from surefoot.tools.openapi.results import accepted
from surefoot.tools.openapi.spec import Spec

Place = tuple[str, str]
"""A location and a name in it. A header's name is in small letters."""

_PLACEHOLDER = re.compile(r"\{\+?([^{}]+?)[+*]?\}")
_NEVER_OFFERED = ("accept", "content-type", "authorization", "content-length", "host", "transfer-encoding")
_ESCAPES: dict[str, styles.Escape] = {"header": str, "cookie": styles.for_cookie}
_LITERAL = "%/:?&=@!$'()*+,;"


def place_of(location: str, name: str) -> Place:
    return location, name.lower() if location == "header" else name


class Template:
    """`filled` are the places that something other than the model fills; `key_header` is one of them."""

    def __init__(
        self, operation: Operation, spec: Spec, server: str, filled: set[Place], key_header: str | None
    ) -> None:
        self._operation, self._spec, self._server = operation, spec, server
        self._schemas = spec.schemas("request")
        self._path, self._query = _split(operation)
        fixed = {("query", unquote(pair.partition("=")[0])) for pair in self._query.split("&") if pair}
        key = {place_of("header", key_header)} if key_header else set()
        self._filled = filled | fixed | key | {("header", name) for name in _NEVER_OFFERED}
        needs_key = any(p.required and place_of(p.location, p.name) in key for p in operation.parameters)
        self._key_header = key_header if needs_key else None
        self._accept = accepted(operation)
        self._body = payload(operation.body, spec) if operation.body else None
        self._arguments = _named(self._offered(), has_body=self._body is not None)
        self._styles = {name: self._style(parameter) for name, parameter in self._arguments.items()}

    def _offered(self) -> list[Parameter]:
        declared = {p.name: p for p in self._operation.parameters if p.location == "path"}
        in_path = [
            declared.get(name) or self._undeclared(name)
            for name in dict.fromkeys(_PLACEHOLDER.findall(self._path + self._query))
        ]
        others = [p for p in self._operation.parameters if p.location != "path"]
        return in_path + [p for p in others if place_of(p.location, p.name) not in self._filled]

    def _undeclared(self, name: str) -> Parameter:
        at = self._operation.at
        return Parameter(
            name=name,
            location="path",
            required=True,
            description="",
            schema={"type": ["string", "integer"]},
            schema_at=at,
            style="simple",
            explode=False,
            at=at,
            node={},
        )

    def _style(self, parameter: Parameter) -> styles.Style:
        name, location = parameter.name, parameter.location
        if location == "header" and not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise Unusable(f"{name!r} cannot be a header's name.", hint="Use letters, digits and `-`.")
        types = self._schemas.types(parameter.schema)
        if parameter.media_type and not is_json(parameter.media_type) and types & {"array", "object"}:
            message = f"There is no known way to write {name!r} as {parameter.media_type}."
            raise Unusable(message, hint="Use JSON, or a style.")
        escape = _ESCAPES.get(location, styles.strictly)
        if location == "query" and parameter.allow_reserved:
            escape = styles.keeping_reserved
        if location == "path" and (f"{{+{name}}}" in self._path or f"{{{name}+}}" in self._path):
            escape = quote  # the template says that it spans segments
        style = (
            "simple" if parameter.media_type else styles.checked_style(parameter.style, location, name, types)
        )
        return styles.Style(name, style, parameter.explode, escape)

    def contract(self) -> Contract:
        """All that could refuse it is done now, and the rest, which may be large, when it is first used."""
        needs: dict[str, None] = {}
        properties = {name: self._schema(parameter, needs) for name, parameter in self._arguments.items()}
        self._schemas.check(needs)
        required = [name for name, parameter in self._arguments.items() if parameter.required]
        bundles = [(self._schemas, needs)]
        if self._body and (body := self._operation.body):
            properties["body"] = _described(self._body.schema, body.description)
            required += ["body"] * body.required
            bundles.append((self._spec.schemas(self._body.use), self._body.needs))
        schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        if not required:
            del schema["required"]

        def build() -> Schema:
            definitions = {n: d for schemas, names in bundles for n, d in schemas.definitions(names).items()}
            return schema | {"$defs": definitions} if definitions else schema

        return DeferredContract(build)

    def _schema(self, parameter: Parameter, needs: dict[str, None]) -> Schema:
        schema = _described(self._schemas.convert(parameter.schema, needs), parameter.description)
        schema |= short_example(parameter.node)
        if is_set(parameter.node.get("deprecated")):
            schema["deprecated"] = True
        if parameter.required and not parameter.media_type:  # what is not written cannot be given
            types = [kind for kind in listed(schema.get("type")) if kind != "null"]
            schema |= {"type": types[0] if len(types) == 1 else types} if types else {}
            if "array" in types:
                schema.setdefault("minItems", 1)
            if parameter.location == "path" and "string" in types and not schema.keys() & {"enum", "pattern"}:
                schema.setdefault("minLength", 1)
        return schema

    def request(self, arguments: dict[str, Any]) -> Request:
        headers = {"Accept": self._accept} if self._accept else {}
        if self._key_header:  # a read has no key of the pipeline's, and a write's replaces this
            headers[self._key_header] = os.urandom(16).hex()
        written: dict[str, list[styles.Pair]] = {"path": [], "query": [], "header": [], "cookie": []}
        for name, parameter in self._arguments.items():
            written[parameter.location] += self._written(name, parameter, arguments)
        headers |= {name.title(): value for name, value in written["header"]}
        if cookies := ["=".join(pair) for pair in written["cookie"]]:
            headers["Cookie"] = "; ".join(filter(None, [headers.get("Cookie"), *cookies]))
        path = check_path(_fill(self._path, dict(written["path"])))
        pairs = [_fill(self._query, dict(written["path"])), *map("=".join, written["query"])]
        query = "&".join(filter(None, pairs))
        request = Request(self._operation.method, self._server + path + (query and f"?{query}"), headers)
        if self._body and "body" in arguments:
            headers["Content-Type"], request.body = self._body.write(arguments["body"])
        return request

    def _written(self, name: str, parameter: Parameter, arguments: dict[str, Any]) -> list[styles.Pair]:
        value, style, location = arguments.get(name), self._styles[name], parameter.location
        if is_json(parameter.media_type) and name in arguments:
            value = codec.encode(value).decode()
        if value is None or value == []:
            if parameter.required:
                raise Rejected(f"{name} is required, and may not be null or empty.")
            return []
        if location == "header":
            return [(parameter.name, style.text(value))]
        if location == "path":
            # `DELETE /orders/` is another request altogether.
            if not scalar(value) or "" in style.text(value).split("/"):
                raise Rejected(
                    f"{name} is part of the path, and neither it nor a segment of it may be empty."
                )
            return [(parameter.name, style.text(value))]
        pairs = style.pairs(value)
        for key, _ in pairs:  # an object's keys become parameters
            if (location, unquote(key)) in self._filled:
                raise Rejected(f"{unquote(key)} is set by the tool, and is not an argument.")
        return pairs


def _split(operation: Operation) -> tuple[str, str]:
    """The path, and the query that some documents write in it. A fragment only tells two paths apart."""
    path, _, query = re.sub(r"\{[?&][^{}]*\}", "", operation.path.strip()).partition("#")[0].partition("?")
    for parameter in operation.parameters:
        if parameter.location == "path" and f"{{{parameter.name}}}" not in path:
            name = re.escape(parameter.name)  # as routers write it: `:id`, or `{id:[0-9]+}`
            router = rf"(?<=/):{name}(?!\w)|\{{{name} *:(?:[^{{}}]|\{{[^{{}}]*\}})*\}}"
            path = f"{{{parameter.name}}}".join(re.split(router, path))
    if "://" in path or re.search("[{}]", _PLACEHOLDER.sub("", path)):
        raise Unusable("Its path is not a path template.", hint="Write it like /pets/{id}.")
    if {".", ".."} & set(path.split("/")):
        raise Unusable("Its path has a segment of dots.", hint="Write the path without it.")
    declared = {parameter.name for parameter in operation.parameters if parameter.location == "query"}
    pairs = [pair.partition("=") for pair in query.split("&")]
    kept = ["".join(pair) for pair in pairs if not (pair[0] in declared and "{" in pair[2])]
    return "/" + path.removeprefix("/"), "&".join(kept)


def _fill(template: str, values: dict[str, str]) -> str:
    pieces = _PLACEHOLDER.split(template)
    return "".join(values[p] if index % 2 else quote(p, safe=_LITERAL) for index, p in enumerate(pieces))


def _named(parameters: list[Parameter], has_body: bool) -> dict[str, Parameter]:
    """A shared name goes to the first of body, path, query, header and cookie. The rest get a prefix."""
    order = ("path", "query", "header", "cookie")
    taken = {"body"} if has_body else set()
    written = {parameter.name for parameter in parameters}
    named = {}
    for parameter in sorted(parameters, key=lambda parameter: order.index(parameter.location)):
        name = parameter.name
        while name in taken or (name != parameter.name and name in written):
            name = f"{parameter.location}_{name}"
        taken.add(name)
        if name != parameter.name and not parameter.description:
            description = f"The {parameter.location} parameter `{parameter.name}`."
            parameter = dataclasses.replace(parameter, description=description)
        named[name] = parameter
    return named


def _described(schema: Schema, description: str) -> Schema:
    own = schema.get("description", "")
    whole = own if description in own else description if own in description else f"{description}\n{own}"
    return schema | {"description": whole} if whole else dict(schema)

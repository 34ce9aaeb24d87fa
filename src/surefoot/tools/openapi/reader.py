"""From a document's paths to its operations. What is wrong with one is kept with it, and stops no other."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from surefoot.core import codec
from surefoot.tools.openapi import swagger
from surefoot.tools.openapi.operation import Body, Media, Operation, Parameter, Response
from surefoot.tools.openapi.references import Path, References, Unusable, is_set, listed, mapping, text

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_LOCATIONS = ("path", "query", "header", "cookie")
_IN_BODY = ("body", "formdata")


class Reader:
    def __init__(self, root: dict[str, Any], references: References, is_swagger: bool) -> None:
        self._root, self._references, self._is_swagger = root, references, is_swagger

    def operations(self) -> list[Operation]:
        paths = mapping(self._root.get("paths"))
        found = [o for path in paths if not path.startswith("x-") for o in self._of_path(path, paths[path])]
        _give_names(found)
        return found

    def _of_path(self, path: str, item: Any) -> Iterator[Operation]:
        try:
            item, at = self._references.follow(item, ("paths", path))
        except Unusable as problem:
            unread = self._outline("*", path, {}, ("paths", path))
            unread.problem = problem
            yield unread
            return
        for method, node in mapping(item).items():
            if method.lower() not in _METHODS:
                continue
            operation = self._outline(method, path, mapping(node), (*at, method))
            try:
                operation = self._outline(method, path, *self._object(node, operation.at, "The operation"))
                operation.server = self._server(operation.node, item)
                operation.responses = list(self._responses(operation))
                self._read_request(operation, item, at)
            except Unusable as problem:
                operation.problem = problem
            yield operation

    def _outline(self, method: str, path: str, node: dict[str, Any], at: Path) -> Operation:
        security = node["security"] if node.get("security") is not None else self._root.get("security")
        return Operation(
            method=method.upper(),
            path=path,
            id=text(node.get("operationId")),
            summary=text(node.get("summary")),
            description=text(node.get("description")),
            tags=[text(tag) for tag in listed(node.get("tags")) if text(tag)],
            deprecated=is_set(node.get("deprecated")),
            security=None if security is None else [_requirement(entry) for entry in listed(security)],
            extensions={key: value for key, value in node.items() if key.startswith("x-")},
            at=at,
            node=node,
        )

    def _object(self, node: Any, at: Path, what: str) -> tuple[dict[str, Any], Path]:
        node, at = self._references.follow(node, at)
        if not isinstance(node, dict):
            raise Unusable(f"{what} is not a mapping.", hint="Write it as the specification does.")
        return node, at

    def _server(self, node: dict[str, Any], item: dict[str, Any]) -> str:
        servers = listed(node.get("servers") or item.get("servers") or self._root.get("servers"))
        if not servers:
            return swagger.server_of(node, self._root)
        first, *others = map(_server_url, servers)
        secure = first.replace("http://", "https://", 1)
        return secure if secure in others else first

    def _read_request(self, operation: Operation, item: dict[str, Any], item_at: Path) -> None:
        found: dict[tuple[str, str], Parameter] = {}
        for owner, at in ((item, item_at), (operation.node, operation.at)):
            for index, node in enumerate(listed(owner.get("parameters") or None)):
                is_blank = isinstance(node, dict) and node.get("name") == "" and node.get("in") in _LOCATIONS
                if node and not is_blank:  # exporters leave the empty last row of a table
                    new = self._parameter(node, (*at, "parameters", index), operation.path)
                    found[new.location, new.name.lower() if new.location == "header" else new.name] = new
        operation.parameters = [p for p in found.values() if p.location in _LOCATIONS]
        consumes = swagger.media_types("consumes", operation.node, self._root)
        operation.body = self._body(operation) or swagger.body_of(list(found.values()), consumes)

    def _parameter(self, node: Any, at: Path, path: str) -> Parameter:
        node, at = self._object(node, at, "A parameter")
        name, location = text(node.get("name")), text(node.get("in")).lower()
        if not location and f"{{{name}}}" in path:
            location = "path"
        if location not in (*_LOCATIONS, *_IN_BODY) or not (name or location == "body"):
            hint = "Give it a `name`, and `in`: path, query, header or cookie."
            raise Unusable(f"The parameter {name!r} has no name, or no place that is known.", hint=hint)
        style = "simple" if location in ("path", "header") else "form"
        if "collectionFormat" in node or (self._is_swagger and "style" not in node):
            style, explode = swagger.style_of(node, style)
        else:
            style = text(node.get("style")) or style
            explode = is_set(node.get("explode", style in ("form", "cookie")))
        media = next(iter(self._content(node, at)), None)
        schema, schema_at = (
            (media.schema, media.schema_at) if media else (node.get("schema"), (*at, "schema"))
        )
        if schema is None and ("type" in node or "enum" in node):
            schema, schema_at = swagger.inline_schema(node), at
        return Parameter(
            name=name,
            location=location,
            required=location == "path" or is_set(node.get("required")),
            description=text(node.get("description")),
            schema=schema,
            schema_at=schema_at,
            style=style,
            explode=explode,
            allow_reserved=is_set(node.get("allowReserved")),
            media_type=media.type if media else "",
            at=at,
            node=node,
        )

    def _body(self, operation: Operation) -> Body | None:
        if not operation.node.get("requestBody"):
            return None
        node, at = self._object(operation.node["requestBody"], (*operation.at, "requestBody"), "The body")
        content = self._content(node, at) or (swagger.content_of(node, at, []) if "schema" in node else [])
        required, description = is_set(node.get("required")), text(node.get("description"))
        if required and not content:
            raise Unusable("It needs a body, and names no media type for it.", hint="Add its `content`.")
        return (
            Body(required=required, description=description, content=content, at=at, node=node)
            if content
            else None
        )

    def _content(self, owner: dict[str, Any], owner_at: Path) -> list[Media]:
        content = []
        for kind, written in mapping(owner.get("content")).items():
            node, at = self._references.follow(written, (*owner_at, "content", kind))
            node = mapping(node)
            schema, encoding = node.get("schema"), mapping(node.get("encoding"))
            content.append(
                Media(
                    type=kind, schema=schema, schema_at=(*at, "schema"), encoding=encoding, at=at, node=node
                )
            )
        return content

    def _responses(self, operation: Operation) -> Iterator[Response]:
        produces = swagger.media_types("produces", operation.node, self._root)
        for status, written in mapping(operation.node.get("responses")).items():
            if status.startswith("x-"):
                continue
            response = Response(status=status, at=(*operation.at, "responses", status))
            try:
                response.node, response.at = node, at = self._object(written, response.at, "The response")
                response.description = text(node.get("description"))
                has_schema = node.get("schema") is not None
                response.content = (
                    swagger.content_of(node, at, produces) if has_schema else self._content(node, at)
                )
            except Unusable as problem:
                response.problem = problem
            yield response


def _server_url(server: Any) -> str:
    url = text(mapping(server).get("url", server))
    for name, variable in mapping(mapping(server).get("variables")).items():
        values = [*listed(mapping(variable).get("default")), *listed(mapping(variable).get("enum"))]
        url = url.replace(f"{{{name}}}", text(values[0])) if values else url
    return url


def _requirement(entry: Any) -> dict[str, list[str]]:
    if isinstance(entry, str):
        return {entry: []}
    return {name: [text(scope) for scope in listed(scopes)] for name, scopes in mapping(entry).items()}


def _give_names(operations: list[Operation]) -> None:
    """No name depends on the document's order, so that none passes to another operation after an edit."""
    ids = Counter(operation.id for operation in operations)
    unnamed = []
    for operation in operations:
        if operation.id and ids[operation.id] == 1:
            operation.name = operation.id
        else:
            words = re.findall(r"[^\W_]+", operation.path.replace("{", " by "))
            operation.name = "_".join([operation.method.lower(), *words])
            unnamed.append(operation)
    names = Counter(operation.name for operation in operations)
    for operation in unnamed:
        if names[operation.name] > 1:
            operation.name += "_" + codec.digest(codec.encode(operation.label))[:6]

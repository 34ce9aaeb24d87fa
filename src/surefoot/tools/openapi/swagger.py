"""What Swagger 2 writes in another way than OpenAPI 3: bodies, list formats and the server."""

from __future__ import annotations

from typing import Any

from surefoot.core.messages import bare_type
from surefoot.tools.openapi.operation import FORM, JSON, MULTIPART, Body, Media, Parameter
from surefoot.tools.openapi.references import Path, Unusable, listed, mapping, text

_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_NOT_SCHEMA = ("name", "in", "required", "description", "schema", "content", "examples", "deprecated")


def inline_schema(parameter: dict[str, Any]) -> dict[str, Any] | None:
    """The schema keywords that stand in the parameter itself."""
    return {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA} or None


def style_of(parameter: dict[str, Any], usual: str) -> tuple[str, bool]:
    written = text(parameter.get("collectionFormat")) or "csv"
    if written not in ("csv", "multi", "brackets", *_STYLES):
        raise Unusable(
            f"There is no collectionFormat {written!r}.", hint="Use csv, ssv, tsv, pipes or multi."
        )
    if written == "brackets":
        return "deepObject", True
    return _STYLES.get(written, usual), written == "multi"


def media_types(key: str, operation: dict[str, Any], root: dict[str, Any]) -> list[str]:
    """What the operation `consumes` or `produces`."""
    return [text(entry) for entry in listed(operation.get(key) or root.get(key)) if text(entry)]


def content_of(node: dict[str, Any], at: Path, types: list[str]) -> list[Media]:
    schema = node.get("schema")
    return [
        Media(type=t, schema=schema, schema_at=(*at, "schema"), at=at, node=node) for t in types or [JSON]
    ]


def body_of(parameters: list[Parameter], consumes: list[str]) -> Body | None:
    """The body that parameters `in: body` or `in: formData` make."""
    whole = [parameter for parameter in parameters if parameter.location == "body"]
    fields = [parameter for parameter in parameters if parameter.location == "formdata"]
    if len(whole) + bool(fields) > 1:
        raise Unusable("It has more than one body.", hint="Keep one body parameter, or formData alone.")
    if not whole:
        return _form(fields, consumes) if fields else None
    one = whole[0]
    content = content_of(one.node | {"schema": one.schema}, one.at, consumes)
    return Body(required=one.required, description=one.description, content=content, at=one.at, node=one.node)


def _form(fields: list[Parameter], consumes: list[str]) -> Body:
    shapes = [mapping(mapping(field.schema).get("items") or field.schema) for field in fields]
    has_file = any(shape.get("type") == "file" or shape.get("format") == "binary" for shape in shapes)
    offered = {bare_type(entry) for entry in consumes}
    kind = MULTIPART if has_file or (MULTIPART in offered and FORM not in offered) else FORM
    required = [field.name for field in fields if field.required]
    properties = {f.name: mapping(f.schema) | {"description": f.description} for f in fields}
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    encoding = {field.name: {"style": field.style, "explode": field.explode} for field in fields}
    at, node = fields[0].at, fields[0].node
    media = Media(type=kind, schema=schema, schema_at=at, encoding=encoding, at=at, node=node)
    return Body(required=bool(required), description="", content=[media], at=at, node=node)


def server_of(operation: dict[str, Any], root: dict[str, Any]) -> str:
    host, base = text(root.get("host")).rstrip("/"), "/" + text(root.get("basePath")).strip("/")
    if not host or "://" in host:
        return host + base
    schemes = [text(scheme).lower() for scheme in listed(operation.get("schemes") or root.get("schemes"))]
    scheme = "https:" if "https" in schemes else "http:" if "http" in schemes else ""
    return f"{scheme}//{host}{base}"

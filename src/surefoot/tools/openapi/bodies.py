"""Which of a body's media types to send, what the model gives for it, and how that is written."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from surefoot.core import codec
from surefoot.core.errors import Rejected
from surefoot.core.messages import bare_type
from surefoot.tools.http.messages import scalar
from surefoot.tools.openapi.keywords import Schema, is_file
from surefoot.tools.openapi.operation import FORM, JSON, MULTIPART, Body, Media, is_json
from surefoot.tools.openapi.references import Unusable, is_set, mapping, text
from surefoot.tools.openapi.schemas import Schemas, Use
from surefoot.tools.openapi.spec import Spec
from surefoot.tools.openapi.styles import Style, checked_style, each, keeping_reserved
from surefoot.tools.openapi.uploads import BINARY, MEDIA_TYPE, Part, file_part, file_schema, multipart

Write = Callable[[Any], tuple[str, bytes]]
"""From the argument to the content type and the bytes."""

_KINDS = {  # in the order of preference
    "json": r"application/json|json",
    "other json": r"(?!.*(ndjson|jsonl|json-?seq|stream\+json)).*json.*",
    "any": r"\*/\*|application/\*|\*|",
    "form": re.escape(FORM),
    "multipart": r"multipart/(form-data|\*)",
    "lines": r".*(ndjson|jsonl.*|stream\+json)",
    "xml": r"(?!image/).*[/+]xml",
    "text": r"text/.*|.*[/+-](yaml|graphql|sql|sparql-query|sparql-update|jwt)",
    "binary": r".*",
}


@dataclass
class Payload:
    schema: Schema
    needs: dict[str, None]
    use: Use
    write: Write


def payload(body: Body, spec: Spec) -> Payload:
    """The first media type, by preference, that can be written."""
    schemas = spec.schemas("request")
    ranked = sorted(body.content, key=lambda media: list(_KINDS).index(_kind(media)))
    first, problems = ranked[0], []
    if any(_holds_file(field, schemas) for field in schemas.properties(first.schema).values()):
        ranked.sort(key=lambda media: _kind(media) != "multipart")
    for media in ranked:
        try:
            return _payload(media, body, spec)
        except Unusable as problem:
            problems.append(problem)
    raise problems[0]


def _kind(media: Media) -> str:
    return next(k for k, pattern in _KINDS.items() if re.fullmatch(pattern, bare_type(media.type), re.DOTALL))


def _holds_file(schema: Any, schemas: Schemas) -> bool:
    return any(map(is_file, _item_shapes(schema, schemas)))


def _item_shapes(schema: Any, schemas: Schemas) -> list[Schema]:
    shapes = schemas.shapes(schema)
    return shapes + [inner for shape in shapes for inner in schemas.shapes(shape.get("items"))]


def _payload(media: Media, body: Body, spec: Spec) -> Payload:
    kind = _kind(media)
    use: Use = "upload" if kind == "multipart" else "request"
    schemas = spec.schemas(use)
    if _is_bytes(kind, media, schemas):
        offered = [m.type for m in body.content if _kind(m) in ("binary", "any") and "/" in m.type]
        return Payload(file_schema(), {}, use, functools.partial(_file, offered))
    needs: dict[str, None] = {}
    schema, types = schemas.convert(media.schema, needs), schemas.types(media.schema)
    schemas.check(needs)
    write: Write
    if kind == "multipart" and types <= {"object"}:
        schema, write = schema | {"type": "object"}, _Multipart(media, schemas).write
    elif kind == "form" and ("object" in types or not types):
        schema, write = schema | {"type": "object"}, _as_text(media, FORM, _form(media, schemas))
    elif kind in ("json", "other json", "any"):
        write = _as_text(media, JSON, _json)
    elif types.isdisjoint(("object", "array")) and not bare_type(media.type).startswith("multipart/"):
        schema["type"] = schema.get("type") or sorted(types) or "string"
        write = _as_text(media, "text/plain", scalar)
    else:
        write = _as_text(media, "text/plain", _structured(kind, media, schemas))
    return Payload(schema, needs, use, write)


def _is_bytes(kind: str, media: Media, schemas: Schemas) -> bool:
    parts = schemas.parts(media.schema)
    if kind == "any":
        return any(map(is_file, parts))
    if kind != "binary" or bare_type(media.type).startswith("multipart/"):
        return False
    if any("base64" in (part.get("format"), part.get("contentEncoding")) for part in parts):
        return False
    # Generators write `format: byte`, a list of such, or a bare `type: object`, for a stream of bytes.
    return not any(map(schemas.properties, _item_shapes(media.schema, schemas)))


def _structured(kind: str, media: Media, schemas: Schemas) -> Callable[[Any], str]:
    if kind == "lines":
        return lambda value: "".join(_json(item) + "\n" for item in each(value))
    if kind == "xml":
        from surefoot.tools.openapi.xml_body import XmlWriter

        return XmlWriter(media.schema, schemas).write
    if bare_type(media.type).endswith(("text/plain", "yaml")):  # JSON is YAML too
        return scalar
    hint = "Offer the body as JSON, a form or a file too, or describe this one with from_http."
    raise Unusable(f"There is no known way to write its body's schema as {media.type}.", hint=hint)


def _json(value: Any) -> str:
    return codec.encode(value).decode()


def _file(offered: list[str], value: Any) -> tuple[str, bytes]:
    part = file_part(value, "body", offered)
    return part.media_type, part.data


def _charset(media: Media) -> str:
    named = re.search(r"charset=\"?([\w.-]+)", media.type, re.IGNORECASE)
    try:
        return codecs.lookup(named[1]).name if named else "utf-8"
    except LookupError:
        raise Unusable(f"The charset of {media.type} is not known.", hint="Use UTF-8.") from None


def _as_text(media: Media, usual: str, write: Callable[[Any], str]) -> Write:
    content_type = media.type.strip() if re.fullmatch(MEDIA_TYPE, media.type.strip()) else usual
    charset = _charset(media)
    if content_type.startswith("text/") and "charset" not in content_type.lower():
        content_type += "; charset=utf-8"  # many servers would take it for Latin-1

    def written(value: Any) -> tuple[str, bytes]:
        try:
            return content_type, write(value).encode(charset)
        except UnicodeEncodeError as error:
            raise Rejected(f"{error.object[error.start]!r} cannot be written in {charset}.") from None

    return written


def _styles(media: Media, schemas: Schemas, escape: Callable[[str], str], in_url: bool) -> dict[str, Style]:
    """For the fields whose `encoding` names a style. The others are written by their content type."""
    styles, properties = {}, schemas.properties(media.schema)
    for name, written in media.encoding.items():
        encoding = mapping(written)
        if not encoding.keys().isdisjoint(("style", "explode", "allowReserved")):
            types = schemas.types(properties.get(name))
            style = checked_style(text(encoding.get("style")) or "form", "query", name, types)
            own = keeping_reserved if in_url and is_set(encoding.get("allowReserved")) else escape
            styles[name] = Style(name, style, is_set(encoding.get("explode", style == "form")), own, escape)
    return styles


def _content_types(media: Media, name: str) -> list[str]:
    written = text(mapping(media.encoding.get(name)).get("contentType"))
    return [kind.strip() for kind in written.split(",") if "/" in kind]


def _form(media: Media, schemas: Schemas) -> Callable[[Any], str]:
    escape = functools.partial(quote, safe="", encoding=_charset(media))
    styles = _styles(media, schemas, escape, in_url=True)

    def pairs(name: str, value: Any) -> list[tuple[str, str]]:
        if name in styles:
            return styles[name].pairs(value)
        is_whole = value is not None and any(map(is_json, _content_types(media, name)))
        return [(escape(name), escape(scalar(item))) for item in ([value] if is_whole else each(value))]

    return lambda fields: "&".join("=".join(pair) for field in fields.items() for pair in pairs(*field))


class _Multipart:
    def __init__(self, media: Media, schemas: Schemas) -> None:
        self._media, self._schemas = media, schemas
        self._styles = _styles(media, schemas, str, in_url=False)
        self._fields = schemas.properties(media.schema)
        others = (shape.get("additionalProperties") for shape in schemas.shapes(media.schema))
        self._other = next(filter(None, others), None)

    def write(self, fields: dict[str, Any]) -> tuple[str, bytes]:
        boundary, data = multipart(part for field in fields.items() for part in self._parts(*field))
        return f"{MULTIPART}; boundary={boundary}", data

    def _parts(self, name: str, value: Any) -> Iterator[tuple[str, Part]]:
        shapes = _item_shapes(self._fields.get(name, self._other), self._schemas)
        files = [shape for shape in shapes if is_file(shape)]
        offered = _content_types(self._media, name)
        if files:
            offered = offered or [
                kind for s in files if (kind := text(s.get("contentMediaType"))) not in ("", BINARY)
            ]
            takes_text = any(shape.get("type") == "string" and not is_file(shape) for shape in shapes)
            for item in each(value):
                is_field = takes_text and isinstance(item, str)  # as where a URL may stand for the file
                yield name, Part(item.encode()) if is_field else file_part(item, name, offered)
        elif name in self._styles:
            yield from ((key, Part(item.encode())) for key, item in self._styles[name].pairs(value))
        else:
            kind = next((kind for kind in offered if re.fullmatch(MEDIA_TYPE, kind)), "")
            for item in [value] if is_json(kind) and value is not None else each(value):
                yield (
                    name,
                    Part(scalar(item).encode(), kind or (JSON if isinstance(item, dict | list) else "")),
                )

"""The examples of an OpenAPI document, wherever its version puts them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from surefoot.authoring.subject import Mismatch, mismatch
from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import bare_type
from surefoot.tools.openapi.references import mapping
from surefoot.tools.openapi.schemas import Use
from surefoot.tools.openapi.spec import Media, Parameter, Path, Spec, Unusable, is_json


def examples_beside(spec: Spec, holder: Media | Parameter) -> Iterator[tuple[Any, Path]]:
    """Those written beside the schema, and not in it."""
    node, at = holder.node, holder.at
    if isinstance(holder, Media) and node.get("in") == "formData":
        return  # Swagger 2's form is made of parameters, and the node is only the first
    for key in ("example", "x-example"):
        if key in node:
            yield node[key], (*at, key)
    for name, written in mapping(node.get("examples")).items():
        if spec.version.startswith("2"):
            if isinstance(holder, Media) and bare_type(name) == bare_type(holder.type):
                yield written, (*at, "examples", name)
            continue
        with contextlib.suppress(Unusable):
            example, example_at = spec.resolve(written, (*at, "examples", name))
            for key in mapping(example).keys() & {"value", "dataValue"}:
                yield example[key], (*example_at, key)
    if isinstance(holder, Parameter) and holder.media_type:
        inner, inner_at = mapping(node["content"][holder.media_type]), (*at, "content", holder.media_type)
        media = Media(type=holder.media_type, schema=None, schema_at=(), at=inner_at, node=inner)
        yield from examples_beside(spec, media)


def decoded(value: Any, media_type: str) -> Any:
    """Documents often give an example of JSON as its text."""
    if is_json(media_type) and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(InvalidValue):
            return codec.parse(value)
    return value


def mismatch_in(spec: Spec, schema: Any, use: Use, value: Any) -> Mismatch | None:
    return mismatch(lambda: spec.json_schema(schema, use), value)

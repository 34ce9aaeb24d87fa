"""What an operation's success responses say of its result."""

from __future__ import annotations

import re
from typing import Any

from surefoot.core.messages import bare_type, is_text_type
from surefoot.tools.contract import Contract, DeferredContract
from surefoot.tools.openapi.keywords import Schema, is_file
from surefoot.tools.openapi.operation import JSON, Media, Operation, Response, is_json
from surefoot.tools.openapi.references import Unusable
from surefoot.tools.openapi.schemas import Schemas
from surefoot.tools.openapi.uploads import MEDIA_TYPE

_EMPTY = ("204", "205")
_FILE = {"type": "object", "required": ["media_type", "bytes"]}


def accepted(operation: Operation) -> str:
    """The `Accept` header. Where a response has several forms it is JSON, which the contract is for."""
    kinds = []
    for response in operation.responses:
        if response.is_success:
            offered = [media.type.strip() for media in response.content]
            usable = [kind for kind in offered if re.fullmatch(MEDIA_TYPE, kind)]
            if len(usable) < len(offered):
                usable += [] if any(map(is_json, usable)) else [JSON, "*/*"]
            as_json = sorted(filter(is_json, usable), key=lambda kind: bare_type(kind) != JSON)
            kinds += usable if "*/*" in usable else as_json[:1] or usable
    return ", ".join(dict.fromkeys(kinds))


def output_contract(operation: Operation, schemas: Schemas, enforced: bool) -> Contract | None:
    """None unless every success response says what it holds, and one of them holds JSON.

    Raises `Unusable`. Unless it is `enforced`, its schemas are read only on first use, and if one of them is
    broken it allows anything.
    """
    responses = [response for response in operation.responses if response.is_success]
    for response in responses:
        if response.problem:
            raise response.problem
    bodies = [_json_of(response, schemas) for response in responses]
    written = [media.schema for media in bodies if media]
    others = [
        f for r, media in zip(responses, bodies, strict=True) for f in _other_forms(r, media is not None)
    ]
    if operation.method == "HEAD" or not written or not all([*written, *others]):
        return None

    def build() -> Schema:
        needs: dict[str, None] = {}
        try:
            forms = [schemas.convert(schema, needs) for schema in written] + others
            forms = [form for index, form in enumerate(forms) if form not in forms[:index]]
            return schemas.bundle(forms[0] if len(forms) == 1 else {"anyOf": forms}, needs)
        except Unusable:
            return {}

    if enforced:
        used: dict[str, None] = {}
        for schema in written:
            schemas.convert(schema, used)
        schemas.check(used)
    return DeferredContract(build)


def _json_of(response: Response, schemas: Schemas) -> Media | None:
    if response.status in _EMPTY:
        return None
    for media in sorted(
        response.content, key=lambda media: (bare_type(media.type) != JSON, "*" in media.type)
    ):
        if any(map(is_file, schemas.parts(media.schema))):
            continue
        # Generators write `*/*` for JSON, but a string may come bare under it.
        if is_json(media.type) or (media.type == "*/*" and schemas.types(media.schema) & {"object", "array"}):
            return media
    return None


def _other_forms(response: Response, has_json: bool) -> list[dict[str, Any]]:
    """What the adapter makes of the response where it is not JSON. `{}` is anything at all."""
    if response.status in _EMPTY:
        return [{"type": "null"}]
    forms: list[dict[str, Any]] = [] if response.content else [{}]
    for kind in (bare_type(media.type) for media in response.content):
        if is_json(kind) or kind.endswith("xml") or "*" in kind:
            forms += [] if has_json else [{}]
        else:
            forms += [{"type": ["string", "null"]}] + ([] if is_text_type(kind) else [_FILE])
    return forms

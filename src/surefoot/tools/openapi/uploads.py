"""Files as a model gives them, and multipart bodies. No argument ever names a file on this machine."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from surefoot.core.errors import Rejected
from surefoot.core.messages import bare_type

BINARY = "application/octet-stream"
MEDIA_TYPE = r"^[A-Za-z0-9.+_-]+/[A-Za-z0-9.+_-]+( *;[ -~]*)?$"


class Part(NamedTuple):
    data: bytes
    media_type: str = ""
    filename: str | None = None


def file_schema(description: str = "") -> dict[str, Any]:
    properties = {
        "text": {"type": "string"},
        "base64": {"type": "string", "contentEncoding": "base64"},
        "filename": {"type": "string"},
        "media_type": {"type": "string", "pattern": MEDIA_TYPE},
    }
    described = {"type": "object", "properties": properties, "additionalProperties": False}
    return {
        "description": f"{description} A file's content: text, or an object with `text` or `base64`.".strip(),
        "anyOf": [
            {"type": "string"},
            described | {"oneOf": [{"required": ["text"]}, {"required": ["base64"]}]},
        ],
    }


def file_part(value: Any, name: str, offered: Sequence[str]) -> Part:
    """`offered` are the media types that the document allows, if it says."""
    file = value if isinstance(value, dict) else {"text": value}
    try:
        if "base64" in file:
            data = base64.b64decode("".join(file["base64"].split()), validate=True)
        else:
            data = file["text"].encode()
    except (ValueError, LookupError, AttributeError):
        raise Rejected(f"{name} needs its content as `text`, or as valid `base64`.") from None
    return Part(data, _media_type(file, name, offered), file.get("filename") or name)


def _media_type(file: dict[str, Any], name: str, offered: Sequence[str]) -> str:
    import mimetypes

    guess = mimetypes.types_map.get(os.path.splitext(file.get("filename", ""))[1].lower())
    for kind in filter(None, [file.get("media_type"), guess, *offered, BINARY]):
        is_allowed = any(fnmatchcase(bare_type(kind), bare_type(o)) for o in offered or ["*"])
        if is_allowed and re.fullmatch(MEDIA_TYPE, kind):
            return str(kind)
    raise Rejected(f"{name} needs a `media_type` that fits {' or '.join(offered)}.")


def multipart(parts: Iterable[tuple[str, Part]]) -> tuple[str, bytes]:
    """The boundary and the body."""
    boundary = os.urandom(16).hex()
    chunks = []
    for name, part in parts:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(name)}"'
        head += "" if part.filename is None else f'; filename="{_quoted(part.filename)}"'
        head += f"\r\nContent-Type: {part.media_type}" if part.media_type else ""
        chunks += [f"{head}\r\n\r\n".encode(), part.data, b"\r\n"]
    return boundary, b"".join([*chunks, f"--{boundary}--\r\n".encode()])


def _quoted(name: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda found: f"%{ord(found[0]):02X}", name)

"""A conversation, in a form that belongs to no provider."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct

from surefoot.core import codec

Role = Literal["system", "user", "assistant", "tool"]

ANSWER_TOOL = "final_result"
"""The tool through which a model gives a typed answer."""

READ_TOOL = "read_result"
"""The tool through which a model reads on in a large result."""

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""The kinds that every provider takes."""

_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml", "/toml", "/x-ndjson", "/sql", "/x-sh")


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call exactly as the model made it, damaged or not."""

    name: str
    arguments: str
    """JSON text, unrepaired."""
    id: str = ""
    """The provider's id, which may be missing, odd or not unique. It is never used as a key."""
    extra: Any = None
    """Provider state for this call, such as a signature."""


class Attachment(Struct, frozen=True, omit_defaults=True, gc=False):
    """An image or a file: a blob, or a URL that the provider fetches."""

    media_type: str
    name: str = ""
    blob: str = ""
    url: str = ""


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    """One message. An assistant's calls are followed by one `tool` message each, in the same order."""

    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    attachments: tuple[Attachment, ...] = ()
    is_error: bool = False
    origin: str = ""
    """Who wrote an assistant message. Its reasoning, `extra` and call ids are replayed only there."""
    extra: Any = None
    """Provider state for this message, such as signed thinking."""


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """`input` includes the cached tokens, and `output` the reasoning ones."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float = 0.0
    """In US dollars, where it is known."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
            self.cost + other.cost,
        )

    def __sub__(self, other: Usage) -> Usage:
        return Usage(*(getattr(self, name) - getattr(other, name) for name in self.__struct_fields__))


def legal_name(name: str, reserved: tuple[str, ...] = ()) -> str:
    """A tool name that every provider takes. It depends on the name alone, so it never changes."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) and name not in reserved:
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).lstrip("0123456789_-")[:53].rstrip("_") or "tool"
    return f"{stem}_{codec.digest(codec.encode(name))[:10]}"


def bare_type(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_text_type(media_type: str) -> bool:
    kind = bare_type(media_type)
    return kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)


def argument_aliases(schema: dict[str, Any]) -> dict[str, str]:
    """For each argument whose name some provider refuses, a legal one."""
    names = schema.get("properties", ())
    return {name: legal_name(name) for name in names if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name)}

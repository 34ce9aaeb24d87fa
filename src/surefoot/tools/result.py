"""A tool's result, where it is more than a value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from surefoot.files import File


class ToolResult(Struct, frozen=True):
    """The output contract applies to `value`. All `files` are stored, and the model sees images and text."""

    value: Any
    files: Sequence[File] = ()

    @classmethod
    def of(cls, file: File) -> ToolResult:
        about = {"name": file.name, "media_type": file.media_type, "bytes": len(file.data)}
        return cls({key: fact for key, fact in about.items() if fact}, (file,))


def value_of(result: Any) -> Any:
    """A result without its files."""
    result = ToolResult.of(result) if isinstance(result, File) else result
    return result.value if isinstance(result, ToolResult) else result


NOTHING = ToolResult(None)
"""From a source that got no body or output at all. A caller gets None; to a lookup it is not `null`."""

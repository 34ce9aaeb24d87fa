"""Images and files as a run's input or in a tool's result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import Attachment, is_text_type
from surefoot.store.base import Blob


@dataclass(frozen=True)
class File:
    """Content that is stored with the run, or a URL that the model's provider fetches."""

    data: bytes = field(repr=False)
    media_type: str
    name: str = ""
    url: str = ""

    def __post_init__(self) -> None:
        if self.url:
            return
        label = self.name or self.media_type
        if not (isinstance(self.data, bytes) and self.data):
            raise InvalidValue(f"The file {label} has no bytes.", hint="Give its content.")
        if is_text_type(self.media_type):
            _decode(self.data, "utf-8", label)

    @classmethod
    def from_path(
        cls, path: str | os.PathLike[str], media_type: str | None = None, *, encoding: str = "utf-8"
    ) -> File:
        """A file of an unknown type is taken for text. `encoding` applies to text alone."""
        path = Path(path)
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InvalidValue(f"{path} cannot be read: {error.strerror}.", hint="Check the path.") from None
        media_type = media_type or _media_type(path.name) or "text/plain"
        if is_text_type(media_type):
            data = _decode(data, encoding, path.name).encode()
        return cls(data, media_type, path.name)

    @classmethod
    def from_url(cls, url: str, media_type: str | None = None) -> File:
        if media_type := media_type or _media_type(url.partition("?")[0]):
            return cls(b"", media_type, url=url)
        raise InvalidValue("The URL does not show its file's type.", hint='Give one, such as "image/png".')


def _decode(data: bytes, encoding: str, label: str) -> str:
    try:
        return data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        hint = "Save it as UTF-8, or name its encoding, such as gbk or utf-16, with encoding= or --encoding."
        raise InvalidValue(f"The file {label} is not {encoding} text: {error}.", hint=hint) from None


def _media_type(name: str) -> str | None:
    import mimetypes

    # A table of our own, since the system's may say that a CSV file is Excel's.
    table = mimetypes.MimeTypes()
    table.add_type("image/webp", ".webp")
    return table.guess_type(name)[0]


def split_input(input: Any, user: str | None) -> tuple[Any, tuple[Attachment, ...], list[Blob]]:
    """Part a list of text and files into its text, its attachments and their content."""
    parts: Sequence[Any] = input if isinstance(input, list | tuple) else [input]
    files = [part for part in parts if isinstance(part, File)]
    if not files:
        return input, (), []
    attachments, blobs = [], []
    for file in files:
        if not file.url:
            blobs.append(Blob(user, codec.digest(file.data), file.data))
        attachments.append(
            Attachment(file.media_type, file.name, "" if file.url else blobs[-1].digest, file.url)
        )
    text = "\n\n".join(codec.as_text(part) for part in parts if not isinstance(part, File))
    return text, tuple(attachments), blobs

"""An attachment's content, in the forms that providers take."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping

from surefoot.core.messages import Attachment, bare_type, is_text_type
from surefoot.models.base import ModelError

PDF = "application/pdf"


def media_type(file: Attachment) -> str:
    return bare_type(file.media_type)


def is_text(file: Attachment) -> bool:
    """Whether the file goes to the model as plain text."""
    return bool(file.blob) and is_text_type(file.media_type)


def content(file: Attachment, blobs: Mapping[str, bytes]) -> bytes:
    try:
        return blobs[file.blob]
    except KeyError:
        message = f"The content of the attachment {_label(file)} is missing."
        raise ModelError("refused", message, hint="Attach it again, in a new session.") from None


def as_text(file: Attachment, blobs: Mapping[str, bytes]) -> str:
    text = content(file, blobs).decode("utf-8-sig", "replace")
    return f"<file name={_label(file)}>\n{text}\n</file>"


def as_base64(file: Attachment, blobs: Mapping[str, bytes]) -> str:
    return b64encode(content(file, blobs)).decode()


def unsupported(file: Attachment, accepted: str) -> ModelError:
    form = file.media_type if file.blob else f"{file.media_type}, by URL"
    message = f"This model's API cannot take the attachment {_label(file)} ({form})."
    return ModelError("refused", message, hint=f"Send {accepted}.")


def _label(file: Attachment) -> str:
    return f'"{file.name or "unnamed"}"'

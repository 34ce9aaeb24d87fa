"""From what a server answered, or failed to, to a result or one of the other outcomes."""

from __future__ import annotations

import base64
import contextlib
import time
from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import TypeAdapter, ValidationError

from surefoot.core import codec
from surefoot.core.errors import BadResult, InvalidValue, Rejected, SurefootError, Unknown
from surefoot.core.messages import is_text_type
from surefoot.files import File
from surefoot.net.hiding import redact
from surefoot.tools.mcp.endpoint import Stale
from surefoot.tools.result import ToolResult

WANTS_INPUT = (types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.URL_ELICITATION_REQUIRED)

_NO_INPUT = "The tool asked for input from a person or a model, which it cannot be given."
_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_MOST_QUOTED = 16_000


class ToolFailed(Unknown):
    """The tool ran and reported an error. Only the operator can know that it had done nothing."""


def seconds_until(deadline: float) -> float:
    return max(deadline - time.time(), 0.001)


def asks_us_to_wait(outcome: SurefootError) -> bool:
    return isinstance(outcome, Rejected) and outcome.retry_after is not None


def copy_of(outcome: SurefootError) -> SurefootError:
    """For each of the calls that it ends, since raising an exception changes it."""
    copy = type(outcome)(outcome.message)
    copy.__dict__.update(outcome.__dict__)
    return copy


def of_error(error: BaseException, ending: str) -> SurefootError:
    """What an exception from the SDK means. `ending` is how the server's process ended, if it has."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # A transport of ours leaves its verdict as the data of a JSON-RPC error, or as the cause of its own.
    for found in (error, getattr(error, "data", None), error.__cause__ and error.__cause__.__cause__):
        if isinstance(found, SurefootError):
            return found
    if isinstance(error, ConnectionClosedError):
        return Unknown(ending or f"The connection failed ({error.message}).", code="connection_lost")
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return Unknown(
            f"The server's answer cannot be read: {'.'.join(map(str, first['loc']))}: {first['msg']}."
        )
    if not isinstance(error, MCPError):
        return Unknown(f"{type(error).__name__}: {error}".removesuffix(": "))
    # The SDK words a broken response as a parse error or an invalid request, so those prove nothing.
    message = " ".join([error.message, *([codec.as_text(error.data)] if error.data else [])])
    if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
        return Rejected(message)
    if error.code in WANTS_INPUT:
        return ToolFailed(f"{_NO_INPUT} {message}")
    if error.code == types.UNSUPPORTED_PROTOCOL_VERSION:
        return Stale(message)
    return Unknown(f"MCP error {error.code}: {message}")


def readable(result: dict[str, Any]) -> dict[str, Any]:
    """A result in which content of a kind that we do not know is JSON text."""
    content = result.get("content") or []
    return (
        {**result, "content": [_known(block) for block in content]} if isinstance(content, list) else result
    )


def _known(block: Any) -> Any:
    with contextlib.suppress(ValidationError):
        if _BLOCK.validate_python(block).type == block.get("type"):
            return block
    return {"type": "text", "text": codec.as_text(block)}


def read(result: types.CallToolResult | types.InputRequiredResult, typed: bool, hidden: Sequence[str]) -> Any:
    """The value and the files. A `typed` tool has an output contract."""
    if isinstance(result, types.InputRequiredResult):
        raise ToolFailed(_NO_INPUT)
    texts = [text for block in result.content if (text := _text(block))]
    text, structured = "\n".join(texts), result.structured_content
    both = structured is not None and bool(texts) and not _same(texts, structured)
    if result.is_error:
        parts = [text, codec.as_text(structured) if both or (structured is not None and not texts) else ""]
        message = "\n".join(_cut(redact(part, hidden)) for part in parts if part)
        raise ToolFailed(message or "The tool reported an error, and gave no cause.")
    files = [file for block in result.content if (file := _file(block, hidden))]
    if structured is not None and (typed or not texts):
        value = structured
        files += [File(redact(text, hidden).encode(), "text/plain", "text")] if both else []
    elif both:
        value = f"{text}\n{codec.as_text(structured)}"
    elif typed and isinstance(parsed := _parsed(text), dict | list):
        value = parsed
    elif files and not texts:
        about = [ToolResult.of(file).value for file in files]
        value = about if len(about) > 1 else about[0]
    else:
        value = text
    return ToolResult(value, files) if files else value


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}… ({len(text):,} characters in all)"


def _parsed(text: str) -> Any:
    try:
        return codec.parse(text)
    except InvalidValue:
        return text


def _same(texts: list[str], structured: Any) -> bool:
    """SDKs repeat a value as text, wrap one that is no object, and give each item of a list a block."""
    values = [structured, *(structured.values() if type(structured) is dict and len(structured) == 1 else ())]
    parsed = [_parsed(text) for text in texts]
    return any(value in (texts, parsed) or [value] in (texts, parsed) for value in values)


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.ResourceLink):
        notes = "; ".join(filter(None, [block.mime_type, block.description]))
        return f"[{block.title or block.name}]({block.uri})" + (notes and f" ({notes})")
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        empty = not (resource.text if isinstance(resource, types.TextResourceContents) else resource.blob)
        return f"{resource.uri} is empty." if empty else ""
    return block.text if isinstance(block, types.TextContent) else ""


def _file(block: types.ContentBlock, hidden: Sequence[str]) -> File | None:
    if isinstance(block, types.ImageContent | types.AudioContent):
        data, kind, name = _decoded(block.data), block.mime_type, ""
    elif isinstance(block, types.EmbeddedResource):
        resource = block.resource
        kind, name = resource.mime_type or "application/octet-stream", redact(resource.uri, hidden)
        if isinstance(resource, types.TextResourceContents):
            data, kind = resource.text.encode(), kind if is_text_type(kind) else "text/plain"
        else:
            data = _decoded(resource.blob)
    else:
        return None
    if is_text_type(kind):
        try:
            data = redact(data.decode(), hidden).encode()
        except UnicodeDecodeError:
            kind = "application/octet-stream"
    return File(data, kind, name) if data else None


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise BadResult("A file in the result is not valid base64.") from None

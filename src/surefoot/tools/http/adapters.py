"""From a response to a tool's result, or to the outcome that its status means."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Literal

from surefoot.core import codec
from surefoot.core.errors import BadResult, Rejected, SurefootError, Unauthorized, Unknown
from surefoot.core.messages import is_text_type
from surefoot.files import File
from surefoot.net.headers import retry_after
from surefoot.net.hiding import redact
from surefoot.tools.http.messages import Response
from surefoot.tools.result import NOTHING, ToolResult

Adapter = Literal["auto", "json", "xml", "text"] | Callable[[Response], Any]

_MOST_QUOTED = 2000


def refusal(response: Response, hidden: list[str]) -> SurefootError:
    """What a status of 300 or more means."""
    status, code = response.status, f"http_{response.status}"
    if status < 400:
        place = response.headers.get("Location", "").partition("?")[0]
        message = f"HTTP {status}: a redirect to {place or 'nowhere'}, which is not followed."
        if status == 303:
            return BadResult(message, code=code)
        # After a POST, a 301 or 302 may lead to the new address or to the receipt.
        kind = Unknown if status in (301, 302) else Rejected
        return kind(message, code=code, hint="Give the tool the address that the server wants.")
    message = f"HTTP {status}: {_words(response, hidden)}".removesuffix(": ")
    wait = retry_after(response.headers)
    if status >= 500:
        return Unknown(message, code=code, retry_after=wait)
    if status == 401:
        return Unauthorized(message, code=code, hint="Check the tool's credentials.")
    return Rejected(message, code=code, retry_after=(wait or 0.0) if status in (408, 425, 429) else None)


def _words(response: Response, hidden: list[str]) -> str:
    try:
        text = _as_json_text(response) if _is_json(response) else response.text
    except (ValueError, LookupError):
        text = response.body.decode(errors="replace")
    text = redact(text, hidden)[: 20 * _MOST_QUOTED]  # before it is cut, which could leave half a secret
    if response.media_type == "text/html":
        text = re.sub(r"<[^<>]*>", " ", text)
    return " ".join(text.split())[:_MOST_QUOTED]


def _as_json_text(response: Response) -> str:
    return codec.as_text(response.json())  # with real characters, where the server wrote escapes


def read(response: Response, adapter: str) -> Any:
    if not response.body and adapter != "text":
        return NOTHING
    try:
        return READERS[adapter](response)
    except Exception as error:  # each parser has errors of its own
        cause = error.message if isinstance(error, SurefootError) else error
        raise BadResult(
            f"The response ({response.media_type or 'with no type'}) cannot be read: {cause}",
            hint="Choose another adapter with `response`, or give your own function.",
        ) from None


def _is_json(response: Response) -> bool:
    return response.media_type.endswith(("/json", "+json"))


def _xml(response: Response) -> Any:
    import xmltodict

    return xmltodict.parse(response.text if response.charset else response.body)


def _by_type(response: Response) -> Any:
    kind = response.media_type
    if _is_json(response):
        return response.json()
    if kind.endswith(("/xml", "+xml")):
        return _xml(response)
    if not kind or is_text_type(kind) or response.charset or kind == "application/x-www-form-urlencoded":
        return response.text
    return ToolResult.of(File(response.body, kind))


READERS: dict[str, Callable[[Response], Any]] = {
    "auto": _by_type,
    "json": Response.json,
    "xml": _xml,
    "text": lambda response: response.text,
}

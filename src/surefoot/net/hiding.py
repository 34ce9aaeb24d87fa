"""Taking secrets out of text and values that are about to be stored or shown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from surefoot.core import codec

_SHORTEST = 6
"""Stand-ins such as "x" or "test" are no secret, and replacing them would garble the text."""


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # one may hold another
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[hidden]")
    return text


def redact_value(value: Any, secrets: Sequence[str]) -> Any:
    """The value itself if it holds none of them, and otherwise its JSON form without them."""
    data = codec.encode(value)
    if any(len(secret) >= _SHORTEST and codec.encode(secret)[1:-1] in data for secret in secrets):
        return _redacted(codec.parse(data), secrets)
    return value


def _redacted(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {redact(key, secrets): _redacted(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, secrets) for item in value]
    if isinstance(value, str):
        return redact(value, secrets)
    return "[hidden]" if isinstance(value, int) and str(value) in secrets else value

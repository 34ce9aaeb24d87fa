"""Taking secrets out of text and values that are about to be stored or shown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

from surefoot.core import codec

_SHORTEST = 6
"""Stand-ins such as "x" or "test" are no secret, and replacing them would garble the text."""


def forms(secret: str) -> set[str]:
    """As it is, and as a URL, JSON or Python would write it."""
    if secret.isalnum():
        return {secret}
    return {
        secret,
        quote(secret, ""),
        quote_plus(secret),
        codec.encode(secret)[1:-1].decode(),
        repr(secret)[1:-1],
    }


def pieces(value: str) -> set[str]:
    """A value that may hold a secret, as a webhook's URL does, with each part of it that looks like one."""
    return forms(value) | set(re.findall(r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{16,}", value, re.ASCII))


def redact(text: str, secrets: Iterable[str], stand_in: str = "[hidden]") -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # one may hold another
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, stand_in)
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

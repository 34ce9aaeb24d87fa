"""Requests and responses, and arguments as parts of a URL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import Struct

from surefoot.core import codec
from surefoot.core.errors import ConfigError, Rejected


class Request(Struct):
    method: str
    url: str
    """Already percent-encoded. It is sent just as it is."""
    headers: dict[str, str]
    body: bytes | None = None


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes
    media_type: str
    charset: str | None

    @property
    def text(self) -> str:
        return self.body.decode(self.charset or "utf-8").removeprefix("\ufeff")

    def json(self) -> Any:
        return codec.parse(self.text)


def checked_url(url: str) -> str:
    """A URL as the user wrote it, with what may not stand in one encoded."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            if "@" in parts.netloc:
                raise ConfigError("The URL holds a login.", hint="Give it as basic auth instead.")
            parts = parts._replace(netloc=parts.netloc.encode("idna").decode(), fragment="")
            return quote(parts.geturl(), safe="%/:?&=@!$'()*+,;[]{}")
    except ConfigError:
        raise
    except (ValueError, AttributeError):
        pass
    # The value is left out, because a key pasted into the wrong variable would show.
    raise ConfigError("The URL is not valid.", hint="Give one that starts with http:// or https://.")


def check_path(path: str) -> str:
    """Refuse a filled-in path that a server would take for another: an argument made a segment of dots."""
    for segment in path.split("/"):
        if segment.replace("%2E", ".").partition(";")[0] in (".", ".."):
            raise Rejected("An argument in the path may not be '.' or '..'.", code="bad_arguments")
    return path


def scalar(value: Any) -> str:
    """A value as it is written in a URL, a header or a form: `true` and `3`, not `True` and `3.0`."""
    return codec.as_text(int(value) if type(value) is float and value.is_integer() else value)


def escaped(value: Any) -> str:
    return quote(scalar(value), safe="")

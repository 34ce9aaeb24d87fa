"""What a connection needs of the way to a server."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from surefoot.core.errors import BadResult, NotSent
from surefoot.tools.credentials import Credential

Streams = tuple[Any, Any]
"""The SDK's pair: messages from the server, and messages to it."""

connect_within: ContextVar[float] = ContextVar("connect_within", default=10.0)
"""Seconds that this task's request may wait for a socket."""


class Stale(NotSent):
    """The process or session was gone before the request reached it, so a new one may take the request."""

    code = "connection_failed"


def too_large(max_bytes: int) -> BadResult:
    message = f"The server's answer is past the limit of {max_bytes:,} bytes."
    return BadResult(message, hint="Ask for less, or raise max_bytes.")


@dataclass
class Line:
    """What a connection and its transport share."""

    secrets: Mapping[str, str]
    hidden: list[str]
    """The transport adds the forms that it gives the secrets."""
    ended: Callable[[], None]
    ending: str = ""
    """How the server's process ended."""
    last_words: Callable[[], str] = str
    """The end of its stderr so far."""


class Endpoint(Protocol):
    label: str
    credentials: Mapping[str, Credential]
    hidden: list[str]

    def open(self, line: Line) -> AbstractAsyncContextManager[Streams]: ...

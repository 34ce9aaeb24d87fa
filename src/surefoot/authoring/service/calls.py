"""What a handler gets and returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiohttp import web

F = TypeVar("F", bound=Callable[..., Any])

HANDLERS: dict[str, Callable[..., Any]] = {}


def handles(operation: str) -> Callable[[F], F]:
    """Make a function, sync or async, the handler of an operation such as `GET /pets/{id}`."""

    def register(function: F) -> F:
        if operation in HANDLERS:
            raise SystemExit(f"There are two handlers for {operation!r}. Remove one.")
        HANDLERS[operation] = function
        return function

    return register


class Problem(Exception):
    """Answered as an RFC 9457 problem document."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.detail, self.headers = status, detail, headers


@dataclass
class Reply:
    """A handler's answer in full. A plain value is the body of the operation's first success."""

    body: Any = None
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    media_type: str | None = None


@dataclass
class Call:
    """A request that fits the document. Values have their schemas' types; those not sent are absent."""

    operation: dict[str, Any]
    request: web.BaseRequest
    path: dict[str, Any] = field(default_factory=dict)
    query: dict[str, Any] = field(default_factory=dict)
    header: dict[str, Any] = field(default_factory=dict)
    cookie: dict[str, Any] = field(default_factory=dict)
    body: Any = None
    files: dict[str, list[web.FileField]] = field(default_factory=dict)

    def example(self) -> Reply:
        """The document's example, marked as one by a header. With no example, the answer is 501."""
        if "example" not in self.operation:
            raise Problem(501, f"{self.operation['label']} is not implemented. Fill in its handler.")
        return Reply(**self.operation["example"], headers={"X-Stub-Example": "true"})

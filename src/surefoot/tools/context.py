"""What a tool is told by the runtime, and never by the model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct


class ToolContext(Struct, frozen=True):
    run_id: str = ""
    step: str = ""
    session: str | None = None
    user: str | None = None
    tenant: str = ""
    deps: Any = None
    """The application's own objects. They are never journalled."""
    idempotency_key: str = ""
    """Random, and the same for every attempt at one call. A read has none."""
    attempt: int = 1
    deadline: float = 0.0
    """When the attempt will be given up, in seconds since the Unix epoch."""
    secrets: Mapping[str, str] = {}
    """The tool's `credentials`, as they are for this attempt."""
    effect: str = ""
    """Of this call. It is empty where a tool is called directly."""
    arguments: dict[str, Any] | None = None
    """The call's, as JSON values."""

    def __class_getitem__(cls, deps: object) -> type[ToolContext]:
        """`ToolContext[Shop]` may note the type of `deps` for the reader."""
        return cls

"""What the kernel asks of a model. A model makes one attempt; retries and fallbacks are the kernel's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from surefoot.core.errors import SurefootError
from surefoot.core.messages import Message, Usage

OnToken = Callable[[Literal["token", "reasoning"], str], None]


class ToolSpec(Struct, frozen=True):
    """A tool as it is offered: its legal alias and its JSON Schema, which a model may adapt in a copy."""

    name: str
    description: str
    schema: dict[str, Any]


Way = Literal["native", "tool", "prompt"]
"""Of getting a reply that fits a schema. A model may list the `ways` that it has, best first."""


class Form(Struct, frozen=True):
    """By `native` the server decodes to the schema. By `tool` it is the one tool, and must be called."""

    way: Way
    spec: ToolSpec


class ModelRequest(Struct, frozen=True):
    messages: Sequence[Message]
    """The instructions first, as a `system` message, if there are any."""
    tools: tuple[ToolSpec, ...]
    """The same object from turn to turn while the offer is unchanged."""
    turn: int
    """The number of model replies in this run so far."""
    blobs: Mapping[str, bytes]
    """The content of each attachment, by `Attachment.blob`."""
    memo: dict[Any, Any]
    """Where a model keeps its encoded history. While one memo lives, `messages` only grows."""
    on_token: OnToken | None = None
    watched: bool = True
    """Whether anyone sees the tokens as they come. If not, they only serve a run that is stopped."""
    form: Form | None = None


class ModelReply(Struct, frozen=True):
    message: Message
    usage: Usage | None = None
    truncated: bool = False
    """The token limit cut the reply short."""


Trouble = Literal["throttled", "outage", "damaged", "quota", "auth", "refused"]


class ModelError(SurefootError):
    """One failed attempt.

    `throttled` and `outage` are retried after a wait, and `damaged` (a reply that cannot be used) at once.
    `quota`, `auth` and `refused` (the request itself is at fault) go straight to the next model.
    """

    def __init__(
        self,
        trouble: Trouble,
        message: str,
        *,
        hint: str = "",
        retry_after: float | None = None,
        usage: Usage | None = None,
        too_long: bool = False,
    ) -> None:
        super().__init__(message, hint=hint, code=f"model_{trouble}")
        self.trouble = trouble
        self.retry_after = retry_after
        self.usage = usage
        self.too_long = too_long
        """The prompt does not fit the model, so a shorter one may be tried."""


class Model(Protocol):
    @property
    def name(self) -> str:
        """Such as `openai:gpt-4o`."""

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Make one attempt, or raise `ModelError`."""

"""Who here waits for news of a run. Only hints and tokens pass this way; facts come from the store."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from surefoot.core.errors import Failure
from surefoot.core.events import RunStarted
from surefoot.core.messages import Usage
from surefoot.core.state import RunState, Status
from surefoot.models.base import OnToken
from surefoot.store.base import RunInfo

Key = tuple[str, str]
"""A tenant and a run."""


class Token(Struct, frozen=True):
    """A provisional piece of a reply. After a `reset`, discard the pieces since the last event."""

    kind: Literal["token", "reasoning", "reset"]
    text: str
    after: int
    """The event that it follows."""


class Rest(Struct, frozen=True):
    """How a run stood when no worker was driving it. Its state itself may have moved on since."""

    run_id: str
    root: str
    start: RunStarted
    seq: int
    status: Status
    output: Any
    error: Failure | None
    usage: Usage
    partial: str
    signals: tuple[str, ...]
    undone: bool
    job: str
    cause: BaseException | None = None
    ahead: RunInfo | None = None
    hooks: asyncio.Task[None] | None = None
    """Ends when its hooks have heard of all this."""

    @classmethod
    def of(cls, state: RunState, **more: Any) -> Rest:
        error = state.end.error if state.end else None
        outcome = (
            state.status,
            state.output,
            error,
            state.usage,
            _partial(state),
            () if state.end else state.awaited,
            state.undone is not None,
            state.end.job if state.end else "",
        )
        return cls(state.run_id, state.root, state.start, state.seq, *outcome, **more)


def _partial(state: RunState) -> str:
    if state.end is None or state.end.status == "completed":
        return ""
    said = (
        message.text for message in reversed(state.messages) if message.role == "assistant" and message.text
    )
    return state.end.partial or next(said, "")


class Watch:
    def __init__(self, *, tokens: bool) -> None:
        self.wants_tokens = tokens
        self.tokens: deque[Token] = deque()
        self.news = asyncio.Event()

    async def pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.news.wait()
        self.news.clear()


class Watches(dict[Key, set[Watch]]):
    @contextlib.contextmanager
    def open(self, key: Key, *, tokens: bool = False) -> Iterator[Watch]:
        watch = Watch(tokens=tokens)
        self.setdefault(key, set()).add(watch)
        try:
            yield watch
        finally:
            self[key].remove(watch)
            if not self[key]:
                del self[key]

    def notify(self, tenant: str, run_id: str) -> None:
        for watch in self.get((tenant, run_id), ()):
            watch.news.set()

    def notify_all(self) -> None:
        for key in self:
            self.notify(*key)

    def token_sink(self, tenant: str, state: RunState) -> OnToken | None:
        if not self or not any(watch.wants_tokens for watch in self.get((tenant, state.run_id), ())):
            return None
        return lambda kind, text: self._send(tenant, state.run_id, Token(kind, text, state.seq))

    def reset_tokens(self, tenant: str, state: RunState) -> None:
        self._send(tenant, state.run_id, Token("reset", "", state.seq))

    def _send(self, tenant: str, run_id: str, token: Token) -> None:
        for watch in self.get((tenant, run_id), ()):
            if watch.wants_tokens:
                watch.tokens.append(token)
                watch.news.set()

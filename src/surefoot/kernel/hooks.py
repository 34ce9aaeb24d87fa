"""Lifecycle hooks: observers of a run's events, called in order once each is durable."""

from __future__ import annotations

import asyncio
import functools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from surefoot import threads
from surefoot.core.errors import StoreError
from surefoot.core.events import Event
from surefoot.kernel.journal import to_event
from surefoot.store.base import Record
from surefoot.tools.handler import is_async

Hook = Callable[[Event], object]

PATIENCE_SECONDS = 10
"""How long a result waits for its run's hooks."""

log = logging.getLogger("surefoot")


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Each takes an `Event`, and may be sync or async. One that raises is logged, and the run goes on."""

    on_start: Hook | None = None
    on_model_reply: Hook | None = None
    on_tool_start: Hook | None = None
    on_tool_end: Hook | None = None
    on_inbox_item: Hook | None = None
    on_end: Hook | None = None
    on_event: Hook | None = None


_NAMES = {
    "run_started": "on_start",
    "model_replied": "on_model_reply",
    "call_planned": "on_tool_start",
    "call_ended": "on_tool_end",
    "item_opened": "on_inbox_item",
    "run_ended": "on_end",
}


class Notifier:
    """Calls one run's hooks beside the run, so that a slow hook does not hold it up."""

    def __init__(
        self,
        hooks: Sequence[Hooks],
        run_id: str,
        durable: Callable[[], Awaitable[None]],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
    ) -> None:
        self._hooks = hooks
        self._run_id = run_id
        self._durable = durable
        self._spawn = spawn
        self._due: deque[Record] = deque()
        self.task: asyncio.Task[None] | None = None

    def add(self, records: Sequence[Record]) -> None:
        self._due += records
        if self.task is None or self.task.done():
            self.task = self._spawn(self._deliver())

    async def _deliver(self) -> None:
        while count := len(self._due):
            try:
                await self._durable()
            except StoreError:
                return  # these events were never stored, so they did not happen
            for _ in range(count):
                await self._notify(self._due.popleft())

    async def _notify(self, record: Record) -> None:
        event = to_event(self._run_id, record)
        for hooks in self._hooks:
            for hook in filter(None, (getattr(hooks, _NAMES.get(record.kind, ""), None), hooks.on_event)):
                try:
                    await threads.call(functools.partial(hook, event), is_async(hook))
                except Exception:
                    log.exception("A hook failed on event %s of run %s", event.seq, event.run_id)

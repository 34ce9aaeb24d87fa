"""A runtime for one call of `Agent.run`: it drives that run alone, and cancels it if the caller leaves."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import logging
import os
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from typing import TYPE_CHECKING, Any

from surefoot.core.errors import Conflict, NotFound
from surefoot.core.events import Event
from surefoot.kernel.limits import DEFAULT_LIMITS, Limits
from surefoot.kernel.watches import Token
from surefoot.request import Request, RunOptions
from surefoot.result import RunNotCompleted, RunResult, command_for
from surefoot.runtime import Runtime
from surefoot.store import SqliteStore, default_location, store_at

if TYPE_CHECKING:
    from surefoot.agent import Agent

log = logging.getLogger("surefoot")

_lock = threading.Lock()
_kept: dict[int, SqliteStore] = {}
"""The last store used, by process id. Opening it afresh would cost more than a short run does."""


class Solo(Runtime):
    def __init__(self, agent: Agent, deps: Any, limits: Limits = DEFAULT_LIMITS) -> None:
        self._file = store_at(default_location())
        self._agent = agent
        super().__init__(self._file, [agent], deps=deps, recover=False, limits=limits)

    async def complete(self, input: Any, options: RunOptions) -> RunResult:
        async with self._driving(input, options) as request:
            result = await self._run(request)
        return self._completed(result)

    async def parts(self, input: Any, options: RunOptions) -> AsyncGenerator[Token | Event | RunResult]:
        async with (
            self._driving(input, options) as request,
            contextlib.aclosing(self._stream(request)) as parts,
        ):
            async for part in parts:
                if not isinstance(part, RunResult):
                    yield part
        assert isinstance(part, RunResult)
        yield self._completed(part)

    @contextlib.asynccontextmanager
    async def _driving(self, input: Any, options: RunOptions) -> AsyncIterator[Request]:
        async with self:
            if _kept.get(os.getpid()) is not self._file:
                await asyncio.to_thread(_keep_open, self._file)
            request = self._request(self._agent, input, options)
            try:
                yield request
            except (asyncio.CancelledError, GeneratorExit):
                tenant, run_id = request.key
                with contextlib.suppress(NotFound, Conflict):
                    if request.store_first:  # the id may be another request's, which is not ours to cancel
                        await self._begin(request)
                    await self.cancel(run_id, tenant=tenant)
                    result = await self.wait(run_id, tenant=tenant)
                    if result.items:  # the caller is leaving, and would not otherwise hear of the doubt
                        log.warning("%s", result.summary(command_for(self._agent.source)))
                raise

    def _completed(self, result: RunResult) -> RunResult:
        if result.status != "completed":
            raise RunNotCompleted(result, command_for(self._agent.source))
        return result


def _keep_open(store: SqliteStore | None) -> None:
    with _lock:
        if store:
            store.open()
        if previous := _kept.pop(os.getpid(), None):
            previous.close()
        if store:
            _kept[os.getpid()] = store


atexit.register(_keep_open, None)

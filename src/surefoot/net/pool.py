"""Connections that live as long as their event loop.

A session is bound to the loop that made it, and one model or tool may be called from many loops. So each loop
keeps its own, and closes them in `loop.shutdown_asyncgens()`, which `asyncio.run` calls on its way out.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Hashable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar, cast

T = TypeVar("T")


class _Pool:
    def __init__(self) -> None:
        self.held: dict[Hashable, Any] = {}
        self.stack = AsyncExitStack()
        self.opening = asyncio.Lock()
        self.lifetime = self._live()

    async def _live(self) -> AsyncGenerator[None]:
        async with self.stack:
            try:
                yield
            finally:
                self.held.clear()
                _pools.pop(_owner(), None)


_pools: dict[tuple[int, asyncio.AbstractEventLoop], _Pool] = {}


def _owner() -> tuple[int, asyncio.AbstractEventLoop]:
    # A forked child must neither use nor close its parent's sockets.
    return os.getpid(), asyncio.get_running_loop()


async def pooled(key: Hashable, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
    """This loop's resource under `key`, opened on first use."""
    pool = _pools.get(_owner())
    if pool is None:
        pool = _pools[_owner()] = _Pool()
        await anext(pool.lifetime)
    if key not in pool.held:
        async with pool.opening:
            if key not in pool.held:
                pool.held[key] = await pool.stack.enter_async_context(opener())
    return cast(T, pool.held[key])

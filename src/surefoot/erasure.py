"""Erasing a user."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from surefoot.core.errors import Conflict
from surefoot.kernel.scheduler import Scheduler
from surefoot.memory.shelves import Shelves
from surefoot.store.memories import Erasure

_MOST_ROUNDS = 20


async def erase(
    scheduler: Scheduler, tenant: str, user: str, cancel: Callable[[str], Awaitable[None]], scrub: bool
) -> Erasure:
    store = scheduler.store
    for key in [key for key, driver in scheduler.drivers.items() if driver.state.start.caller.user == user]:
        await scheduler.flush(*key)
    for _ in range(_MOST_ROUNDS):
        doubts, live = await store.unsettled(tenant, user)
        if doubts:
            message = f"Nothing was erased: a write of theirs is in doubt (inbox item {', '.join(doubts)})."
            raise Conflict(message, hint="Resolve it, then erase again.", code="in_doubt")
        await asyncio.gather(*map(cancel, live))
        if erased := await store.erase(tenant, user):
            scheduler.sessions.clear()
            scheduler.parked.close()
            Shelves.drop(store)
            if scrub:
                await store.scrub()
            return erased
    raise Conflict(
        "Nothing was erased: new runs of theirs keep starting.", hint="Stop those, and erase again."
    )

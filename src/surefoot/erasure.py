"""Erasing a user."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from surefoot.core.errors import Conflict
from surefoot.kernel.scheduler import Scheduler
from surefoot.memory.memories import inside_run
from surefoot.memory.shelves import Shelves
from surefoot.store.memories import Erasure

_MOST_ROUNDS = 20


async def erase(
    scheduler: Scheduler, tenant: str, user: str, cancel: Callable[[str], Awaitable[None]], scrub: bool
) -> Erasure:
    if inside_run.get():
        hint = "Have the tool note the request, and erase once the run has ended."
        raise Conflict("A run cannot erase a user, as it may be theirs.", hint=hint, code="not_permitted")
    store, cancelled = scheduler.store, ""
    for key in [key for key, driver in scheduler.drivers.items() if driver.state.start.caller.user == user]:
        await scheduler.flush(*key)
    for _ in range(_MOST_ROUNDS):
        doubts, live = await store.unsettled(tenant, user)
        if doubts:
            message = f"Nothing was erased: their write is in doubt, as item {doubts[0]}.{cancelled}"
            raise Conflict(message, hint="Resolve it, then erase again.", code="in_doubt")
        await asyncio.gather(*map(cancel, live))
        cancelled = " Their runs were cancelled." if live else cancelled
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

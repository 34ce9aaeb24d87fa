"""What an open runtime does by the clock: it fires schedules, and prunes if it was told to."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import TYPE_CHECKING

from surefoot.core.errors import Conflict, SurefootError
from surefoot.request import RunOptions
from surefoot.schedules import Schedule

if TYPE_CHECKING:
    from surefoot.runtime import Runtime

log = logging.getLogger("surefoot")

_TICK_SECONDS = 0.1
_PAUSE_AFTER_TROUBLE = 5.0
_PUNCTUAL_SECONDS = 60.0
_PRUNE_EVERY = 3600.0


async def keep_schedules(runtime: Runtime) -> None:
    due: dict[tuple[str, str], float] = {}
    while True:
        for schedule in list(runtime.schedules):
            key, now = (schedule.tenant, schedule.id), time.time()
            if due.get(key, 0) <= now:
                try:
                    await _fire(runtime, schedule, now)
                    due[key] = schedule.after(now)
                except SurefootError as error:
                    log.error("Schedule %s could not fire, and will try again. %s", schedule.name, error)
                    due[key] = now + _PAUSE_AFTER_TROUBLE
        await asyncio.sleep(_TICK_SECONDS)


async def _fire(runtime: Runtime, schedule: Schedule, now: float) -> None:
    since = await runtime.store.fired(schedule.tenant, schedule.id, now, advance=False)
    at = schedule.latest(since, now)
    if at is None:
        return
    if schedule.catch_up or now - at < _PUNCTUAL_SECONDS:
        options: RunOptions = {**schedule.options, "run_id": schedule.run_id(at)}
        try:  # before the time is noted: after a crash between the two, the run's id keeps it from repeating
            await runtime.start(schedule.agent, schedule.input, **options)
        except Conflict as refusal:
            log.info("Schedule %s started nothing: %s", schedule.name, refusal.message)
    await runtime.store.fired(schedule.tenant, schedule.id, at, advance=True)


async def keep_pruning(runtime: Runtime, age: float) -> None:
    while True:
        try:
            await runtime.prune(age)
        except SurefootError as error:
            log.error("The store could not be pruned. %s", error)
        await asyncio.sleep(min(_PRUNE_EVERY, max(age, 1)))

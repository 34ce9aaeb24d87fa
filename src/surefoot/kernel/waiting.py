"""Waiting for a run, and following its events, whichever process drives it."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator

from msgspec.structs import replace

from surefoot.core.errors import LeaseLost
from surefoot.core.events import Event
from surefoot.kernel.hooks import PATIENCE_SECONDS
from surefoot.kernel.journal import load, to_event
from surefoot.kernel.scheduler import SWEEP_SECONDS, Scheduler, runtime_closed
from surefoot.kernel.watches import Key, Rest, Token, Watch

_PAGE = 500
_UNOWNED_SECONDS = 1.0
"""How long a queued run waits for some worker to take up the run ahead of it."""
_NO_AGENT = (
    "Run %s waits for a runtime that has the agent %r. To drive it here, add that to Runtime(agents=…)."
)

log = logging.getLogger("surefoot")


async def wait(scheduler: Scheduler, key: Key) -> Rest:
    # The usual case reads nothing: the run is driven here, to its end.
    local = await _driven_here(scheduler, key)
    if local and local.status == "completed":
        return local
    cause = local.cause if local else None
    store = scheduler.store
    standing = await store.standing(*key)
    unowned_since, warned = time.monotonic(), False
    with scheduler.watches.open(key) as watch, scheduler.following((key[0], standing.run.root)):
        if not standing.at_rest:
            scheduler.sweep()
        while True:
            if not standing.unowned:
                unowned_since = time.monotonic()
            neglected = time.monotonic() - unowned_since > _UNOWNED_SECONDS
            if neglected and not (standing.ahead or warned or standing.run.agent in scheduler.definitions):
                warned = True
                log.warning(_NO_AGENT, key[1], standing.run.agent)
            if standing.at_rest or (neglected and standing.ahead):
                if not (local and local.seq == standing.run.seq):
                    local = Rest.of((await load(store, *key))[0])
                if local.seq == standing.run.seq:  # else it has been woken since we looked
                    return replace(local, cause=cause, ahead=standing.ahead)
            if key not in scheduler.held:
                await watch.pause(SWEEP_SECONDS)
            if latest := await _driven_here(scheduler, key):
                local, cause = latest, latest.cause or cause
                if local.status == "completed":
                    return local
            if scheduler.leaving:
                raise runtime_closed()
            standing = await store.standing(*key)


async def _driven_here(scheduler: Scheduler, key: Key) -> Rest | None:
    done = scheduler.held.get(key)
    if done is None:
        return None
    outcome = await asyncio.shield(done)
    if isinstance(outcome, LeaseLost):
        return None
    if isinstance(outcome, Exception):
        raise outcome
    if outcome.hooks and outcome.hooks is not asyncio.current_task():  # a hook may wait for its own run
        await asyncio.wait([outcome.hooks], timeout=PATIENCE_SECONDS)
    return outcome


async def _rest_or_error(scheduler: Scheduler, key: Key) -> Rest | Exception:
    try:
        return await wait(scheduler, key)
    except Exception as error:
        return error


async def follow(
    scheduler: Scheduler, key: Key, after: int, watch: Watch
) -> AsyncGenerator[Event | Token | Rest]:
    """Durable events past `after`, each followed by its tokens, and last how the run came to rest."""
    resting = scheduler.spawn(_rest_or_error(scheduler, key))
    resting.add_done_callback(lambda _: watch.news.set())
    try:
        while True:
            rest = resting.result() if resting.done() else None
            if isinstance(rest, Exception):
                raise rest
            driver = scheduler.drivers.get(key)
            if driver:
                driver.observe()
                if driver.state.seq > after:
                    with contextlib.suppress(LeaseLost):
                        await driver.journal.commit()
            # Between two tokens of a run that is driven here, there is nothing new to read.
            records = (
                ()
                if driver and driver.state.seq <= after
                else await scheduler.store.records(*key, after, _PAGE)
            )
            for record in records:
                if rest and record.seq > rest.seq:
                    break
                while watch.tokens and watch.tokens[0].after <= after:
                    yield watch.tokens.popleft()
                after = record.seq
                yield to_event(key[1], record)
            while watch.tokens and watch.tokens[0].after <= after:
                yield watch.tokens.popleft()
            if rest and after >= rest.seq:
                yield rest
                return
            if len(records) < _PAGE and not resting.done():
                await watch.pause(SWEEP_SECONDS)
    finally:
        resting.cancel()


async def finish_job(scheduler: Scheduler, key: Key) -> None:
    """Where nothing else would take it up, and the process may be about to end."""
    done = await wait(scheduler, key)
    while done.ahead and (await wait(scheduler, (key[0], done.ahead.run_id))).status != "waiting":
        done = await wait(scheduler, key)  # a crash had left that one behind
    if done.error:
        log.warning("No memories were made, as run %s failed: %s", key[1], done.error)

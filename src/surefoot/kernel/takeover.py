"""Bringing a run that was claimed from the store to where it can go on."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core import writes
from surefoot.core.errors import Failure
from surefoot.kernel import branches, budgets, stopping
from surefoot.kernel.definition import effect_of
from surefoot.kernel.items import new_item
from surefoot.kernel.journal import to_record
from surefoot.store.base import Claim, RunInfo

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_CRASH = Failure("crash", "Its worker stopped during the call.")


async def take(driver: Driver, claim: Claim) -> None:
    state = driver.state
    if state.seq == 1 and not claim.orphaned:  # a child or a queued run, which starts only now
        driver.announce([to_record(state.start, 1, state.at)[0]])
    await _recover(driver, orphaned=claim.orphaned)
    driver.take(await driver.journal.store.deliveries(claim.lease))
    await prepare(driver, claim.run)


async def _recover(driver: Driver, *, orphaned: bool) -> None:
    state = driver.state
    facts: list[ev.Fact] = [ev.RunRecovered()] if orphaned and not state.end else []
    for call in state.open:
        # A read has no intent of its own. If the tool has since been declared a write, it may have been sent.
        upgraded = call.effect == "read" and effect_of(call, driver.tool(call)) != "read"
        unrecorded = upgraded and orphaned and not (call.key or call.item or call.child)
        if call.in_flight or unrecorded:
            facts.append(ev.AttemptFailed(call.step, "unknown", _CRASH, time.time(), counted=False))
    if not facts:
        return
    crashes = state.crashes + 1
    if orphaned and crashes >= driver.scheduler.limits.crashes and not (state.end or state.blocked):
        detail = (
            f"{crashes} workers in a row stopped while driving this run, so it may be the cause. "
            "Approve to try again, or reject to cancel the run."
        )
        facts.append(new_item("blocked", detail))
    await driver.journal.commit(*facts)  # or the next crash would not be counted


async def prepare(driver: Driver, run: RunInfo) -> None:
    """Give a run that is about to work its session's history, and note a change of definition."""
    state, sessions = driver.state, driver.scheduler.sessions
    if state.end or state.stop or state.blocked or not driver.has_agent:
        return
    if run.session and run.position and not state.start.distils:
        driver.conversation = await sessions.before(run.tenant, run.session, run.position, run.opener)
    if state.start.origin:
        await sessions.go_back(driver.conversation, run.tenant, state.start.origin)
    if run.run_id in driver.conversation.answered:
        stopping.end(driver, driver.conversation.answered.pop(run.run_id))
        return
    if not state.joined:
        joined = await sessions.inheritance(driver.conversation)
        if run.forked and run.session:
            forks = await branches.written_by_forks(driver.journal.store, run.tenant, run.session)
            joined = replace(joined, written=writes.merged(joined.written, forks))
        driver.record(joined)
    driver.note_definition()
    if state.paused and budgets.out_of_time(state, 0)[1]:
        driver.record(ev.WorkBegan())

"""The next move of an open call. It follows from the folded state, so it is the same after a crash."""

from __future__ import annotations

import asyncio
import difflib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from surefoot.core import codec, faults
from surefoot.core import events as ev
from surefoot.core.signals import Decision
from surefoot.core.state import Call, NotLoaded
from surefoot.kernel import (
    approvals,
    attempts,
    children,
    deploys,
    doubts,
    fallbacks,
    inner,
    items,
    results,
    stopping,
    undoing,
    waits,
)
from surefoot.kernel.asking import MODEL_JOB
from surefoot.kernel.definition import contract_of, effect_of
from surefoot.kernel.items import new_item
from surefoot.kernel.plans import adoption
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def movable(driver: Driver) -> Iterator[Call]:
    """The open calls that have no job and wait for nothing."""
    state = driver.state
    if len(state.open_steps) == len(driver.jobs) - (MODEL_JOB in driver.jobs):
        return
    behind, rules = False, driver.rules
    overdue: list[tuple[float, str]] = []
    for step in state.open_steps:
        call = state.calls[step]
        tool = driver.tool(call)
        writes, kind = effect_of(call, tool) != "read", tool.kind if tool else ""
        held = behind and writes and call.ordered
        behind = behind or writes or kind == "wait"
        if step in driver.jobs or call.awaits_child or (kind == "undo" and state.undoing):
            continue
        if (call.item or kind == "wait") and step not in driver.second_looks:
            if (due_at := waits.due_at(driver, call)) > time.time():
                driver.alarm.set(due_at)
            elif due_at:
                overdue.append((due_at, step))
            else:
                yield call
        elif (call.starved and children.must_wait(driver, call)) or (
            rules and not (call.unknown or call.child) and rules.waits(call)
        ):
            continue
        # A call that is held back still asks for its approval now, so that a person sees them all at once.
        elif not held or (tool and approvals.is_needed(call, tool)):
            yield call
    if overdue:  # one at a time, in the order of their times: after an outage, the first may cancel the next
        yield state.calls[min(overdue)[1]]


async def move(driver: Driver, call: Call) -> None:
    faults.reach("call.planned")
    state, tool = driver.state, driver.tool(call)
    effect = effect_of(call, tool)
    misfit = deploys.misfit(call, tool) if tool is None or call.definition != driver.definition.digest else ""
    if call.item and state.items[call.item].kind != "doubt":
        return await items.close(driver, Decision(call.item, "expired"))
    if call.unknown and effect != "read":
        # A person who is asked about it must know that it may have happened already.
        held_up = tool is None or misfit or approvals.is_needed(call, tool)
        if call.item or held_up or not doubts.may_retry(call, effect, time.time()):
            return await doubts.settle(driver, call, tool)
    elif state.undoing and state.undoing.started.error and not call.undoes:
        return driver.record(stopping.dropped(call))
    if call.given_up:
        await fallbacks.stand_in(driver, call)
    elif tool is None or misfit:
        driver.record(new_item("blocked", await _difference(driver, call, tool, misfit), call.step))
    elif tool.kind == "plan":
        adoption.move(driver, call)
    elif (driver.definition.rules or state.start.bound) and not await _within_rules(driver, call, tool):
        pass
    elif approvals.is_needed(call, tool):
        driver.record(approvals.item_for(call, tool))
    elif tool.kind == "agent":
        await children.start(driver, call, tool)
    elif tool.kind == "wait":
        waits.move(driver, call)
    elif tool.kind == "undo":
        await undoing.begin(driver, call)
    elif tool.kind == "inner":
        await inner.carry_out(driver, call)
    elif tool.kind == "blob":
        driver.record(await results.read_on(driver, call))
    elif call.retry_at and (wait := call.retry_at - time.time()) > 0:
        await asyncio.sleep(wait)
    else:
        await attempts.send(driver, call, tool, effect)
    return None


async def _within_rules(driver: Driver, call: Call, tool: Tool) -> bool:
    """Asked before an approval and again before each attempt, since the facts may have changed."""
    rules = driver.rules
    if rules is None or call.unknown or call.undoes or call.child:
        return True
    try:
        facts, broken = rules.for_call(call, tool)
    except NotLoaded as large:
        await results.load(driver, large.blob)
        return False
    if broken:
        driver.record(*facts, ev.CallEnded(call.step, "refused", error=broken))
    elif facts and not (call.attempts or approvals.is_needed(call, tool)):
        driver.record(*facts)
    return not broken


async def _difference(driver: Driver, call: Call, tool: Tool | None, misfit: str) -> str:
    problem = f"{misfit} Restore the tool and resume the run, or reject this item to tell the model."
    if tool is None:
        return problem
    recorded = await driver.journal.store.blob(driver.journal.lease.tenant, None, call.definition)
    before, after = (
        msgspec.json.format(codec.as_text(contract)).splitlines()
        for contract in (codec.decode(recorded)["tools"].get(call.tool), contract_of(tool))
    )
    return "\n".join([problem, *difflib.unified_diff(before, after, "recorded", "current", lineterm="")])

"""Ending a run so that nothing is lost: children first, and every unknown write in the inbox."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from msgspec import UNSET
from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core import writes
from surefoot.core.errors import Failure
from surefoot.core.signals import Stop
from surefoot.core.state import Call, RunState
from surefoot.kernel import attempts, children, doubts
from surefoot.kernel.definition import compensation_for, effect_of
from surefoot.store.base import Release

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_URGENCY = ("failed", "timed_out", "cancelled")
_NOT_UNDONE = "Nothing was undone, since a write is in doubt: resolve that, then resume or undo the run."
_MEANT_TO_RESUME = ("budget_", "fatal", "price_unknown")


def overrides(state: RunState, status: ev.Ending) -> bool:
    return not state.end and (not state.stop or _URGENCY.index(status) > _URGENCY.index(state.stop.status))


def wind_down(driver: Driver) -> None:
    state = driver.state
    stop = state.stop
    assert stop
    if stop.status != "failed" or stop.error.code == "share_seconds":
        attempts.interrupt(driver, stop.error)
    elif driver.jobs:
        return  # a failure is in no hurry, and cutting a write short would only put it in doubt
    if live := [call.child for call in state.open if call.awaits_child]:
        why = Failure("parent_stopped", f"Its parent stopped: {stop.error.message}")
        for child in live:
            driver.journal.stage(signals=(child, Stop(stop.status, why)))
        driver.park()
        return
    for item in list(state.items.values()):
        if item.kind != "doubt":
            driver.record(ev.ItemClosed(item.item, "withdrawn"))
    error = stop.error
    if stop.status == "failed" and _may_undo(driver, error):
        if not driver.has_agent:  # only its agent can say whether to
            driver.park(ready=True)
            return
        if not state.doubted:  # its own doubts stay open, and are settled before anything is undone
            unsent = (dropped(call) for call in state.open if not _in_doubt(driver, call))
            driver.record(*unsent, ev.UndoStarted(error=error))
            driver.second_looks.update(item.step for item in state.items.values())
            return
        error = replace(error, hint=f"{error.hint} {_NOT_UNDONE}".strip())
    for call in state.open:
        if _in_doubt(driver, call) and not call.item:
            driver.record(doubts.item_for(call))
    end(driver, ev.RunEnded(stop.status, error=error, partial="".join(driver.streamed)))


def dropped(call: Call) -> ev.CallEnded:
    return ev.CallEnded(
        call.step, "refused", error=Failure("run_failed", "The run failed before this call ended.")
    )


def _in_doubt(driver: Driver, call: Call) -> bool:
    return call.unknown and effect_of(call, driver.tool(call)) != "read"


def _may_undo(driver: Driver, error: Failure) -> bool:
    state = driver.state
    if state.start.parent or state.undoing or state.undone or error.code.startswith(_MEANT_TO_RESUME):
        return False
    standing = [write for write in writes.standing(state.writes) if write.undo is not None]
    if not driver.has_agent:
        return bool(standing)
    doubted = (driver.tool(call) for call in state.open if _in_doubt(driver, call))
    undoable = any(
        writes.DEFERRED not in (w.undo or ()) or compensation_for(driver.scheduler.definitions, w)
        for w in standing
    )
    return driver.definition.undo_on_failure and (
        undoable or any(tool and tool.compensation for tool in doubted)
    )


def end(driver: Driver, fact: ev.RunEnded, *before: ev.Fact, need: ev.Need | None = None) -> None:
    if driver.state.start.parent:
        said = driver.state.messages[-1].text if fact.status == "completed" else None
        children.report(driver, fact, said if fact.output is UNSET else fact.output, need)
    state = driver.state
    spent = (
        (state.usage.cost, state.used("seconds") + (0 if state.paused else time.time() - state.at))
        if state.start.variant
        else None
    )
    driver.release(Release(fact.status, spent=spent), *before, fact)

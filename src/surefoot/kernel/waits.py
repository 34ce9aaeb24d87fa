"""Calls that wait for a time, a signal or a person, and items that run out of time."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from surefoot.core import events as ev
from surefoot.core import faults
from surefoot.core.commands import Wait
from surefoot.core.errors import Failure
from surefoot.core.state import Call
from surefoot.kernel import results, skills, stopping
from surefoot.kernel.items import new_item
from surefoot.tools.waits import WaitTool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def _of(driver: Driver, call: Call) -> Wait | None:
    tool = driver.tool(call)
    return tool.wait(call.arguments) if isinstance(tool, WaitTool) and not call.item else None


def _end(call: Call, wait: Wait) -> float:
    after = math.inf if wait.seconds is None else call.planned_at + wait.seconds
    return min(after, math.inf if wait.until is None else wait.until)


def due_at(driver: Driver, call: Call) -> float:
    """When a call that is a wait, or has an item, can next move by itself."""
    if call.item:
        return driver.state.items[call.item].expires_at or math.inf
    wait = _of(driver, call)
    if wait and wait.kind == "need" and driver.state.start.supplied:
        # The run will end, so all else that it does must end first. Only a wait can be begun again.
        others = (_of(driver, other) for other in driver.state.open)
        return 0 if all(other and other.kind in ("need", "timer") for other in others) else math.inf
    if wait is None or wait.kind not in ("timer", "signal"):
        return 0
    pending = driver.state.mailbox.get(wait.name) if wait.kind == "signal" else None
    return min(pending[0].sent_at if pending else math.inf, _end(call, wait))


def move(driver: Driver, call: Call) -> None:
    wait = _of(driver, call)
    assert wait
    end, step = _end(call, wait), call.step
    if wait.kind == "need" and driver.state.start.supplied:
        ended = ev.RunEnded("completed", {"needs_information": wait.detail})
        return (
            None
            if driver.closed
            else stopping.end(driver, ended, need=skills.need_of(driver.state, call, wait))
        )
    if wait.kind != "timer" and wait.kind != "signal":
        kind = "question" if wait.kind == "need" else wait.kind
        about = {"name": wait.name, "schema": wait.schema, "expires_at": None if end == math.inf else end}
        return driver.record(new_item(kind, wait.detail or wait.name, step, **about))
    if (
        wait.kind == "signal"
        and (pending := driver.state.mailbox.get(wait.name))
        and pending[0].sent_at <= end
    ):
        driver.record(ev.SignalTaken(step, wait.name), results.ended(driver, call, pending[0].data))
    elif end <= time.time():
        late = Failure("timeout", f"The signal {wait.name} did not come in time.")
        driver.record(
            ev.CallEnded(step, "done") if wait.kind == "timer" else ev.CallEnded(step, "failed", error=late)
        )
    return faults.reach("wait.ended")


def outlook(driver: Driver) -> tuple[tuple[str, ...], float | None]:
    """The signals that a parked run waits for, and when it must be woken."""
    calls = [call for call in driver.state.open if call.item or isinstance(driver.tool(call), WaitTool)]
    waits = (_of(driver, call) for call in calls)
    soonest = min(filter(None, (due_at(driver, call) for call in calls)), default=math.inf)
    return tuple(w.name for w in waits if w and w.kind == "signal"), None if soonest == math.inf else soonest

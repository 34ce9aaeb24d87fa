"""Compensating finished writes, latest first. Each compensation is an ordinary call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core import faults, writes
from surefoot.core.errors import Failure, SurefootError
from surefoot.core.messages import Message
from surefoot.core.state import Call, RunState, Undoing
from surefoot.kernel import admission, results, stopping
from surefoot.kernel.definition import compensation_for

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def for_call(driver: Driver, call: Call) -> ev.UndoStarted:
    """The model has asked. That means this run's writes, or if it has none, those of the last that had."""
    own = any(not write.undoes for write in driver.state.writes)
    return ev.UndoStarted(
        call.step, writes=None if own else tuple(writes.standing(driver.conversation.writes))
    )


def advance(driver: Driver, undoing: Undoing) -> None:
    """Takes the strategy's place until all is compensated."""
    state, started = driver.state, undoing.started
    # On the way out, a write in doubt is settled first, since it may be the latest to undo.
    if any(call.undoes or not started.step for call in state.open):
        return
    if undoing.queue:
        driver.record(*_planned(driver, undoing.queue[-1]))
        faults.reach("undo.planned")
        return
    report = _report(state, undoing)
    if started.step:
        driver.record(results.ended(driver, state.calls[started.step], report), ev.UndoEnded())
    elif started.error:
        error = Failure(started.error.code, f"{started.error.message} {_summary(report)}", _NO_RESUMING)
        driver.record(
            ev.UndoEnded(), ev.RunStopping("failed", replace(error, traceback=started.error.traceback))
        )
    else:
        said = ev.MessageAdded(Message("assistant", _summary(report)))
        stopping.end(driver, ev.RunEnded("completed", report), ev.UndoEnded(), said)


_NO_RESUMING = (
    "It cannot be resumed: fix the cause and start a new run. `surefoot runs undo` tries the rest again."
)


def _planned(driver: Driver, write: ev.Write) -> list[ev.Fact]:
    step = f"#{len(driver.state.calls) + 1}"
    reason = f"It undoes {write.tool}, step {write.id}."
    tool = compensation_for(driver.scheduler.definitions, write)
    bare = ev.CallPlanned(
        step, tool.name if tool else write.tool, "read", write.undo, reason=reason, undoes=write
    )
    try:
        if tool is None:
            raise SurefootError(
                f"Agent {write.agent!r} has no compensation for it here.", code="unknown_tool"
            )
        planned = admission.plan(driver, Call(step, tool.name, write.undo, ordered=False), tool, False)
    except SurefootError as error:
        return [bare, admission.refusal(step, error.code, error.message)]
    return [replace(planned, reason=reason, undoes=write)]


def _report(state: RunState, undoing: Undoing) -> dict[str, list[dict[str, Any]]]:
    report: dict[str, list[dict[str, Any]]] = {"undone": [], "not_undone": []}
    for write in reversed(undoing.writes):
        entry = {"tool": write.tool, "run_id": write.run, "step": write.step}
        call = state.calls.get(undoing.steps.get(write.id, ""))
        why = "It has no compensation." if call is None else call.error.message if call.error else ""
        if call and call.source == "fallback":
            why = "Its compensation failed."
        if call and (
            call.happened or call.source == "key" or (call.error and call.error.code == "already_done")
        ):
            report["undone"].append(entry)
        else:
            report["not_undone"].append({**entry, "why": why})
    return report


def _summary(report: dict[str, list[dict[str, Any]]]) -> str:
    undone = ", ".join(entry["tool"] for entry in report["undone"]) or "nothing"
    left = "; ".join(f"{entry['tool']} ({entry['why']})" for entry in report["not_undone"])
    return f"Undone: {undone}." + (f" NOT undone: {left}." if left else "")

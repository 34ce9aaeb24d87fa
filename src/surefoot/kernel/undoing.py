"""Compensating finished writes, latest first. Each compensation is an ordinary call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core import faults, writes
from surefoot.core.errors import Conflict, Failure, SurefootError
from surefoot.core.messages import Message
from surefoot.core.state import Call, RunState, Undoing
from surefoot.kernel import admission, effects, results, stopping
from surefoot.kernel.definition import compensation_for
from surefoot.kernel.journal import restore

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


async def begin(driver: Driver, call: Call) -> None:
    """The model has asked. That means this run's writes, or if it has none, those of the last that had."""
    try:
        targets = effects.to_undo(await _latest_effects(driver))
    except Conflict as doubt:
        return driver.record(
            admission.refusal(call.step, doubt.code, f"{doubt.message} A person must check.")
        )
    return driver.record(*() if driver.state.undoing else [ev.UndoStarted(call.step, writes=targets)])


async def _latest_effects(driver: Driver) -> list[effects.Effect]:
    await driver.journal.commit()
    store, state = driver.journal.store, driver.state.copy()
    run = (await store.standing(driver.journal.lease.tenant, state.run_id)).run
    position = run.position or 0
    while True:
        found = await effects.of(store, state)
        if origin := state.start.origin:  # what a rewind left behind is not what "was just done"
            position = origin.context[1] if origin.context and origin.context[0] == run.session else 0
        if not run.session or position <= 1 or any(not effect.write.undoes for effect in found):
            return found
        ((run_id, records),) = await store.history(run.tenant, run.session, position - 2, position)
        state, position = await restore(store, run.tenant, run_id, records), position - 1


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
            ev.UndoEnded(_summary(report)),
            ev.RunStopping("failed", replace(error, traceback=started.error.traceback)),
        )
    else:
        said = ev.MessageAdded(Message("assistant", _summary(report)))
        stopping.end(driver, ev.RunEnded("completed", report), ev.UndoEnded(), said)


_NO_RESUMING = (
    "It cannot be resumed: fix the cause and start a new run. `surefoot runs undo` tries the rest again."
)


def _planned(driver: Driver, write: ev.Write) -> list[ev.Fact]:
    step = driver.state.next_step
    reason = f"It undoes {write.tool}, step {write.id}."
    compensation = compensation_for(driver.scheduler.definitions, write)
    tool, arguments = compensation.tool if compensation else None, write.undo or {}
    bare = ev.CallPlanned(
        step, tool.name if tool else write.tool, "read", write.undo, reason=reason, undoes=write
    )
    try:
        if tool is None or compensation is None:
            raise SurefootError(
                f"Agent {write.agent!r} has no compensation for it here.", code="unknown_tool"
            )
        if writes.DEFERRED in arguments:
            arguments = compensation.arguments_for(*arguments[writes.DEFERRED])
        planned = admission.plan(driver, Call(step, tool.name, arguments, ordered=False), tool, False)
    except Exception as error:
        failure = Failure.of(error)
        return [bare, admission.refusal(step, failure.code, failure.message)]
    return [replace(planned, reason=reason, undoes=write)]


def _report(state: RunState, undoing: Undoing) -> dict[str, list[dict[str, Any]]]:
    report: dict[str, list[dict[str, Any]]] = {"undone": [], "not_undone": []}
    for write in reversed(undoing.writes):
        entry = {"tool": write.tool, "run_id": write.run, "step": write.step}
        call = state.calls.get(undoing.steps.get(write.id, ""))
        why = "It has no compensation." if call is None else call.error.message if call.error else ""
        if call and call.fallback_used and not call.error:
            why = "Its compensation failed."
        if call and (
            (call.happened and call.effect != "read") or (call.error and call.error.code == "already_undone")
        ):
            report["undone"].append(entry)
        else:
            report["not_undone"].append({**entry, "why": why})
    return report


def _summary(report: dict[str, list[dict[str, Any]]]) -> str:
    undone = ", ".join(entry["tool"] for entry in report["undone"]) or "nothing"
    left = "; ".join(f"{entry['tool']} ({entry['why']})" for entry in report["not_undone"])
    return f"Undone: {undone}." + (f" NOT undone: {left}." if left else "")

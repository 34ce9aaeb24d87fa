"""What a signal means for a run, given its state when it arrives. One that comes too late means nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import UNSET

from surefoot.core import events as ev
from surefoot.core.errors import Failure
from surefoot.core.signals import ChildReport, Decision, Late, Outside, Resume, Signal, Steer, Stop
from surefoot.kernel import approvals, attempts, budgets, children, results, stopping
from surefoot.kernel.admission import refusal
from surefoot.kernel.items import new_item
from surefoot.kernel.plans import adoption
from surefoot.tools.contract import shown

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def facts_for(driver: Driver, signal: Signal) -> list[ev.Fact]:
    try:
        return _facts_for(driver, signal)
    except Exception as error:  # left in the store, it would stop every owner, and any cancel behind it
        detail = f"The run could not take in a signal, {shown(signal)}: {Failure.of(error).message}"
        return [new_item("blocked", detail)]


def _facts_for(driver: Driver, signal: Signal) -> list[ev.Fact]:
    state = driver.state
    match signal:
        case Decision():
            return _decided(driver, signal) if signal.item in state.items else []
        case Late():
            return _late(driver, signal)
        case ChildReport():
            return children.receive(driver, signal)
        case Outside(received):
            return [] if received.id in state.signal_ids else [received]
        case Steer(agent, steered):
            # If it is not taken up here, the run that brought it is next in line.
            if state.end or state.stop or state.undoing or agent != state.start.agent:
                return []
            driver.drop_turn()  # its reply might do what the user has just taken back
            return [steered]
        case Stop():
            return (
                [ev.RunStopping(signal.status, signal.error)]
                if stopping.overrides(state, signal.status)
                else []
            )
        case Resume():
            if not (state.end and state.end.status in ev.RESUMABLE):
                return []
            # Stopping puts doubts straight into the inbox. Now there is time to ask their hooks.
            driver.second_looks.update(item.step for item in state.items.values())
            allowance = driver.definition.budget if driver.has_agent else state.start.budget
            return [ev.RunResumed(budgets.renewed(state, allowance, signal.budget), signal.share)]


def _decided(driver: Driver, decision: Decision) -> list[ev.Fact]:
    item = driver.state.items[decision.item]
    call = driver.state.calls.get(item.step)
    if item.step:
        driver.abandon(item.step)  # its hook may be looking into the same doubt
    closed = ev.ItemClosed(item.item, decision.verdict, decision.by)
    match decision.verdict:
        case "rejected":
            reason = f" Their reason: {decision.value}" if decision.value else ""
            if item.step:
                return [
                    closed,
                    refusal(
                        item.step, "declined", f"A person declined this call, so it was not run.{reason}"
                    ),
                ]
            ended = Failure("cancelled", f"A person ended the run.{reason}")
            return [closed, *_facts_for(driver, Stop("cancelled", ended))]
        case "expired":
            missed = "Nobody approved this call in time, so it was not run."
            return [
                closed,
                refusal(
                    item.step, "expired", missed if item.kind == "approval" else "Nobody answered in time."
                ),
            ]
        case "approved" if call and decision.value is not UNSET:
            tool = driver.tool(call)
            if tool and tool.kind == "plan":
                edit = adoption.edited(driver, call, decision.value)
            else:
                edit = approvals.edited(driver.state, call, tool, decision.value, decision.by)
            if edit and isinstance(edit[0], ev.ItemOpened):  # what was approved cannot be sent
                closed = ev.ItemClosed(item.item, "withdrawn", decision.by)
            driver.converted.pop(call.step, None)
            return [closed, *edit]
        case "not_happened":
            return [closed, ev.DoubtCleared(item.step, decision.source)]
        case "happened" if call and decision.value is UNSET:
            who = "A person" if decision.source == "person" else "The tool's reconcile hook"
            confirmed = f"{who} confirmed that this call took effect. Its result is not known."
            undo = results.undo_arguments(driver.tool(call), call, None)
            return [
                closed,
                ev.CallEnded(item.step, "done", confirmed, source=decision.source, undo=undo, blank=True),
            ]
        case "happened" | "answered":
            return [
                closed,
                results.ended(driver, driver.state.calls[item.step], decision.value, decision.source),
            ]
    return [closed]


def _late(driver: Driver, late: Late) -> list[ev.Fact]:
    call = driver.state.calls.get(late.step)
    if call is None or call.ended:
        repeated = call is None or call.attempts > 0  # else the journal has this very result already
        return [ev.LateResult(late.step, shown(late.result))] if late.happened and repeated else []
    # "It did not happen" speaks for one attempt, so it settles nothing where there have been others.
    if not (late.happened or (call.unknown and call.attempts == 1 and not call.in_flight)):
        return []
    facts: list[ev.Fact] = []
    if attempts.let_go(driver, call.step):
        overtaken = Failure("overtaken", "An earlier attempt returned while this one was under way.")
        facts.append(ev.AttemptFailed(call.step, "unknown", overtaken, counted=False))
    if call.item:
        facts.append(ev.ItemClosed(call.item, "happened" if late.happened else "not_happened"))
    if not late.happened:
        return [*facts, ev.CallEnded(call.step, "rejected", error=late.error, source="late")]
    if late.error:
        return [*facts, results.unusable(call, driver.tool(call), late.error, "late")]
    return [*facts, results.ended(driver, call, late.result, "late")]

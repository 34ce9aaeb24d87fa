"""What a signal means for a run, given its state when it arrives. One that comes too late means nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import UNSET

from surefoot.core import events as ev
from surefoot.core.errors import Failure
from surefoot.core.signals import ChildReport, Decision, Late, Resume, Signal, Stop
from surefoot.kernel import attempts, budgets, children, results, stopping
from surefoot.kernel.admission import refusal
from surefoot.kernel.items import new_item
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
            return [ev.RunResumed(signal.budget or budgets.renewed(state, allowance))]


def _decided(driver: Driver, decision: Decision) -> list[ev.Fact]:
    item = driver.state.items[decision.item]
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
        case "not_happened":
            return [closed, ev.DoubtCleared(item.step, decision.source)]
        case "happened" if decision.value is UNSET:
            who = "A person" if decision.source == "person" else "The tool's reconcile hook"
            confirmed = f"{who} confirmed that this call took effect. Its result is not known."
            return [closed, ev.CallEnded(item.step, "done", confirmed, source=decision.source)]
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

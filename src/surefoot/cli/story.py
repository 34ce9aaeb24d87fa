"""A run's events as lines that a person can read."""

from __future__ import annotations

from typing import Any

from msgspec import UNSET

from surefoot.cli.output import clock
from surefoot.core import commands
from surefoot.core import events as ev
from surefoot.core.state import RunState
from surefoot.core.telling import brief

_SOURCES = {
    "reconcile": " (found by reconcile)",
    "person": " (from a person)",
    "late": " (came late)",
    "fallback": " (fallback)",
    "fork": " (given with the fork)",
    "key": " (from an earlier call with its key)",
}


def _cost(dollars: Any) -> str:
    return f"(${dollars:.4g})" if dollars else ""


def line(event: ev.Event, state: RunState) -> str:
    """`state` is the run's at this event or any later one."""
    fact = event.data
    call = state.calls.get(event.step)
    tool = (call.asked or call).tool if call else ""
    match fact:
        case ev.RunStarted(origin=ev.Origin() as origin):
            given = "".join(f", with {brief(result)} for {step}" for step, result in origin.results.items())
            return f"branches from run {origin.run}, after its event {origin.seq}{given}"
        case ev.CallPlanned(tool=commands.WAIT_TOOL):
            return " ".join(filter(None, ["waits:", fact.arguments.get("kind"), fact.arguments.get("name")]))
        case ev.CallPlanned(tool=commands.PLAN_TOOL):
            return f"plan: {brief(fact.arguments, 400)}"
        case ev.PlanAdopted():
            steps = (f"{s.id} ({s.tool}{', kept' if s.id in fact.kept else ''})" for s in fact.steps)
            return f"plan adopted: {brief(', '.join(steps)) or 'no steps'}"
        case ev.RuleApplied():
            return f"rule {fact.rule}: {fact.outcome}"
        case ev.RunWaiting():
            awaited = [*(f"item {i}" for i in fact.items), *(f"run {r}" for r in fact.runs)]
            awaited += [
                *(f"signal {name}" for name in fact.signals),
                *([clock(fact.until)] if fact.until else []),
            ]
            return f"waiting for {', '.join(awaited) or 'a worker'}"
        case ev.RunStarted():
            return f"{fact.caller.user or 'user'} to {fact.agent}: {brief(fact.input)}"
        case ev.ModelReplied():
            calls = ", ".join(written.name for written in fact.message.calls)
            return "model: " + " ".join(
                filter(
                    None,
                    [
                        brief(fact.message.text),
                        calls and f"[calls {calls}]",
                        _cost(fact.usage and fact.usage.cost),
                    ],
                )
            )
        case ev.ModelFailed():
            return f"{fact.model} failed: {brief(fact.error.message)}"
        case ev.CallPlanned():
            reason = f", because: {brief(fact.reason)}" if fact.reason else ""
            cleaned = "".join(f", {c.field} cleaned from {brief(repr(c.before))}" for c in fact.cleaned)
            first = call and (call.unedited if call.edited else (call.asked or call).arguments)
            arguments = first if fact.arguments is UNSET else fact.arguments
            return f"{fact.tool} {brief(arguments)} [{fact.effect}]{cleaned}{reason}"
        case ev.FallbackUsed():
            return f"{tool}: fallback used ({fact.stand_in.replace('_', ' ')})"
        case ev.CallStarted():
            return f"{tool}: intent on disk, key {fact.key[:8]}…"
        case ev.AttemptFailed():
            return f"{tool}: outcome {fact.outcome.replace('_', ' ')}. {brief(fact.error.message)}"
        case ev.CallEnded():
            outcome = brief(fact.error.message if fact.error else fact.result)
            flag = f" [strays from its schema: {brief(fact.mismatch)}]" if fact.mismatch else ""
            name = call.tool if call else ""
            source = _SOURCES.get(fact.source, "")
            return f"{name} {fact.status}{source}: {outcome}{flag} {_cost(fact.cost)}".rstrip()
        case ev.CallEdited():
            return f"{tool}: arguments edited to {brief(fact.arguments)}"
        case ev.UndoStarted():
            return "undoing writes, latest first" + (
                f", because: {brief(fact.error.message)}" if fact.error else ""
            )
        case ev.ChildEnded():
            return f"child {fact.status} {_cost(fact.spent.usage.cost)}".rstrip()
        case ev.ItemOpened():
            return f"inbox: {fact.kind} {fact.item}. {brief(fact.detail)}"
        case ev.ItemClosed():
            return f"inbox: {fact.item} {fact.verdict.replace('_', ' ')}" + (
                f" by {fact.by}" if fact.by else ""
            )
        case ev.RunRecovered():
            return "the run's worker died, and another took over"
        case ev.RunEnded():
            why = fact.error.message if fact.error else fact.reason
            return f"run {fact.status}" + (f": {brief(why)}" if why else "")
    details = brief(fact)
    return event.kind.replace("_", " ") + ("" if details == "{}" else f" {details}")

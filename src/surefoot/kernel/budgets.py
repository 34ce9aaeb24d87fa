"""Whether a run may spend more, and how it shares its budget among its children.

A run's budget covers its whole tree. A child gets a share, reserved when it starts, and reports what it
spent when it ends. One whose share runs out is given more if its siblings have left any.
"""

from __future__ import annotations

import math
from typing import Any

from surefoot.core.errors import Failure
from surefoot.core.events import Ending, Spent
from surefoot.core.policy import COUNTS, DEFAULT_TURNS, Budget
from surefoot.core.state import Call, RunState

STARVED = "share_"
"""How the error code of a child whose share ran out begins."""

_DIVIDED = (*COUNTS, "cost")
_NOTHING = Spent()


def _limit(budget: Budget | None, measure: str) -> float:
    limit: float | None = getattr(budget, measure, None)
    return math.inf if limit is None else limit


def binds(state: RunState, measure: str) -> bool:
    return getattr(state.budget, measure) is not None or getattr(state.share, measure, None) is not None


def needs_usage(state: RunState) -> bool:
    if state.share is None:
        return state.budget.tokens is not None or state.budget.cost is not None
    return binds(state, "tokens") or binds(state, "cost")


def left(state: RunState, measure: str) -> float:
    if not binds(state, measure):
        return math.inf
    return round(min(_limit(state.budget, measure), _limit(state.share, measure)) - state.used(measure), 9)


def free(state: RunState, measure: str) -> float:
    """What is left, and not reserved for a child."""
    amount = left(state, measure)
    for call in state.open if amount != math.inf else ():
        if call.awaits_child and (share := _limit(call.share, measure)) != math.inf:
            amount -= share - (call.spent or _NOTHING).of(measure)
    return amount


def short_for_a_turn(state: RunState) -> str | None:
    budget = state.budget
    if budget.turns is None and state.turns >= DEFAULT_TURNS:
        return "turns"
    if budget.tokens is None and budget.cost is None and state.share is None and not state.open_steps:
        return (
            "turns" if budget.turns is not None and state.turns + state.below.turns >= budget.turns else None
        )
    return next((measure for measure in ("turns", "tokens", "cost") if free(state, measure) <= 0), None)


def spent(state: RunState, measure: str) -> tuple[Ending, Failure]:
    own, share = state.budget.limit(measure), _limit(state.share, measure)
    by_default = measure == "turns" and left(state, measure) > 0
    if share != math.inf and share <= _limit(state.budget, measure) and not by_default:
        return "failed", Failure(STARVED + measure, f"The run has spent its share of its parent's {measure}.")
    return "timed_out" if measure.endswith("seconds") else "failed", Failure(
        f"budget_{measure}",
        f"The run has spent its budget of {measure}: {own:g}.",
        f"Resume the run to allow as much again, or raise Budget({measure}=…).",
    )


def out_of_time(state: RunState, now: float) -> tuple[float, str]:
    """When the nearer of its two deadlines comes, and which that is."""
    if not (binds(state, "seconds") or binds(state, "agent_seconds")):
        return math.inf, ""
    measure = min(("seconds", "agent_seconds"), key=lambda name: left(state, name))
    return (now if state.paused else state.at) + left(state, measure), measure


def share_for(state: RunState, call: Call, among: int, cost_due: float) -> Budget | None:
    """The totals that a child may reach. `among` children want one now, and calls will cost `cost_due`."""
    had = call.spent or _NOTHING
    totals: dict[str, Any] = {}
    for measure in _DIVIDED:
        if (amount := free(state, measure) - (cost_due if measure == "cost" else 0)) != math.inf:
            portion = max(amount, 0) / among
            totals[measure] = had.of(measure) + (math.ceil(portion) if measure in COUNTS else portion)
    if (seconds := left(state, "seconds")) != math.inf:
        totals["seconds"] = had.seconds + max(seconds, 0)
    return Budget(**totals) if totals else None


def renewed(state: RunState, allowance: Budget, given: Budget | None) -> Budget:
    """A resumed run's budget: the totals given, and for what else is spent, the allowance again."""
    limits: dict[str, Any] = {name: getattr(state.budget, name) for name in Budget.__struct_fields__}
    reason = state.end.error.code if state.end and state.end.error else ""
    for name in (*_DIVIDED, "agent_seconds", "seconds"):
        limit = limits[name]
        if reason == f"budget_{name}" or (limit is not None and state.used(name) >= limit):
            more = allowance.limit(name) or state.start.budget.limit(name) or limit
            limits[name] = state.used(name) + more
    limits |= {name: limit for name in limits if (limit := getattr(given, name, None)) is not None}
    outer = math.inf
    for name in ("seconds", "agent_seconds", "model_seconds"):  # the inner ones shrink to fit
        if limits[name] is not None:
            outer = limits[name] = min(limits[name], outer)
    return Budget(**limits)

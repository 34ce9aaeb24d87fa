"""Whether a run may spend more."""

from __future__ import annotations

import math
from typing import Any

from surefoot.core.errors import Failure
from surefoot.core.policy import Budget
from surefoot.core.state import RunState


def is_spent(state: RunState, measure: str) -> bool:
    limit = state.budget.limit(measure)
    return limit is not None and state.used(measure) >= limit


def affords(state: RunState, cost: float) -> bool:
    return state.budget.cost is None or round(state.usage.cost + cost, 9) <= state.budget.cost


def spent_for_a_turn(state: RunState) -> str | None:
    budget = state.budget
    if is_spent(state, "turns"):
        return "turns"
    if budget.tokens is not None and is_spent(state, "tokens"):
        return "tokens"
    return "cost" if budget.cost is not None and is_spent(state, "cost") else None


def spent(state: RunState, measure: str) -> Failure:
    return Failure(
        f"budget_{measure}",
        f"The run has spent its budget of {measure}: {state.budget.limit(measure):g}.",
        f"Resume the run to allow as much again, or raise Budget({measure}=…).",
    )


def out_of_time_at(state: RunState, now: float) -> float:
    if state.budget.seconds is None:
        return math.inf
    return (now if state.paused else state.at) + state.budget.seconds - state.elapsed


def renewed(state: RunState, allowance: Budget) -> Budget:
    """The budget of a run that is resumed without one: what is spent gets the allowance once more."""
    limits: dict[str, Any] = {name: state.budget.limit(name) for name in Budget.__struct_fields__}
    reason = state.end.error.code if state.end and state.end.error else ""
    for name, limit in limits.items():
        if limit is not None and (is_spent(state, name) or reason == f"budget_{name}"):
            limits[name] = state.used(name) + (
                allowance.limit(name) or state.start.budget.limit(name) or limit
            )
    return Budget(**limits)

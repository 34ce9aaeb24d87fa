"""Carry out a plan: each step starts as soon as those that it needs are done."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import UNSET

from surefoot.core.commands import PLAN_TOOL, STEP_FAILED, CallTool, Command, Fail, Finish, Withdraw
from surefoot.core.errors import InvalidValue
from surefoot.core.plans import InvalidPlan, Progress
from surefoot.core.references import resolved
from surefoot.core.state import Call, RunState
from surefoot.strategies import nodes


@dataclass(frozen=True)
class FollowPlan:
    """With no `plan`, it is the run's input. With no `output`, that maps each step's id to its result."""

    plan: dict[str, Any] | None = None
    output: Any = UNSET
    min_confidence: float | None = None

    @property
    def described(self) -> Any:
        return [self.plan, self.output or None]

    def decide(self, state: RunState) -> Sequence[Command]:
        if state.plan is None:
            return () if state.open_steps else [self._propose(state)]
        if (commands := advance(state, state.plan)) is not None:
            return commands
        if state.plan.failed:
            return [failure(state, state.plan)]
        try:
            return [Finish(self._output(state, state.plan))]
        except InvalidValue as error:
            return [Fail(f"The plan's output cannot be made: {error.message}", code=STEP_FAILED)]

    def _propose(self, state: RunState) -> Command:
        last = state.calls.get(proposal_step(len(state.calls)))
        if last and last.error and last.resumes == state.resumes:
            return Fail(last.error.message, last.error.hint, code=last.error.code)
        plan = self.plan or state.input
        if not isinstance(plan, dict):
            return Fail("The input is not a plan.", code=InvalidPlan.code)
        # One that claims no confidence was written by a person.
        threshold = None if plan.get("confidence") is None else self.min_confidence
        return propose(plan, len(state.calls) + 1, threshold)

    def _output(self, state: RunState, plan: Progress) -> Any:
        if self.output is not UNSET:
            return resolved(self.output, partial(nodes.result_of, state))
        known = {name for name in plan.done if not state.calls[state.nodes[name]].blank}
        return {name: nodes.result_of(state, name) if name in known else None for name in plan.order}


def proposal_step(number: int) -> str:
    return f"plan@{number}"


def propose(plan: dict[str, Any], number: int, threshold: float | None) -> CallTool:
    confidence = plan.get("confidence")
    stated = type(confidence) in (int, float)
    doubt = ""
    if threshold is not None and not (stated and plan["confidence"] >= threshold):
        doubt = (
            f"The plan's confidence is {confidence if stated else 'not stated'}, and {threshold:g} is needed."
        )
    reason = plan["reason"] if isinstance(plan.get("reason"), str) else ""
    return CallTool(PLAN_TOOL, plan, proposal_step(number), reason=reason, approval=doubt)


def advance(state: RunState, plan: Progress) -> Sequence[Command] | None:
    """What to do while the plan is under way, or None once it is done or has come to a halt."""
    starting: Sequence[str] = list(plan.ready)
    if plan.failed:
        failed = [state.calls[state.nodes[name]] for name in plan.failed]
        if state.told or not all(nodes.deserves_another_try(state, call) for call in failed):
            return halt(state)
        starting = list(plan.failed)
    if not (starting or state.open_steps):
        return None
    value_of = partial(nodes.result_of, state)
    return [
        nodes.call_for(
            state,
            step.id,
            step.tool,
            step.arguments,
            value_of,
            reason=step.reason,
            terms=step.terms,
            parent=plan.origin,
        )
        for step in map(plan.steps.__getitem__, starting)
    ]


def halt(state: RunState) -> Sequence[Command] | None:
    """Send nothing more, and wait for the writes that are under way."""
    return [Withdraw(step) for step in state.open_steps] or None


def failure(state: RunState, plan: Progress) -> Fail:
    calls: list[Call] = [state.calls[state.nodes[name]] for name in plan.failed]
    call = next((call for call in calls if not nodes.deserves_another_try(state, call)), calls[0])
    assert call.error
    return nodes.failure(call, call.error)

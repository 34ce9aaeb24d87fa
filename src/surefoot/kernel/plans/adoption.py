"""The call that adopts a plan: it is checked, costed, perhaps reviewed, and then becomes the run's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.errors import Failure
from surefoot.core.plans import InvalidPlan, Step
from surefoot.core.state import Call, RunState
from surefoot.kernel import budgets
from surefoot.kernel.admission import refusal
from surefoot.kernel.definition import Definition
from surefoot.kernel.items import new_item
from surefoot.kernel.limits import Limits
from surefoot.kernel.plans import form
from surefoot.kernel.plans.check import Checked, Checker, check
from surefoot.kernel.rules import Rulebook

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def move(driver: Driver, call: Call) -> None:
    state, definition = driver.state, driver.definition
    try:
        steps, kept = _checked(driver, call.arguments)
    except InvalidPlan as error:
        return driver.record(refusal(call.step, error.code, error.message))
    todo = [step for step in steps if step.id not in kept] if kept else steps
    cost, free = estimate(definition, todo), budgets.free(state, "cost")
    if cost > free:
        # What a person has approved is not changed behind their back.
        swaps = {} if call.approved else _swaps(driver, call.arguments, todo, cost - free)
        if swaps:
            return driver.record(ev.PlanCheapened(call.step, swaps))
        return _stop(driver, "cost", f"would cost ${cost:g}, and ${max(free, 0):g} is left")
    if len(todo) > (calls := budgets.free(state, "tool_calls")):
        return _stop(driver, "tool_calls", f"has {len(todo)} steps, and {calls:g} calls are left")
    if call.approval and not call.approved:
        return driver.record(_review(call, f"It will cost about ${cost:g}." if cost else ""))
    abandoned = writes.by_tool(writes.standing(state.writes)) if state.plan else None
    return driver.record(
        ev.CallEnded(call.step, "done", {"steps": len(steps), "kept": len(kept), "cost": cost}),
        ev.PlanAdopted(call.step, codec.fingerprint(steps), tuple(steps), tuple(kept)),
        *[ev.WritesAbandoned(abandoned)] if abandoned else (),
    )


def _checked(driver: Driver, plan: Any) -> Checked:
    state, most = driver.state, driver.scheduler.limits.plan_steps
    return check(plan, driver.definition, state.start.caller, most, state.plan, driver.rules)


def _review(call: Call, note: str) -> ev.ItemOpened:
    advice = "Approve it, as it is or with its steps edited or reordered; or reject it."
    return new_item("approval", " ".join(filter(None, [call.approval, note, advice])), call.step)


def _stop(driver: Driver, measure: str, how: str) -> None:
    status, spent = budgets.spent(driver.state, measure)
    hint = f"Resume the run with a larger Budget({measure}=…), or give its tools cheaper substitutes."
    driver.stop(status, Failure(spent.code, f"The plan {how} in the budget. None of it was run.", hint))


def estimate(definition: Definition, steps: Sequence[Step]) -> float:
    """From the tools' costs. What a child run will spend is not known."""
    return round(math.fsum(_cost(definition, step, step.tool) for step in steps), 9)


def _cost(definition: Definition, step: Step, tool: str) -> float:
    names = (tool, step.terms.fallback) if step.terms and step.terms.fallback else (tool,)
    return max(definition.tools[name].cost for name in names)


def _swaps(driver: Driver, plan: Any, steps: Sequence[Step], excess: float) -> dict[str, str]:
    """As few as bring the plan within its budget, or none if that cannot be done."""
    definition, savings = driver.definition, []
    for step in steps:
        other = definition.own(definition.tools[step.tool].substitute or "")
        if (
            other
            and not _is_guarded(driver, step.tool)
            and (saved := _cost(definition, step, step.tool) - _cost(definition, step, other.name)) > 0
        ):
            savings.append((saved, step, other.name))
    everything = {step.id: step for step in steps}
    swaps: dict[str, str] = {}
    for saved, step, name in sorted(savings, key=lambda saving: -saving[0]):
        if excess > 1e-9 and _still_fits(driver, everything, step, name):
            swaps[step.id], excess = name, excess - saved
    cheaper = [s | {"tool_name": swaps.get(str(s["step_id"]), s["tool_name"])} for s in plan["steps"]]
    try:
        _checked(driver, plan | {"steps": cheaper})
    except InvalidPlan:
        return {}
    return swaps if excess <= 1e-9 else {}


def _is_guarded(driver: Driver, name: str) -> bool:
    """A substitute would get round what this tool waits for, or is held to."""
    state, tool, book = driver.state, driver.definition.tools[name], driver.rules
    wrote = {*(writes.guarded(state) or ()), *(write.tool for write in state.writes), *state.doubted}
    return bool(tool.rules or tool.key_of or tool.is_among(wrote) or (book and book.over(name)))


def _still_fits(driver: Driver, steps: dict[str, Step], step: Step, tool: str) -> bool:
    """Whether the step, and those that read its result, are still sound with that tool."""
    earlier = driver.state.plan.steps if driver.state.plan else {}
    changed = earlier | steps | {step.id: (swapped := replace(step, tool=tool))}
    checker, problems = Checker(driver.definition, driver.state.start.caller, changed), list[str]()
    for affected in (swapped, *(other for other in steps.values() if step.id in other.needs)):
        checker.checked(affected, problems)
    return not problems


def checked_edit(
    state: RunState, definition: Definition, limits: Limits, step: str, plan: Any, rules: Rulebook | None
) -> Any:
    form.read_steps(plan, limits.plan_steps)
    plan = form.in_listed_order(plan, state.calls[step].arguments)
    check(plan, definition, state.start.caller, limits.plan_steps, state.plan, rules)
    return plan


def edited(driver: Driver, call: Call, plan: Any) -> list[ev.Fact]:
    if plan == call.arguments:
        return []
    try:
        limits = driver.scheduler.limits
        plan = checked_edit(driver.state, driver.definition, limits, call.step, plan, driver.rules)
    except InvalidPlan as error:
        return [_review(call, f"The edit was refused. {error.message}\n")]
    return [ev.CallEdited(call.step, plan)]

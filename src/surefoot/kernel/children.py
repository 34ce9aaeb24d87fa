"""Child runs. A child has a journal and a lease of its own, and reports to its parent by a signal."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from surefoot.core import events as ev
from surefoot.core import faults, writes
from surefoot.core.commands import STEP_FAILED
from surefoot.core.errors import Failure, InvalidValue
from surefoot.core.plans import InvalidPlan
from surefoot.core.policy import Budget
from surefoot.core.signals import ChildReport, Resume
from surefoot.core.state import Call
from surefoot.kernel import budgets, results, skills
from surefoot.kernel.admission import refusal
from surefoot.kernel.births import new_run, new_run_id
from surefoot.store.base import NewRun
from surefoot.tools.builtin import MORE, AgentTool
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_UNLIMITED = Budget()


async def start(driver: Driver, call: Call, tool: Tool) -> None:
    assert isinstance(tool, AgentTool)
    state, share = driver.state, _share(driver, call)
    if call.starved and not _grows(call, share):
        if not must_wait(driver, call):
            driver.stop(*budgets.spent(state, call.starved))
        return None
    if call.child:  # its share ran out, or it failed and its parent has been resumed
        driver.journal.stage(signals=(call.child, Resume(share=share)))
        return driver.record(ev.ChildStarted(call.step, call.child, share))
    deepest = driver.scheduler.limits.child_depth
    if state.start.parent and state.start.parent.depth >= deepest:
        return driver.record(
            refusal(call.step, "too_deep", f"Child runs are limited to a depth of {deepest}.")
        )
    given = tool.input_of(call.arguments)
    try:
        input = tool.agent.definition.checked_input(given)
    except InvalidValue as error:
        return driver.record(refusal(call.step, "bad_arguments", error.message))
    facts, origin = await skills.way_in(driver, call, given)
    if facts and not origin:
        return driver.record(*facts)
    # The child is made in the transaction that journals it, so that there is never a second one.
    child, share = _child(driver, call, tool, input, origin)
    driver.journal.stage(children=child)
    driver.record(*facts, ev.ChildStarted(call.step, child.lease.run, share))
    return faults.reach("child.started")


def _child(
    driver: Driver, call: Call, tool: AgentTool, input: Any, origin: ev.Origin | None
) -> tuple[NewRun, Budget | None]:
    state, start, rules = driver.state, driver.state.start, driver.rules
    definition = tool.agent.definition
    driver.scheduler.definitions.setdefault(definition.name, definition)  # it may have come by a reload
    first = ev.RunStarted(
        definition.name,
        input,
        definition.digest,
        start.caller,
        definition.budget,
        session=start.session,
        parent=ev.Lineage(state.run_id, call.step, state.root, start.parent.depth + 1 if start.parent else 1),
        untrusted=state.untrusted,
        doubted=state.tools_in_doubt,
        share=_share(driver, call),
        origin=origin,
        written=writes.merged(writes.guarded(state), None if origin else skills.written(state, call)),
        variant=definition.variant_for(None, start.caller, start.session or state.root),
        bound=rules.for_child() if rules else None,
        needs=state.needs if definition.models else {},
        supplied=call.step in state.reply_steps and MORE in tool.input_schema["properties"],
    )
    return new_run(new_run_id(), first, [definition.blob], owned=False)[0], first.share


def must_wait(driver: Driver, call: Call) -> bool:
    """Its share has run out, nothing is free, and its siblings may yet leave some of theirs."""
    return any(other.awaits_child for other in driver.state.open) and not _grows(call, _share(driver, call))


def _share(driver: Driver, call: Call) -> Budget | None:
    state = driver.state
    if state.share is None and state.budget == _UNLIMITED:
        return None
    pending = [(c, tool) for c in state.open if not (c.awaits_child or c.item) and (tool := driver.tool(c))]
    # Those that wait their turn behind this one will get what it leaves.
    rivals = [
        c
        for c, tool in pending
        if tool.kind == "agent" and c is not call and (c.effect == "read" or not c.ordered)
    ]
    goes_on = bool(driver.definition.replayed and not call.starved)  # a workflow works beside its children
    return budgets.share_for(state, call, len(rivals) + 1 + goes_on, sum(tool.cost for _, tool in pending))


def _grows(call: Call, share: Budget | None) -> bool:
    before, now = getattr(call.share, call.starved), getattr(share, call.starved, None)
    # A late timer adds to the seconds spent, and that is no reason to try again.
    return now is None or bool(now > max(before, call.spent.of(call.starved) if call.spent else 0) + 1e-9)


def report(driver: Driver, end: ev.RunEnded, output: object, need: ev.Need | None) -> None:
    state = driver.state
    if parent := state.start.parent:
        code = end.error.code if end.error else ""
        starved = code.removeprefix(budgets.STARVED) if code.startswith(budgets.STARVED) else ""
        ended = ev.ChildEnded(
            parent.step,
            end.status,
            state.untrusted,
            state.tools_in_doubt,
            state.spent,
            tuple(state.writes),
            starved,
            rules.for_parent() if (rules := driver.rules) else (),
            skills.changes(state) if state.turns else {},
        )
        driver.journal.stage(signals=(parent.run, ChildReport(ended, output, end.error, need)))


def receive(driver: Driver, report: ChildReport) -> list[ev.Fact]:
    state, ended = driver.state, report.ended
    call = state.calls[ended.step]
    if not call.awaits_child:
        return []
    input = tool.input_of(call.arguments) if isinstance(tool := driver.tool(call), AgentTool) else None
    if report.need:
        return [ended, *skills.paused(call, report.need, call.arguments if tool is None else input)]
    if ended.status == "completed":
        return [ended, *skills.finished(state, call, input), results.ended(driver, call, report.output)]
    if ended.status == "cancelled":
        failure = Failure(
            "child_cancelled", f"{call.tool} was cancelled, perhaps part way. Do not repeat its work."
        )
        return [ended, ev.CallEnded(call.step, "failed", error=failure)]
    if state.stop or ended.starved:
        return [ended]
    error = report.error or Failure("child_failed", "")
    harmless = error.code in (STEP_FAILED, InvalidPlan.code, "rule") and not ended.writes
    if (harmless or (call.terms and call.terms.catches)) and not {*ended.doubted} - {*state.tools_in_doubt}:
        return [ended, ev.CallEnded(call.step, "failed", error=error)]
    # Told of a failure, the model would start another child, and that would repeat this one's writes.
    failure = Failure(
        error.code, f"Child run {call.child} of {call.tool} failed: {error.message}", error.hint
    )
    return [ended, ev.RunStopping("failed", failure)]

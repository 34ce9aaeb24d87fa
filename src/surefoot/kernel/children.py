"""Child runs. A child has a journal and a lease of its own, and reports to its parent by a signal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from surefoot.core import events as ev
from surefoot.core import faults
from surefoot.core.errors import Failure
from surefoot.core.policy import Budget
from surefoot.core.signals import ChildReport, Resume
from surefoot.core.state import Call
from surefoot.kernel import budgets, results
from surefoot.kernel.admission import refusal
from surefoot.kernel.births import new_run, new_run_id
from surefoot.tools.builtin import AgentTool
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_UNLIMITED = Budget()


def start(driver: Driver, call: Call, tool: Tool) -> None:
    """Create the child in the transaction that journals it, so that there is never a second one."""
    assert isinstance(tool, AgentTool)
    state, start = driver.state, driver.state.start
    depth, deepest = start.parent.depth + 1 if start.parent else 1, driver.scheduler.limits.child_depth
    share = _share(driver, call)
    if call.starved and not _grows(call, share):
        if not must_wait(driver, call):
            driver.stop(*budgets.spent(state, call.starved))
    elif call.child:  # its share ran out, or it failed and its parent has been resumed
        driver.journal.stage(signals=(call.child, Resume(share=share)))
        driver.record(ev.ChildStarted(call.step, call.child, share))
    elif depth > deepest:
        driver.record(refusal(call.step, "too_deep", f"Child runs are limited to a depth of {deepest}."))
    else:
        definition = tool.agent.definition
        driver.scheduler.definitions.setdefault(definition.name, definition)  # it may have come by a reload
        first = ev.RunStarted(
            definition.name,
            call.arguments["input"],
            definition.digest,
            start.caller,
            definition.budget,
            session=start.session,
            parent=ev.Lineage(state.run_id, call.step, state.root, depth),
            untrusted=state.untrusted,
            doubted=state.tools_in_doubt,
            share=share,
            written=state.written,
        )
        child, _ = new_run(new_run_id(), first, [definition.blob], owned=False)
        driver.journal.stage(children=child)
        driver.record(ev.ChildStarted(call.step, child.lease.run, share))
        faults.reach("child.started")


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


def report(driver: Driver, end: ev.RunEnded, output: object) -> None:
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
        )
        driver.journal.stage(signals=(parent.run, ChildReport(ended, output, end.error)))


def receive(driver: Driver, report: ChildReport) -> list[ev.Fact]:
    state, ended = driver.state, report.ended
    call = state.calls[ended.step]
    if not call.awaits_child:
        return []
    if ended.status == "completed":
        return [ended, results.ended(driver, call, report.output)]
    if ended.status == "cancelled":
        failure = Failure(
            "child_cancelled", f"{call.tool} was cancelled, perhaps part way. Do not repeat its work."
        )
        return [ended, ev.CallEnded(call.step, "failed", error=failure)]
    if state.stop or ended.starved:
        return [ended]
    # Told of a failure, the model would start another child, and that would repeat this one's writes.
    error = report.error or Failure("child_failed", "")
    failure = Failure(
        error.code, f"Child run {call.child} of {call.tool} failed: {error.message}", error.hint
    )
    return [ended, ev.RunStopping("failed", failure)]

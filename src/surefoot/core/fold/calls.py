"""Calls, their items and their children."""

from __future__ import annotations

from typing import Any

from msgspec import UNSET

from surefoot.core import events as ev
from surefoot.core import writes
from surefoot.core.commands import UNCOUNTED
from surefoot.core.fold.table import on
from surefoot.core.messages import Usage
from surefoot.core.plans import Progress
from surefoot.core.state import Asked, Call, RunState
from surefoot.core.telling import result_message


@on(ev.CallPlanned)
def _planned(state: RunState, fact: ev.CallPlanned) -> None:
    call = state.calls.get(fact.step)
    if call is None:
        call = state.calls[fact.step] = Call(fact.step, fact.tool, None, fact.parent)
        state.numbered += fact.step == state.next_step
    if fact.arguments is not UNSET:
        call.arguments = fact.arguments
    if call.status != "open":  # else it is planned again, for a stand-in
        state.open_steps.append(fact.step)
        state.tool_calls += fact.tool not in UNCOUNTED
        call.planned_at = state.at
        call.digest = fact.digest
        call.terms = fact.terms
        if fact.node:
            _visit(state, call, fact.node)
    if fact.undoes and state.undoing:
        call.undoes = state.undoing.queue.pop()
        state.undoing.steps[fact.undoes.id] = fact.step
    call.status = "open"
    call.tool = fact.tool
    call.effect = fact.effect
    call.reason = fact.reason or call.reason
    call.approval = fact.approval
    call.ordered = fact.ordered
    call.member = fact.member
    call.definition = state.definition


def _visit(state: RunState, call: Call, node: str) -> None:
    call.visit = state.calls[state.nodes[node]].visit + 1 if node in state.nodes else 1
    state.nodes[node] = call.step
    call.node = state.node = node
    if state.plan:
        state.plan.began(node)


@on(ev.CallEdited)
def _edited(state: RunState, fact: ev.CallEdited) -> None:
    call = state.calls[fact.step]
    call.unedited = call.unedited if call.edited else call.arguments
    call.arguments, call.approved, call.edited = fact.arguments, fact.approved, True


@on(ev.KeysClaimed)
def _keys_claimed(state: RunState, fact: ev.KeysClaimed) -> None:
    state.calls[fact.step].business_keys = fact.keys
    state.keyed = True


@on(ev.CallStarted)
def _started(state: RunState, fact: ev.CallStarted) -> None:
    call = state.calls[fact.step]
    call.key = fact.key
    call.deadline = fact.deadline
    call.in_flight = True
    if not call.unknown:
        call.first_sent = state.at


@on(ev.AttemptFailed)
def _attempt_failed(state: RunState, fact: ev.AttemptFailed) -> None:
    call = state.calls[fact.step]
    call.in_flight = False
    call.attempts += 1
    call.failures += fact.counted
    call.error = fact.error
    call.retry_at = fact.retry_at
    call.unknown = call.unknown or fact.outcome == "unknown"
    call.was_unknown = call.was_unknown or call.unknown
    call.given_up = fact.last


@on(ev.FallbackUsed)
def _fell_back(state: RunState, fact: ev.FallbackUsed) -> None:
    call = state.calls[fact.step]
    asked = call.asked = call.asked or Asked(call.tool, call.member, call.arguments, fact.cause)
    call.tool, call.member, call.arguments, call.fallback_used = (
        asked.tool,
        asked.member,
        asked.arguments,
        fact,
    )
    # A stand-in is another call: it has its own approval, idempotency key and retries.
    call.approved = call.given_up = call.unknown = call.was_unknown = False
    call.key, call.attempts, call.failures, call.business_keys = "", 0, 0, None
    state.untrusted = state.untrusted or fact.untrusted


@on(ev.DoubtCleared)
def _cleared(state: RunState, fact: ev.DoubtCleared) -> None:
    call = state.calls[fact.step]
    call.unknown = call.given_up = False
    call.retry_at = None


@on(ev.CallEnded)
def ended(state: RunState, fact: ev.CallEnded) -> None:
    call = state.calls[fact.step]
    if call.status == "open":
        state.open_steps.remove(fact.step)
    call.status = fact.status
    call.result = fact.result
    call.error = fact.error
    call.source = fact.source
    call.files = fact.files
    call.blank = fact.blank
    call.in_flight = call.unknown = False
    call.resumes = state.resumes
    if fact.status == "done":
        state.done.setdefault(call.tool, []).append(fact.step)
        if call.asked and call.asked.tool != call.tool:
            state.done.setdefault(call.asked.tool, []).append(fact.step)
    if state.plan and call.node:
        _step_ended(state.plan, call)
    if call.digest:
        state.completions.append((fact.step, state.at))
    if call.effect != "read" and call.happened and not call.child:
        _wrote(state, call, fact.undo)
    if fact.cost:
        state.usage += Usage(cost=fact.cost)
    state.crashes = 0
    state.untrusted = state.untrusted or fact.untrusted
    if fact.blob:
        call.blob = fact.blob
        state.blobs.append(fact.blob)
    # Results join the conversation together and in the order of the calls, however they finished.
    for step in reversed(state.reply_steps):
        if not state.calls[step].ended:
            return
    state.messages += [result_message(state.calls[step]) for step in state.reply_steps]
    state.reply_steps = []
    if state.held:
        state.messages += state.held
        state.held = []


def _step_ended(plan: Progress, call: Call) -> None:
    if call.error and call.error.code == "withdrawn":
        plan.put_back(call.node)
    else:
        plan.ended(call.node, call.status == "done")


def _wrote(state: RunState, call: Call, undo: dict[str, Any] | None) -> None:
    if state.undoing and state.undoing.started.step == call.step:
        return  # it only asked for the compensations
    if call.undoes:
        state.undid.add(call.undoes.id)
    state.writes.append(write := writes.made_by(state, call, undo))
    if state.undoing and state.undoing.started.error and not call.undoes:  # a doubt, settled on the way out
        state.undoing.writes.append(write)
        state.undoing.queue += [write] if undo is not None else []


@on(ev.ItemOpened)
def _item_opened(state: RunState, fact: ev.ItemOpened) -> None:
    state.items[fact.item] = fact
    if fact.step:
        state.calls[fact.step].item = fact.item


@on(ev.ItemClosed)
def _item_closed(state: RunState, fact: ev.ItemClosed) -> None:
    item = state.items.pop(fact.item)
    state.crashes = 0
    if item.step:
        call = state.calls[item.step]
        call.item = ""
        call.approved = call.approved or (item.kind == "approval" and fact.verdict == "approved")


@on(ev.ChildStarted)
def _child_started(state: RunState, fact: ev.ChildStarted) -> None:
    call = state.calls[fact.step]
    call.child = fact.run
    call.child_status = None
    call.share, call.starved = fact.share, ""
    call.clock = state.used("seconds") - (call.spent.seconds if call.spent else 0)


@on(ev.ChildEnded)
def _child_ended(state: RunState, fact: ev.ChildEnded) -> None:
    call = state.calls[fact.step]
    before, now, below = call.spent or ev.Spent(), fact.spent, state.below
    call.child_status, call.spent, call.starved = fact.status, now, fact.starved
    call.reported = fact.writes
    call.known = fact.known
    for tool in {known.tool for known in fact.known}:
        state.done.setdefault(tool, []).append(fact.step)
    for key, need in fact.needs.items():
        _skill_paused(state, ev.SkillPaused(fact.step, key, need))
    state.usage += now.usage - before.usage
    state.below = ev.Spent(
        below.turns + now.turns - before.turns,
        below.tool_calls + now.tool_calls - before.tool_calls,
        # Children that work side by side use up the same seconds.
        seconds=max(below.seconds, call.clock + now.seconds - state.elapsed),
    )
    if fact.writes:  # a child that is resumed reports them all again
        known = {(write.run, write.step) for write in state.writes}
        state.writes += [write for write in fact.writes if (write.run, write.step) not in known]
    state.untrusted = state.untrusted or fact.untrusted
    state.doubted = tuple(sorted({*state.doubted, *fact.doubted}))


@on(ev.SkillPaused)
def _skill_paused(state: RunState, fact: ev.SkillPaused) -> None:
    state.needs.pop(fact.key, None)
    if fact.need:
        state.needs[fact.key] = fact.need

"""The fold: state is a function of the journal's facts, and of nothing else.

It changes the state in place, so that an event costs the same however long the run is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.commands import WAIT_TOOL
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import Message, ToolCall, Usage
from surefoot.core.state import Asked, Call, RunState, Undoing
from surefoot.core.telling import result_message

F = TypeVar("F", bound=ev.Fact)
Rule = Callable[[RunState, F], None]

_RULES: dict[type[ev.Fact], Rule[Any]] = {}


def begin(run_id: str, start: ev.RunStarted, at: float, origin: RunState | None = None) -> RunState:
    """The state after a run's first event. A branch takes over `origin`, the state that it starts from."""
    first = Message("user", codec.as_text(start.input), attachments=start.attachments)
    state = RunState(
        run_id,
        start,
        start.budget,
        start.definition,
        at,
        seq=1,
        at=at,
        messages=[first],
        share=start.share,
        written=start.written,
        untrusted=start.untrusted,
        doubted=start.doubted,
        joined=start.session is None or start.parent is not None,
        paused=start.session is not None or start.parent is not None,
    )
    if origin:
        _branch(state, origin, first)
    if start.undo is not None:
        _undo_started(state, ev.UndoStarted(writes=start.undo))
    return state


_INHERITED = (
    *("began_at", "messages", "calls", "reply_steps", "open_steps", "offered", "turns", "tool_calls"),
    *("numbered", "completions", "mailbox", "signal_ids", "held", "untrusted", "noted", "blobs"),
)


def _branch(state: RunState, origin: RunState, first: Message) -> None:
    assert state.start.origin
    for name in _INHERITED:
        setattr(state, name, getattr(origin, name))
    replaces = state.start.origin.replaces
    state.writes = [write if replaces else replace(write, borrowed=True) for write in writes.kept(origin)]
    for step, result in state.start.origin.results.items():
        call = state.calls[step]
        call.fallback_used, call.edited = None, False
        _ended(state, ev.CallEnded(step, "done", result, source="fork"))
    # What was open is decided afresh, with no key, approval or child of the branch that is left behind.
    for call in state.open:
        state.tool_calls -= call.tool != WAIT_TOOL
        if call.step in state.reply_steps:
            turn, _, number = call.step.partition(".")
            state.calls[call.step] = _proposed(state.messages[-1], turn, int(number), bool(call.damage))
        else:
            del state.calls[call.step]
    state.open_steps = []
    if state.start.origin.new_input and state.turns:
        _add(state, first)
    elif state.start.origin.new_input:
        state.messages[len(state.noted)] = first


def _add(state: RunState, message: Message) -> None:
    (state.held if state.reply_steps else state.messages).append(message)


def apply(state: RunState, fact: ev.Fact, at: float) -> None:
    if not state.paused and type(fact) is not ev.RunRecovered and at > state.at:
        state.elapsed += at - state.at
    state.seq += 1
    state.at = at
    state.paused = state.end is not None
    if rule := _RULES.get(type(fact)):
        rule(state, fact)


def _on(kind: type[F]) -> Callable[[Rule[F]], Rule[F]]:
    return lambda rule: _RULES.setdefault(kind, rule)


@_on(ev.SessionJoined)
def _joined(state: RunState, fact: ev.SessionJoined) -> None:
    state.joined = True
    state.untrusted = state.untrusted or fact.untrusted
    state.doubted = fact.doubted
    state.written = writes.merged(state.written, fact.written)
    notes = {key: note for key, note in fact.notes.items() if key not in state.noted}
    state.noted = (*notes, *state.noted)
    state.messages[:0] = [Message("user", note) for note in notes.values()]


@_on(ev.DefinitionChanged)
def _redefined(state: RunState, fact: ev.DefinitionChanged) -> None:
    state.definition = fact.definition


@_on(ev.RunRecovered)
def _recovered(state: RunState, fact: ev.RunRecovered) -> None:
    state.crashes += 1


@_on(ev.ModelReplied)
def _replied(state: RunState, fact: ev.ModelReplied) -> None:
    state.turns += 1
    state.crashes = 0
    state.offered = fact.offered
    state.messages.append(fact.message)
    if fact.usage:
        state.usage += fact.usage
    for number in range(1, len(fact.message.calls) + 1):
        call = _proposed(fact.message, fact.step, number, fact.truncated)
        state.calls[call.step] = call
        state.reply_steps.append(call.step)


def _proposed(reply: Message, turn: str, number: int, truncated: bool) -> Call:
    written = reply.calls[number - 1]
    call = Call(f"{turn}.{number}", written.name, None, turn, reply.text or reply.reasoning)
    if truncated:
        call.damage = "The token limit cut your reply short. Make the call again, more briefly."
    else:
        _read_arguments(call, written)
    return call


def _read_arguments(call: Call, written: ToolCall) -> None:
    if written.arguments.strip():
        try:
            call.arguments = codec.parse(written.arguments, exact=True)
        except InvalidValue as error:
            call.damage = f"The arguments are not usable JSON ({error.message}). Make the call again."


@_on(ev.ModelFailed)
def _model_failed(state: RunState, fact: ev.ModelFailed) -> None:
    if fact.usage:
        state.usage += fact.usage


@_on(ev.MessageAdded)
def _said(state: RunState, fact: ev.MessageAdded) -> None:
    state.messages.append(fact.message)


@_on(ev.MessageSteered)
def _steered(state: RunState, fact: ev.MessageSteered) -> None:
    state.steered[fact.run] = state.turns
    _add(state, fact.message)


@_on(ev.SignalReceived)
def _signal_received(state: RunState, fact: ev.SignalReceived) -> None:
    state.mailbox.setdefault(fact.name, []).append(fact)
    if fact.id:
        state.signal_ids.add(fact.id)


@_on(ev.SignalTaken)
def _signal_taken(state: RunState, fact: ev.SignalTaken) -> None:
    del state.mailbox[fact.name][0]


@_on(ev.OutputRefused)
def _output_refused(state: RunState, fact: ev.OutputRefused) -> None:
    state.refused_outputs += 1


@_on(ev.CallPlanned)
def _planned(state: RunState, fact: ev.CallPlanned) -> None:
    call = state.calls.get(fact.step)
    if call is None:
        call = state.calls[fact.step] = Call(fact.step, fact.tool, None, fact.parent)
        state.numbered += fact.step == state.next_step
    if fact.arguments is not UNSET:
        call.arguments = fact.arguments
    if call.status != "open":  # else it is planned again, for a stand-in
        state.open_steps.append(fact.step)
        state.tool_calls += fact.tool != WAIT_TOOL
        call.planned_at = state.at
        call.digest = fact.digest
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


@_on(ev.CallEdited)
def _edited(state: RunState, fact: ev.CallEdited) -> None:
    call = state.calls[fact.step]
    call.unedited = call.unedited if call.edited else call.arguments
    call.arguments, call.approved, call.edited = fact.arguments, fact.approved, True


@_on(ev.KeysClaimed)
def _keys_claimed(state: RunState, fact: ev.KeysClaimed) -> None:
    state.calls[fact.step].business_keys = fact.keys
    state.keyed = True


@_on(ev.CallStarted)
def _started(state: RunState, fact: ev.CallStarted) -> None:
    call = state.calls[fact.step]
    call.key = fact.key
    call.deadline = fact.deadline
    call.in_flight = True
    if not call.unknown:
        call.first_sent = state.at


@_on(ev.AttemptFailed)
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


@_on(ev.FallbackUsed)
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


@_on(ev.DoubtCleared)
def _cleared(state: RunState, fact: ev.DoubtCleared) -> None:
    call = state.calls[fact.step]
    call.unknown = call.given_up = False
    call.retry_at = None


@_on(ev.CallEnded)
def _ended(state: RunState, fact: ev.CallEnded) -> None:
    call = state.calls[fact.step]
    if call.status == "open":
        state.open_steps.remove(fact.step)
    call.status = fact.status
    call.result = fact.result
    call.error = fact.error
    call.source = fact.source
    call.files = fact.files
    call.in_flight = call.unknown = False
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


def _wrote(state: RunState, call: Call, undo: dict[str, Any] | None) -> None:
    if state.undoing and state.undoing.started.step == call.step:
        return  # it only asked for the compensations
    state.writes.append(write := writes.made_by(state, call, undo))
    if state.undoing and state.undoing.started.error and not call.undoes:  # a doubt, settled on the way out
        state.undoing.writes.append(write)
        state.undoing.queue += [write] if undo is not None else []


@_on(ev.UndoStarted)
def _undo_started(state: RunState, fact: ev.UndoStarted) -> None:
    targets = writes.standing(state.writes) if fact.writes is None else list(fact.writes)
    state.undoing = Undoing(fact, targets, [write for write in targets if write.undo is not None])
    state.stop = None


@_on(ev.UndoEnded)
def _undo_ended(state: RunState, fact: ev.UndoEnded) -> None:
    assert state.undoing
    state.undo_summary = fact.summary
    state.undone = state.undoing.started.error
    state.undoing = None


@_on(ev.ItemOpened)
def _item_opened(state: RunState, fact: ev.ItemOpened) -> None:
    state.items[fact.item] = fact
    if fact.step:
        state.calls[fact.step].item = fact.item


@_on(ev.ItemClosed)
def _item_closed(state: RunState, fact: ev.ItemClosed) -> None:
    item = state.items.pop(fact.item)
    state.crashes = 0
    if item.step:
        call = state.calls[item.step]
        call.item = ""
        call.approved = call.approved or (item.kind == "approval" and fact.verdict == "approved")


@_on(ev.ChildStarted)
def _child_started(state: RunState, fact: ev.ChildStarted) -> None:
    call = state.calls[fact.step]
    call.child = fact.run
    call.child_status = None
    call.share, call.starved = fact.share, ""
    call.clock = state.used("seconds") - (call.spent.seconds if call.spent else 0)


@_on(ev.ChildEnded)
def _child_ended(state: RunState, fact: ev.ChildEnded) -> None:
    call = state.calls[fact.step]
    before, now, below = call.spent or ev.Spent(), fact.spent, state.below
    call.child_status, call.spent, call.starved = fact.status, now, fact.starved
    call.reported = fact.writes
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


@_on(ev.RunStopping)
def _stopping(state: RunState, fact: ev.RunStopping) -> None:
    state.stop = fact


@_on(ev.RunWaiting)
def _waiting(state: RunState, fact: ev.RunWaiting) -> None:
    state.awaited = fact.signals
    state.paused = True


@_on(ev.RunResumed)
def _resumed(state: RunState, fact: ev.RunResumed) -> None:
    state.budget = fact.budget
    state.share = fact.share
    state.end = None
    state.paused = False
    state.refused_outputs = state.crashes = 0


@_on(ev.RunEnded)
def _run_ended(state: RunState, fact: ev.RunEnded) -> None:
    state.end = fact
    state.stop = None
    state.paused = True
    # The calls stay open, for a resume or a late result. Only the session's view of them is closed.
    state.left_doubts = bool(state.tools_in_doubt)
    state.closed_at = len(state.messages) if state.joined else 0
    state.closing = [result_message(state.calls[step]) for step in state.reply_steps]
    if state.undo_summary:
        state.closing.append(Message("user", f"[Notice from the runtime] That failed. {state.undo_summary}"))
    if fact.partial:
        state.closing.append(Message("assistant", f"{fact.partial} [interrupted]"))

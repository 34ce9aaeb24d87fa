"""The fold: state is a function of the journal's facts, and of nothing else.

It changes the state in place, so that an event costs the same however long the run is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import UNSET

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import IMAGES, Message, ToolCall, Usage, bare_type, is_text_type
from surefoot.core.state import Asked, Call, RunState

F = TypeVar("F", bound=ev.Fact)
Rule = Callable[[RunState, F], None]

_RULES: dict[type[ev.Fact], Rule[Any]] = {}


def begin(run_id: str, start: ev.RunStarted, at: float) -> RunState:
    """The state after a run's first event."""
    return RunState(
        run_id,
        start,
        start.budget,
        start.definition,
        seq=1,
        at=at,
        messages=[Message("user", codec.as_text(start.input), attachments=start.attachments)],
        untrusted=start.untrusted,
        doubted=start.doubted,
        joined=start.session is None or start.parent is not None,
        paused=start.session is not None,
    )


def apply(state: RunState, fact: ev.Fact, at: float) -> None:
    if not state.paused and type(fact) is not ev.RunRecovered and at > state.at:
        state.elapsed += at - state.at
    state.seq += 1
    state.at = at
    state.paused = state.end is not None
    if rule := _RULES.get(type(fact)):
        rule(state, fact)


def _on(kind: type[F]) -> Callable[[Rule[F]], None]:
    return lambda rule: _RULES.__setitem__(kind, rule)


@_on(ev.SessionJoined)
def _joined(state: RunState, fact: ev.SessionJoined) -> None:
    state.joined = True
    state.untrusted = fact.untrusted
    state.doubted = fact.doubted
    state.noted = tuple(fact.notes)
    state.messages[:0] = [Message("user", note) for note in fact.notes.values()]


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
    for number, written in enumerate(fact.message.calls, 1):
        step = f"{fact.step}.{number}"
        call = Call(step, written.name, None, fact.step, fact.message.text or fact.message.reasoning)
        if fact.truncated:
            call.damage = "The token limit cut your reply short. Make the call again, more briefly."
        else:
            _read_arguments(call, written)
        state.calls[step] = call
        state.reply_steps.append(step)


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


@_on(ev.OutputRefused)
def _output_refused(state: RunState, fact: ev.OutputRefused) -> None:
    state.refused_outputs += 1


@_on(ev.CallPlanned)
def _planned(state: RunState, fact: ev.CallPlanned) -> None:
    call = state.calls.get(fact.step)
    if call is None:
        call = state.calls[fact.step] = Call(fact.step, fact.tool, None, fact.parent)
    if fact.arguments is not UNSET:
        call.arguments = fact.arguments
    if call.status != "open":  # else it is planned again, for a stand-in
        state.open_steps.append(fact.step)
        state.tool_calls += 1
        call.planned_at = state.at
    call.status = "open"
    call.tool = fact.tool
    call.effect = fact.effect
    call.reason = fact.reason or call.reason
    call.approval = fact.approval
    call.ordered = fact.ordered
    call.member = fact.member
    call.definition = state.definition


@_on(ev.KeysClaimed)
def _keys_claimed(state: RunState, fact: ev.KeysClaimed) -> None:
    state.calls[fact.step].business_keys = fact.keys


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
    asked = call.asked = call.asked or Asked(call.tool, call.arguments, fact.cause)
    call.tool, call.arguments, call.fallback_used = asked.tool, asked.arguments, fact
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
    state.messages += [_result_message(state.calls[step]) for step in state.reply_steps]
    state.reply_steps = []


def _result_message(call: Call) -> Message:
    if call.status == "done":
        if not (call.files or call.fallback_used or call.source == "key"):
            return Message("tool", codec.as_text(call.result))
        # A kind of file that a provider refuses would break the session's every later request.
        seen = (f for f in call.files if bare_type(f.media_type) in IMAGES or is_text_type(f.media_type))
        return Message("tool", codec.as_text(_marked(call)), attachments=tuple(seen))
    if call.ended and call.error:
        # A write with an invalid result did happen: flagged as an error, it would be sent again.
        return Message("tool", call.error.message, is_error=call.status != "invalid")
    if call.child:
        return Message("tool", "The run was stopped during this call. Part of its work may be done.")
    if call.item and call.unknown:
        return Message(
            "tool",
            "The run was stopped during this call, so it may or may not have taken effect. "
            "Do not repeat it: a person will check.",
        )
    return Message("tool", "The run was stopped before this call could finish. It had no effect.")


def _marked(call: Call) -> Any:
    """A result that is not this call's own says so, or the model would pass it on as fresh and done."""
    if call.source == "key":
        note = "An earlier call already did this, so it was not done again."
        return {"already_done": True, "note": note, "result": call.result}
    if not (used := call.fallback_used):
        return call.result
    origin = {
        "tool": f"{call.tool} was called instead.",
        "last_good": f"This is its result from {used.age:g} s ago.",
        "value": "This is a fixed stand-in, and not its result.",
    }
    note = f"The call failed and had no effect. {origin[used.stand_in]}"
    return {"fallback_used": True, "note": note, "cause": used.cause.message, "result": call.result}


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


@_on(ev.ChildEnded)
def _child_ended(state: RunState, fact: ev.ChildEnded) -> None:
    state.calls[fact.step].child_status = fact.status
    state.untrusted = state.untrusted or fact.untrusted
    state.doubted = tuple(sorted({*state.doubted, *fact.doubted}))


@_on(ev.RunStopping)
def _stopping(state: RunState, fact: ev.RunStopping) -> None:
    state.stop = fact


@_on(ev.RunWaiting)
def _waiting(state: RunState, fact: ev.RunWaiting) -> None:
    state.paused = True


@_on(ev.RunResumed)
def _resumed(state: RunState, fact: ev.RunResumed) -> None:
    state.budget = fact.budget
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
    state.closing = [_result_message(state.calls[step]) for step in state.reply_steps]

"""The conversation: messages, and the model's replies."""

from __future__ import annotations

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.errors import InvalidValue
from surefoot.core.fold.table import on
from surefoot.core.messages import Message, ToolCall
from surefoot.core.state import Call, RunState


def add(state: RunState, message: Message) -> None:
    state.news = True
    state.request += f"\n{message.text}"
    (state.held if state.reply_steps else state.messages).append(message)


@on(ev.SessionJoined)
def _joined(state: RunState, fact: ev.SessionJoined) -> None:
    state.joined = True
    state.untrusted = state.untrusted or fact.untrusted
    state.doubted = fact.doubted
    state.written = writes.merged(state.written, fact.written)
    if not state.start.origin:
        state.needs = dict(fact.needs)
    notes = {key: note for key, note in fact.notes.items() if key not in state.noted}
    state.noted = (*notes, *state.noted)
    state.messages[:0] = [Message("user", note) for note in notes.values()]


@on(ev.ModelReplied)
def _replied(state: RunState, fact: ev.ModelReplied) -> None:
    state.turns += 1
    state.crashes = 0
    state.offered = fact.offered
    state.answered_in, state.scale = state.window, fact.scale or state.scale
    state.planning, state.told, state.news = fact.planning, False, False
    state.messages.append(fact.message)
    if fact.usage:
        state.usage += fact.usage
    for number in range(1, len(fact.message.calls) + 1):
        call = proposed(fact.message, fact.step, number, fact.truncated)
        state.calls[call.step] = call
        state.reply_steps.append(call.step)


def proposed(reply: Message, turn: str, number: int, truncated: bool) -> Call:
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


@on(ev.ModelFailed)
def _model_failed(state: RunState, fact: ev.ModelFailed) -> None:
    if fact.usage:
        state.usage += fact.usage


@on(ev.MessageAdded)
def _said(state: RunState, fact: ev.MessageAdded) -> None:
    state.messages.append(fact.message)
    state.told = True


@on(ev.MessageSteered)
def _steered(state: RunState, fact: ev.MessageSteered) -> None:
    state.steered[fact.run] = state.turns
    add(state, fact.message)


@on(ev.OutputRefused)
def _output_refused(state: RunState, fact: ev.OutputRefused) -> None:
    state.refused_outputs += 1


@on(ev.RuleApplied)
def _rule_applied(state: RunState, fact: ev.RuleApplied) -> None:
    state.news = state.news or (not fact.step and fact.outcome != "met")


@on(ev.MemoryRecalled)
def _recalled(state: RunState, fact: ev.MemoryRecalled) -> None:
    state.recalled.append(fact)


@on(ev.WindowMoved)
def _window_moved(state: RunState, fact: ev.WindowMoved) -> None:
    state.window = fact
    if fact.usage:
        state.usage += fact.usage


@on(ev.ToolsSelected)
def _selected(state: RunState, fact: ev.ToolsSelected) -> None:
    state.selected = fact.tools

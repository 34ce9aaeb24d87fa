"""The fold: state is a function of the journal's facts, and of nothing else.

It changes the state in place, so that an event costs the same however long the run is.
"""

from __future__ import annotations

from msgspec.structs import replace

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.commands import UNCOUNTED
from surefoot.core.fold.calls import ended
from surefoot.core.fold.runs import undo_started
from surefoot.core.fold.table import RULES
from surefoot.core.fold.turns import add, proposed
from surefoot.core.messages import Message
from surefoot.core.state import RunState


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
        request=first.text,
        share=start.share,
        needs=dict(start.needs),
        written=start.written,
        untrusted=start.untrusted,
        doubted=start.doubted,
        joined=start.session is None or start.parent is not None,
        paused=start.session is not None or start.parent is not None,
    )
    if origin:
        _branch(state, origin, first)
    if start.undo is not None:
        undo_started(state, ev.UndoStarted(writes=start.undo))
    return state


_INHERITED = (
    *("began_at", "messages", "calls", "reply_steps", "open_steps", "offered", "turns", "tool_calls"),
    *("numbered", "completions", "mailbox", "signal_ids", "held", "untrusted", "noted", "blobs"),
    *(
        "abandoned",
        "plan",
        "nodes",
        "node",
        "planning",
        "told",
        "news",
        "needs",
        "request",
        "resumes",
        "done",
        "undid",
    ),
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
        ended(state, ev.CallEnded(step, "done", result, source="fork"))
    # What was open is decided afresh, with no key, approval or child of the branch that is left behind.
    for call in state.open:
        state.tool_calls -= call.tool not in UNCOUNTED
        if call.step in state.reply_steps:
            turn, _, number = call.step.partition(".")
            state.calls[call.step] = proposed(state.messages[-1], turn, int(number), bool(call.damage))
        else:
            del state.calls[call.step]
        if call.node and state.plan:
            state.plan.put_back(call.node)
    state.open_steps = []
    state.nodes = {call.node: call.step for call in state.calls.values() if call.node}
    state.node = next((call.node for call in reversed(state.calls.values()) if call.node), "")
    state.done = {tool: [s for s in steps if s in state.calls] for tool, steps in state.done.items()}
    if state.start.parent:  # a skill goes on, and its earlier part has been paid for
        state.tool_calls = 0
    if state.start.origin.new_input and state.turns:
        add(state, first)
    elif state.start.origin.new_input:
        state.messages[len(state.noted)], state.request = first, first.text


def apply(state: RunState, fact: ev.Fact, at: float) -> None:
    if not state.paused and type(fact) is not ev.RunRecovered and at > state.at:
        state.elapsed += at - state.at
    state.seq += 1
    state.at = at
    state.paused = state.end is not None
    if rule := RULES.get(type(fact)):
        rule(state, fact)

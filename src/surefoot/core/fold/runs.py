"""The run as a whole: its plan, signals, undoing, stopping and going on."""

from __future__ import annotations

from surefoot.core import events as ev
from surefoot.core import writes
from surefoot.core.fold.table import on
from surefoot.core.messages import Message
from surefoot.core.plans import Progress
from surefoot.core.state import RunState, Undoing
from surefoot.core.telling import NOTICE, result_message


@on(ev.DefinitionChanged)
def _redefined(state: RunState, fact: ev.DefinitionChanged) -> None:
    state.definition = fact.definition


@on(ev.RunRecovered)
def _recovered(state: RunState, fact: ev.RunRecovered) -> None:
    state.crashes += 1


@on(ev.SignalReceived)
def _signal_received(state: RunState, fact: ev.SignalReceived) -> None:
    state.mailbox.setdefault(fact.name, []).append(fact)
    if fact.id:
        state.signal_ids.add(fact.id)


@on(ev.SignalTaken)
def _signal_taken(state: RunState, fact: ev.SignalTaken) -> None:
    del state.mailbox[fact.name][0]


@on(ev.PlanCheapened)
def _cheapened(state: RunState, fact: ev.PlanCheapened) -> None:
    call = state.calls[fact.step]
    steps = [
        step | {"tool_name": fact.swaps.get(str(step["step_id"]), step["tool_name"])}
        for step in call.arguments["steps"]
    ]
    call.arguments = call.arguments | {"steps": steps}


@on(ev.PlanAdopted)
def _adopted(state: RunState, fact: ev.PlanAdopted) -> None:
    state.plan = Progress.of(fact.step, fact.steps, fact.kept, state.plan)


@on(ev.WritesAbandoned)
def _abandoned(state: RunState, fact: ev.WritesAbandoned) -> None:
    state.abandoned = writes.merged(fact.written, state.abandoned)


@on(ev.UndoStarted)
def undo_started(state: RunState, fact: ev.UndoStarted) -> None:
    targets = writes.standing(state.writes) if fact.writes is None else list(fact.writes)
    state.undoing = Undoing(fact, targets, [write for write in targets if write.undo is not None])
    state.stop = None


@on(ev.UndoEnded)
def _undo_ended(state: RunState, fact: ev.UndoEnded) -> None:
    assert state.undoing
    state.undo_summary = fact.summary
    state.undone = state.undoing.started.error
    state.undoing = None


@on(ev.RunStopping)
def _stopping(state: RunState, fact: ev.RunStopping) -> None:
    state.stop = fact


@on(ev.RunWaiting)
def _waiting(state: RunState, fact: ev.RunWaiting) -> None:
    state.awaited = fact.signals
    state.paused = True


@on(ev.RunResumed)
def _resumed(state: RunState, fact: ev.RunResumed) -> None:
    state.budget = fact.budget
    state.share = fact.share
    state.end = None
    state.paused = False
    state.refused_outputs = state.crashes = 0
    state.resumes += 1
    state.window = state.answered_in
    if state.plan:
        state.plan.replans = 0


@on(ev.RunEnded)
def _run_ended(state: RunState, fact: ev.RunEnded) -> None:
    state.end = fact
    state.stop = None
    state.paused = True
    # The calls stay open, for a resume or a late result. Only the session's view of them is closed.
    state.left_doubts = bool(state.tools_in_doubt)
    state.closed_at = len(state.messages) if state.joined else 0
    state.closing = [result_message(state.calls[step]) for step in state.reply_steps]
    if state.undo_summary:
        state.closing.append(Message("user", f"{NOTICE} That failed. {state.undo_summary}"))
    if fact.partial:
        state.closing.append(Message("assistant", f"{fact.partial} [interrupted]"))

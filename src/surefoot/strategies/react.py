"""Ask the model, run the calls that it makes, and repeat until it answers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from surefoot.core import codec
from surefoot.core.commands import AskModel, CallTool, Command, Fail, Finish, Say, Wait
from surefoot.core.messages import ANSWER_TOOL, legal_name
from surefoot.core.state import Call, RunState


@dataclass(frozen=True)
class ReAct:
    """The reads of one reply run together. Its writes run in the model's order, unless `parallel_writes`.

    Each of `breakpoints` has a name and a tool. The run stops there after that tool has given a result.
    """

    parallel_writes: bool = False
    breakpoints: Mapping[str, str] | None = None

    def decide(self, state: RunState) -> Sequence[Command]:
        if self.breakpoints and (pause := _pause(state, self.breakpoints)) is not None:
            return pause
        if not state.reply_steps:
            return [Finish() if state.messages[-1].role == "assistant" else AskModel()]
        proposed = state.proposed
        if len(state.reply_steps) == len(proposed) == 1 and proposed[0].tool == ANSWER_TOOL:
            return [Finish()]
        if self.breakpoints:  # what follows one in the reply waits for it
            stops = [at for at, call in enumerate(proposed, 1) if _names(call, self.breakpoints)]
            proposed = proposed[: min(stops, default=None)]
        ordered = not self.parallel_writes
        return [CallTool(call.tool, call.arguments, call.step, ordered=ordered) for call in proposed]


def _names(call: Call, breakpoints: Mapping[str, str]) -> list[str]:
    called = (call.asked or call).tool
    return [name for name, tool in breakpoints.items() if called in (tool, legal_name(tool))]


def _pause(state: RunState, breakpoints: Mapping[str, str]) -> Sequence[Command] | None:
    steps = (f"m{state.turns}.{number}" for number in itertools.count(1))
    for call in (state.calls[step] for step in itertools.takewhile(state.calls.__contains__, steps)):
        for name in _names(call, breakpoints) if call.status in ("open", "done") else ():
            stop = state.calls.get(step := f"{name}@{call.step}")
            if stop is None and call.ended:
                return [Wait("breakpoint", name, f"{call.tool} → {codec.as_text(call.result)}").call(step)]
            if stop is None or not stop.ended:
                return []
            if stop.error:
                return [
                    Fail(f"It was stopped at the breakpoint {name}. {stop.error.message}", "Rewind the run.")
                ]
            note = f"[Given at the breakpoint {name}] {codec.as_text(stop.result)}"
            since = itertools.takewhile(lambda message: message.role == "user", reversed(state.messages))
            if stop.result is not None and all(message.text != note for message in since):
                return [] if state.open_steps else [Say(note)]
    return None

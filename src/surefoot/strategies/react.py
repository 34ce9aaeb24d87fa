"""Ask the model, run the calls that it makes, and repeat until it answers."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from surefoot.core import codec
from surefoot.core.commands import AskModel, CallTool, Command, Fail, Finish, Say, Wait
from surefoot.core.messages import ANSWER_TOOL
from surefoot.core.state import RunState


@dataclass(frozen=True)
class ReAct:
    """The reads of one reply run together. Its writes run in the model's order, unless `parallel_writes`.

    Each of `breakpoints` has a name and a tool. The run stops there after that tool has given a result.
    """

    parallel_writes: bool = False
    breakpoints: Mapping[str, str] | None = None

    def decide(self, state: RunState) -> Sequence[Command]:
        if not state.reply_steps:
            if self.breakpoints and (pause := _pause(state, self.breakpoints)) is not None:
                return pause
            return [Finish() if state.messages[-1].role == "assistant" else AskModel()]
        proposed = state.proposed
        if len(state.reply_steps) == len(proposed) == 1 and proposed[0].tool == ANSWER_TOOL:
            return [Finish()]
        ordered = not self.parallel_writes
        return [CallTool(call.tool, call.arguments, call.step, ordered=ordered) for call in proposed]


def _pause(state: RunState, breakpoints: Mapping[str, str]) -> Sequence[Command] | None:
    steps = (f"m{state.turns}.{number}" for number in itertools.count(1))
    calls = [state.calls[step] for step in itertools.takewhile(state.calls.__contains__, steps)]
    for name, tool in breakpoints.items():
        results = [
            call.result for call in calls if (call.asked or call).tool == tool and call.status == "done"
        ]
        if not results:
            continue
        stop = state.calls.get(step := f"{name}@m{state.turns}")
        if stop is None:
            return [Wait("breakpoint", name, f"{tool} gave: {codec.as_text(results[-1])}").call(step)]
        if not stop.ended:
            return []
        if stop.error:
            return [Fail(f"It was stopped at the breakpoint {name}. {stop.error.message}", "Rewind the run.")]
        note = f"[Given at the breakpoint {name}] {codec.as_text(stop.result)}"
        since = itertools.takewhile(lambda message: message.role == "user", reversed(state.messages))
        if stop.result is not None and all(message.text != note for message in since):
            return [Say(note)]
    return None

"""The agent behind `surefoot tool test`: it makes one call, through the whole pipeline, with no model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from surefoot.agent import Agent
from surefoot.core.commands import CallTool, Command, Fail, Finish
from surefoot.core.state import RunState
from surefoot.tools import Tool

STEP = "test"


class OneCall:
    def decide(self, state: RunState) -> Sequence[Command]:
        call = state.calls.get(STEP)
        if call is None:
            return [CallTool(state.input["tool"], state.input["arguments"], STEP)]
        if not call.ended:
            return []
        return [Fail(call.error.message, call.error.hint) if call.error else Finish(call.result)]


def tester(tools: Iterable[Tool]) -> Agent:
    return Agent("tool test", model=None, tools=tools, strategy=OneCall(), undo_on_failure=False)

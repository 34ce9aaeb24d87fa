"""What would keep a stored run from going on under the code that is here."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Mapping

from surefoot.core.commands import Block, Load, Replay, Replayed
from surefoot.core.errors import Failure, InvalidValue
from surefoot.core.state import Call, RunState
from surefoot.kernel.definition import Definition, tool_for
from surefoot.kernel.journal import load
from surefoot.kernel.modes import definition_for
from surefoot.kernel.results import whole
from surefoot.store.base import RunInfo, Store
from surefoot.strategies.machine import Machine
from surefoot.tools.tool import Tool

_PAGE = 500


def misfit(call: Call, tool: Tool | None) -> str:
    if tool is None:
        return f"The agent no longer has the tool {call.tool}."
    try:
        tool.input.check(call.arguments)
        tool.input.convert(call.arguments)
    except InvalidValue as error:
        return f"The call no longer fits {call.tool} ({error.message})."
    return ""


async def blocked_runs(
    store: Store, definitions: Mapping[str, Definition]
) -> AsyncIterator[tuple[RunInfo, str]]:
    """Each unfinished run, of any tenant, that would wait for a person or for another worker, and why."""
    after = ("", "")
    while runs := await store.unfinished(after, _PAGE):
        after = (runs[-1].tenant, runs[-1].run_id)
        for run in runs:
            if run.agent not in definitions:
                yield run, f"There is no agent named {run.agent!r}."
            elif why := await _obstacle(store, definitions, (await load(store, run.tenant, run.run_id))[0]):
                yield run, why


async def _obstacle(store: Store, definitions: Mapping[str, Definition], state: RunState) -> str:
    definition = definition_for(definitions, state.start)
    for call in state.open:
        # One in doubt, or with a child under way, has been sent and needs nothing more of its tool.
        sent = call.unknown or call.in_flight or call.awaits_child
        if not sent and (why := misfit(call, tool_for(definitions, definition, call))):
            return f"Step {call.step}: {why}"
    if isinstance(definition.strategy, Machine):
        return definition.strategy.obstacle(state)
    if not isinstance(definition.strategy, Replayed) or state.undoing:
        return ""
    with contextlib.closing(definition.strategy.open()) as replay:
        try:
            return await _divergence(store, replay, state)
        except Exception as error:
            return Failure.of(error).message


async def _divergence(store: Store, replay: Replay, state: RunState) -> str:
    while True:
        match list(replay.decide(state)):
            case [Load(step, into)]:
                into(await whole(store, state.start.caller, state.calls[step]))
            case [Block(detail)]:
                return detail
            case _:
                return ""

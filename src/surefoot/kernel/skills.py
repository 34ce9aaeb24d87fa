"""A skill that needs more information ends with its question, and holds nothing while the model finds out.

Given the answer, in this run or a later one of its session, a new child branches from where it stopped.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.commands import Wait
from surefoot.core.errors import InvalidValue
from surefoot.core.state import Call, RunState
from surefoot.kernel import effects
from surefoot.kernel.admission import refusal
from surefoot.tools.builtin import MORE
from surefoot.tools.contract import Contract, shown

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def need_of(state: RunState, call: Call, wait: Wait) -> ev.Need:
    made = tuple(writes.standing(state.writes))
    return ev.Need(state.run_id, state.seq, call.step, wait.detail, wait.schema, made)


def paused(call: Call, need: ev.Need, input: Any) -> list[ev.Fact]:
    need = replace(need, tool=call.tool, input=input)
    return [ev.SkillPaused(call.step, _key(call.tool, input), need), _question(call, need)]


def finished(state: RunState, call: Call, input: Any) -> list[ev.Fact]:
    key = _key(call.tool, input) if state.needs else ""
    return [ev.SkillPaused(call.step, key)] if key in state.needs else []


def changes(state: RunState) -> dict[str, ev.Need | None]:
    before = state.start.needs
    return {
        key: state.needs.get(key)
        for key in (*before, *state.needs)
        if state.needs.get(key) != before.get(key)
    }


def _key(tool: str, input: Any) -> str:
    input = {k: v for k, v in input.items() if k != MORE} if isinstance(input, dict) else input
    return codec.fingerprint([tool, input])


def _question(call: Call, need: ev.Need) -> ev.CallEnded:
    note = (
        f"It is not finished. Find this out, from the user if need be; then call {call.tool} again "
        f"with the same arguments and {MORE}. It goes on from where it stopped."
    )
    result = {"needs_information": need.question, "schema": need.schema, "note": note}
    return ev.CallEnded(call.step, "done", {k: v for k, v in result.items() if v}, source="need")


async def way_in(driver: Driver, call: Call, input: Any) -> tuple[list[ev.Fact], ev.Origin | None]:
    """The facts that go with the child's start, and where it branches from; or those that end the call."""
    state, key = driver.state, _key(call.tool, input)
    for write in state.needs[key].writes if key in state.needs else ():
        if await effects.is_undone(driver.journal.store, state.start.caller.tenant, write):
            gone = f"What {call.tool} had done was undone, so it cannot go on. Start it afresh."
            return [ev.SkillPaused(call.step, key), refusal(call.step, "undone", gone)], None
    need, answer = state.needs.get(key), call.arguments.get(MORE)
    need = need if need and need.run else None
    if need is None and answer is not None:
        waiting = [
            shown(other.input) for other in state.needs.values() if other.tool == call.tool and other.run
        ]
        advice = f"It waits with: {'; '.join(waiting)}." if waiting else f"Leave out {MORE}."
        message = f"{call.tool} has asked for nothing with these arguments. {advice}"
        return [refusal(call.step, "bad_arguments", message)], None
    if need is None:
        return [], None
    if answer is None:
        return [_question(call, need)], None
    try:
        answer = _fitted(answer, need.schema)
    except InvalidValue as error:
        return [refusal(call.step, "bad_arguments", f"{MORE} does not fit: {error.message}.")], None
    origin = ev.Origin(need.run, need.seq, replaces=True, results={need.step: answer})
    return [ev.SkillPaused(call.step, key, replace(need, run=""))], origin


def _fitted(answer: Any, schema: dict[str, Any] | None) -> Any:
    """A model often gives a number or an object as text."""
    if schema is None:
        return answer
    contract = Contract(schema)
    if isinstance(answer, str) and any(contract.errors(answer)):
        try:
            answer = codec.parse(answer, exact=True)
        except InvalidValue:
            contract.check(answer)
    contract.check(answer)
    return answer


def written(state: RunState, call: Call) -> writes.ByTool:
    """A model that starts a skill afresh, with other arguments, may mean to go on with a paused one."""
    made = (write for need in state.needs.values() if need.tool == call.tool for write in need.writes)
    return writes.by_tool(made)

"""The next move of an open call. It follows from the folded state, so it is the same after a crash."""

from __future__ import annotations

import asyncio
import difflib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from surefoot.core import codec, faults
from surefoot.core.errors import InvalidValue
from surefoot.core.state import Call
from surefoot.kernel import attempts, children, doubts, fallbacks, results
from surefoot.kernel.definition import contract_of, effect_of
from surefoot.kernel.items import new_item
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def movable(driver: Driver) -> Iterator[Call]:
    """The open calls that have no job and wait for nothing."""
    state = driver.state
    behind = False
    for step in state.open_steps:
        call = state.calls[step]
        tool = driver.tool(call)
        writes = effect_of(call, tool) != "read"
        held = behind and writes and call.ordered
        behind = behind or writes
        if step in driver.jobs or call.awaits_child or (call.item and step not in driver.second_looks):
            continue
        # A call that is held back still asks for its approval now, so that a person sees them all at once.
        if not held or (tool and _needs_approval(call, tool)):
            yield call


async def move(driver: Driver, call: Call) -> None:
    faults.reach("call.planned")
    tool = driver.tool(call)
    effect = effect_of(call, tool)
    misfit = _misfit(call, tool) if tool and call.definition != driver.definition.digest else ""
    if call.unknown and effect != "read":
        # A person who is asked about it must know that it may have happened already.
        held_up = tool is None or misfit or _needs_approval(call, tool)
        if call.item or held_up or not doubts.may_retry(call, effect, time.time()):
            return await doubts.settle(driver, call, tool)
    if call.given_up:
        await fallbacks.stand_in(driver, call)
    elif tool is None or misfit:
        driver.record(new_item("blocked", await _difference(driver, call, tool, misfit), call.step))
    elif _needs_approval(call, tool):
        driver.record(new_item("approval", call.approval or f"{tool.name} needs approval.", call.step))
    elif tool.kind == "agent":
        children.start(driver, call, tool)
    elif tool.kind == "person":
        driver.record(new_item("question", call.arguments["question"], call.step))
    elif tool.kind == "blob":
        driver.record(await results.read_on(driver, call))
    elif call.retry_at and (wait := call.retry_at - time.time()) > 0:
        await asyncio.sleep(wait)
    else:
        await attempts.send(driver, call, tool, effect)
    return None


def _needs_approval(call: Call, tool: Tool) -> bool:
    return bool(call.approval or tool.approval) and not call.approved


def _misfit(call: Call, tool: Tool) -> str:
    try:
        tool.input.check(call.arguments)
        tool.input.convert(call.arguments)
    except InvalidValue as error:
        return error.message
    return ""


async def _difference(driver: Driver, call: Call, tool: Tool | None, misfit: str) -> str:
    advice = "Restore the tool and resume the run, or reject this item to tell the model."
    if tool is None:
        return f"The agent no longer has the tool {call.tool}. {advice}"
    recorded = await driver.journal.store.blob(driver.journal.lease.tenant, None, call.definition)
    before, after = (
        msgspec.json.format(codec.as_text(contract)).splitlines()
        for contract in (codec.decode(recorded)["tools"].get(call.tool), contract_of(tool))
    )
    changes = "\n".join(difflib.unified_diff(before, after, "recorded", "current", lineterm=""))
    return f"The call no longer fits {call.tool} ({misfit}). {advice}\n{changes}"

"""Writing each business key at most once, across runs and processes.

A call claims its keys before each intent, in its journal's own transaction. It keeps them for as long as it
may have happened, and for ever if it did; `Journal` frees them with the fact that says it did not.
"""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.errors import NotFound
from surefoot.core.state import Call
from surefoot.core.writes import UNDO_KEY
from surefoot.kernel import results
from surefoot.kernel.admission import refusal
from surefoot.kernel.journal import key_address, load
from surefoot.store.base import KeyHolder
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def keys_of(driver: Driver, call: Call, tool: Tool) -> dict[str, str]:
    """By tool. A stand-in also takes the key of the tool that it stands in for, since it does that work."""
    users = [(tool, call.arguments)]
    if call.asked and tool.effect != "read" and (asked := driver.asked_tool(call)):
        users.append((asked, call.asked.arguments))
    keys = {t.full_name: t.key_of(t.input.convert(arguments)) for t, arguments in users if t.key_of}
    return {UNDO_KEY: call.undoes.id, **keys} if call.undoes and tool.effect != "read" else keys


async def claim(driver: Driver, call: Call, tool: Tool, keys: dict[str, str]) -> bool:
    """Whether the call holds its keys. If it does not, it has been ended."""
    journal, patience = driver.journal, time.time() + tool.timeout
    await journal.commit(ev.KeysClaimed(call.step, keys))
    for name, key in keys.items():
        pause = 0.005
        while True:
            holder = await journal.store.key_holder(journal.lease.tenant, key_address(name, key))
            if holder is None:  # another call had it, and did not happen
                await journal.commit(ev.KeysClaimed(call.step, keys))
            elif (holder.run_id, holder.step) == (driver.state.run_id, call.step):
                break
            elif holder.state == "done" and name == UNDO_KEY:
                driver.record(refusal(call.step, "already_undone", f"Run {holder.run_id} has undone it."))
                return False
            elif holder.state != "under_way" or time.time() > patience:
                driver.record(await _duplicate(driver, call, key, holder))
                return False
            else:
                await asyncio.sleep(pause := min(pause * 2, 0.25))
    return True


async def _duplicate(driver: Driver, call: Call, key: str, holder: KeyHolder) -> ev.CallEnded:
    lead = f"{call.tool} was not run: an earlier call for {key}"
    if holder.state != "done":
        message = f"{lead} is {holder.state.replace('_', ' ')}, and may yet take effect. Do not repeat it."
        return refusal(call.step, "key_in_use", message, f"See step {holder.step} of run {holder.run_id}.")
    message = f"{lead} already took effect"
    try:
        theirs, _ = await load(driver.journal.store, driver.journal.lease.tenant, holder.run_id)
    except NotFound:  # it has been pruned
        return refusal(call.step, "already_done", f"{message}. Do not repeat it.")
    earlier = theirs.calls[holder.step]
    if theirs.start.caller.user == driver.state.start.caller.user:  # else it is not this user's to see
        is_same = (earlier.tool, earlier.arguments, earlier.status) == (call.tool, call.arguments, "done")
        if is_same and not call.undoes:  # the write may have been made again since
            same = results.ended(driver, call, await results.recall(driver, earlier), "key")
            if same.status == "done":
                return same
        message += f", with the arguments {codec.as_text(earlier.arguments)}"
    hint = f"See step {holder.step} of run {holder.run_id}."
    return refusal(call.step, "already_done", f"{message}. Do not repeat it.", hint)

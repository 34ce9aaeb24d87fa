"""Standing in for a call that failed for good, and surely did not happen."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import UNSET
from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core.errors import Failure, SurefootError
from surefoot.core.state import Call
from surefoot.kernel import admission, results
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


async def stand_in(driver: Driver, call: Call) -> None:
    """Take the next of the fallbacks of the tool that was asked for. A stand-in's own are not followed."""
    assert call.error
    cause = call.error
    tool = driver.asked_tool(call)
    untrusted = any(tried and tried.untrusted for tried in (tool, driver.tool(call)))  # errors quote them
    if call.asked:
        cause = _also(call.asked.error, call.tool, cause.message)
    if tool and (fallback := tool.fallback):
        if fallback.tool and not call.asked:
            try:
                planned = admission.plan(
                    driver, replace(call, tool=fallback.tool.name), fallback.tool, untrusted
                )
            except SurefootError as refusal:
                cause = _also(cause, fallback.tool.name, refusal.message)
            else:
                return driver.record(ev.FallbackUsed(call.step, "tool", cause, untrusted=untrusted), planned)
        if fallback.last_good and await _last_good(driver, call, tool, cause, untrusted):
            return None
        if fallback.value is not UNSET:
            used = ev.FallbackUsed(call.step, "value", cause, untrusted=untrusted)
            return driver.record(used, results.ended(driver, call, fallback.value, "fallback", tool))
    return driver.record(ev.CallEnded(call.step, "failed", error=cause, untrusted=untrusted))


def _also(first: Failure, stand_in: str, message: str) -> Failure:
    return Failure(first.code, f"{first.message} Its fallback {stand_in} failed too: {message}", first.hint)


async def _last_good(driver: Driver, call: Call, tool: Tool, cause: Failure, untrusted: bool) -> bool:
    assert tool.fallback
    await driver.journal.commit()  # the last good result may be this run's own, and still on its way
    address = results.address(driver, tool, (call.asked or call).arguments)
    record = await driver.journal.store.last_good(driver.journal.lease.tenant, address)
    earlier = ev.decode_fact(record.kind, record.payload) if record else None
    if not (record and isinstance(earlier, ev.CallEnded)):
        return False
    age, oldest = driver.state.at - record.at, tool.fallback.last_good
    if oldest is not True and age > oldest:
        return False
    ended = results.ended(driver, call, await results.recall(driver, earlier), "fallback", tool)
    if ended.status == "done":  # its contract may have changed since
        driver.record(ev.FallbackUsed(call.step, "last_good", cause, round(age, 1), untrusted), ended)
    return ended.status == "done"

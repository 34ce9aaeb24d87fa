"""Settling a write whose outcome is unknown: by the tool's `reconcile` hook, or else by a person."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from surefoot import threads
from surefoot.core import codec, faults
from surefoot.core import events as ev
from surefoot.core.errors import Failure, InvalidValue, SurefootError
from surefoot.core.policy import Effect
from surefoot.core.signals import Decision
from surefoot.core.state import Call
from surefoot.kernel import attempts, items, results, stragglers
from surefoot.kernel.items import new_item
from surefoot.tools.handler import Handler
from surefoot.tools.result import value_of
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

KEY_SECONDS = 24 * 60 * 60
"""How long a receiver is trusted to remember an idempotency key."""

_STRAGGLER_SECONDS = 60
_HOOK_FAILURES = 3


def may_retry(call: Call, effect: Effect, now: float) -> bool:
    """Whether a call that may have happened can be sent again without finding out."""
    return effect == "idempotent" and call.retry_at is not None and now - call.first_sent <= KEY_SECONDS


def item_for(call: Call, note: str = "") -> ev.ItemOpened:
    parts = [f"{call.tool} may or may not have happened: {call.error.message if call.error else ''}", note]
    if stragglers.is_running(call.key):
        parts.append("The attempt had not ended when this was written; if it returns, that settles it.")
    if call.key:
        parts.append(f"Idempotency key: {call.key}")
    return new_item("doubt", "\n".join(filter(None, parts)), call.step)


async def settle(driver: Driver, call: Call, tool: Tool | None) -> None:
    driver.second_looks.discard(call.step)
    if not (tool and tool.reconciler and call.key):
        return _leave_to_a_person(driver, call)
    quiet_at = call.deadline + tool.settle
    patience = max(quiet_at, time.time()) + _STRAGGLER_SECONDS
    pause, failures = 0.05, 0
    while True:
        # "It did not happen" counts only if nothing could still land when the question was put.
        asked, running = time.time(), stragglers.is_running(call.key)
        if running:
            quiet_at = max(quiet_at, asked + tool.settle)
        found, trouble = await _ask(driver, call, tool, tool.reconciler)
        if not driver.owns(call.step):
            return None
        faults.reach("doubt.reconciled")
        failures = failures + 1 if trouble else 0
        if found is not None:
            driver.scheduler.gates.circuit(tool).worked()
            return await _confirm(driver, call, None if tool.output_schema == {"type": "null"} else found)
        if failures >= _HOOK_FAILURES or (running and asked > patience):
            return _leave_to_a_person(driver, call, trouble)
        if not (trouble or running) and asked >= quiet_at:
            return await _clear(driver, call, tool)
        pause = min(pause * 4, 10)
        left = quiet_at - time.time()
        await asyncio.sleep(pause if trouble or running else min(pause, max(left, 0)))


async def _ask(driver: Driver, call: Call, tool: Tool, hook: Handler) -> tuple[Any, str]:
    """The hook's finding, or why it has none."""
    try:
        context = attempts.context(driver, call, time.time() + tool.timeout)
        keywords = hook.keywords(tool.input.convert(call.arguments), context)
        async with asyncio.timeout(max(tool.timeout, 10)):
            found = await threads.call(partial(hook.function, **keywords), hook.is_async)
        # Such a value often means "nothing found". Taken as a result, it would pass an unpaid refund as paid.
        if found is not None and not found:
            raise SurefootError(f"it returned {found!r}; it must return the result, or None")
    except Exception as error:
        return None, f"The reconcile hook gave no answer: {Failure.of(error).message}"
    return found, ""


def _leave_to_a_person(driver: Driver, call: Call, note: str = "") -> None:
    if not call.item:
        driver.record(item_for(call, note))


async def _confirm(driver: Driver, call: Call, result: Any) -> None:
    if not call.item:
        return driver.record(results.ended(driver, call, result, "reconcile"))
    try:
        value = codec.plain(value_of(result))
    except InvalidValue:
        value = UNSET
    return await items.close(driver, Decision(call.item, "happened", value=value, source="reconcile"))


async def _clear(driver: Driver, call: Call, tool: Tool) -> None:
    if late := await driver.journal.store.deliveries(driver.journal.lease):
        driver.deliver(late)  # a straggler's result outranks the hook
    if not driver.owns(call.step):
        return
    if call.item:
        await items.close(driver, Decision(call.item, "not_happened", source="reconcile"))
        return
    facts: list[ev.Fact] = [ev.DoubtCleared(call.step, "reconcile")]
    if call.failures >= tool.retry.attempts:
        cause = call.error.message if call.error else ""
        failure = Failure(
            "not_done", f"{tool.name} did not take effect, in {call.attempts} attempts: {cause}"
        )
        facts.append(ev.CallEnded(call.step, "failed", error=failure, source="reconcile"))
    driver.record(*facts)

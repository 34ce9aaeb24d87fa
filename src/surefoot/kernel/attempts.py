"""One attempt at a call: intent, call, and which of the four outcomes it had."""

from __future__ import annotations

import asyncio
import inspect
import os
import time
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from surefoot import threads
from surefoot.core import events as ev
from surefoot.core import faults
from surefoot.core.errors import BadResult, Failure, InvalidValue
from surefoot.core.policy import Effect
from surefoot.core.state import Call
from surefoot.kernel import budgets, business_keys, failures, results, stragglers
from surefoot.kernel.breakers import Circuit
from surefoot.kernel.definition import Definition, effect_of
from surefoot.tools.context import ToolContext
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


class Attempt(Struct):
    """Among a driver's `attempts`, it has really been handed to its tool."""

    tool: Tool
    circuit: Circuit
    began: float = 0.0
    deadline: float = 0.0
    thread: Future[Any] | None = None
    ending: Future[Any] | None = None
    """Ends when the tool does, which may be after we have stopped waiting."""

    def failed(self, error: BaseException | None) -> None:
        if self.tool.breaker:
            self.circuit.failed(self.tool.breaker, self.began, error)


def context(driver: Driver, call: Call, deadline: float) -> ToolContext:
    state = driver.state
    caller = state.start.caller
    deps = driver.scheduler.deps if driver.scheduler.deps is not None else _lender(driver, call).deps
    return ToolContext(
        state.run_id,
        call.step,
        state.start.session,
        caller.user,
        caller.tenant,
        deps,
        call.key,
        call.attempts + 1,
        min(deadline, driver.out_of_time_at),
        effect=effect_of(call, driver.tool(call)),
        arguments=call.arguments,
    )


def _lender(driver: Driver, call: Call) -> Definition:
    lent = driver.state.start.lent
    agent = lent and (
        call.undoes.agent if call.undoes else lent.get(call.tool) or lent.get((call.asked or call).tool)
    )
    return driver.scheduler.definitions.get(agent or "", driver.definition)


async def send(driver: Driver, call: Call, tool: Tool, effect: Effect) -> None:
    """Budget, business key, throttle and breaker; then the attempt."""
    gates = driver.scheduler.gates
    try:
        arguments = driver.converted.pop(call.step, None)
        arguments = tool.input.convert(call.arguments) if arguments is None else arguments
        keys = business_keys.keys_of(driver, call, tool) if tool.key_of or call.asked or call.undoes else None
    except InvalidValue as misfit:
        return failures.failed(driver, call, tool, "not_sent", Failure.of(misfit))
    if keys and not call.unknown and not await business_keys.claim(driver, call, tool, keys):
        return None
    attempt = Attempt(tool, gates.circuit(tool))
    closed = gates.closed(tool, attempt.circuit)
    turnstile = gates.turnstile(tool.throttle) if tool.throttle and not closed else None
    if turnstile and not await turnstile.enter():
        busy = Failure("throttled", f"{tool.name} was not called: its rate or concurrency limit was full.")
        return failures.held_back(driver, call, tool, busy, 0)
    try:
        if closed := gates.closed(tool, attempt.circuit) if turnstile else closed:
            failures.held_back(driver, call, tool, *closed)
        elif tool.cost and not _affords(driver, call, tool):
            driver.stop(*budgets.spent(driver.state, "cost"))
        elif not driver.state.stop or not (keys or turnstile):  # the run may have failed during the wait
            await _attempt(driver, call, attempt, effect, arguments)
    finally:
        driver.spending.pop(call.step, None)
        if turnstile:  # a thread that we gave up on still takes up its place
            attempt.thread.add_done_callback(turnstile.leave) if attempt.thread else turnstile.leave()
    return None


def _affords(driver: Driver, call: Call, tool: Tool) -> bool:
    due = round(tool.cost + sum(driver.spending.values()), 9)
    return bool(call.undoes) or due <= budgets.left(
        driver.state, "cost"
    )  # no budget leaves an undo half done


async def _attempt(
    driver: Driver, call: Call, attempt: Attempt, effect: Effect, arguments: dict[str, Any]
) -> None:
    step, tool = call.step, attempt.tool
    attempt.began, attempt.deadline = time.monotonic(), time.time() + tool.timeout
    if tool.breaker and attempt.circuit.failures:
        attempt.circuit.enter(tool.breaker, tool.timeout)
    if tool.cost:
        driver.spending[step] = tool.cost
    if effect != "read" and not await _declare(driver, call, attempt.deadline):
        late = Failure("timeout", "The deadline passed before the call could be sent.")
        return failures.failed(driver, call, tool, "not_sent", late)
    if tool.handler.context:
        arguments = tool.handler.keywords(arguments, context(driver, call, attempt.deadline))
    driver.attempts[step] = attempt
    driver.alarm.set(attempt.deadline)
    value, error = await _invoke(driver, call, attempt, arguments)
    if driver.attempts.get(step) is not attempt:
        return stragglers.conclude(attempt.ending, value, error)
    faults.reach("call.returned")
    del driver.attempts[step]
    if error is not None and not isinstance(error, BadResult):
        attempt.failed(error)
        return failures.raised(driver, call, tool, error)
    attempt.circuit.worked()
    if error is None and effect != "read":
        driver.unconfirmed.append((driver.state.seq + 1, step, value))
    ended = (
        results.unusable(call, tool, Failure.of(error), "tool")
        if error
        else results.ended(driver, call, value)
    )
    if tool.fallback or call.asked:
        if ended.error and ended.status == "failed":  # a read whose result broke its contract
            return driver.record(ev.AttemptFailed(step, "unknown", ended.error, last=True))
        if tool.fallback and tool.fallback.last_good and not ended.mismatch:
            address = results.address(driver, tool, call.arguments)
            driver.journal.stage(last_good=(address, driver.state.seq + 1))
    driver.record(ended)
    return faults.reach("call.ended")


async def _declare(driver: Driver, call: Call, deadline: float) -> bool:
    """Make the intent durable. Returns whether there is still time, under a lease that is still good."""
    journal = driver.journal
    asked = time.time()
    committed = journal.commit(ev.CallStarted(call.step, call.key or os.urandom(16).hex(), deadline))
    faults.reach("call.intent_appended")
    while True:
        await committed
        faults.reach("call.intent_committed")
        now = time.time()
        if now >= deadline or now - asked < journal.store.lease_seconds / 2:
            return now < deadline
        # We were held up for so long that another worker may have taken over.
        asked, committed = now, journal.commit()


async def _invoke(
    driver: Driver, call: Call, attempt: Attempt, keywords: dict[str, Any]
) -> tuple[Any, BaseException | None]:
    handler = attempt.tool.handler
    try:
        if handler.is_async:
            return await handler.function(**keywords), None
        attempt.ending = attempt.thread = threads.start(partial(handler.function, **keywords))
        value = await asyncio.wrap_future(attempt.ending)
        if inspect.isawaitable(value):
            attempt.ending = None
            value = await value
        return value, None
    except asyncio.CancelledError as cancelled:
        if threads.is_cancelled() and driver.attempts.get(call.step) is attempt:
            raise  # the event loop is shutting down
        return None, cancelled
    except (Exception, SystemExit) as raised:
        return None, raised


def time_out(driver: Driver, now: float) -> None:
    """Give up the attempts that are past their deadlines."""
    for step, attempt in list(driver.attempts.items()):
        if attempt.deadline > now:
            driver.alarm.set(attempt.deadline)
            continue
        let_go(driver, step)
        tool = attempt.tool
        failure = Failure("timeout", f"{tool.name} gave no result within {tool.timeout:g} s.")
        call = driver.state.calls[step]
        if not (call.terms and call.terms.timeout == tool.timeout):  # one step's haste opens no breaker
            attempt.failed(None)
        failures.failed(driver, call, tool, "unknown", failure)


def let_go(driver: Driver, step: str) -> bool:
    """Abandon a job. Returns whether its tool had been called, in which case a result may still come."""
    driver.abandon(step)
    attempt = driver.attempts.pop(step, None)
    if attempt and (key := driver.state.calls[step].key):
        attempt.ending = attempt.ending or stragglers.Unwinding()
        stragglers.watch(attempt.ending, key, driver.journal.store, driver.journal.lease, step)
    return attempt is not None


def salvage(driver: Driver, step: str, result: Any) -> None:
    """Send the result of a write, which could not be journalled, to the run's next owner."""
    ending = stragglers.Unwinding()
    ending.set_result(result)
    stragglers.watch(ending, driver.state.calls[step].key, driver.journal.store, driver.journal.lease, step)


def interrupt(driver: Driver, why: Failure) -> None:
    """Abandon every job, and journal what is known of the calls that were under way."""
    sent = {step for step in list(driver.jobs) if let_go(driver, step)}
    for call in driver.state.open:
        if call.in_flight or call.step in sent:
            outcome: ev.Outcome = "unknown" if call.step in sent else "not_sent"
            driver.record(ev.AttemptFailed(call.step, outcome, why, time.time(), counted=False))

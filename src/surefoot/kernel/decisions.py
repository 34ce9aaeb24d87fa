"""Carrying out a strategy's commands."""

from __future__ import annotations

import re
import traceback
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.commands import (
    UNCOUNTED,
    WAIT_TOOL,
    Abandon,
    AskModel,
    AskPlan,
    Block,
    CallTool,
    Fail,
    Finish,
    Load,
    Refuse,
    Say,
    Withdraw,
)
from surefoot.core.errors import Failure, InvalidValue, StoreError, SurefootError
from surefoot.core.messages import ANSWER_TOOL, Message
from surefoot.core.state import Call, NotLoaded, RunState
from surefoot.core.telling import NOTICE
from surefoot.kernel import (
    admission,
    asking,
    attempts,
    budgets,
    distilling,
    offering,
    results,
    stopping,
    undoing,
)
from surefoot.kernel.definition import effect_of
from surefoot.kernel.items import new_item
from surefoot.kernel.output import OutputType
from surefoot.kernel.rules import Rulebook

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_FIX = "Fix the strategy, then resume the run."
_REMINDERS = 2
STALLED = Failure("strategy_stalled", "The strategy makes no progress, and no call is open.", _FIX)


def decide(driver: Driver) -> Callable[[], Awaitable[None]] | None:
    """Ask the strategy, and journal what it decides. Returns the model turn to take, if it asks for one."""
    turn = None
    if driver.state.undoing:
        undoing.advance(driver, driver.state.undoing)
        return None
    if driver.state.undone:
        driver.stop("failed", driver.state.undone)
        return None
    try:
        for command in driver.strategy().decide(driver.state):
            if turn and not isinstance(command, CallTool):
                raise _misuse(f"{command!r} follows AskModel, which only CallTool may")
            if type(command) is CallTool:
                _call(driver, command)
            elif type(command) is AskModel or type(command) is AskPlan:
                turn = _ask(driver, command)
            elif type(command) is Load:
                turn = partial(_load, driver, command)
            else:
                _carry_out(driver, command)
            if driver.closed or driver.state.stop:
                return None
    except NotLoaded as large:
        return partial(results.load, driver, large.blob)
    except StoreError:
        raise
    except Exception as error:
        driver.stop("failed", Failure.of(error, "strategy_error", _FIX), error)
        return None
    return turn


def _call(driver: Driver, command: CallTool) -> None:
    state = driver.state
    known = state.calls.get(command.step)
    if known is None:
        _check_new(command)
    elif known.status != "proposed":
        raise _misuse(f"step {command.step!r} was already decided")
    counted = budgets.binds(state, "tool_calls") and command.tool not in UNCOUNTED
    if not counted or budgets.free(state, "tool_calls") > 0:
        driver.record(*admission.admit(driver, command))
    elif all(call.tool == WAIT_TOOL for call in state.open):  # the others first get to end
        driver.stop(*budgets.spent(state, "tool_calls"))


def _carry_out(driver: Driver, command: object) -> None:
    state = driver.state
    match command:
        case Finish():
            _finish(driver, command)
        case Refuse():
            if command.step not in (call.step for call in state.proposed):
                raise _misuse(f"step {command.step!r} is not a proposed call")
            driver.record(admission.refusal(command.step, "refused", command.reason))
        case Say():
            _close_reply(driver, command)
            driver.record(ev.MessageAdded(Message("user", codec.as_text(command.text))))
        case Withdraw():
            _withdraw(driver, state.calls[command.step])
        case Abandon():
            reported = state.calls[command.step].reported
            own = (write for write in state.writes if (write.run, write.step) == (state.run_id, command.step))
            if written := writes.by_tool([*own, *reported]):
                driver.record(ev.WritesAbandoned(written))
        case Block():
            driver.close_replay()  # so that it is tried afresh
            driver.record(new_item("blocked", command.detail))
        case Fail():
            trace = "".join(traceback.format_exception(command.cause)) if command.cause else ""
            failure = Failure(command.code, str(command.message), str(command.hint), trace)
            driver.stop("failed", failure, command.cause)
        case _:
            raise _misuse(f"{command!r} is not a command")


def _withdraw(driver: Driver, call: Call) -> None:
    sent = call.in_flight or call.unknown or call.step in driver.attempts
    if call.status != "open" or call.awaits_child or (sent and effect_of(call, driver.tool(call)) != "read"):
        return
    attempts.let_go(driver, call.step)
    closed = [ev.ItemClosed(call.item, "withdrawn")] if call.item else []
    driver.record(*closed, admission.refusal(call.step, "withdrawn", "The call was no longer wanted."))


async def _load(driver: Driver, command: Load) -> None:
    await driver.journal.commit()  # the blob may still be on its way to the store
    state = driver.state
    command.into(await results.whole(driver.journal.store, state.start.caller, state.calls[command.step]))


def _check_new(command: CallTool) -> None:
    if not all(
        isinstance(text, str) for text in (command.tool, command.step, command.parent, command.reason)
    ):
        raise _misuse(f"the tool, step, parent and reason of {command!r} must be text")
    if re.fullmatch(r"m\d+(\.\d+)?|#\d+", command.step):
        raise _misuse(f"step ids like {command.step!r} are reserved")


def _misuse(problem: str) -> SurefootError:
    return SurefootError(f"The strategy's command cannot be carried out: {problem}.", code="strategy_error")


def _close_reply(driver: Driver, command: object) -> None:
    """Nothing may follow a reply until each of its calls has a result."""
    state = driver.state
    if not state.reply_steps:
        return
    if any(state.calls[step].status == "open" for step in state.reply_steps):
        raise _misuse(f"{command!r} came while the last reply's calls are open")
    driver.record(*_unrun(state))


def _unrun(state: RunState, *, but: str = "") -> list[ev.Fact]:
    steps = [call.step for call in state.proposed if call.step != but]
    return [admission.refusal(step, "refused", "The call was not run.") for step in steps]


def _ask(driver: Driver, command: AskModel | AskPlan) -> Callable[[], Awaitable[None]] | None:
    _close_reply(driver, command)
    if not (driver.definition.models or driver.state.start.model):
        raise _misuse("the agent has no model to ask")
    if measure := budgets.short_for_a_turn(driver.state):
        if not any(call.awaits_child for call in driver.state.open):  # else one may leave some of its share
            driver.stop(*budgets.spent(driver.state, measure))
        return None
    if isinstance(command, AskModel) and type(command.tools) not in (tuple, type(None)):
        command = AskModel(tuple(command.tools or ()), command.schema)
    return partial(asking.take_turn, driver, command)


def _finish(driver: Driver, command: Finish) -> None:
    state, typed, output = driver.state, driver.definition.output, command.output
    if state.open_steps:
        raise _misuse("Finish came while calls are open")
    if (
        (rules := driver.rules)
        and state.start.mode != "plan"
        and not _may_answer(driver, rules, output is UNSET)
    ):
        return
    if output is not UNSET:
        output = codec.plain(output, driver.scheduler.limits.nesting)
        output = typed.checked(output) if typed else output
    elif typed or state.reply_steps:
        _finish_typed(driver, typed)
        return
    elif state.messages[-1].role != "assistant":
        raise _misuse("Finish has no output, and the last message is not the model's")
    _complete(driver, output, reason=command.reason)


def _may_answer(driver: Driver, rules: Rulebook, by_model: bool) -> bool:
    facts, broken = rules.for_answer()
    driver.record(*facts)
    if broken and by_model:
        feedback = Message("user", f"{NOTICE} The user has not got that answer. {broken.message}")
        _close_reply(driver, Finish())
        driver.record(ev.OutputRefused(broken.message), ev.MessageAdded(feedback))
    if broken and (not by_model or driver.state.refused_outputs > _REMINDERS):
        driver.stop("failed", Failure("rule", broken.message, "Have the agent make that call."))
    return not broken


def _finish_typed(driver: Driver, typed: OutputType | None) -> None:
    state = driver.state
    answer = next((call for call in state.proposed if call.tool == ANSWER_TOOL), None)
    if typed is None:
        if answer is None:
            raise _misuse("Finish has no output, and the model's reply is a call")
        driver.record(
            admission.refusal(answer.step, "unknown_tool", "There is no such tool. Answer in text.")
        )
        return
    try:
        if answer and answer.damage:
            raise InvalidValue(answer.damage)
        output = typed.from_arguments(answer.arguments) if answer else typed.from_text(_last_reply(state))
    except InvalidValue as error:
        feedback = f"That answer is not valid: {error.message}. Call {ANSWER_TOOL} with a valid one."
        refused = ev.OutputRefused(error.message)
        if answer:
            driver.record(refused, admission.refusal(answer.step, "invalid_output", feedback))
        else:
            _close_reply(driver, Finish())
            driver.record(refused, ev.MessageAdded(Message("user", feedback)))
        if state.refused_outputs > typed.retries:
            message = f"The model gave no valid answer in {state.refused_outputs} tries: {error.message}."
            hint = "Simplify output_type, raise output_retries or use a stronger model, then resume the run."
            driver.stop("failed", Failure("invalid_output", message, hint))
    else:
        _complete(driver, output, answer.step if answer else "")


def _last_reply(state: RunState) -> str:
    return next((message.text for message in reversed(state.messages) if message.role == "assistant"), "")


def _complete(driver: Driver, output: Any, answer_step: str = "", reason: str = "") -> None:
    # Closed in the same append as the end: a crash between them would have the model answer twice.
    closing = _unrun(driver.state, but=answer_step)
    if answer_step:
        closing.append(ev.CallEnded(answer_step, "done", "Accepted."))
    state, definition, job = driver.state, driver.definition, ""
    is_fork = state.start.origin and not state.start.origin.replaces  # which may never really have been said
    if definition.memory and state.turns and not (state.start.mode or is_fork):
        if definition.learns:
            offering.learn(driver)
        if definition.distiller and state.start.caller.user and not state.start.parent:
            job = distilling.enqueue(driver, state.messages[-1].text if output is UNSET else output)
    stopping.end(driver, ev.RunEnded("completed", output, reason=reason, job=job), *closing)

"""The front of the tool pipeline: permission, clean-up of arguments, input contract, need for approval."""

from __future__ import annotations

import difflib
from typing import TYPE_CHECKING, Any

from msgspec import UNSET

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.commands import CallTool
from surefoot.core.errors import Failure, InvalidValue, SurefootError
from surefoot.core.messages import ANSWER_TOOL
from surefoot.core.state import Call, RunState
from surefoot.kernel.approvals import why_forced
from surefoot.kernel.definition import BUILT_IN, REASON
from surefoot.tools.contract import problem, shown
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def refusal(step: str, code: str, message: str, hint: str = "") -> ev.CallEnded:
    return ev.CallEnded(step, "refused", error=Failure(code, message, hint))


def admit(driver: Driver, command: CallTool) -> list[ev.Fact]:
    """The facts that open a call, or that end it before it reaches its tool."""
    state, definition = driver.state, driver.definition
    written = state.calls.get(command.step)
    step = command.step or state.next_step
    as_written = written is not None and command.arguments is written.arguments
    arguments = (
        command.arguments if as_written else codec.plain(command.arguments, driver.scheduler.limits.nesting)
    )
    call = Call(step, command.tool, arguments, command.parent, command.reason, ordered=command.ordered)
    call.node, call.terms, call.approval = command.node, command.terms, command.approval
    try:
        if command.problem:
            raise SurefootError(command.problem.message, code=command.problem.code)
        tool = _permitted(driver, command.tool, written)
        call.tool, call.digest = definition.key(tool), command.digest
        return [plan(driver, call, tool, False, written if as_written else None)]
    except SurefootError as error:
        ended = refusal(step, error.code, error.message)
        if written:
            return [ended]
        asked = ev.CallPlanned(
            step,
            command.tool,
            "read",
            arguments,
            call.parent,
            call.reason,
            digest=command.digest,
            node=command.node,
        )
        return [asked, ended]


def plan(
    driver: Driver, call: Call, tool: Tool, untrusted: bool, written: Call | None = None
) -> ev.CallPlanned:
    """Admit a call, or raise. `written` is given where its arguments are just what the model wrote."""
    state = driver.state
    _check_permission(state, tool)
    final, reason, repairs, cleaned, key = _checked(driver, call.step, tool, call.arguments, written)
    return ev.CallPlanned(
        call.step,
        call.tool,
        tool.effect,
        UNSET if written and final is call.arguments else final,
        call.parent,
        reason or call.reason,
        repairs,
        (not call.given_up and call.approval) or why_forced(state, tool, state.untrusted or untrusted, key),
        call.ordered,
        cleaned,
        tool.group and tool.full_name,
        call.digest,
        None,
        call.node,
        call.terms,
    )


def _check_permission(state: RunState, tool: Tool) -> None:
    if not state.start.caller.may_use(tool.name, tool.permission):
        raise SurefootError(f"This user is not permitted to use {tool.name}.", code="not_permitted")


def _permitted(driver: Driver, name: str, written: Call | None) -> Tool:
    definition, state = driver.definition, driver.state
    caller = state.start.caller
    tool = definition.find(name) if written else definition.tools.get(name)
    if tool and (not written or state.offered is None or tool.name in state.offered or tool.kind in BUILT_IN):
        return tool
    if name == ANSWER_TOOL and definition.output:
        raise SurefootError(f"Call {name} alone, once you have the other results.", code="early_answer")
    offered = [spec.name for spec in definition.offer(caller.roles, caller.grants, state.offered, ())]
    nearest = ", ".join(difflib.get_close_matches(name, offered, n=20, cutoff=0)) or "none"
    raise SurefootError(f"There is no tool named {shown(name)}. Tools: {nearest}.", code="unknown_tool")


def _checked(
    driver: Driver, step: str, tool: Tool, arguments: Any, written: Call | None
) -> tuple[Any, str, tuple[str, ...], tuple[ev.Cleaned, ...], str | None]:
    """The final arguments, the stated reason, what was repaired and cleaned, and the business key."""
    if written and written.damage:
        raise SurefootError(f"{tool.name} was not run. {written.damage}", code="damaged_call")
    reason = ""
    cleaned: tuple[ev.Cleaned, ...] = ()
    try:
        # Blank arguments are a whole call only where there are none to give. Otherwise they may be cut off.
        if arguments is None:
            if tool.input_schema.get("properties"):
                raise InvalidValue(problem((), "object, even if it is just {}", "nothing"))
            arguments = {}
        if written and driver.definition.require_reason:
            arguments, reason = _without_reason(arguments)
        if written and (real := driver.definition.real_names(tool)) and isinstance(arguments, dict):
            arguments = {real.get(name, name): value for name, value in arguments.items()}
        if tool.cleanup:
            arguments, repairs, cleaned = tool.cleanup.apply(arguments, tool.input)
        else:
            arguments, repairs = tool.input.repair(arguments)
        if type(arguments) is not dict:
            raise InvalidValue(problem((), "object", shown(arguments)))
        converted = tool.input.convert(arguments)
        key = tool.key_of(converted) if tool.key_of else None
        driver.converted[step] = converted
    except InvalidValue as error:
        message = f"{tool.name} was not run. Correct its arguments and call it again. {error.message}"
        raise SurefootError(message, code="bad_arguments") from None
    return arguments, reason, repairs, cleaned, key


def _without_reason(arguments: Any) -> tuple[dict[str, Any], str]:
    reason = arguments.get(REASON) if isinstance(arguments, dict) else None
    if not (isinstance(reason, str) and reason.strip()):
        raise InvalidValue(problem([REASON], "a sentence on why this call is needed", shown(reason)))
    return {name: value for name, value in arguments.items() if name != REASON}, reason

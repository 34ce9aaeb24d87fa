"""What plans and machines share: named steps whose arguments refer to each other's results."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from surefoot.core.commands import STEP_FAILED, CallTool, Fail
from surefoot.core.errors import Failure, InvalidValue
from surefoot.core.policy import Terms
from surefoot.core.references import missing, resolved
from surefoot.core.state import Call, RunState

_RESERVED = re.compile(r"m\d+(\.\d+)?|#\d+|plan@\d+|.*:\d+", re.DOTALL)


def last_call(state: RunState, node: str) -> Call | None:
    return state.calls.get(state.nodes.get(node, ""))


def result_of(state: RunState, node: str) -> Any:
    call = last_call(state, node)
    if call is None and node == "input":
        return state.input
    if call is None or call.status != "done":
        raise missing(f"{node} has no result: it {'failed' if call else 'has not run'}.")
    if call.blank:
        raise missing(f"{node} happened, but its result is not known.")
    return state.whole(call)


def call_for(
    state: RunState,
    node: str,
    tool: str,
    template: Any,
    value_of: Callable[[str], Any],
    *,
    reason: str,
    terms: Terms | None,
    parent: str,
) -> CallTool:
    before = last_call(state, node)
    visit = before.visit + 1 if before else 1
    step = node if visit == 1 and not _RESERVED.fullmatch(node) else f"{node}:{visit}"
    try:
        arguments, problem = resolved(template, value_of), None
    except InvalidValue as error:
        arguments, problem = template, Failure.of(error)
    return CallTool(tool, arguments, step, parent, reason, False, "", node, terms, "", problem)


def took_effect(call: Call) -> bool:
    return bool(call.reported) or (call.happened and call.effect != "read")


def deserves_another_try(state: RunState, call: Call) -> bool:
    """It failed, nothing came of it, and a person has resumed the run since."""
    return call.resumes < state.resumes and not (took_effect(call) or call.source == "key")


def failure(call: Call, error: Failure) -> Fail:
    again = "rewind the run" if took_effect(call) else "resume the run to try the step again"
    hint = error.hint or f"Fix the cause, then {again}."
    return Fail(f"Step {call.node!r} ({call.tool}) failed: {error.message}", hint, code=STEP_FAILED)

"""What follows a failed attempt: a retry, a doubt, a fallback, or the end of the call."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from surefoot.core import events as ev
from surefoot.core.errors import Failure, Fatal, NotSent, Rejected, Unknown
from surefoot.core.state import Call
from surefoot.kernel.asking import LONGEST_RETRY_AFTER
from surefoot.kernel.definition import effect_of
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_MOST_THROTTLED = 10
_LIKE = {
    "timeout": "TimeoutError",
    "connection_failed": "ConnectionError",
    "connection_lost": "ConnectionError",
}


def raised(driver: Driver, call: Call, tool: Tool, error: BaseException) -> None:
    if isinstance(error, Fatal):
        failure = Failure.of(error, hint="Fix the cause, then resume the run.")
        driver.record(ev.AttemptFailed(call.step, "not_sent", failure, time.time(), counted=False))
        driver.stop("failed", replace(failure, code=Fatal.code), error)
    else:
        outcome: ev.Outcome = (
            "rejected"
            if isinstance(error, Rejected)
            else "not_sent"
            if isinstance(error, NotSent)
            else "unknown"
        )
        failed(driver, call, tool, outcome, Failure.of(error, "tool_error"), error)
    if call.unknown and effect_of(call, tool) != "read":
        driver.cause = error


def failed(
    driver: Driver,
    call: Call,
    tool: Tool,
    outcome: ev.Outcome,
    failure: Failure,
    error: BaseException | None = None,
) -> None:
    """Journal a failed attempt, and with it what comes next."""
    effect, retry = effect_of(call, tool), tool.retry
    wait = error.retry_after if isinstance(error, Rejected | Unknown) else None
    throttled = outcome == "rejected" and wait is not None
    may_have_happened = effect != "read" and (call.unknown or outcome == "unknown")
    passing = outcome != "rejected" or throttled or may_have_happened
    listed = tool.retryable_errors is not None and _is_listed(tool.retryable_errors, failure, error)
    terms = None if call.asked else call.terms
    insisted = bool(terms and terms.retries)  # a step's own policy covers refusals too
    # Being throttled is no failure, so it has an allowance of its own.
    left = retry.attempts > 1 and call.attempts < call.failures + _MOST_THROTTLED
    again = (
        (left if throttled else call.failures + 1 < retry.attempts)
        and (passing or insisted if tool.retryable_errors is None else listed)
        and (wait or 0) <= LONGEST_RETRY_AFTER
        and (effect == "idempotent" or not may_have_happened)
    )
    if again:
        delay = (
            wait if throttled and wait else max(retry.delay(call.attempts + 1, random.random()), wait or 0)
        )
        driver.record(ev.AttemptFailed(call.step, outcome, failure, time.time() + delay, not throttled))
    elif may_have_happened:
        driver.record(ev.AttemptFailed(call.step, outcome, failure))
    elif (passing or listed or (terms and terms.fallback)) and may_fall_back(call, tool):
        # Otherwise a refusal is an answer, and is not gone round.
        driver.record(ev.AttemptFailed(call.step, outcome, failure, last=True))
    else:
        status: ev.CallEnding = "rejected" if outcome == "rejected" else "failed"
        driver.record(ev.CallEnded(call.step, status, error=failure, untrusted=tool.untrusted))


def held_back(driver: Driver, call: Call, tool: Tool, why: Failure, seconds: float) -> None:
    """A gate is shut. Only a call that may have happened waits for it, since it can end no other way."""
    if call.unknown and effect_of(call, tool) != "read":
        failed(driver, call, tool, "not_sent", why, Unknown(retry_after=seconds))
    elif may_fall_back(call, tool):
        driver.record(ev.AttemptFailed(call.step, "not_sent", why, last=True))
    else:
        driver.record(ev.CallEnded(call.step, "failed", error=why))


def may_fall_back(call: Call, tool: Tool) -> bool:
    # Even once it is cleared, an unknown attempt may land late, and a stand-in's write would double it.
    return bool(tool.fallback or call.asked) and not (call.was_unknown and effect_of(call, tool) != "read")


def _is_listed(
    listed: Sequence[str | int | type[Exception]], failure: Failure, error: BaseException | None
) -> bool:
    names = [failure.code, _LIKE.get(failure.code, ""), *(kind.__name__ for kind in type(error).__mro__)]
    if failure.code.startswith("http_"):
        names += [failure.code[5:], f"{failure.code[5:6]}xx"]
    known = {name.lower() for name in names}
    return any(str(getattr(entry, "__name__", entry)).lower() in known for entry in listed)

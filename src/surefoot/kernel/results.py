"""The end of the tool pipeline: output contract, limits, and previews of large results."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple, replace

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.conditions import compiled
from surefoot.core.errors import Failure, InvalidValue
from surefoot.core.messages import READ_TOOL
from surefoot.core.policy import Caller
from surefoot.core.state import Call
from surefoot.core.writes import DEFERRED
from surefoot.files import File, split_input
from surefoot.kernel.definition import effect_of
from surefoot.store.base import Blob, Store
from surefoot.tools.contract import shown
from surefoot.tools.lookup import Lookup
from surefoot.tools.result import ToolResult
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

log = logging.getLogger("surefoot")

_RICH = (ToolResult, File)
_PREVIEW_CHARACTERS = 2000
_PAGE_CHARACTERS = 8000


def ended(
    driver: Driver, call: Call, value: Any, source: ev.Source = "tool", tool: Tool | None = None
) -> ev.CallEnded:
    """The fact for a call that gave this value, wherever the value came from."""
    tool, limits = tool or driver.tool(call), driver.scheduler.limits
    files: Sequence[File] = ()
    if isinstance(value, _RICH):
        value, files = astuple(value if isinstance(value, ToolResult) else ToolResult.of(value))
    try:
        data = codec.encode(value)
        size = len(data) + sum(len(file.data) for file in files) if files else len(data)
        if size > limits.result_bytes:
            raise InvalidValue(f"It has {size:,} bytes, past Limits(result_bytes={limits.result_bytes:_}).")
        value = codec.parse(data, limits.nesting)
        mismatch = _mismatch(tool, value) if tool and tool.output else ""
    except InvalidValue as error:
        return unusable(call, tool, Failure.of(error), source)
    fact = ev.CallEnded(call.step, "done", value, source=source, mismatch=mismatch)
    if tool is None or tool.untrusted or tool.cost or tool.compensation or source != "tool":
        undo = undo_arguments(tool, call, value)
        fact = replace(fact, untrusted=_is_untrusted(tool, source), cost=_cost(tool, source), undo=undo)
    if call.terms and call.terms.condition:
        fact = _under_condition(
            fact, call.terms.condition, effect_of(call, tool) == "read" and not call.child
        )
    return _with_blobs(driver, fact, data, files) if files or size > limits.inline_result_bytes else fact


def _under_condition(fact: ev.CallEnded, condition: str, harmless: bool) -> ev.CallEnded:
    try:
        if compiled(condition)({"output": fact.result}):
            return fact
        why = f"The result does not meet {condition!r}"
    except InvalidValue as error:
        why = f"The condition {error.message}"
    message = f"{why}. It is {shown(fact.result)}." + ("" if harmless else " The call did happen.")
    return replace(
        fact, status="failed" if harmless else "invalid", error=Failure("condition_failed", message)
    )


def _with_blobs(driver: Driver, fact: ev.CallEnded, data: bytes, files: Sequence[File]) -> ev.CallEnded:
    user = driver.state.start.caller.user
    _, attachments, blobs = split_input(files, user)
    if len(data) > driver.scheduler.limits.inline_result_bytes:
        blobs.append(Blob(user, digest := codec.digest(data), data))
        fact = replace(
            fact, result=_excerpt(codec.as_text(fact.result), digest, 0, _PREVIEW_CHARACTERS), blob=digest
        )
    for blob in blobs:
        driver.journal.stage(blobs=blob)
    return replace(fact, files=attachments)


def _mismatch(tool: Tool, value: Any) -> str:
    assert tool.output
    try:
        tool.output.check(value)
    except InvalidValue as error:
        if tool.enforce_output:
            raise
        return error.message
    return ""


def _is_untrusted(tool: Tool | None, source: ev.Source) -> bool:
    if tool and source == "reconcile" and isinstance(tool.hook, Lookup) and tool.hook.tool.untrusted:
        return True
    return tool is not None and tool.untrusted


def undo_arguments(tool: Tool | None, call: Call, result: Any) -> dict[str, Any] | None:
    """Worked out now and journalled, so that an undo needs neither the result nor today's code."""
    if tool is None:
        return None if call.effect == "read" or call.child else {DEFERRED: [call.arguments, result, call.key]}
    if not tool.compensation:
        return None
    try:
        return tool.compensation.arguments_for(call.arguments, result, call.key)
    except Exception as error:
        log.error("Step %s, a call to %s, will have no compensation: %s", call.step, tool.name, error)
        return None


def _cost(tool: Tool | None, source: ev.Source) -> float:
    return tool.cost if tool and source not in ("key", "fallback") else 0.0


def address(driver: Driver, tool: Tool, arguments: Any) -> str:
    """Where the last good result for this caller and these arguments is filed."""
    start = driver.state.start
    return codec.fingerprint(
        [start.agent, tool.full_name, start.caller, start.caller.user or start.session, arguments]
    )


async def recall(driver: Driver, earlier: Call | ev.CallEnded) -> ToolResult:
    """The whole result of an earlier call by the same user."""
    caller = driver.state.start.caller
    read = partial(driver.journal.store.blob, caller.tenant, caller.user)
    files = [File(await read(f.blob) if f.blob else b"", f.media_type, f.name, f.url) for f in earlier.files]
    return ToolResult(await whole(driver.journal.store, caller, earlier), files)


async def load(driver: Driver, blob: str) -> None:
    """For `RunState.whole`."""
    await driver.journal.commit()  # it may still be on its way to the store
    caller = driver.state.start.caller
    driver.state.loaded[blob] = codec.decode(
        await driver.journal.store.blob(caller.tenant, caller.user, blob)
    )


async def whole(store: Store, caller: Caller, call: Call | ev.CallEnded) -> Any:
    return codec.decode(await store.blob(caller.tenant, caller.user, call.blob)) if call.blob else call.result


def unusable(call: Call, tool: Tool | None, why: Failure, source: ev.Source) -> ev.CallEnded:
    # The model reads the message alone, so a result that broke its contract is quoted only in the hint.
    broke = why.code == "broken_contract"
    cause = "It breaks the tool's output contract." if broke else why.message
    hint = f"Correct the tool or its contract: {why.message}" if broke else why.hint
    if effect_of(call, tool) == "read":
        failure = Failure(why.code, f"The result of {call.tool} was invalid. {cause}", hint)
        return ev.CallEnded(call.step, "failed", error=failure, source=source)
    failure = Failure(
        why.code, f"It happened, but its result was invalid. {cause} Do not repeat the call.", hint
    )
    undo = undo_arguments(tool, call, None)
    return ev.CallEnded(
        call.step, "invalid", error=failure, source=source, cost=_cost(tool, source), undo=undo
    )


async def read_on(driver: Driver, call: Call) -> ev.CallEnded:
    digest, caller = call.arguments["id"], driver.state.start.caller
    if digest not in driver.state.blobs and digest not in driver.conversation.results:
        return ev.CallEnded(call.step, "failed", error=Failure("not_found", "No result here has that id."))
    await driver.journal.commit()  # the blob may still be on its way to the store
    data = await driver.journal.store.blob(caller.tenant, caller.user, digest)
    offset = int(call.arguments.get("offset", 0))
    return ev.CallEnded(
        call.step, "done", _excerpt(codec.as_text(codec.decode(data)), digest, offset, _PAGE_CHARACTERS)
    )


def _excerpt(text: str, digest: str, offset: int, length: int) -> str:
    end = offset + length
    if end >= len(text):
        return text[offset:] or "[The result ends before this offset.]"
    more = f'{READ_TOOL}(id="{digest}", offset={end})'
    return f"{text[offset:end]}\n[Cut at character {end} of {len(text)}. For more: {more}]"

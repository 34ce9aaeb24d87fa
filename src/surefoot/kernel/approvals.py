"""Whether a call waits for approval, and what a person's edit of its arguments makes of it."""

from __future__ import annotations

import time
from typing import Any

from surefoot.core import events as ev
from surefoot.core.errors import InvalidValue
from surefoot.core.policy import may_approve
from surefoot.core.state import Call, RunState
from surefoot.core.writes import EVERY_TOOL, guarded
from surefoot.kernel.items import new_item
from surefoot.tools.approval import rule_for
from surefoot.tools.tool import Tool


def why_forced(state: RunState, tool: Tool, untrusted: bool, key: str | None) -> str:
    """Why a write needs approval, whatever its tool's own rules say."""
    if tool.effect == "read" or tool.kind not in ("function", "undo"):
        return ""
    names = (*tool.known_as, tool.substitute) if tool.substitute else tool.known_as  # it does the same work
    if state.doubted and any(name in state.doubted for name in names):
        return f"An earlier call to {tool.name} is still in doubt, and this one may repeat it."
    written = guarded(state) if state.written or state.abandoned else None
    for name in (*names, EVERY_TOOL) if written else ():
        before = written and written.get(name)
        if before and (key is None or before.keys is None or key in before.keys):
            return f"This may repeat a write from another branch: {before.where}."
    return (
        "The run has read text from a third party, which may have asked for this write." if untrusted else ""
    )


def is_needed(call: Call, tool: Tool) -> bool:
    if call.approved or not (call.approval or tool.rules):
        return False
    return bool(call.approval or rule_for(tool.rules, tool.input, call.arguments))


def item_for(call: Call, tool: Tool, note: str = "") -> ev.ItemOpened:
    found = rule_for(tool.rules, tool.input, call.arguments)
    if found is None:
        return new_item("approval", " ".join(filter(None, [call.approval, note])), call.step)
    rule, trouble = found
    parts = [
        call.approval,
        rule.reason or ("" if call.approval else f"{tool.name} needs approval."),
        trouble,
        note,
    ]
    expires_at = rule.expires and time.time() + rule.expires
    return new_item(
        "approval", " ".join(filter(None, parts)), call.step, decider=rule.by, expires_at=expires_at
    )


def checked_edit(tool: Tool, arguments: Any) -> Any:
    """What a person wrote is not cleaned or repaired: it is sent as it is, or refused."""
    try:
        if type(arguments) is not dict:
            raise InvalidValue("they are not an object")
        tool.input.check(arguments)
        converted = tool.input.convert(arguments)
        if tool.key_of:
            tool.key_of(converted)
    except InvalidValue as error:
        message = f"The edited arguments do not fit {tool.name}: {error.message}."
        raise InvalidValue(message, hint="Give all of the arguments, corrected.") from None
    return arguments


def edited(state: RunState, call: Call, tool: Tool | None, arguments: Any, by: str | None) -> list[ev.Fact]:
    """Whoever decided may not have had the tool at hand, so it is here that an edit is really checked."""
    if arguments == call.arguments:
        return []
    if tool is None or call.key:  # an idempotency key that has been sent stands for the old arguments
        note = "Its arguments cannot be edited now."
        return [item_for(call, tool, note) if tool else new_item("blocked", note, call.step)]
    try:
        found = rule_for(tool.rules, tool.input, checked_edit(tool, arguments))
    except InvalidValue as error:
        return [item_for(call, tool, error.message)]
    stands = found is None or may_approve(found[0].by, by, state.start.caller.user)
    return [ev.CallEdited(call.step, arguments, stands)]

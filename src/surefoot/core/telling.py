"""What a model or a person is told of a call."""

from __future__ import annotations

import re
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.messages import IMAGES, Message, bare_type, is_text_type
from surefoot.core.state import Call

CUT_SHORT = "[The token limit cut this reply short.]"
NOTICE = "[Notice from the runtime]"


def result_message(call: Call) -> Message:
    if call.status == "done":
        if not (call.files or call.fallback_used or call.edited or call.source == "key"):
            return Message("tool", codec.as_text(call.result))
        # A kind of file that a provider refuses would break the session's every later request.
        seen = (f for f in call.files if bare_type(f.media_type) in IMAGES or is_text_type(f.media_type))
        return Message("tool", codec.as_text(_marked(call)), attachments=tuple(seen))
    if call.ended and call.error:
        # A write with an invalid result did happen: flagged as an error, it would be sent again.
        return Message("tool", call.error.message, is_error=call.status != "invalid")
    if call.child:
        return Message("tool", "The run was stopped during this call. Part of its work may be done.")
    if call.item and call.unknown:
        return Message(
            "tool",
            "The run was stopped during this call, so it may or may not have taken effect. "
            "Do not repeat it: a person will check.",
        )
    return Message("tool", "The run was stopped before this call could finish. It had no effect.")


def _marked(call: Call) -> Any:
    """A result that is not this call's own says so, or the model would pass it on as fresh and done."""
    if call.source == "key":
        note = "An earlier call already did this, so it was not done again."
        return {"already_done": True, "note": note, "result": call.result}
    if call.edited and not call.fallback_used:
        note = "A person changed the arguments before approving the call."
        return {"note": note, "arguments": call.arguments, "result": call.result}
    if not (used := call.fallback_used):
        return call.result
    origin = {
        "tool": f"{call.tool} was called instead.",
        "last_good": f"This is its result from {used.age:g} s ago.",
        "value": "This is a fixed stand-in, and not its result.",
    }
    note = f"The call failed and had no effect. {origin[used.stand_in]}"
    return {"fallback_used": True, "note": note, "cause": used.cause.message, "result": call.result}


def brief(value: Any, width: int = 200) -> str:
    text = " ".join(codec.as_text(value)[: 20 * width].split())
    return text if len(text) <= width else text[:width] + "…"


def is_chinese(text: str) -> bool:
    return bool(re.search("[\u4e00-\u9fff]", text))


def json_in(text: str) -> dict[str, Any]:
    """The object in a reply, which may have a fence or words around it."""
    if text.endswith(CUT_SHORT):
        raise InvalidValue("the token limit cut it short")
    bare = text[text.find("{") : text.rfind("}") + 1] or text
    blocks = (block.removeprefix("json").strip() for block in text.split("```")[1::2])
    fenced = [] if text.lstrip().startswith("{") else [block for block in blocks if block.startswith("{")]
    found = codec.parse(fenced[-1] if fenced else bare, exact=True)
    if not isinstance(found, dict):
        raise InvalidValue("it has no object")
    return found

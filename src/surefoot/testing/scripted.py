"""A model that says what it is told to."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from surefoot.core import codec
from surefoot.core.messages import Message, ToolCall
from surefoot.models.base import ModelError, ModelReply, ModelRequest
from surefoot.models.prices import Price

Step = str | ToolCall | Sequence[str | ToolCall] | ModelReply | Exception
"""An answer, a call, parallel calls with any text in a list, a whole reply, or an error."""


def call(name: str, /, **arguments: Any) -> ToolCall:
    return ToolCall(name, codec.encode(arguments).decode())


class ScriptedModel:
    """Follows a list of steps, or a function from the request to a step.

    A list is indexed by the number of replies in the run so far, so it survives a restart.
    """

    def __init__(
        self,
        script: Sequence[Step] | Callable[[ModelRequest], Step | Awaitable[Step]],
        name: str = "scripted",
    ) -> None:
        self.name = name
        self.price = Price(0, 0) if name == "scripted" else None
        self._script = [script] if isinstance(script, str) else script

    async def complete(self, request: ModelRequest) -> ModelReply:
        if callable(self._script):
            step = self._script(request)
            if type(step) is not ToolCall and inspect.isawaitable(step):
                step = await step
        elif request.turn < len(self._script):
            step = self._script[request.turn]
        else:
            message = f"The script has {len(self._script)} steps, and the run asked for another."
            raise ModelError("refused", message, hint="End the script with an answer.")
        reply = _reply(step)
        if request.watched and request.on_token and reply.message.text:
            for word in re.findall(r"\S+\s*|\s+", reply.message.text):
                request.on_token("token", word)
        return reply


def _reply(step: object) -> ModelReply:
    if isinstance(step, ToolCall):
        return ModelReply(Message("assistant", "", (step,)))
    if isinstance(step, ModelReply):
        return step
    if isinstance(step, Exception):
        raise step
    parts = step if isinstance(step, list | tuple) else [step]
    text = "".join(codec.as_text(part) for part in parts if not isinstance(part, ToolCall))
    return ModelReply(Message("assistant", text, tuple(part for part in parts if isinstance(part, ToolCall))))

"""Tools whose calls are waits: for a person, a time, or a signal from outside."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from surefoot.core.commands import WAIT_TOOL, Wait
from surefoot.core.errors import InvalidValue
from surefoot.core.policy import check_number
from surefoot.tools.builtin import takes
from surefoot.tools.contract import Contract
from surefoot.tools.tool import Tool

_LONGEST_SLEEP = 366 * 24 * 3600


class WaitTool(Tool):
    kind = "wait"

    def __init__(
        self, name: str, description: str, schema: dict[str, Any] | Contract, wait: Callable[[Any], Wait]
    ) -> None:
        super().__init__(name, description, schema, effect="read")
        self.wait = wait


def question(
    name: str = "ask_person",
    description: str = "Ask a person a question, and wait for the answer.",
    *,
    schema: dict[str, Any] | None = None,
    expires: float | None = None,
) -> Tool:
    """A tool that asks a person. The answer must fit `schema`, and come within `expires` seconds."""
    _check(schema, expires)
    choices = {"type": "array", "items": {"type": "string"}, "description": "If it is one of a few."}
    words = "The question, complete enough to be answered on its own."

    def wait(arguments: dict[str, Any]) -> Wait:
        answer = {"enum": arguments["choices"]} if arguments.get("choices") else schema
        return Wait("question", "", arguments["question"], answer, expires)

    return WaitTool(
        name, description, takes("question", words, **({} if schema else {"choices": choices})), wait
    )


def wait_for(signal: str, description: str = "", *, timeout: float | None = None) -> Tool:
    """A tool that waits for `Runtime.signal` with this name, and gives its data."""
    _check(None, timeout)
    nothing = {"type": "object", "additionalProperties": False}
    description = description or f"Wait until {signal} has happened."
    return WaitTool(
        f"wait_for_{signal}", description, nothing, lambda _: Wait("signal", signal, seconds=timeout)
    )


def _check(schema: dict[str, Any] | None, seconds: float | None) -> None:
    if schema is not None:
        Contract(schema)
    if seconds is not None:
        check_number("The time to wait", seconds)


def _checked(arguments: Any) -> Any:
    try:
        asked = msgspec.convert(arguments, Wait)
        _check(asked.schema, asked.seconds)
    except ValueError as error:
        raise InvalidValue(str(error)) from None
    if asked.kind == "timer" and asked.seconds is None and asked.until is None:
        raise InvalidValue("A timer needs seconds or until.")
    return arguments


ask_person = question()

escalate: Tool = WaitTool(
    "escalate",
    "Hand a matter that you cannot settle to a person, and wait for their instructions.",
    takes("summary", "What has happened, what you have tried, and what is needed."),
    lambda arguments: Wait("escalation", detail=arguments["summary"]),
)

sleep: Tool = WaitTool(
    "sleep",
    "Wait for some time, and then go on.",
    {
        "type": "object",
        "properties": {"seconds": {"type": "number", "minimum": 0, "maximum": _LONGEST_SLEEP}},
        "required": ["seconds"],
    },
    lambda arguments: Wait("timer", seconds=arguments["seconds"]),
)

any_wait = WaitTool(
    WAIT_TOOL, "", Contract({"type": "object"}, convert=_checked), lambda given: msgspec.convert(given, Wait)
)

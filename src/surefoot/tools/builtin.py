"""Tools that the kernel carries out itself, through the same pipeline as any other."""

from __future__ import annotations

from typing import Any

from surefoot.core.commands import PLAN_TOOL
from surefoot.core.messages import READ_TOOL
from surefoot.tools.arguments import with_defaults
from surefoot.tools.contract import Contract, boxed
from surefoot.tools.tool import Tool

MORE = "more_information"
_MORE = {
    "description": "Only once it has answered needs_information: what it asked for.",
}


def takes(required: str, description: str, **optional: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {required: {"type": "string", "description": description}, **optional},
        "required": [required],
        "additionalProperties": False,
    }


class AgentTool(Tool):
    """Starts a child run. The child's own tools are gated one by one, by its parent's caller.

    It takes the fields of the child's input, where that has any; else, or with `any_input`, one `input`.
    """

    kind = "agent"

    def __init__(self, agent: Any, name: str, description: str, any_input: bool, **options: Any) -> None:
        self.agent = agent
        typed: Contract | None = agent.definition.input or (Contract({}) if any_input else None)
        self._boxed = any_input or not (
            typed and typed.schema.get("type") == "object" and "properties" in typed.schema
        )
        if typed is None:
            schema = takes("input", "The whole request.")
        else:
            schema = boxed(typed.schema, "input") if self._boxed else typed.schema
        if not any_input and getattr(agent.definition.strategy, "may_need", False):
            schema = schema | {"properties": schema["properties"] | {MORE: _MORE}}
        super().__init__(name, description, Contract(schema, typed=bool(typed and typed.typed)), **options)

    def input_of(self, arguments: dict[str, Any]) -> Any:
        return arguments["input"] if self._boxed else {k: v for k, v in arguments.items() if k != MORE}

    def in_full(self, arguments: dict[str, Any]) -> Any:
        """A skill's fields are the same to a rule, however its caller passes them."""
        input = arguments.get("input") if self._boxed and "input" in arguments else arguments
        if not isinstance(input, dict):
            return arguments
        typed = self.agent.definition.input
        return with_defaults(typed.schema, input) if typed else input

    @property
    def gives(self) -> Contract | None:
        output = self.agent.definition.output
        return self.output or (output.contract if output else None)


class _Plan(Tool):
    kind = "plan"


class _Undo(Tool):
    kind = "undo"


class _ReadResult(Tool):
    kind = "blob"


class InnerTool(Tool):
    """A read of the runtime's own state, which `kernel.inner` carries out."""

    kind = "inner"

    def __init__(self, name: str, description: str = "", schema: dict[str, Any] | None = None) -> None:
        super().__init__(name, description, schema, effect="read")


search_tools = InnerTool(
    "surefoot:search_tools",
    "You see only some of your tools. Find others by what they do, and they are offered from then on.",
    takes("query", "What the tool should do."),
)

search_history = InnerTool(
    "surefoot:search_history",
    "Read earlier messages and results of this conversation that are no longer shown in full.",
    takes(
        "query",
        "An id, or words that they contain.",
        page={"type": "integer", "minimum": 1, "description": "To read the best match whole, page by page."},
    ),
)

adopt_plan: Tool = _Plan(PLAN_TOOL, effect="read")

undo: Tool = _Undo(
    "undo",
    "Reverse the changes that you last made for the user, latest first. It says what could not be reversed.",
    {"type": "object", "additionalProperties": False},
)

read_result: Tool = _ReadResult(
    READ_TOOL,
    "Read on in a tool result that was too large to show whole.",
    takes("id", "The id given where the result was cut.", offset={"type": "integer", "minimum": 0}),
    effect="read",
)

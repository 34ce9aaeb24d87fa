"""Tools that the kernel carries out itself, through the same pipeline as any other."""

from __future__ import annotations

from typing import Any

from surefoot.core.messages import READ_TOOL
from surefoot.tools.tool import Tool


def takes(required: str, description: str, **optional: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {required: {"type": "string", "description": description}, **optional},
        "required": [required],
        "additionalProperties": False,
    }


class AgentTool(Tool):
    """Starts a child run. The child's own tools are gated one by one, by its parent's caller."""

    kind = "agent"

    def __init__(self, agent: Any, name: str, description: str, any_input: bool, **options: Any) -> None:
        schema = (
            {"type": "object", "required": ["input"]} if any_input else takes("input", "The whole request.")
        )
        super().__init__(name, description, schema, **options)
        self.agent = agent


class _Undo(Tool):
    kind = "undo"


class _ReadResult(Tool):
    kind = "blob"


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

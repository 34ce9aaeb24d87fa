"""What a planner is told, and the form in which it is to reply."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from surefoot.core import codec
from surefoot.core.policy import Caller
from surefoot.kernel.definition import Definition
from surefoot.models.base import ToolSpec
from surefoot.tools.tool import Tool
from surefoot.tools.wiring import outline

_MOST_SPELT_OUT = 32
"""With more tools, the form only lists their names."""

_GUIDE = """\
You are planning. Do not answer the user, and call none of the tools: reply with one JSON object.

{"reason": "why this plan, in a sentence", "steps": [
  {"step_id": "a", "tool_name": "…", "parameters": {…}, "reason": "…"},
  {"step_id": "b", "tool_name": "…", "parameters": {"x": "${a.field}"}, "dependencies": ["a"]}],
 "confidence": 0.9}

- "${a.field}" or "${a.items[0].id}" stands for that part of step a's result, and "${a}" for all of it.
- Steps run at the same time, unless one refers to another or lists it in "dependencies".
- A step may have "constraints": "max_wait_ms", "retry_on_failure" (a count), "fallback_tool" (it gets the \
same parameters), "condition" (CEL that the result must meet, such as output.seats > 0) and "optional".
- "confidence" is the chance, from 0 to 1, that the plan does what the user wants.
- If no tool is needed, or the user must tell you more first, give no steps. Never make up a value."""


class Brief(NamedTuple):
    instructions: str
    form: ToolSpec


def brief(definition: Definition, caller: Caller, variant: str, only: tuple[str, ...] | None) -> Brief:
    key = ("brief", caller.roles, caller.grants, variant, only)
    found: Brief = definition.remembered(key, lambda: _brief(definition, caller, variant, only))
    return found


def _brief(definition: Definition, caller: Caller, variant: str, only: tuple[str, ...] | None) -> Brief:
    tools = [tool for tool in definition.own_tools if caller.may_use(tool.name, tool.permission)]
    tools = [tool for tool in tools if only is None or tool.name in only]
    chosen = definition.variants.get(variant)
    rules = [
        (f"When {rule.when}: " if rule.when else "") + rule.demand(", ".join(rule.governed))
        for rule in definition.rules
    ]
    parts = [
        definition.instructions,
        chosen.instructions if chosen else "",
        _GUIDE,
        "\n".join(["The tools:", *(codec.as_text(_entry(tool)) for tool in tools)]),
        "\n".join(["The rules:", *rules]) if rules else "",
    ]
    return Brief("\n\n".join(filter(None, parts)), ToolSpec("submit_plan", "Give the plan.", _form(tools)))


def _entry(tool: Tool) -> dict[str, Any]:
    entry = {
        "tool_name": tool.name,
        "description": tool.description[:1000],
        "effect": tool.effect,
        "parameters": outline(tool.input, 4000),
        "result": tool.gives and outline(tool.gives, 1500),
        "cost": tool.cost,
    }
    return {key: value for key, value in entry.items() if value}


def _form(tools: Sequence[Tool]) -> dict[str, Any]:
    """It steers a server that decodes by a schema. A value's type is left open, as it may be a reference."""
    if 0 < len(tools) <= _MOST_SPELT_OUT:
        step = {"anyOf": [_step([tool.name], _parameters(tool.input_schema)) for tool in tools]}
    else:
        step = _step([tool.name for tool in tools], {"type": "object"})
    steps = {"type": "array", "items": step} if tools else {"type": "array", "items": {}, "maxItems": 0}
    return _object({"reason": {"type": "string"}, "steps": steps, "confidence": {"type": "number"}}, 3)


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    if "properties" not in schema or schema.get("additionalProperties", False) is not False:
        return {"type": "object"}
    fields = {
        name: {"type": "string"} if isinstance(field, dict) and field.get("type") == "string" else {}
        for name, field in schema["properties"].items()
    }
    return _object(fields, 0) | {"required": [name for name in schema.get("required", ()) if name in fields]}


def _step(names: list[str], parameters: dict[str, Any]) -> dict[str, Any]:
    text = {"type": "string"}
    constraints = {
        "max_wait_ms": {"type": "integer"},
        "retry_on_failure": {"type": "integer"},
        "fallback_tool": text,
        "condition": text,
        "optional": {"type": "boolean"},
    }
    fields = {
        "step_id": text,
        "tool_name": {"type": "string", "enum": names},
        "parameters": parameters,
        "reason": text,
        "dependencies": {"type": "array", "items": text},
        "constraints": _object(constraints, 0),
    }
    return _object(fields, 3)


def _object(fields: dict[str, Any], required: int) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields)[:required],
        "additionalProperties": False,
    }

"""A plan as a model or a caller writes it."""

from __future__ import annotations

import difflib
import functools
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import InvalidValue, suggestion
from surefoot.core.plans import InvalidPlan, Step
from surefoot.core.policy import Terms
from surefoot.tools.contract import Contract

MOST_RETRIES = 10

_TEXT = {"type": ["string", "null"]}
_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": 200}
_CONSTRAINTS = {
    "max_wait_ms": {"type": ["number", "null"], "minimum": 1, "maximum": 1e12},
    "retry_on_failure": {"type": ["integer", "null"], "minimum": 0, "maximum": MOST_RETRIES},
    "fallback_tool": _TEXT,
    "condition": _TEXT,
    "optional": {"type": ["boolean", "null"]},
}
_STEP = {
    "step_id": _ID,
    "tool_name": {"type": "string"},
    "parameters": {"type": ["object", "null"]},
    "dependencies": {"type": ["array", "null"], "items": _ID},
    "constraints": {"type": ["object", "null"], "properties": _CONSTRAINTS},
    "reason": _TEXT,
    "description": _TEXT,
}
_FIELDS = ("plan_id", "steps", "confidence", "agent")
_MEANT = {"id": "step_id", "tool": "tool_name", "arguments": "parameters", "args": "parameters"}
_MEANT |= {"timeout": "max_wait_ms", "timeout_ms": "max_wait_ms", "retries": "retry_on_failure"}


@functools.cache
def _contract() -> Contract:
    step = {"type": "object", "properties": _STEP, "required": ["step_id", "tool_name"]}
    fields = {
        "plan_id": {**_ID, "type": ["string", "integer", "null"]},
        "confidence": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
        "agent": _TEXT,
        "steps": {"type": "array", "items": step},
    }
    return Contract({"type": "object", "properties": fields, "required": ["steps"]})


def read_steps(plan: Any, most: int) -> list[Step]:
    """With only the dependencies that they declare."""
    if isinstance(plan, dict) and isinstance(plan.get("steps"), list) and len(plan["steps"]) > most:
        raise InvalidPlan([f"It has {len(plan['steps']):,} steps, past Limits(plan_steps={most})."])
    contract = _contract()
    problems = [text for error in contract.errors(plan) for text in contract.describe(error)]
    if isinstance(plan, dict) and isinstance(plan.get("steps"), list):
        problems += [
            f"It has no field {name!r}. Did you mean {near[0]!r}?"
            for name in plan.keys() - _FIELDS
            if (near := difflib.get_close_matches(name, _FIELDS, n=1, cutoff=0.8))
        ]
        problems += [text for at, step in enumerate(plan["steps"]) for text in _strangers(at, step)]
    if problems:
        raise InvalidPlan(problems)
    return [_step(written) for written in plan["steps"]]


def _strangers(at: int, step: Any) -> list[str]:
    """A misspelt dependency or constraint must not pass as none."""
    parts = [(step, _STEP), (step.get("constraints"), _CONSTRAINTS)] if isinstance(step, dict) else []
    return [
        f"steps.{at} has no field {name!r}. {suggestion(_MEANT.get(name) or name, known, 'fields')}"
        for part, known in parts
        if isinstance(part, dict)
        for name in part
        if name not in known
    ]


def _step(written: dict[str, Any]) -> Step:
    given = written.get("constraints") or {}
    wait, retries = given.get("max_wait_ms"), given.get("retry_on_failure")
    terms = given and Terms(
        wait and wait / 1000,
        retries and int(retries),
        given.get("fallback_tool") or "",
        given.get("condition") or "",
    )
    return Step(
        str(written["step_id"]),
        written["tool_name"],
        written.get("parameters") or {},
        tuple(map(str, written.get("dependencies") or ())),
        written.get("reason") or written.get("description") or "",
        terms or None,
        bool(given.get("optional")),
    )


def as_plain(plan: Any, nesting: int) -> Any:
    try:
        return codec.plain(plan, nesting)
    except InvalidValue as error:
        raise InvalidPlan([error.message]) from None


def in_listed_order(edited: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    """A person who reorders steps means them to run in that order, and so one by one."""
    before, after = ([str(step["step_id"]) for step in plan["steps"]] for plan in (original, edited))
    common = {*before} & {*after}
    if [name for name in before if name in common] == [name for name in after if name in common]:
        return edited
    steps = [
        step | {"dependencies": list(dict.fromkeys([*(step.get("dependencies") or ()), after[at - 1]]))}
        if at
        else step
        for at, step in enumerate(edited["steps"])
    ]
    return edited | {"steps": steps}

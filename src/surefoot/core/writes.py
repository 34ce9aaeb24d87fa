"""Reasoning about writes that have happened."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from surefoot.core.events import Write, Written
from surefoot.core.state import Call, RunState

EVERY_TOOL = "*"

UNDO_KEY = "surefoot:undo"
"""Under this, a compensation holds the id of its write as a business key, so that it is made once."""

DEFERRED = "surefoot:deferred"
"""Where a write ended in a process that lacks its tool, its `undo` holds the result under this name."""

ByTool = dict[str, Written] | None


def made_by(state: RunState, call: Call, undo: dict[str, Any] | None) -> Write:
    undoes, instead_of = call.undoes.id if call.undoes else "", call.asked.tool if call.asked else ""
    lent = state.start.lent or {}
    agent = lent.get(call.tool) or lent.get(instead_of) or state.start.agent
    return Write(
        state.run_id, call.step, agent, call.tool, call.business_keys, undo, undoes, instead_of, call.member
    )


def kept(state: RunState) -> list[Write]:
    """Those that a branch from here has. A child whose call is open will be started afresh."""
    redone = {write.id for call in state.open for write in call.reported}
    return [write for write in state.writes if write.id not in redone]


def standing(writes: Sequence[Write]) -> list[Write]:
    """Those of a run's own that are not compensations, and have had none."""
    undone = {write.undoes for write in writes}
    return [write for write in writes if not (write.undoes or write.borrowed or write.id in undone)]


def by_tool(made: Iterable[Write]) -> ByTool:
    found: ByTool = None
    for write in made:
        keys = tuple(write.keys.values()) if write.keys else None
        tools = filter(None, (write.tool, write.instead_of))
        found = merged(dict.fromkeys(tools, Written(f"{write.tool}, step {write.id}", keys)), found)
    return found


def guarded(state: RunState) -> ByTool:
    """The tools that may not be called again without approval."""
    return merged(state.written, state.abandoned)


def merged(first: ByTool, second: ByTool) -> ByTool:
    if not (first and second):
        return first or second
    both = second | first
    for tool in first.keys() & second.keys():
        ours, theirs = first[tool].keys, second[tool].keys
        keys = None if ours is None or theirs is None else tuple(dict.fromkeys(ours + theirs))
        both[tool] = Written(first[tool].where, keys)
    return both

"""Reasoning about writes that have happened."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.core.events import Write, Written

EVERY_TOOL = "*"

ByTool = dict[str, Written] | None


def standing(writes: Sequence[Write]) -> list[Write]:
    """Those that are not compensations, and have had none."""
    undone = {write.undoes for write in writes}
    return [write for write in writes if not write.undoes and write.id not in undone]


def merged(first: ByTool, second: ByTool) -> ByTool:
    if not (first and second):
        return first or second
    both = second | first
    for tool in first.keys() & second.keys():
        ours, theirs = first[tool].keys, second[tool].keys
        keys = None if ours is None or theirs is None else tuple(dict.fromkeys(ours + theirs))
        both[tool] = Written(first[tool].where, keys)
    return both

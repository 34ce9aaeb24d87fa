"""Directed graphs, as each name's targets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def reversed_graph(edges: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    back: dict[str, list[str]] = {}
    for name, targets in edges.items():
        for target in targets:
            back.setdefault(target, []).append(name)
    return back


def reachable(starts: Sequence[str], edges: Mapping[str, Sequence[str]]) -> set[str]:
    """In one move or more."""
    found: set[str] = set()
    unseen = list(starts)
    while unseen:
        new = set(edges.get(unseen.pop(), ())) - found
        found |= new
        unseen += new
    return found

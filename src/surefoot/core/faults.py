"""Named points at which crash tests kill the process. See `surefoot.testing.kill_at`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, get_args

Point = Literal[
    "run.started",
    "run.claimed",
    "model.asked",
    "model.replied",
    "call.planned",
    "call.intent_appended",
    "call.intent_committed",
    "call.returned",
    "call.ended",
    "doubt.reconciled",
    "wait.ended",
    "undo.planned",
    "child.started",
    "signal.stored",
    "signal.applied",
    "run.releasing",
    "run.released",
    "store.committing",
    "store.committed",
]
POINTS: tuple[Point, ...] = get_args(Point)

observers: list[Callable[[Point], None]] = []


def reach(point: Point) -> None:
    for observer in observers:
        observer(point)

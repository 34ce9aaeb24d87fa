"""Each kind of fact has at most one rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from surefoot.core import events as ev
from surefoot.core.state import RunState

F = TypeVar("F", bound=ev.Fact)
Rule = Callable[[RunState, F], None]

RULES: dict[type[ev.Fact], Rule[Any]] = {}


def on(kind: type[F]) -> Callable[[Rule[F]], Rule[F]]:
    return lambda rule: RULES.setdefault(kind, rule)

"""A plan that has been checked, and how far a run has got with it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from surefoot.core.errors import InvalidValue
from surefoot.core.policy import Terms

_MOST_TOLD = 20


class InvalidPlan(InvalidValue):
    """No step of it has run."""

    code = "invalid_plan"

    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(problems)
        more = [f"… and {len(problems) - _MOST_TOLD} more."] if len(problems) > _MOST_TOLD else []
        lines = (f"- {problem}" for problem in (*problems[:_MOST_TOLD], *more))
        super().__init__("\n".join(["The plan is not valid:", *lines]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


class Step(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    tool: str
    arguments: Any
    """With their references."""
    needs: tuple[str, ...] = ()
    """Those that it declares, those that it refers to, and those that a rule puts first."""
    reason: str = ""
    terms: Terms | None = None
    optional: bool = False


class Progress(Struct, omit_defaults=True):
    """The fold keeps it, so that a step costs the same however many there are. Its keys are steps' ids."""

    origin: str
    """The call that adopted it."""
    steps: dict[str, Step]
    """With those that are done in earlier plans of the run."""
    order: list[str]
    done: set[str]
    ready: dict[str, None] = field(default_factory=dict)
    failed: dict[str, None] = field(default_factory=dict)
    waits: dict[str, int] = field(default_factory=dict)
    """For how many others."""
    dependents: dict[str, list[str]] = field(default_factory=dict)
    replans: int = 0
    """After failures, since the run was last resumed."""

    @classmethod
    def of(
        cls, origin: str, steps: Sequence[Step], kept: Sequence[str], earlier: Progress | None
    ) -> Progress:
        anew = {step.id for step in steps}.difference(kept)
        before = [earlier.steps[name] for name in earlier.done - anew] if earlier else []
        # What came of a result that is now replaced can be referred to, but is no longer the same step.
        known = {
            s.id: s if s.id in kept or anew.isdisjoint(s.needs) else replace(s, arguments=None)
            for s in before
        }
        progress = cls(origin, known | {s.id: s for s in steps}, [step.id for step in steps], set(known))
        progress.replans = earlier.replans + bool(earlier.failed) if earlier else 0
        for step in (step for step in steps if step.id in anew):
            pending = [name for name in step.needs if name in anew]
            progress.waits[step.id] = len(pending)
            for name in pending:
                progress.dependents.setdefault(name, []).append(step.id)
            if not pending:
                progress.ready[step.id] = None
        return progress

    def began(self, name: str) -> None:
        self.ready.pop(name, None)
        self.failed.pop(name, None)

    def put_back(self, name: str) -> None:
        self.ready[name] = None

    def ended(self, name: str, worked: bool) -> None:
        if worked:
            self.done.add(name)
        elif not self.steps[name].optional:
            self.failed[name] = None
            return
        for dependent in self.dependents.get(name, ()):
            self.waits[dependent] -= 1
            if not self.waits[dependent]:
                self.ready[dependent] = None

    def copy(self) -> Progress:
        return Progress(*map(copy.copy, astuple(self)))

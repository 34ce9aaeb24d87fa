"""Checking a plan whole, before any step runs."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from surefoot.core.conditions import compiled
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.core.plans import InvalidPlan, Progress, Step
from surefoot.core.policy import Caller, Terms
from surefoot.core.references import references
from surefoot.kernel.definition import Definition
from surefoot.kernel.plans.form import read_steps
from surefoot.kernel.plans.ordering import under_rules
from surefoot.kernel.rules import Rulebook
from surefoot.tools import wiring
from surefoot.tools.contract import Contract
from surefoot.tools.tool import Tool

_MOST_PROBLEMS = 50


class Checked(NamedTuple):
    steps: list[Step]
    kept: list[str]


def check(
    plan: Any,
    definition: Definition,
    caller: Caller | None,
    most: int,
    earlier: Progress | None = None,
    rules: Rulebook | None = None,
) -> Checked:
    """Raises `InvalidPlan` with every problem. With no caller, permissions are left until there is one."""
    given = read_steps(plan, most)
    done = {name: earlier.steps[name] for name in earlier.done} if earlier else {}
    checker = Checker(definition, caller, done | {step.id: step for step in given})
    counts = Counter(step.id for step in given)
    problems = [f"{count} steps have the id {name!r}." for name, count in counts.items() if count > 1]
    steps = [checker.checked(step, problems) for step in given if len(problems) < _MOST_PROBLEMS]
    try:
        order = list(graphlib.TopologicalSorter({step.id: step.needs for step in steps}).static_order())
    except graphlib.CycleError as cycle:
        problems.append(
            f"These steps form a cycle, each needing the next: {' → '.join(cycle.args[1][::-1])}."
        )
    if problems:
        raise InvalidPlan(problems)
    by_id = {step.id: step for step in steps}
    kept = _kept(definition, by_id, order, done) if done else []
    steps = list(by_id.values())
    return Checked(under_rules(steps, kept, definition, rules) if rules else steps, kept)


def _kept(
    definition: Definition, steps: dict[str, Step], order: list[str], done: dict[str, Step]
) -> list[str]:
    """Those that are done already: the same call, from the same results. It gives the others their needs."""
    kept: dict[str, None] = {}
    for step in (steps[name] for name in order if name in steps):
        # What follows a kept step still follows all that the step does.
        inherited = (name for need in step.needs if need in kept for name in steps[need].needs)
        step = steps[step.id] = replace(step, needs=tuple(dict.fromkeys([*step.needs, *inherited])))
        tool, before = definition.tools[step.tool], done.get(step.id)
        if (
            not before
            or before.tool not in (tool.name, tool.substitute)
            or _content(before) != _content(step)
        ):
            continue
        # A read after a new step may see something new. A write must not be made again for that.
        sources = step.needs if tool.effect == "read" else [r.path[0] for r in references(step.arguments)]
        if all(source in kept or source not in steps for source in sources):
            kept[step.id] = None
    return list(kept)


def _content(step: Step) -> tuple[Any, str]:
    return step.arguments, step.terms.condition if step.terms else ""


class Checker:
    def __init__(self, definition: Definition, caller: Caller | None, steps: dict[str, Step]) -> None:
        self._definition, self._caller, self._steps = definition, caller, steps

    def checked(self, step: Step, problems: list[str]) -> Step:
        """The step with its tools' own names, and all that it needs."""
        found = list(references(step.arguments))
        wrong = [
            f"It depends on {name!r}, which is no step. {suggestion(name, self._steps, 'steps')}"
            for name in [name for name in step.needs if name not in self._steps][:5]
        ]
        terms, name = step.terms, step.tool
        try:
            tool = self._tool(step.tool)
            name = tool.name
            wrong += wiring.literal_problems(tool, step.arguments, found)
            wrong += wiring.reference_problems(found, self.sources, tool)
            other = self._tool(terms.fallback) if terms and terms.fallback else None
            if terms:
                check_terms(terms, tool, other)
            if terms and other:
                terms = replace(terms, fallback=other.name)
                wrong += () if wrong else self._fallback_problems(step, other)
        except (InvalidValue, ConfigError) as error:
            wrong.append(f"{error.message} {error.hint}".strip())
        problems += (f"Step {step.id!r}: {problem}" for problem in wrong)
        referred = (reference.path[0] for reference in found if reference.path[0] in self._steps)
        return replace(step, tool=name, terms=terms, needs=tuple(dict.fromkeys([*step.needs, *referred])))

    def _fallback_problems(self, step: Step, other: Tool) -> Iterator[str]:
        found = list(references(step.arguments))
        misfits = [
            *wiring.literal_problems(other, step.arguments, found),
            *wiring.reference_problems(found, self.sources, other),
        ]
        yield from (f"its fallback {other.name} gets the same parameters: {misfit}" for misfit in misfits)

    def _tool(self, name: str) -> Tool:
        tool, caller = self._definition.own(name), self._caller
        if tool is None:
            usable = (
                t for t in self._definition.own_tools if not caller or caller.may_use(t.name, t.permission)
            )
            raise InvalidValue(
                f"There is no tool {name!r}.", hint=suggestion(name, (t.name for t in usable), "tools")
            )
        if caller and not caller.may_use(tool.name, tool.permission):
            raise InvalidValue(f"This user is not permitted to use {tool.name}.")
        return tool

    def sources(self, name: str) -> Sequence[Contract | None]:
        if step := self._steps.get(name):
            names = (step.tool, step.terms.fallback) if step.terms and step.terms.fallback else (step.tool,)
            return [tool.gives for tool in map(self._definition.own, names) if tool]
        if name == "input" and self._definition.input:
            return [self._definition.input]
        advice = suggestion(name, self._steps, "steps")
        raise InvalidValue(f"{name!r} is no step. {advice} For the text itself, write $${{…}}.")


def check_terms(terms: Terms, tool: Tool, fallback: Tool | None) -> None:
    if fallback and (fallback is tool or fallback.kind != "function"):
        raise InvalidValue(
            f"{fallback.name} cannot be its fallback.", hint="Name another tool, and no agent."
        )
    if tool.kind != "function" and (terms.timeout or terms.retries or terms.fallback):
        raise InvalidValue(
            f"{tool.name} is an agent or a wait, so it takes no wait time, retries or fallback.",
            hint="Take those out.",
        )
    if terms.condition:
        condition = compiled(terms.condition)
        condition.check_names(["output"])
        for path in condition.sure_paths:
            if path[0] == "output":
                wiring.check_path(tool.gives, path)

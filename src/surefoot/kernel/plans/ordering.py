"""Business rules as they bear on a whole plan. Each call is still held against them when its time comes."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from surefoot.core.graphs import reachable, reversed_graph
from surefoot.core.plans import InvalidPlan, Step
from surefoot.core.references import references
from surefoot.core.rules import Rule, spelling
from surefoot.kernel.definition import Definition
from surefoot.kernel.rules import Rulebook


def under_rules(steps: list[Step], kept: Sequence[str], definition: Definition, book: Rulebook) -> list[Step]:
    """Put the steps that a rule requires or reads before those that it governs, or raise."""
    todo = {step.id: step for step in steps if step.id not in kept}
    dependents = reversed_graph({step.id: step.needs for step in todo.values()})
    problems = []
    place = {name: number for number, name in enumerate(todo)}
    for rule in dict.fromkeys((*book.rules, *definition.rules_below)):
        sources = [step for step in todo.values() if definition.reaches(step.tool) & {*rule.watched}]
        providers = {step.id for step in sources if rule.require in definition.reaches(step.tool)}
        own = rule in book.rules
        if own and not rule.governed and not providers and book.surely_breaks(rule, None):
            problems.append(f"{rule.demand()} Add a step for it.")
        governed = {name for name, step in todo.items() if definition.reaches(step.tool) & {*rule.governed}}
        for step in [todo[name] for name in sorted(governed, key=place.__getitem__)]:
            later = {step.id} | reachable([step.id], dependents)
            later |= {
                name for name in governed if place[name] > place[step.id]
            }  # those go in the plan's order
            first = [other.id for other in sources if other.id not in later and _may_match(rule, other, step)]
            tool = definition.tools[step.tool]
            if (
                own
                and tool.is_among(rule.governed)
                and providers.isdisjoint(first)
                and book.surely_breaks(rule, tool.in_full(step.arguments))
            ):
                problems.append(f"Step {step.id!r}: {rule.demand(step.tool)}")
            todo[step.id] = replace(step, needs=tuple(dict.fromkeys([*step.needs, *first])))
            for name in first:
                dependents.setdefault(name, []).append(step.id)
    if problems:
        raise InvalidPlan(problems)
    return [todo.get(step.id, step) for step in steps]


def _may_match(rule: Rule, first: Step, second: Step) -> bool:
    pairs = ((first.arguments.get(name), second.arguments.get(name)) for name in rule.same)
    return all(
        None in (one, other) or spelling(one, True) == spelling(other, True) or any(references([one, other]))
        for one, other in pairs
    )

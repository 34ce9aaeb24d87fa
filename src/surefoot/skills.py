"""A fixed plan as an agent, and so as a skill of other agents."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from surefoot.agent import Agent
from surefoot.core.errors import ConfigError
from surefoot.core.plans import InvalidPlan
from surefoot.core.references import references
from surefoot.kernel.limits import DEFAULT_LIMITS
from surefoot.kernel.plans.check import Checker, check
from surefoot.kernel.plans.form import as_plain
from surefoot.strategies.plan import FollowPlan
from surefoot.tools import wiring
from surefoot.tools.tool import naming


def fixed_plan(name: str, plan: Mapping[str, Any], *, output: Any = UNSET, **options: Any) -> Agent:
    """Its steps and `output` may refer to `${input.…}`. It takes `Agent`'s settings, and is checked now."""
    plan, output = as_plain([plan, None if output is UNSET else output], DEFAULT_LIMITS.nesting)
    reads = [found.path for found in references([plan, output])]
    input_type = options.pop("input_type", None) or wiring.implied_input(reads)
    if input_type is None and ("input",) in (path[:1] for path in reads):
        input_type = {}
    strategy = FollowPlan(plan, UNSET if output is None else output)
    agent = Agent(name, model=None, strategy=strategy, input_type=input_type, **options)
    with naming(f"Plan {name!r}"):
        try:
            steps = check(plan, agent.definition, None, DEFAULT_LIMITS.plan_steps).steps
            sources = Checker(agent.definition, None, {step.id: step for step in steps}).sources
            if problems := list(wiring.reference_problems(list(references(output)), sources, None)):
                raise InvalidPlan([f"Its output: {problem}" for problem in problems])
        except InvalidPlan as error:
            raise ConfigError(error.message, hint="Correct it.") from None
    return agent

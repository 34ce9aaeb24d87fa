"""Requests to carry out a plan that a caller gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from surefoot.core.errors import ConfigError
from surefoot.core.plans import InvalidPlan, Step
from surefoot.kernel.definition import Definition
from surefoot.kernel.modes import in_mode
from surefoot.kernel.plans.check import check
from surefoot.kernel.plans.form import as_plain, read_steps
from surefoot.kernel.rules import Rulebook
from surefoot.kernel.scheduler import Scheduler, check_same
from surefoot.request import Request, RunOptions, new_request
from surefoot.tools import Tool


async def execution(
    scheduler: Scheduler, agents: Sequence[Definition], plan: Any, options: RunOptions
) -> Request | str:
    """The request; or the id of the run that has the plan's id, where the plan could not be run now."""
    if not agents:
        raise ConfigError("A plan needs tools, and there is no agent.", hint="Write Runtime(…, agents=[…]).")
    limits = scheduler.limits
    plan = as_plain(plan, limits.nesting)
    host, lent, problems = _hosts(agents, read_steps(plan, limits.plan_steps))
    definition = in_mode(scheduler.definitions, host, "execute", lent)
    request = new_request(definition, plan, options, limits, mode="execute", lent=lent or None)
    if plan.get("plan_id") is not None:
        run = replace(request.run, key=f"plan_id:{plan['plan_id']}")
        request = request._replace(run=run, store_first=True)
    # In a session, what the rules need may be known already; the run will see.
    rules = Rulebook(request.state, definition, ()) if definition.rules and not request.run.session else None
    try:
        check(plan, definition, request.state.start.caller, limits.plan_steps, None, rules)
    except InvalidPlan as error:
        problems += error.problems
    if not problems:
        return request
    if first := request.run.key and await scheduler.store.keyed(request.key[0], request.run.key):
        check_same(request.run, first)
        return first.run_id
    raise InvalidPlan(problems)


def _hosts(
    agents: Sequence[Definition], steps: Sequence[Step]
) -> tuple[Definition, dict[str, str], list[str]]:
    """The agent that has most of its tools, and which agent lends each of the others."""
    fallbacks = (step.terms.fallback for step in steps if step.terms and step.terms.fallback)
    names = dict.fromkeys([*(step.tool for step in steps), *fallbacks])
    host = max(agents, key=lambda agent: sum(agent.own(name) is not None for name in names))
    lent, problems = {}, []
    for name in names if len(agents) > 1 else ():
        owners = [(agent, tool) for agent in agents if (tool := agent.own(name))]
        if any(_essence(tool) != _essence(owners[0][1]) for _, tool in owners):
            listed = " and ".join(agent.name for agent, _ in owners)
            problems.append(f"{listed} have different tools named {name!r}. Say which is meant, with agent=.")
        elif owners and not host.own(name):
            lent[owners[0][1].name] = owners[0][0].name
    return host, lent, problems


def _essence(tool: Tool) -> tuple[Any, ...]:
    """One function may have been made into a tool twice."""
    does = tool.run if tool.kind == "function" else getattr(tool, "agent", tool)
    return does, tool.effect, tool.approval, tool.permission, tool.key, tool.untrusted

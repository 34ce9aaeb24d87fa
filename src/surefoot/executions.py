"""Requests to carry out a plan that a caller gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from surefoot.core.errors import ConfigError
from surefoot.core.plans import InvalidPlan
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
    steps = read_steps(plan, limits.plan_steps)
    fallbacks = (step.terms.fallback for step in steps if step.terms and step.terms.fallback)
    names = list(dict.fromkeys([*(step.tool for step in steps), *fallbacks]))
    host, lent, problems = _hosts(agents, names)
    ruled_by = tuple(a.name for a in agents if a.rules and a is not host and any(map(a.own, names)))
    definition = in_mode(scheduler.definitions, host, "execute", lent, ruled_by)
    request = new_request(
        definition, plan, options, limits, mode="execute", lent=lent or None, ruled_by=ruled_by
    )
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
    agents: Sequence[Definition], names: Sequence[str]
) -> tuple[Definition, dict[str, str], list[str]]:
    """The agent that has most of its tools, and which agent lends each of the others."""
    host = max(
        agents, key=lambda agent: (sum(agent.own(name) is not None for name in names), _threshold(agent))
    )
    lent, problems = {}, []
    for name in names if len(agents) > 1 else ():
        owners = [(agent, tool) for agent in agents if (tool := agent.own(name))]
        if any(_essence(*owner) != _essence(*owners[0]) for owner in owners):
            listed = " and ".join(agent.name for agent, _ in owners)
            problems.append(f"{listed} have different tools named {name!r}. Say which is meant, with agent=.")
        elif owners and not host.own(name):
            lent[owners[0][1].name] = owners[0][0].name
    return host, lent, problems


def _threshold(agent: Definition) -> float:
    return (agent.planner and agent.planner.min_confidence) or 0


def _essence(agent: Definition, tool: Tool) -> tuple[Any, ...]:
    """One function may have been made into a tool twice."""
    does = tool.run if tool.kind == "function" else getattr(tool, "agent", tool)
    deps = id(agent.deps) if tool.kind == "function" and tool.handler.context else None
    return does, deps, tool.effect, tool.approval, tool.permission, tool.key, tool.untrusted

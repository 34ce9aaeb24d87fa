"""Runs that only write a plan, or only carry one out, with an agent's tools but not its strategy."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from surefoot.core.events import RunStarted
from surefoot.kernel.definition import Definition
from surefoot.strategies.plan import FollowPlan
from surefoot.strategies.planner import PlanAndExecute


def definition_for(definitions: Mapping[str, Definition], start: RunStarted) -> Definition:
    host = definitions[start.agent].latest
    return in_mode(definitions, host, start.mode, start.lent, start.ruled_by) if start.mode else host


def in_mode(
    definitions: Mapping[str, Definition],
    host: Definition,
    mode: str,
    lent: Mapping[str, str] | None,
    ruled_by: Sequence[str] = (),
) -> Definition:
    lenders = {
        name: definitions[agent].latest for name, agent in (lent or {}).items() if agent in definitions
    }
    tools = [tool for name, lender in lenders.items() if (tool := lender.own(name))]
    others = (definitions[agent].latest for agent in ruled_by if agent in definitions)
    rules = dict.fromkeys([*host.rules, *(rule for agent in others for rule in agent.rules if rule.governed)])

    def derive() -> Definition:
        planner = host.planner or PlanAndExecute()
        return dataclasses.replace(
            host,
            own_tools=[*(tool for tool in host.own_tools if tool.name not in lenders), *tools],
            strategy=planner if mode == "plan" else FollowPlan(min_confidence=planner.min_confidence),
            output=None,
            input=host.input if mode == "plan" else None,
            rules=list(rules),
        )

    derived: Definition = host.remembered((mode, *tools, *rules), derive)
    return derived

"""The entries under `machines`, `plans` and `rules`, and an agent's `planner`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET

from surefoot.agent import Agent, as_tools
from surefoot.config.registry import Registry
from surefoot.config.settings import contract, listed
from surefoot.config.shape import Place, Section
from surefoot.core import codec
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import Budget
from surefoot.core.rules import Rule
from surefoot.documents import Document, read_document
from surefoot.kernel.definition import Definition
from surefoot.kernel.rule_checks import check_rules
from surefoot.machines import Find, build_machine
from surefoot.skills import fixed_plan
from surefoot.strategies import PlanAndExecute, Variant
from surefoot.tools import Tool

_AS_WRITTEN = ("description", "holding_reply", "undo_on_failure")


class _Given(Document):
    """A dict in place of a file."""

    def __init__(self, value: Mapping[str, Any]) -> None:
        self.name, self.value = str(value.get("name", "machine")), codec.plain(value)

    def place(self, path: Sequence[str | int]) -> str:
        return ".".join(map(str, (self.name, *path)))


def machine(
    source: str | os.PathLike[str] | Mapping[str, Any], *, tools: Iterable[Any] = (), **options: Any
) -> Agent:
    """A state machine from a YAML file or a dict, as an agent. It takes `Agent`'s settings."""
    if (
        not isinstance(source, str | os.PathLike | Mapping)
        or not isinstance(tools, Iterable)
        or "model" in options
    ):
        raise ConfigError(
            "That is no machine.", hint='Write machine("file.yaml", tools=[…]). It has no model.'
        )
    document = _Given(source) if isinstance(source, Mapping) else read_document(source, plain_integers=True)
    section = Section(document, ("machines", "machine"))
    written = section.read()
    known = {
        member.name: member
        for entry in tools
        for member in ([entry] if isinstance(entry, Agent) else as_tools(entry))
    }

    def find(name: str) -> Tool | Agent:
        if name not in known:
            raise ConfigError(f"There is no tool or agent {name!r}.", hint=suggestion(name, known, "tools"))
        return known[name]

    name = options.pop("name", None) or written.get("name") or Path(document.name).stem
    with section.at():
        settings = {**settings_of(written, {}), "tools": known.values() if options.get("rules") else ()}
        return machine_of(name, written, find, section, (), {**settings, **options})


def machine_of(
    name: str, written: Mapping[str, Any], find: Find, section: Section, at: Place, options: dict[str, Any]
) -> Agent:
    return build_machine(name, written, find, lambda n: section.document.place((*at, "states", n)), **options)


def plan_of(name: str, written: Mapping[str, Any], find: Find, options: dict[str, Any]) -> Agent:
    steps, tools = codec.plain(written["steps"]), {}
    for step in steps:
        for holder, key in ((step, "tool_name"), (step.get("constraints", {}), "fallback_tool")):
            if key in holder:
                found = find(holder[key])
                holder[key], tools[found.name] = found.name, found
    return fixed_plan(
        name, {"steps": steps}, output=written.get("output", UNSET), tools=tools.values(), **options
    )


def settings_of(written: Mapping[str, Any], contracts: Mapping[str, Any]) -> dict[str, Any]:
    """Those that agents, machines and plans share."""
    return {
        **{key: written[key] for key in _AS_WRITTEN if key in written},
        "budget": Budget(**written.get("budget", {})),
        "input_type": contract(written.get("input_schema"), contracts),
        "output_type": contract(written.get("output_contract"), contracts),
    }


def planner_of(written: Any, model: Callable[[Any], Any]) -> PlanAndExecute:
    settings = dict(written) if isinstance(written, dict) else {}
    variants = [
        Variant(name, **{**entry, "model": model(entry["model"]) if "model" in entry else None})
        for name, entry in settings.pop("variants", {}).items()
    ]
    return PlanAndExecute(variants=variants, **settings)


def under_rules(
    config: Mapping[str, Any], agents: Mapping[str, Agent], registry: Registry, section: Section
) -> dict[str, Definition]:
    """A rule binds the agents that it names; or else each that has a tool which it governs."""
    bound: dict[str, list[Rule]] = {name: [] for name in agents}
    for id, written in config.get("rules", {}).items():
        with section.at("rules", id):
            settings = dict(written)
            named = settings.pop("agents", None)
            for key in settings.keys() & {"require", "before", "forbid"}:
                names = [found for name in listed(settings[key]) for found in _tools(name, agents, registry)]
                if not names or (key == "require" and len(names) > 1):
                    raise ConfigError(f"`{key}` names {len(names)} tools.", hint="Name one.")
                settings[key] = names[0] if key == "require" else names
            if named == []:
                raise ConfigError("It binds no agent.", hint="Name some, or leave `agents` out.")
            rule = Rule(id, **settings)
            rule.check()
            for name in _bound_by(rule, [named] if isinstance(named, str) else named, agents):
                check_rules(agents[name].definition, [rule], shared=True)
                bound[name].append(rule)
    with section.at("rules"):
        return {name: agents[name].under(rules) for name, rules in bound.items()}


def _tools(name: str, agents: Mapping[str, Agent], registry: Registry) -> list[str]:
    if name not in registry.entries and any(
        name in agent.definition.all_reached for agent in agents.values()
    ):
        return [name]
    return [tool.name for tool in registry.select(name, agents)] or [name]


def _bound_by(rule: Rule, named: list[str] | None, agents: Mapping[str, Agent]) -> list[str]:
    for name in named or ():
        if name not in agents:
            raise ConfigError(f"There is no agent {name!r}.", hint=suggestion(name, agents, "agents"))
    reach = {name: agents[name].definition.all_reached for name in named or agents}
    everything = {tool for tools in reach.values() for tool in tools}
    for tool in (*rule.governed, *rule.watched):
        if tool not in everything:
            message = f"No agent that it binds has a tool {tool!r}."
            raise ConfigError(message, hint=suggestion(tool, everything, "tools"))
    return [name for name, tools in reach.items() if named or tools & {*(rule.governed or [rule.require])}]

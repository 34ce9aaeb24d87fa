"""The entries under `agents`, as agents."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from surefoot import models
from surefoot.agent import Agent
from surefoot.config import modules
from surefoot.config.registry import Registry
from surefoot.config.settings import contract, listed
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import Budget
from surefoot.models.resolve import split_name
from surefoot.schedules import Schedule
from surefoot.strategies import ReAct
from surefoot.tools import Tool, ask_person, escalate, sleep, undo

_AS_WRITTEN = (
    "instructions",
    "description",
    "output_retries",
    "require_reason",
    "holding_reply",
    "undo_on_failure",
)
_BUILT_IN = {tool.name: tool for tool in (ask_person, escalate, sleep, undo)}


def build_agents(config: Mapping[str, Any], registry: Registry, section: Section) -> dict[str, Agent]:
    written: dict[str, dict[str, Any]] = config.get("agents", {})
    agents: dict[str, Agent] = {}

    def members(name: str, above: tuple[str, ...]) -> list[Tool | Agent]:
        if name in written and not (name in registry or name in registry.entries):
            if name in above:
                message = f"Agents are each other's tools: {' → '.join([*above, name])}."
                raise ConfigError(message, hint="Take one out.")
            return [agent(name, above)]
        if name in _BUILT_IN and name not in registry:
            return [_BUILT_IN[name]]
        return [*registry.select(name, [*written, *_BUILT_IN])]

    def agent(name: str, above: tuple[str, ...]) -> Agent:
        if name not in agents and "python" in written[name]:
            with section.at("agents", name):
                agents[name] = _imported(name, written[name], section)
        if name not in agents:
            tools: list[Tool | Agent] = []
            for index, member in enumerate(listed(written[name].get("tools", []))):
                with section.at("agents", name, "tools", index):
                    tools += members(member, (*above, name))
            with section.at("agents", name):
                keywords = _keywords(written[name], config.get("contracts", {}), section)
                agents[name] = Agent(name, tools=dict.fromkeys(tools), **keywords)
            agents[name].source = section.document.name
        return agents[name]

    return {name: agent(name, ()) for name in written}


def build_schedules(
    config: Mapping[str, Any], agents: Mapping[str, Agent], section: Section
) -> list[Schedule]:
    schedules = []
    for name, written in config.get("schedules", {}).items():
        with section.at("schedules", name):
            if written["agent"] not in agents:
                hint = suggestion(written["agent"], agents, "agents")
                raise ConfigError(f"There is no agent {written['agent']!r}.", hint=hint)
            schedules.append(Schedule(name, **written))
    return schedules


def _imported(name: str, written: dict[str, Any], section: Section) -> Agent:
    agent = modules.resolve(written["python"], section.folder)
    if not (isinstance(agent, Agent) and agent.name == name and len(written) == 1):
        hint = "Give `python` alone, and give the entry the name that the agent or workflow has."
        raise ConfigError(f"The entry does not match {agent!r}.", hint=hint)
    return agent


def _keywords(written: dict[str, Any], contracts: Mapping[str, Any], section: Section) -> dict[str, Any]:
    if "model" not in written:
        raise ConfigError("The agent needs 'model'.", hint='Write model: "openai:gpt-4o".')
    if written.keys() >= {"breakpoints", "strategy"}:
        raise ConfigError("breakpoints belong to the default strategy.", hint="Set them on your own.")
    keywords = {key: written[key] for key in _AS_WRITTEN if key in written}
    for key in written.keys() & {"strategy", "deps", "hooks"}:
        keywords[key] = modules.resolve(written[key], section.folder)
    return {
        "strategy": ReAct(breakpoints=written.get("breakpoints")),
        **keywords,
        "model": _model(written["model"], section),
        "budget": Budget(**written.get("budget", {})),
        "output_type": contract(written.get("output_contract"), contracts),
    }


def _model(written: Any, section: Section) -> Any:
    if isinstance(written, list):
        return [_model(entry, section) for entry in written]
    if isinstance(written, str):
        return written
    if list(written) == ["python"]:
        return modules.resolve(written["python"], section.folder)
    settings = dict(written)
    if "name" not in settings or "python" in settings:
        raise ConfigError("The model needs a name, or python alone.", hint='Write name: "openai:gpt-4o".')
    whole = settings.pop("name")
    provider, name = split_name(whole)
    if "price" in settings:
        settings["price"] = models.Price(**settings["price"])
    clients: dict[str, Any] = {"openai": models.OpenAIChat, "anthropic": models.Anthropic}
    try:
        return (
            clients[provider](name, **settings) if provider in clients else models.Bridge(whole, **settings)
        )
    except TypeError as error:
        raise ConfigError(f"{provider} models do not take that: {error}.", hint="Take it out.") from None

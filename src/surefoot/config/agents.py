"""The entries under `agents`, as agents."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from surefoot import models
from surefoot.agent import Agent
from surefoot.config import logic, modules
from surefoot.config.registry import Registry
from surefoot.config.settings import listed
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError, suggestion
from surefoot.memory import Context, Memory, Selection
from surefoot.models.resolve import split_name
from surefoot.schedules import Schedule
from surefoot.strategies import ReAct
from surefoot.tools import Tool, ask_person, escalate, sleep, undo

_AS_WRITTEN = ("instructions", "output_retries", "require_reason")
_BUILT_IN = {tool.name: tool for tool in (ask_person, escalate, sleep, undo)}


_KINDS = ("agents", "machines", "plans")


def build_agents(
    config: Mapping[str, Any], registry: Registry, section: Section, read: Callable[..., Section]
) -> dict[str, Agent]:
    """With its machines and plans. `read` opens a file that it names."""
    builder = _Builder(config, registry, section, read)
    return {name: builder.agent(name, ()) for name in builder.kinds}


class _Builder:
    def __init__(
        self, config: Mapping[str, Any], registry: Registry, section: Section, read: Callable[..., Section]
    ) -> None:
        self._config, self._registry, self._section, self._read = config, registry, section, read
        self._contracts = config.get("contracts", {})
        self._built: dict[str, Agent] = {}
        self.kinds: dict[str, str] = {}
        for kind in _KINDS:
            for name in config.get(kind, ()):
                with section.at(kind, name):
                    if self.kinds.setdefault(name, kind) != kind:
                        raise ConfigError(f"{name!r} is under {self.kinds[name]} too.", hint="Rename one.")
                    if kind != "agents" and (name in registry or name in registry.entries):
                        raise ConfigError(f"A tool is named {name!r} too.", hint="Rename one.")

    def agent(self, name: str, above: tuple[str, ...]) -> Agent:
        if name not in self._built:
            kind = self.kinds[name]
            written, above = self._config[kind][name], (*above, name)
            with self._section.at(kind, name):
                if kind == "agents" and "python" in written:
                    return self._built.setdefault(name, _imported(name, written, self._section))
                build = (
                    self._model_agent
                    if kind == "agents"
                    else self._machine
                    if kind == "machines"
                    else self._plan
                )
                self._built[name] = build(name, written, above)
            self._built[name].source = self._section.document.name
        return self._built[name]

    def _model_agent(self, name: str, written: dict[str, Any], above: tuple[str, ...]) -> Agent:
        tools: list[Tool | Agent] = []
        for index, member in enumerate(listed(written.get("tools", []))):
            with self._section.at("agents", name, "tools", index):
                tools += self._members(member, above)
        return Agent(name, tools=dict.fromkeys(tools), **_keywords(written, self._contracts, self._section))

    def _machine(self, name: str, written: Any, above: tuple[str, ...]) -> Agent:
        section = self._section
        at: tuple[str, ...] = ("machines", name)
        if isinstance(written, str):
            section, at = self._read(section.path(written), *at), ()
            written = section.read()
        options = logic.settings_of(written, self._contracts)
        return logic.machine_of(name, written, partial(self._one, above), section, at, options)

    def _plan(self, name: str, written: dict[str, Any], above: tuple[str, ...]) -> Agent:
        options = logic.settings_of(written, self._contracts)
        return logic.plan_of(name, written, partial(self._one, above), options)

    def _one(self, above: tuple[str, ...], name: str) -> Tool | Agent:
        found = self._members(name, above)
        if len(found) != 1:
            raise ConfigError(f"{name!r} is not a single tool.", hint="Name one.")
        return found[0]

    def _members(self, name: str, above: tuple[str, ...]) -> list[Tool | Agent]:
        registry = self._registry
        if name in self.kinds and not (name in registry or name in registry.entries):
            if name in above:
                message = f"Agents are each other's tools: {' → '.join([*above, name])}."
                raise ConfigError(message, hint="Take one out.")
            return [self.agent(name, above)]
        if name in _BUILT_IN and name not in registry:
            return [_BUILT_IN[name]]
        return [*registry.select(name, [*self.kinds, *_BUILT_IN])]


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
    if len(chosen := [key for key in ("breakpoints", "strategy", "planner") if written.get(key)]) > 1:
        hint = "Keep one: breakpoints belong to the default strategy, and a planner is another."
        raise ConfigError(f"It has both {chosen[0]} and {chosen[1]}.", hint=hint)
    keywords = {key: written[key] for key in _AS_WRITTEN if key in written}
    for key in written.keys() & {"strategy", "deps", "hooks"}:
        keywords[key] = modules.resolve(written[key], section.folder)
    keywords |= _prompt_settings(written, partial(_model, section=section))
    if written.get("planner", False) is not False:
        keywords["strategy"] = logic.planner_of(written["planner"], partial(_model, section=section))
    return {
        "strategy": ReAct(breakpoints=written.get("breakpoints")),
        **keywords,
        "model": _model(written["model"], section),
        **logic.settings_of(written, contracts),
    }


def _prompt_settings(written: dict[str, Any], model: Callable[[Any], Any]) -> dict[str, Any]:
    found = {}
    for key, kind, helper in (
        ("memory", Memory, "distil"),
        ("context", Context, "summarise"),
        ("selection", Selection, ""),
    ):
        if isinstance(given := written.get(key), dict):
            found[key] = kind(**{name: model(v) if name == helper else v for name, v in given.items()})
        elif given is not None:
            found[key] = given
    return found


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

"""The user's agents and store, as the command line names them."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shlex
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from surefoot import config, sync
from surefoot.agent import Agent
from surefoot.cli.output import complain
from surefoot.cli.tester import tester
from surefoot.config.app import store_of
from surefoot.config.modules import import_module
from surefoot.core.errors import ConfigError, NotFound
from surefoot.kernel.limits import DEFAULT_LIMITS, Limits
from surefoot.result import RunResult, command_for
from surefoot.runtime import Runtime
from surefoot.schedules import Schedule
from surefoot.solo import Solo
from surefoot.store import default_location
from surefoot.store.base import RunInfo
from surefoot.tools import Tool, Toolset

T = TypeVar("T")


_DEFAULT_FILES = ("surefoot.yaml", "surefoot.yml")


class App:
    def __init__(self, config: str, store: str) -> None:
        self.config = config or next((name for name in _DEFAULT_FILES if Path(name).is_file()), "")
        self._store = store

    @property
    def command(self) -> str:
        """How to call the command line again for this same app."""
        command = "surefoot" if self.config in _DEFAULT_FILES else command_for(self.config)
        return command + (f" --store {shlex.quote(self._store)}" if self._store else "")

    @property
    def is_file(self) -> bool:
        return Path(self.config).suffix.lower() in (".yaml", ".yml", ".json")

    @functools.cached_property
    def file(self) -> config.App | None:
        if not self.is_file:
            return None
        loaded = config.load(self.config)
        atexit.register(loaded.close)
        return loaded

    @functools.cached_property
    def store(self) -> str:
        """It is put into the environment too, where `Solo` and the user's own code look for it."""
        location = self._store or (store_of(self.config) if self.is_file else default_location())
        os.environ["SUREFOOT_STORE"] = location
        return location

    @property
    def limits(self) -> Limits:
        return self.file.limits if self.file else DEFAULT_LIMITS

    @functools.cached_property
    def _names(self) -> dict[str, Any]:
        _ = self.store
        return vars(import_module(self.config, Path.cwd())) if self.config else {}

    @property
    def agents(self) -> dict[str, Agent]:
        """By their names, or in a module by those of their variables."""
        if self.file:
            return self.file.agents
        return {name: value for name, value in self._names.items() if isinstance(value, Agent)}

    @functools.cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The file's, or in a module those of its agents and its top level."""
        if not self.config:
            hint = "`surefoot init` writes one; or name your file with -c."
            raise ConfigError("There is no surefoot.yaml here.", hint=hint)
        if self.file:
            return self.file.tools
        groups = [agent.tools for agent in self.agents.values()]
        groups += [v if isinstance(v, Toolset | list) else [v] for v in self._names.values()]  # type: ignore[misc]
        found = [t for group in groups for t in group if isinstance(t, Tool) and t.kind == "function"]
        return {tool.name: tool for tool in reversed(found)}

    def located_tools(self, file: str | None) -> list[tuple[Tool, str]]:
        app = App(file, self._store) if file else self
        return [(tool, app.file.tools.place(tool) if app.file else app.config) for tool in app.tools.values()]

    def solo(self, agent: Agent) -> Solo:
        _ = self.store
        return Solo(agent, None, self.limits)

    def runtime(self, **options: Any) -> Runtime:
        """One that takes up every unfinished run of the app, and keeps its schedules."""
        if self.file:
            runtime = self.file.new_runtime(store=self.store, **options)
            runtime.add(self.tester, offer_tools=False)
            return runtime
        schedules = [value for value in self._names.values() if isinstance(value, Schedule)]
        runtime = Runtime(self.store, self.agents.values(), schedules=schedules, **options)
        runtime.add(self.tester, offer_tools=False)
        return runtime

    def watch(self) -> AbstractContextManager[None]:
        return self.file.watch() if self.file else contextlib.nullcontext()

    def agent(self, reference: str) -> Agent:
        """An agent by its name or its variable's, which may follow a module and a colon."""
        name = reference
        if not name and len(self.agents) == 1:
            return next(iter(self.agents.values()))
        if ":" in reference and self.config in ("", *_DEFAULT_FILES):
            self.config, _, name = reference.rpartition(":")
        if not self.config:
            hint = "`surefoot init` writes one. Or say where they are: -c agents.py, or agents.py:AGENT."
            raise ConfigError("No agents were given, and there is no surefoot.yaml here.", hint=hint)
        by_name = {agent.name: agent for agent in self.agents.values()}
        if agent := by_name.get(name) or self.agents.get(name):
            return agent
        hint = (
            f"It has: {', '.join(by_name)}."
            if by_name
            else "Define one under agents, or at a module's top level."
        )
        problem = f"{self.config} has no agent named {name!r}." if name else "Say which agent is meant."
        raise ConfigError(problem, hint=hint)

    def only(self, fits: Callable[[Agent], object]) -> str:
        """The name of the one agent that fits, if there is just one."""
        names = [agent.name for agent in self.agents.values() if fits(agent)]
        return names[0] if len(names) == 1 else ""

    def has(self, agent: str) -> bool:
        return any(known.name == agent for known in self._drivable())

    def _drivable(self) -> list[Agent]:
        return [*self.agents.values(), self.tester] if self.config else []

    @functools.cached_property
    def tester(self) -> Agent:
        return tester(self.tools.values())

    def caught_up(self, result: RunResult, tenant: str) -> RunResult:
        """Drive the unfinished runs that this one is queued behind, since no other worker is doing so."""

        async def catch_up(rt: Runtime) -> RunResult:
            latest = result
            while latest.behind and not latest.items:
                ahead = await rt.store.standing(tenant, latest.behind)
                if not (ahead.unowned and self.has(ahead.run.agent)):
                    break
                complain(f"First finishing run {latest.behind}, an earlier message in this session.")
                await rt.wait(latest.behind, tenant=tenant)
                latest = await rt.wait(latest.run_id, tenant=tenant)
            return latest

        return self.use(catch_up, with_agents=True) if result.behind else result

    async def finish_line(self, rt: Runtime, run: RunInfo) -> None:
        """Drive the messages that were queued behind a run, which no other worker may be there to do."""
        queued = await rt.runs(session=run.session, limit=100, tenant=run.tenant) if run.session else []
        for later in reversed(queued):
            if later.status not in ("queued", "running"):
                continue
            standing = await rt.store.standing(run.tenant, later.run_id)
            if standing.unowned and not standing.ahead and self.has(later.agent):
                complain(f"Going on with run {later.run_id}, the next message in this session.")
                await rt.wait(later.run_id, tenant=run.tenant)

    def use(
        self, work: Callable[[Runtime], Awaitable[T]], *, with_agents: bool = False, creates: bool = False
    ) -> T:
        """Do something with a store that exists. The runtime drives only the runs that it is asked about."""
        runtime = Runtime(self.store, recover=False, limits=self.limits if with_agents else DEFAULT_LIMITS)
        for agent in self._drivable() if with_agents else ():
            runtime.add(agent, offer_tools=agent is not self.tester)
        if not (creates or Path(self.store).expanduser().exists()):
            hint = "Run the command where the agent ran, or give --store."
            raise NotFound(f"There is no store at {self.store}.", hint=hint, code="no_store")

        async def opened() -> T:
            async with runtime:
                return await work(runtime)

        return sync.run(opened())

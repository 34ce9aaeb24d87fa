"""A runtime: a store, and a worker that drives its runs."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncGenerator, Iterable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from msgspec.structs import replace

from surefoot import chores, draining, erasure, executions, history
from surefoot.core.errors import ConfigError, Conflict, Failure, InvalidValue, NotFound, suggestion
from surefoot.core.events import Event, SignalReceived
from surefoot.core.plans import InvalidPlan
from surefoot.core.policy import DEFAULT_TENANT, Budget, check_number
from surefoot.core.signals import Outside, Resume, Stop
from surefoot.core.state import RunState
from surefoot.kernel import branches, deploys, effects, waiting
from surefoot.kernel.definition import Definition
from surefoot.kernel.inbox import Inbox
from surefoot.kernel.journal import load, restore, to_event
from surefoot.kernel.limits import DEFAULT_LIMITS, Limits
from surefoot.kernel.modes import in_mode
from surefoot.kernel.scheduler import Scheduler
from surefoot.kernel.watches import Key, Rest, Token
from surefoot.memory import Memories
from surefoot.request import Request, RunOptions, check_budget, check_name, checked_input, new_request
from surefoot.result import Exchange, RunNotCompleted, RunResult, result_of
from surefoot.schedules import Schedule
from surefoot.store import Store, default_location, store_at
from surefoot.store.base import RUN_STATUSES, RunInfo
from surefoot.store.memories import Erasure
from surefoot.variants import VariantStats, summarised

if TYPE_CHECKING:
    from surefoot.agent import Agent
    from surefoot.explanation import Explanation


_NO_AGENTS = "Give it to Runtime(agents=…), or on the command line name the app with -c."

importing: ContextVar[str] = ContextVar("importing", default="")
"""The user's module that a command is importing, only to find its agents."""


class Runtime:
    """While it is open it resumes every unfinished run of its agents, unless `recover` is off.

    Leaving it releases its runs for another runtime, once writes under way have had `grace` seconds to end.
    On SIGTERM they have `drain` seconds. With `retention`, runs are pruned that many seconds after they end.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        agents: Iterable[Agent] = (),
        *,
        deps: Any = None,
        recover: bool = True,
        grace: float = 3.0,
        drain: float = 25.0,
        limits: Limits = DEFAULT_LIMITS,
        schedules: list[Schedule] | None = None,
        retention: float | None = None,
    ) -> None:
        store = default_location() if store is None else store
        self.store: Store = store_at(store) if isinstance(store, str | os.PathLike) else store
        self.inbox = Inbox(lambda: self._scheduler)
        self._definitions: dict[str, Definition] = {}
        self._settings: dict[str, Any] = {"recover": recover, "deps": deps, "limits": limits, "drain": drain}
        self._grace = grace
        self._opened: Scheduler | None = None
        if not isinstance(agents, Iterable):
            raise ConfigError(f"agents is {agents!r}.", hint="Write agents=[…].")
        self._offered: dict[str, None] = {}
        """The agents that it was given, whose tools a plan may use. Their children are not among them."""
        for agent in agents:
            self.add(agent)
        self.schedules = [] if schedules is None else schedules
        """The list that was given, so a change to it takes effect."""
        for schedule in self.schedules:
            self._definition(schedule.agent)
        if len({(schedule.tenant, schedule.name) for schedule in self.schedules}) < len(self.schedules):
            raise ConfigError("Two schedules have one name.", hint="Give each its own.")
        check_number("grace", grace)
        check_number("drain", drain)
        if retention is not None:
            check_number("retention", retention)
        self._chores = [] if schedules is None else [partial(chores.keep_schedules, self)]
        self._chores += [] if retention is None else [partial(chores.keep_pruning, self, retention)]

    async def __aenter__(self) -> Self:
        if self._opened:
            raise ConfigError("This runtime is already open.", hint="Enter it once, and share it.")
        if module := importing.get():
            raise ConfigError(
                f"{module} starts a run as it is imported, which would repeat that work with every command.",
                hint='Move that code under `if __name__ == "__main__":`.',
            )
        await self.store.__aenter__()
        self._opened = Scheduler(self.store, self._definitions, **self._settings)
        self._undertakings = contextlib.ExitStack()
        self._undertakings.enter_context(draining.listening())
        draining.open_schedulers[self._opened] = os.getpid()
        for chore in self._chores:
            self._undertakings.callback(asyncio.create_task(chore()).cancel)
        return self

    async def __aexit__(self, *details: object) -> None:
        scheduler = self._scheduler
        try:
            with self._undertakings:
                await draining.stay_if_begun()
                await scheduler.close(self._grace)
                await draining.stay_if_begun()
        finally:
            del draining.open_schedulers[scheduler]
            self._opened = None
            await self.store.__aexit__(*details)

    def add(self, agent: Agent, *, offer_tools: bool = True) -> None:
        """Drive this agent's runs too, and let `execute` use its tools."""
        name = self._register(agent).name
        if offer_tools:
            self._offered[name] = None

    async def run(self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]) -> RunResult:
        """Start a run, or join the one with this `run_id`, and wait as `wait` does."""
        return await self._run(self._request(agent, input, options))

    async def start(self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]) -> str:
        """Start a run, and return its id once it is durable."""
        request = self._request(agent, input, options)
        return (await self._scheduler.admit(request.run, request.state))[1]

    async def plan(self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]) -> dict[str, Any]:
        """Have the agent's model write a plan that `execute` takes, or raise `RunNotCompleted`."""
        definition = in_mode(self._definitions, self._definition(agent), "plan", None)
        result = await self._run(new_request(definition, input, options, self._scheduler.limits, mode="plan"))
        if result.status != "completed":
            raise RunNotCompleted(result)
        return dict(result.output)

    async def execute(
        self, plan: dict[str, Any], *, agent: Agent | str | None = None, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Check a plan whole or raise `InvalidPlan`, carry it out, and wait as `wait` does."""
        if not agent and isinstance(plan, dict) and isinstance(named := plan.get("agent"), str):
            agent = named if named in self._offered else None
            if agent is None:
                raise InvalidPlan([f"It is for the agent {named!r}, which this runtime was not given."])
        agents = [self._definition(each) for each in ([agent] if agent else self._offered)]
        request = await executions.execution(self._scheduler, agents, plan, options)
        if isinstance(request, str):
            return await self.wait(request, tenant=options.get("tenant", DEFAULT_TENANT))
        return await self._run(request)

    async def explain(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> Explanation:
        """A run's answer, trace, next actions and confidence, as it stands now."""
        return await (await self.peek(run_id, tenant=tenant)).explained()

    async def peek(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> RunResult:
        """As `wait`, but at once: its status may be "running"."""
        return await self._result(replace(Rest.of(await self.state(run_id, tenant=tenant)), job=""))

    async def variants(
        self, agent: Agent | str, *, since: float = 0, tenant: str = DEFAULT_TENANT
    ) -> list[VariantStats]:
        """How each of a planner's variants has done, in the runs that began since that Unix time."""
        definition = self._definition(agent)
        runs = await self._scheduler.store.variant_runs(tenant, definition.name, since)
        return summarised(list(definition.variants), runs)

    def stream(
        self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Token | Event | RunResult]:
        """Start a run, and give its tokens and events as they come, and last its result."""
        return self._stream(self._request(agent, input, options))

    async def wait(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> RunResult:
        """Wait until a run ends or next waits for a person."""
        return await self._result(await waiting.wait(self._scheduler, _key(tenant, run_id)))

    async def events(
        self, run_id: str, after: int = 0, *, tenant: str = DEFAULT_TENANT
    ) -> AsyncGenerator[Event]:
        """A run's durable events past `after`, until it ends or next waits for a person."""
        key = _key(tenant, run_id)
        with self._scheduler.watches.open(key) as watch:
            async with contextlib.aclosing(waiting.follow(self._scheduler, key, after, watch)) as parts:
                async for part in parts:
                    if isinstance(part, Event):
                        yield part

    async def cancel(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> None:
        """Stop a run and its children, wherever they are driven. It does nothing to one that has ended."""
        stop = Stop("cancelled", Failure("cancelled", "The run was cancelled."))
        await self._scheduler.signal(*_key(tenant, run_id), stop)

    async def resume(
        self,
        run_id: str,
        *,
        budget: Budget | None = None,
        breakpoint: str | None = None,
        data: Any = None,
        by: str | None = None,
        tenant: str = DEFAULT_TENANT,
    ) -> RunResult:
        """Go on with a run that failed, timed out, is blocked or is at a breakpoint, and wait as `wait` does.

        `budget` gives new totals for the measures that it names. Any other that is spent is granted again.
        """
        key = _key(tenant, run_id)
        run = await history.root_run(self._scheduler, *key)
        if run.status == "cancelled":
            raise Conflict(f"Run {run_id!r} was cancelled.", hint="Start a new run.")
        if run.status != "completed":
            self._definition(run.agent)
        await history.check_resumable(self.store, run)
        items = await self.store.items(tenant, run_id)
        if breakpoint is not None or data is not None:
            stops = {item.name: item for item in reversed(items) if item.kind == "breakpoint"}
            if breakpoint not in stops:
                hint = suggestion(str(breakpoint), stops, "breakpoints that it is at")
                raise NotFound(f"Run {run_id!r} is not at a breakpoint named {breakpoint!r}.", hint=hint)
            await self.inbox.answer(stops[breakpoint].id, data, by=by, tenant=tenant)
        for item in items:
            if item.kind == "blocked":
                await self.inbox.approve(item.id, by=by, tenant=tenant)
        await self._scheduler.signal(*key, Resume(check_budget(budget)))
        return await self.wait(run_id, tenant=tenant)

    async def signal(
        self, run_id: str, name: str, data: Any = None, *, id: str = "", tenant: str = DEFAULT_TENANT
    ) -> None:
        """Give a run a signal, which is kept until it waits for one of that name. An `id` counts once."""
        data = checked_input(data, None, self._scheduler.limits)[0]
        received = SignalReceived(
            check_name("A signal's name", name), time.time(), data, id and check_name("id", id)
        )
        await self._scheduler.signal(*_key(tenant, run_id), Outside(received))

    async def snapshot(
        self, run_id: str, name: str, *, at: str | int | None = None, tenant: str = DEFAULT_TENANT
    ) -> int:
        """Name a point to fork or rewind to: where the run is now, or `at`. Returns its event's number."""
        key, store = _key(tenant, run_id), self._scheduler.store
        await self._scheduler.flush(*key)
        state = (await load(store, *key))[0] if at is None else (await branches.find(store, *key, at)).state
        if check_name("A snapshot's name", name) in state.calls or re.fullmatch(r"m?\d+(\.\d+)?|#\d+", name):
            raise InvalidValue(f"{name!r} is like a step's name.", hint="Choose another.")
        await store.name_snapshot(tenant, state.run_id, name, state.seq)
        return state.seq

    async def snapshots(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> dict[str, int]:
        await self._scheduler.store.standing(*_key(tenant, run_id))
        return await self.store.named_snapshots(tenant, run_id)

    async def writes(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> list[effects.Effect]:
        """What a run and its children have written, or may have."""
        return await effects.of(self.store, await self.state(run_id, tenant=tenant))

    async def fork(
        self,
        run_id: str,
        at: str | int,
        *,
        agent: Agent | str | None = None,
        session: str | None = None,
        tenant: str = DEFAULT_TENANT,
        **changes: Unpack[history.Changes],
    ) -> RunResult:
        """Start a new run from just before a step, or from a snapshot. The old run is left as it is."""
        run = await history.root_run(self._scheduler, *_key(tenant, run_id))
        definition, session = self._definition(agent or run.agent), session and check_name("session", session)
        return await self._run(
            await history.branch(self._scheduler, run, definition, at, changes, session, None)
        )

    async def rewind(
        self,
        run_id: str,
        to: str | int,
        *,
        agent: Agent | str | None = None,
        tenant: str = DEFAULT_TENANT,
        **changes: Unpack[history.Changes],
    ) -> RunResult:
        """As `fork`, but the new run takes the place of the old one, and of any later in its session."""
        run = await history.root_run(self._scheduler, *_key(tenant, run_id))
        definition, halt = self._definition(agent or run.agent), partial(self._halt, tenant)
        return await self._run(
            await history.branch(self._scheduler, run, definition, to, changes, run.session, halt)
        )

    async def undo(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> RunResult:
        """Stop a run, and compensate its writes in a new one. The output has `undone` and `not_undone`."""
        run = await history.root_run(self._scheduler, *_key(tenant, run_id))
        halt = partial(self._halt, tenant)
        return await self._run(await history.undo(self._scheduler, run, self._definition(run.agent), halt))

    async def _halt(self, tenant: str, run_id: str) -> None:
        await self.cancel(run_id, tenant=tenant)
        await waiting.wait(self._scheduler, (tenant, run_id))

    async def session(self, session: str, *, tenant: str = DEFAULT_TENANT) -> list[Exchange]:
        """A session's messages, oldest first, each with its outcome so far."""
        store = self._scheduler.store
        runs = await store.history(*_key(tenant, session), 0, 2**62)
        states = [await restore(store, tenant, run_id, records) for run_id, records in runs]
        return [Exchange(state.input, await self._result(Rest.of(state))) for state in states]

    async def prune(self, older_than: float, *, dry_run: bool = False) -> list[tuple[str, str]]:
        """Delete runs that ended that many seconds ago, and that nothing needs. Gives tenants and ids."""
        check_number("older_than", older_than)
        before, runs = time.time() - older_than, list[tuple[str, str]]()
        after: tuple[str, str] | None = ("", "")
        while after:  # in batches, so that runs are not held up
            pruned = await self._scheduler.store.prune(before, after, dry_run=dry_run)
            runs, after = runs + list(pruned.runs), pruned.last
        return list(dict.fromkeys(runs))

    def memory(self, user: str | None = None, *, tenant: str = DEFAULT_TENANT) -> Memories:
        user = None if user is None else check_name("user", user)
        return Memories(lambda: self._scheduler.store, check_name("tenant", tenant), user)

    async def erase(self, *, user: str, tenant: str = DEFAULT_TENANT, scrub: bool = True) -> Erasure:
        """Cancel a user's runs, and remove all of their data from the store. A doubt raises `Conflict`.

        `scrub` rewrites the store's files; to erase many users, leave it off for all but the last.
        """
        cancel = partial(self._halt, check_name("tenant", tenant))
        return await erasure.erase(self._scheduler, tenant, check_name("user", user), cancel, scrub)

    async def blocked_runs(self) -> list[tuple[RunInfo, str]]:
        """The unfinished runs that this runtime's agents could not go on with, and why."""
        return [found async for found in deploys.blocked_runs(self._scheduler.store, self._definitions)]

    async def runs(
        self,
        *,
        status: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        limit: int = 100,
        tenant: str = DEFAULT_TENANT,
    ) -> list[RunInfo]:
        """Newest first."""
        if status not in (None, *RUN_STATUSES):
            raise InvalidValue(f"No run has the status {status!r}.", hint=f"Use: {', '.join(RUN_STATUSES)}.")
        return [
            *await self._scheduler.store.runs(
                tenant, status=status, session=session, agent=agent, limit=limit
            )
        ]

    async def journal(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> list[Event]:
        """A run's durable events so far. This does not wait."""
        key = _key(tenant, run_id)
        await self._scheduler.store.standing(*key)
        records = await self.store.records(*key)
        return [to_event(run_id, record) for record in records]

    async def state(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> RunState:
        """A run's messages and calls, as far as they are durable."""
        return (await load(self._scheduler.store, *_key(tenant, run_id)))[0]

    async def verify(self, run_id: str, *, tenant: str = DEFAULT_TENANT) -> str | None:
        """Check a run's hash chain. Returns what is wrong with it, or None."""
        return await self._scheduler.store.verify(*_key(tenant, run_id))

    @property
    def _scheduler(self) -> Scheduler:
        if self._opened is None:
            raise ConfigError(
                "The runtime is not open.", hint="Use it inside `async with Runtime(…) as rt:`."
            )
        return self._opened

    def _register(self, agent: Agent) -> Definition:
        definition = getattr(agent, "definition", None)
        if not isinstance(definition, Definition):
            raise ConfigError(f"{agent!r} is not an Agent.", hint="Give an Agent.")
        known = self._definitions.get(definition.name)
        if definition.distiller:
            self._definitions[definition.distiller.name] = definition.distiller
        if known is None:
            self._definitions[definition.name] = definition
            for child in definition.children:
                self._register(child)
        elif known.versions is not definition.versions:
            hint = "A run finds its agent by name when it resumes, so give each its own."
            raise ConfigError(f"This runtime has another agent named {definition.name!r}.", hint=hint)
        return definition

    def _definition(self, agent: Agent | str) -> Definition:
        if not isinstance(agent, str):
            self.add(agent)
            return agent.definition
        if agent not in self._definitions:
            known = ", ".join(self._definitions)
            raise ConfigError(
                f"There is no agent named {agent!r}.",
                hint=f"The agents here are: {known}." if self._definitions else _NO_AGENTS,
            )
        return self._definitions[agent].latest

    def _request(self, agent: Agent | str, input: Any, options: RunOptions) -> Request:
        return new_request(self._definition(agent), input, options, self._scheduler.limits)

    async def _begin(self, request: Request) -> Key:
        if request.store_first:
            return await self._scheduler.admit(request.run, request.state)
        self._scheduler.launch(request.run, request.state)
        return request.key

    async def _run(self, request: Request) -> RunResult:
        return await self._result(await waiting.wait(self._scheduler, await self._begin(request)))

    async def _stream(self, request: Request) -> AsyncGenerator[Token | Event | RunResult]:
        with self._scheduler.watches.open(request.key, tokens=True) as watch:
            await self._begin(request)
            async with contextlib.aclosing(waiting.follow(self._scheduler, request.key, 0, watch)) as parts:
                async for part in parts:
                    yield await self._result(part) if isinstance(part, Rest) else part

    async def _result(self, rest: Rest) -> RunResult:
        definition = self._definitions.get(rest.start.agent)
        if rest.job and definition and definition.latest.distiller and not self._scheduler.recover:
            await waiting.finish_job(self._scheduler, (rest.start.caller.tenant, rest.job))
        return await result_of(self.store, definition and definition.latest, rest)


def _key(tenant: str, run_id: str) -> Key:
    return check_name("tenant", tenant), check_name("run_id", run_id)

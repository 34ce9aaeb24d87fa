"""A runtime: a store, and a worker that drives its runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncGenerator, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self, Unpack

from surefoot.core.errors import ConfigError, Conflict, Failure, InvalidValue
from surefoot.core.events import Event
from surefoot.core.policy import DEFAULT_TENANT, Budget
from surefoot.core.signals import Resume, Stop
from surefoot.core.state import RunState
from surefoot.kernel import waiting
from surefoot.kernel.definition import Definition
from surefoot.kernel.inbox import Inbox
from surefoot.kernel.journal import load, to_event
from surefoot.kernel.limits import DEFAULT_LIMITS, Limits
from surefoot.kernel.scheduler import Scheduler
from surefoot.kernel.watches import Key, Rest, Token
from surefoot.request import Request, RunOptions, check_budget, check_name, new_request
from surefoot.result import RunResult
from surefoot.store import Store, default_location, store_at
from surefoot.store.base import RUN_STATUSES, RunInfo

if TYPE_CHECKING:
    from surefoot.agent import Agent

importing: ContextVar[str] = ContextVar("importing", default="")
"""The user's module that a command is importing, only to find its agents."""


class Runtime:
    """While it is open it resumes every unfinished run of its agents, unless `recover` is off.

    Leaving it releases its runs for another runtime, once writes under way have had `grace` seconds to end.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        agents: Iterable[Agent] = (),
        *,
        deps: Any = None,
        recover: bool = True,
        grace: float = 3.0,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        store = default_location() if store is None else store
        self.store: Store = store_at(store) if isinstance(store, str | os.PathLike) else store
        self.inbox = Inbox(lambda: self._scheduler)
        self._definitions: dict[str, Definition] = {}
        self._settings: dict[str, Any] = {"recover": recover, "deps": deps, "limits": limits}
        self._grace = grace
        self._opened: Scheduler | None = None
        if not isinstance(agents, Iterable):
            raise ConfigError(f"agents is {agents!r}.", hint="Write agents=[…].")
        for agent in agents:
            self._register(agent)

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
        return self

    async def __aexit__(self, *details: object) -> None:
        try:
            await self._scheduler.close(self._grace)
        finally:
            self._opened = None
            await self.store.__aexit__(*details)

    def add(self, agent: Agent) -> None:
        """Drive this agent's runs too."""
        self._register(agent)

    async def run(self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]) -> RunResult:
        """Start a run, or join the one with this `run_id`, and wait as `wait` does."""
        return await self._run(self._request(agent, input, options))

    async def start(self, agent: Agent | str, input: Any, **options: Unpack[RunOptions]) -> str:
        """Start a run, and return its id once it is durable."""
        request = self._request(agent, input, options)
        await self._scheduler.admit(request.run, request.state)
        return request.key[1]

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
        self, run_id: str, *, budget: Budget | None = None, tenant: str = DEFAULT_TENANT
    ) -> RunResult:
        """Go on with a run that failed, timed out or is blocked, and wait as `wait` does.

        `budget` gives new totals. Without it, a spent budget is granted once more.
        """
        key = _key(tenant, run_id)
        run = (await self._scheduler.store.standing(*key)).run
        if run.status == "cancelled":
            raise Conflict(f"Run {run_id!r} was cancelled.", hint="Start a new run.")
        if run.parent:
            raise Conflict(
                f"Run {run_id!r} is a child.", hint=f"Resume run {run.root!r}, and it goes on too."
            )
        if run.status != "completed":
            self._definition(run.agent)
        for item in await self.store.items(tenant, run_id):
            if item.kind == "blocked":
                await self.inbox.approve(item.id, tenant=tenant)
        await self._scheduler.signal(*key, Resume(check_budget(budget)))
        return await self.wait(run_id, tenant=tenant)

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
            return self._register(agent)
        if agent not in self._definitions:
            known = ", ".join(self._definitions) or "none"
            raise ConfigError(f"There is no agent named {agent!r}.", hint=f"The agents here are: {known}.")
        return self._definitions[agent].latest

    def _request(self, agent: Agent | str, input: Any, options: RunOptions) -> Request:
        return new_request(self._definition(agent), input, options, self._scheduler.limits)

    async def _begin(self, request: Request) -> None:
        if request.store_first:
            await self._scheduler.admit(request.run, request.state)
        else:
            self._scheduler.launch(request.run, request.state)

    async def _run(self, request: Request) -> RunResult:
        await self._begin(request)
        return await self._result(await waiting.wait(self._scheduler, request.key))

    async def _stream(self, request: Request) -> AsyncGenerator[Token | Event | RunResult]:
        with self._scheduler.watches.open(request.key, tokens=True) as watch:
            await self._begin(request)
            async with contextlib.aclosing(waiting.follow(self._scheduler, request.key, 0, watch)) as parts:
                async for part in parts:
                    yield await self._result(part) if isinstance(part, Rest) else part

    async def _result(self, rest: Rest) -> RunResult:
        if rest.status == "completed":
            definition, output = self._definitions.get(rest.start.agent), rest.output
            if definition and (typed := definition.latest.output):
                with contextlib.suppress(InvalidValue):  # the type has changed since, so JSON must do
                    output = typed.contract.convert(output)
            return RunResult(rest.run_id, "completed", output, usage=rest.usage)
        behind = rest.ahead.run_id if rest.ahead else None
        items = tuple(await self.store.items(rest.start.caller.tenant, behind or rest.root))
        return RunResult(rest.run_id, rest.status, None, rest.error, rest.usage, items, behind, rest.cause)


def _key(tenant: str, run_id: str) -> Key:
    return check_name("tenant", tenant), check_name("run_id", run_id)

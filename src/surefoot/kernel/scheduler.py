"""Which runs this worker drives: it starts new ones, and sweeps the store for others that it can take."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
from collections import Counter
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from surefoot.core import faults
from surefoot.core.errors import Conflict, LeaseLost, StoreError
from surefoot.core.signals import Signal
from surefoot.core.state import RunState
from surefoot.kernel import takeover
from surefoot.kernel.conversation import Sessions
from surefoot.kernel.definition import Definition
from surefoot.kernel.driver import Driver
from surefoot.kernel.gates import Gates
from surefoot.kernel.journal import Journal
from surefoot.kernel.limits import Limits
from surefoot.kernel.parked import Parked
from surefoot.kernel.watches import Key, Rest, Watches
from surefoot.store.base import Claim, Delivery, Lease, NewRun, RunInfo, Store, Wanted

T = TypeVar("T")

SWEEP_SECONDS = 0.05
_PAUSE_AFTER_TROUBLE = 1.0
_CLAIMS_A_SWEEP = 100
_MOST_CLOSING_SECONDS = 40

log = logging.getLogger("surefoot")


class Scheduler:
    """With `recover` it takes any run of its agents; without, only those in trees that it `follows`."""

    def __init__(
        self,
        store: Store,
        definitions: dict[str, Definition],
        *,
        recover: bool,
        deps: Any,
        limits: Limits,
        drain: float,
    ) -> None:
        self.store = store
        self.definitions = definitions
        self.recover = recover
        self.deps = deps
        self.drain = drain
        self.limits = limits
        self.gates = Gates.of(store)
        self.sessions = Sessions(store)
        self.parked = Parked(store)
        self.watches = Watches()
        self.drivers: dict[Key, Driver] = {}
        self.held: dict[Key, asyncio.Future[Rest | Exception]] = {}
        """For each run that it has a lease on, what ends when it has let go."""
        self.roots: Counter[Key] = Counter()
        self.leaving = False
        self.loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._sweeping: asyncio.Task[None] | None = None
        self._sweep_again = False
        self._admitting = 0
        self._last_report = ""
        self._leases: dict[Lease, asyncio.Future[Rest | Exception]] = {}
        self._hooks: set[asyncio.Task[None]] = set()
        self._probes: set[asyncio.Task[None]] = set()
        # A claimed run must not inherit the context variables of whichever request prompted the sweep.
        self._context = contextvars.copy_context()
        self._timer = self.loop.call_later(0 if recover else SWEEP_SECONDS, self.sweep)

    def spawn(
        self, work: Coroutine[Any, Any, T], context: contextvars.Context | None = None
    ) -> asyncio.Task[T]:
        task = self.loop.create_task(work, context=context)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def linger_for(self, hooks: asyncio.Task[None] | None) -> None:
        """Have `close` give a released run's hooks their time."""
        if hooks:
            self._hooks.add(hooks)
            hooks.add_done_callback(self._hooks.discard)

    @contextlib.contextmanager
    def following(self, root: Key) -> Iterator[None]:
        self.roots[root] += 1
        try:
            yield
        finally:
            self.roots[root] -= 1
            if not self.roots[root]:
                del self.roots[root]

    def launch(self, run: NewRun, state: RunState) -> None:
        """Start a run that nothing can conflict with, and that nobody is promised yet."""
        self._driver(Journal(self.store, run.lease, state), self._hold(run.lease)).begin(run)

    async def admit(self, run: NewRun, state: RunState) -> Key:
        """Store a run durably and start it, or join the one that has its id or its key."""
        # Shielded, since a lease that was granted to a caller who left would never be released.
        return await asyncio.shield(self.spawn(self._admit(run, state)))

    async def flush(self, tenant: str, run_id: str) -> None:
        """Wait until all that a run has done here is durable."""
        if driver := self.drivers.get((tenant, run_id)):
            with contextlib.suppress(LeaseLost):
                await driver.journal.commit()

    async def signal(self, tenant: str, run_id: str, signal: Signal) -> None:
        if (driver := self.drivers.get((tenant, run_id))) and driver.journal.durable_seq == 1:
            await self.flush(tenant, run_id)  # a launched run may not have reached the store yet
        await self.store.signal(tenant, run_id, signal)
        faults.reach("signal.stored")
        self.sweep()

    def sweep(self) -> None:
        """Look in the store now. This also repeats by itself, so a missed call only delays."""
        self._sweep_again = True
        if not (self._sweeping or self.leaving):
            self._timer.cancel()
            self._sweeping = self.spawn(self._sweep(), self._context.copy())

    def forget(self, driver: Driver) -> None:
        key = (driver.journal.lease.tenant, driver.state.run_id)
        if self.drivers.get(key) is driver:
            del self.drivers[key]
        state = driver.state
        done = state.end and state.end.status == "completed" and not state.end.job
        if not driver.error and (state.start.session or state.start.parent or not done):
            self.sweep()  # it may have woken a parent, a child, a job, the next in its session, or itself
        if self.watches:
            self.watches.notify(*key)
            self.watches.notify(key[0], state.root)

    async def close(self, grace: float) -> None:
        """Hand every run back to the store. Writes that are under way get `grace` seconds to finish."""
        self.leaving = True
        self._timer.cancel()
        for probe in self._probes:
            probe.cancel()
        deadline = self.loop.time() + grace
        try:
            while self._leases or self._sweeping or self._admitting:
                for driver in list(self.drivers.values()):
                    writing = any(driver.state.calls[step].in_flight for step in driver.attempts)
                    if not writing or self.loop.time() >= deadline:
                        driver.hand_back()
                # With no task left, the event loop is shutting down and has cancelled them.
                if not self._tasks or self.loop.time() > deadline + _MOST_CLOSING_SECONDS:
                    break
                await asyncio.sleep(0.001)
            if self._hooks:
                await asyncio.wait(self._hooks, timeout=max(0, deadline - self.loop.time()))
        finally:
            closed = runtime_closed()
            for driver in list(self.drivers.values()):
                driver.abort(closed)
            for lease, done in self._leases.items():
                if not done.done():
                    self.store.surrender(lease, 0)
                    done.set_result(closed)
            self.parked.close()
            self.watches.notify_all()

    def _hold(self, lease: Lease) -> asyncio.Future[Rest | Exception]:
        key = (lease.tenant, lease.run)
        done = self.held[key] = self._leases[lease] = self.loop.create_future()

        def let_go(_: object) -> None:
            del self._leases[lease]
            if self.held.get(key) is done:  # a later claim may already hold the run again
                del self.held[key]

        done.add_done_callback(let_go)
        self.watches.notify(*key)
        return done

    def _driver(self, journal: Journal, done: asyncio.Future[Rest | Exception]) -> Driver:
        driver = self.drivers[journal.lease.tenant, journal.lease.run] = Driver(self, journal, done)
        return driver

    async def _admit(self, run: NewRun, state: RunState) -> Key:
        self._admitting += 1
        try:
            admission = await self.store.create(run)
        finally:
            self._admitting -= 1
        faults.reach("run.started")
        if not admission.created:
            check_same(run, admission.run)
        elif admission.run.status != "queued":
            driver = self._driver(Journal(self.store, run.lease, state), self._hold(run.lease))
            driver.announce([run.first])
            driver.open(lambda: takeover.prepare(driver, admission.run))
        return admission.run.tenant, admission.run.run_id

    async def _sweep(self) -> None:
        pause = SWEEP_SECONDS
        try:
            while self._sweep_again and not self.leaving:
                self._sweep_again = False
                for definition in list(self.definitions.values()):
                    self.gates.probe(definition.latest.healths, self._probes)
                await self._deliver()
                await self._claim()
        except StoreError as error:
            log.warning("The store cannot be swept: %s", error)
            pause = _PAUSE_AFTER_TROUBLE
        finally:
            self._sweeping = None
            if not self.leaving:
                self._timer = self.loop.call_later(pause, self.sweep)

    async def _deliver(self) -> None:
        if not self.drivers:
            return
        by_run: dict[Key, list[Delivery]] = {}
        for delivery in await self.store.deliveries():
            by_run.setdefault((delivery.tenant, delivery.run), []).append(delivery)
        for key, deliveries in by_run.items():
            if driver := self.drivers.get(key):
                driver.deliver(deliveries)

    async def _claim(self) -> None:
        room = min(self.limits.active_runs - len(self.held), _CLAIMS_A_SWEEP)
        if room > 0 and (self.recover or self.roots):
            claims = await self.store.claim(
                Wanted(list(self.definitions), self.recover, list(self.roots), room)
            )
            self._sweep_again = self._sweep_again or len(claims) == room
            for claim in claims:
                self.spawn(self._take(claim, self._hold(claim.lease)))

    async def _take(self, claim: Claim, done: asyncio.Future[Rest | Exception]) -> None:
        faults.reach("run.claimed")
        lease = claim.lease
        try:
            journal, conversation, replay = await self.parked.reopen(claim)
        except Exception as error:
            self.give_up(lease, error)
            done.set_result(error)
            return
        driver = self._driver(journal, done)
        driver.conversation, driver.replay = conversation, replay

        driver.open(lambda: takeover.take(driver, claim))

    def give_up(self, lease: Lease, error: Exception) -> None:
        """Leave a run that cannot be driven to a later claim, and do not rush at it again."""
        self.store.surrender(lease, _PAUSE_AFTER_TROUBLE)
        report = f"Run {lease.run} is interrupted: {error}"
        if report != self._last_report and not isinstance(error, LeaseLost):  # it recurs with each try
            self._last_report = report
            log.error("%s", report, exc_info=None if isinstance(error, StoreError) else error)


def runtime_closed() -> StoreError:
    return StoreError("The runtime was closed while this run was unfinished.", code="runtime_closed")


def check_same(asked: NewRun, stored: RunInfo) -> None:
    differences = {
        "agent": asked.agent != stored.agent and not asked.key,
        "user": asked.user != stored.user,
        "input": asked.input_digest != stored.input_digest,
        "session": asked.session not in (None, stored.session),
    }
    if different := [name for name, differs in differences.items() if differs]:
        what, name = asked.key.split(":", 1) if asked.key else ("run_id", stored.run_id)
        subject = f"The {what} {name!r} was already used" if asked.key else f"Run {name!r} already exists"
        raise Conflict(
            f"{subject} with another {' and '.join(different)}.", hint=f"Use a new {what} for a new request."
        )

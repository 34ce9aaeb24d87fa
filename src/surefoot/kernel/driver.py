"""The loop that drives one run.

The driver keeps nothing that matters outside the journal. Whenever something changes it looks at the folded
state, asks the strategy, and starts a job for each step that can move: a model turn, or the next move of a
call. The task that finishes a job takes the next one, so a sequential run is one task. Any job can be
abandoned, on a timeout or a cancel, and the driver goes on from the state just as it would after a crash.
When no step can move it releases the run, and holds nothing more.
"""

from __future__ import annotations

import asyncio
import contextvars
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from surefoot.core import events as ev
from surefoot.core import faults
from surefoot.core.commands import Replay, Strategy
from surefoot.core.errors import Failure
from surefoot.core.state import Call
from surefoot.kernel import asking, attempts, budgets, decisions, pipeline, signals, stopping, waits
from surefoot.kernel.alarm import Alarm
from surefoot.kernel.asking import MODEL_JOB
from surefoot.kernel.conversation import Conversation
from surefoot.kernel.definition import Definition, asked_tool, tool_for
from surefoot.kernel.hooks import Notifier
from surefoot.kernel.journal import Journal
from surefoot.kernel.modes import definition_for
from surefoot.kernel.rules import Rulebook
from surefoot.kernel.watches import Rest
from surefoot.memory.memories import inside_run
from surefoot.store.base import Append, Delivery, NewRun, Record, Release
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.scheduler import Scheduler

Job = tuple[str, Callable[[], Awaitable[None]]]

_MOST_UNCOMMITTED = 64
"""A run this far ahead of the writer waits for it. That bounds the queue, and what a crash repeats."""

_MOST_IDLE_DECISIONS = 10_000
_LEFT = Failure("worker_left", "Its runtime was closed during the call.")


class Driver:
    definition: Definition

    def __init__(
        self, scheduler: Scheduler, journal: Journal, done: asyncio.Future[Rest | Exception]
    ) -> None:
        self.scheduler = scheduler
        self.journal = journal
        self.state = journal.state
        self.record = journal.record
        self.conversation = Conversation()
        self.done = done
        self.jobs: dict[str, asyncio.Task[None]] = {}
        self.attempts: dict[str, attempts.Attempt] = {}
        self.converted: dict[str, dict[str, Any]] = {}
        """Arguments that were checked a moment ago, as Python objects, for each call's first attempt."""
        self.spending: dict[str, float] = {}
        """The costs of the calls under way."""
        self.unconfirmed: deque[tuple[int, str, Any]] = deque(maxlen=_MOST_UNCOMMITTED)
        """The seq, step and result of the last writes, in case their append fails."""
        self.alarm = Alarm(self._check_deadlines)
        self.out_of_time_at, self._time_measure = math.inf, ""
        self.reply_due_at: float | None = None
        """Set during a model turn: 0 once the reply is overdue, and infinite between attempts."""
        self.streamed: list[str] = []
        self.replay: Replay | None = None
        self.cause: BaseException | None = None
        """The exception that stopped the run or put a write in doubt, for a caller in this process."""
        self.error: Exception | None = None
        """What kept the driver itself from going on."""
        self.closed = False
        self.second_looks: set[str] = set()
        """Steps whose doubts are in the inbox, and whose hooks have not been asked."""
        self._context = contextvars.copy_context()
        self._context.run(inside_run.set, True)
        self.wanted: tuple[str, ...] = ()
        """The tools that last ranked best."""
        self.heard = self.state.recalled[-1].heard if self.state.recalled else -1
        """How much of the request has been looked up in memory."""
        self._opening = False
        self._notifier: Notifier | None = None
        self._consumed: set[int] = set()
        # A run whose agent is not here can still take in signals, and stop.
        self.has_agent = self.state.start.agent in scheduler.definitions
        if self.has_agent:
            self.definition = definition_for(scheduler.definitions, self.state.start)
            if self.definition.hooks:
                self._notifier = Notifier(
                    self.definition.hooks, self.state.run_id, journal.commit, self._spawn
                )
        if self._notifier or (journal.lease.tenant, journal.lease.run) in scheduler.watches:
            self.observe()

    def observe(self) -> None:
        self.journal.observer = self.announce

    def announce(self, records: Sequence[Record]) -> None:
        if self._notifier:
            self._notifier.add(records)
        self.scheduler.watches.notify(self.journal.lease.tenant, self.state.run_id)

    def begin(self, run: NewRun) -> None:
        """Start a run that is not in the store yet. Its first steps can then share its first commit."""

        self.open(_nothing)
        self.journal.store.append(Append(run.lease, 1, create=run))
        self.announce([run.first])

    def open(self, preparation: Callable[[], Awaitable[None]]) -> None:
        """Start a stored run. Nothing else touches it until the preparation is done."""

        async def prepare() -> None:
            await preparation()
            self._opening = False
            self.out_of_time_at, self._time_measure = budgets.out_of_time(self.state, time.time())
            self.alarm.set(self.out_of_time_at)

        self._opening = True
        self._start([(MODEL_JOB, prepare)])

    def hand_back(self) -> None:
        """Drop what is under way, so that the run is released for another worker."""
        self.guarded(lambda: attempts.interrupt(self, _LEFT))
        self.kick()

    def tool(self, call: Call) -> Tool | None:
        if not self.has_agent:
            return None
        if call.asked or call.undoes or call.member or call.terms:
            return tool_for(self.scheduler.definitions, self.definition, call)
        return self.definition.tools.get(call.tool)

    def asked_tool(self, call: Call) -> Tool | None:
        return asked_tool(self.scheduler.definitions, self.definition, call)

    @property
    def rules(self) -> Rulebook | None:
        if self.has_agent and (
            self.definition.rules or self.state.start.bound or self.definition.rules_below
        ):
            return Rulebook(self.state, self.definition, self.conversation.known)
        return None

    def strategy(self) -> Strategy:
        """For a workflow, it is this run's own execution."""
        if self.replay is None and self.definition.replayed:
            self.replay = self.definition.replayed.open()
        return self.replay or self.definition.strategy

    def close_replay(self) -> None:
        replay, self.replay = self.replay, None
        if replay:
            replay.close()

    def reset_tokens(self) -> None:
        self.streamed.clear()
        self.scheduler.watches.reset_tokens(self.journal.lease.tenant, self.state)

    def drop_turn(self) -> None:
        """Give up a model turn that is under way, so that the strategy is asked again."""
        if self.reply_due_at is not None:
            self.reply_due_at = None
            self.abandon(MODEL_JOB)
            self.reset_tokens()

    def note_definition(self) -> None:
        if self.state.definition != self.definition.digest:
            self.journal.stage(blobs=self.definition.blob)
            self.record(ev.DefinitionChanged(self.definition.digest))

    def kick(self) -> None:
        """Start whatever can move now."""
        self.guarded(lambda: self._start(self._advance()))

    def guarded(self, action: Callable[[], None]) -> None:
        """Do something from outside a job."""
        if not (self.closed or self._opening):
            try:
                action()
            except Exception as error:
                self.abort(error)

    def take(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            if delivery.id not in self._consumed:
                self._consumed.add(delivery.id)
                facts = signals.facts_for(self, delivery.signal)
                self.journal.stage(consumed=delivery.id)
                self.record(*facts)
                faults.reach("signal.applied")

    def deliver(self, deliveries: Sequence[Delivery]) -> None:
        self.guarded(lambda: self.take(deliveries))
        self.kick()

    def stop(self, status: ev.Ending, error: Failure, cause: BaseException | None = None) -> None:
        if stopping.overrides(self.state, status):
            self.cause = cause
            self.record(ev.RunStopping(status, error))

    def owns(self, step: str) -> bool:
        """Whether the running task still has that job, and was not abandoned."""
        task = self.jobs.get(step)
        return task is not None and task is asyncio.current_task(task.get_loop())

    def abandon(self, step: str) -> None:
        if task := self.jobs.pop(step, None):
            task.cancel()

    def abort(self, error: Exception) -> None:
        """The journal cannot be written. Do nothing more, and leave the run to a later claim."""
        self.closed = True
        self.error = error
        for step in list(self.jobs):
            attempts.let_go(self, step)
        for seq, step, result in self.unconfirmed:
            if seq > self.journal.durable_seq:  # the next owner would otherwise have to doubt it
                attempts.salvage(self, step, result)
        self.scheduler.give_up(self.journal.lease, error)
        self.scheduler.forget(self)
        self._finish()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        return self.scheduler.spawn(work, self._context.copy())

    def _start(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.jobs[job[0]] = self._spawn(self._work(job))

    async def _work(self, job: Job) -> None:
        task = asyncio.current_task()
        assert task
        journal = self.journal
        try:
            while True:
                await job[1]()
                if self.state.seq - journal.durable_seq > _MOST_UNCOMMITTED and self.jobs.get(job[0]) is task:
                    await journal.commit()
                if self.jobs.get(job[0]) is not task:
                    return
                del self.jobs[job[0]]
                jobs = self._advance()
                if not jobs:
                    return
                job = jobs[0]
                self.jobs[job[0]] = task
                if len(jobs) > 1:
                    self._start(jobs[1:])
        except Exception as error:
            if not self.closed:
                self.abort(error)

    def _advance(self) -> Sequence[Job]:
        if self.closed:
            return ()
        state = self.state
        jobs: list[Job] = []
        can_work = self.has_agent and not self.scheduler.leaving
        if can_work and not (state.end or state.stop or state.blocked):
            # Calls that are under way finish with the tools that they began with.
            if self.definition.versions[0] is not self.definition and not (
                self.jobs or state.open_steps or state.reply_steps
            ):
                self.definition = self.definition.latest
                self.note_definition()
            if MODEL_JOB not in self.jobs and (turn := self._decide()):
                jobs.append((MODEL_JOB, turn))
            if state.open_steps and not (self.closed or (state.items and state.blocked)):
                jobs += [(call.step, partial(pipeline.move, self, call)) for call in pipeline.movable(self)]
        if state.stop:
            stopping.wind_down(self)
            return (
                () if state.stop or self.closed else self._advance()
            )  # it may have begun to undo its writes
        if not (jobs or self.jobs or self.closed):
            self.park(ready=not can_work)
        return jobs

    def _decide(self) -> Callable[[], Awaitable[None]] | None:
        state = self.state
        for _ in range(_MOST_IDLE_DECISIONS):
            seq, planned = state.seq, len(state.open_steps)
            turn = decisions.decide(self)
            # Calls that were only opened give the strategy nothing new. One that was refused at once does.
            opened = len(state.open_steps) - planned
            if turn or state.stop or self.closed or 0 < opened == state.seq - seq or state.blocked:
                return turn
            if state.seq == seq:
                break
        if not state.open_steps:
            self.stop("failed", decisions.STALLED)
        return None

    def _check_deadlines(self) -> None:
        now = time.time()
        if now >= self.out_of_time_at:
            self.guarded(lambda: self.stop(*budgets.spent(self.state, self._time_measure)))
        else:
            self.alarm.set(self.out_of_time_at)
        self.guarded(lambda: attempts.time_out(self, now))
        asking.time_out(self, now)
        self.kick()

    def park(self, *, ready: bool = False) -> None:
        state = self.state
        if state.end:
            return self.release(Release(None))
        children = () if ready else tuple(call.child for call in state.open if call.awaits_child)
        awaited, until = ((), None) if ready or state.blocked or state.stop else waits.outlook(self)
        release = Release(
            None if ready else "waiting", ready, children, None, until, bool(state.items or awaited)
        )
        return self.release(release, ev.RunWaiting(tuple(state.items), children, awaited, until))

    def release(self, release: Release, *facts: ev.Fact) -> None:
        self.closed = True
        self._spawn(self._released(self.journal.release(release, *facts)))
        faults.reach("run.releasing")

    async def _released(self, committed: Awaitable[None]) -> None:
        try:
            await committed
        except Exception as error:
            return self.abort(error)
        faults.reach("run.released")
        self.scheduler.forget(self)
        self.scheduler.sessions.keep(self.state, self.conversation)
        self.replay = self.scheduler.parked.keep(self.journal, self.conversation, self.replay)
        return self._finish()

    def _finish(self) -> None:
        self.alarm.close()
        self.close_replay()
        self.journal.observer = None
        if not self.done.done():
            hooks = self._notifier.task if self._notifier else None
            self.scheduler.linger_for(hooks)
            self.done.set_result(self.error or Rest.of(self.state, cause=self.cause, hooks=hooks))


async def _nothing() -> None:
    pass

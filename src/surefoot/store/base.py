"""The kernel's interface to state.

Everything that crosses it is a plain struct, and each method is one round trip and one transaction, so a
database server or a socket can stand behind it. `tests/store/test_conformance.py` defines the behaviour.
"""

from __future__ import annotations

import os
from asyncio import Future
from collections.abc import Sequence
from typing import Any, Literal, Protocol, Self, get_args

from msgspec import Struct

from surefoot.core.errors import AlreadyDecided
from surefoot.core.events import Ending, ItemKind, Verdict
from surefoot.core.policy import Decider, IfBusy
from surefoot.core.signals import Signal, Steer
from surefoot.core.state import Status
from surefoot.store.memories import Addition, MemoryStore

RunStatus = Literal["queued"] | Status
"""`queued`: behind an earlier run of its session."""
RUN_STATUSES = ("queued", "running", "waiting", *get_args(Ending))

JOB_SESSIONS = "surefoot:job:"
"""How the name of a session begins that only puts jobs in line, and has no history."""

KEY_SECONDS = 24 * 60 * 60


class Lease(Struct, frozen=True, cache_hash=True):
    tenant: str
    run: str
    token: int
    """Random, and new for each owner."""


def new_token() -> int:
    return int.from_bytes(os.urandom(7)) + 1


class Record(Struct, frozen=True, gc=False):
    """An encoded event. An erased one has no payload."""

    seq: int
    kind: str
    at: float
    payload: bytes | None


class Blob(Struct, frozen=True):
    user: str | None
    digest: str
    data: bytes
    shared: bool = False
    """An agent's definition: it belongs to the tenant, and to no one run."""


class NewRun(Struct, frozen=True):
    lease: Lease
    """A token of 0 leaves the run for any worker to claim."""
    agent: str
    user: str | None
    session: str | None
    parent: str | None
    root: str
    input_digest: str
    first: Record
    blobs: Sequence[Blob] = ()
    variant: str = ""
    key: str = ""
    """Such as `plan_id:p1`. It stands for the first run with it, for `KEY_SECONDS` and until that ends."""
    family: str | None = None
    """For a fork, a rewind or an undo: the first run of those that it descends from."""
    forked_from: str | None = None
    """The session whose history a fork has."""
    if_busy: IfBusy | Steer = "queue"
    """What to do if its session has unfinished runs. Unless it is refused, it is queued behind them."""


class RunInfo(Struct, frozen=True):
    tenant: str
    run_id: str
    agent: str
    user: str | None
    session: str | None
    position: int | None
    """Its place among its session's runs, from 1."""
    parent: str | None
    root: str
    input_digest: str
    status: RunStatus
    seq: int
    """The last event when it was last released."""
    created_at: float
    family: str | None
    opener: str | None
    """The first run of its session. It tells the session from a pruned one of the same name."""
    forked: bool
    """Its session has forks."""


class Admission(Struct, frozen=True):
    run: RunInfo
    created: bool


class Item(Struct, frozen=True):
    """Something in the inbox."""

    id: str
    kind: ItemKind
    run_id: str
    step: str
    tool: str
    arguments: dict[str, Any]
    detail: str
    """Why a person is needed."""
    agent: str
    user: str | None
    session: str | None
    root: str
    opened_at: float
    name: str = ""
    """Of a breakpoint."""
    schema: dict[str, Any] | None = None
    """Of the answer."""
    decider: Decider = "anyone"
    expires_at: float | None = None
    verdict: Verdict | None = None
    decided_by: str | None = None

    def check_open(self, now: float) -> None:
        if self.verdict == "expired" or (not self.verdict and self.expires_at and self.expires_at <= now):
            raise AlreadyDecided(f"Inbox item {self.id!r} has expired.", code="expired")
        if self.verdict:
            by = f" by {self.decided_by}" if self.decided_by else ""
            raise AlreadyDecided(f"Inbox item {self.id!r} is already closed as {self.verdict}{by}.")


class CallInfo(Struct, frozen=True):
    run_id: str
    step: str
    tool: str
    status: str
    error_code: str | None
    started_at: float
    ended_at: float


class VariantRun(Struct, frozen=True):
    variant: str
    status: RunStatus
    cost: float | None
    seconds: float | None


class KeyHolder(Struct, frozen=True):
    """The call that holds a business key."""

    run_id: str
    step: str
    state: Literal["under_way", "in_doubt", "done"]


class Release(Struct, frozen=True):
    status: Status | None
    """None leaves it as it is."""
    ready: bool = False
    """There is work to do at once. A run with signals pending is ready whatever this says."""
    children: Sequence[str] = ()
    """The runs that it waits for."""
    snapshot: bytes | None = None
    due_at: float | None = None
    """When it must be woken, if nothing wakes it before."""
    outside: bool = False
    """It waits for a person or a signal."""
    spent: tuple[float, float] | None = None
    """The cost and seconds of a variant's run that has ended."""


class Append(Struct, gc=False):
    """One atomic change to a run. It is refused unless the token holds and the journal ends at `after`."""

    lease: Lease
    after: int
    records: Sequence[Record] = ()
    calls: Sequence[CallInfo] = ()
    create: NewRun | None = None
    """The run itself, where nothing can conflict with it and so nobody waits for `Store.create`."""
    blobs: Sequence[Blob] = ()
    opened: Sequence[Item] = ()
    closed: Sequence[tuple[str, Verdict]] = ()
    children: Sequence[NewRun] = ()
    signals: Sequence[tuple[str, Signal]] = ()
    """For other runs of the tenant."""
    consumed: Sequence[int] = ()
    keys: Sequence[tuple[str, str, str | None]] = ()
    """In order: a run, a step, and a business key's address to take if free, or None to free the step's."""
    last_good: Sequence[tuple[str, int]] = ()
    """An address, and the event that holds the latest result for it."""
    memories: Sequence[Addition] = ()
    release: Release | None = None


class Claim(Struct, frozen=True):
    lease: Lease
    run: RunInfo
    orphaned: bool
    """Its last owner did not let go: it died, or lost the store."""


class Wanted(Struct, frozen=True):
    """The runs that a worker can take: those of its agents, in `roots` alone unless `anywhere`.

    In `roots` it also takes any run with a signal pending, since a cancel needs no agent.
    """

    agents: Sequence[str]
    anywhere: bool = True
    roots: Sequence[tuple[str, str]] = ()
    limit: int = 100


class Delivery(Struct, frozen=True):
    id: int
    tenant: str
    run: str
    signal: Signal


class Stored(Struct, frozen=True):
    """A run as it is loaded: a snapshot if there is a sound one, and the events after it."""

    snapshot: bytes | None
    records: Sequence[Record]


class Standing(Struct, frozen=True):
    run: RunInfo
    at_rest: bool
    """It has ended, or its tree has no work to do and is not just asleep."""
    ahead: RunInfo | None = None
    """For a queued run, the one whose turn it is."""
    unowned: bool = False
    """There is work to do, in it or in the run ahead, and no worker is at any of it."""


class Pruned(Struct, frozen=True):
    runs: Sequence[tuple[str, str]]
    last: tuple[str, str] | None
    """The tenant and run to go on after, if there may be more."""


class Store(MemoryStore, Protocol):
    """Entering opens it. Entries nest, and the last exit closes it."""

    lease_seconds: float
    """How long a silent worker keeps its runs. A commit proves a lease good for most of that."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *details: object) -> None: ...

    async def create(self, run: NewRun) -> Admission:
        """Add a run, or return the one that has its id or its key.

        Another user's session, a busy one that it may not join, and a pruned run's id raise `Conflict`.
        """

    def append(self, change: Append) -> None:
        """Hand a change to the writer. Raises if an earlier one under this lease is known to have failed."""

    def commit(self, change: Append) -> Future[None]:
        """Append at once. The future ends when this change and all before it under its lease are durable."""

    def surrender(self, lease: Lease, pause: float) -> None:
        """Give up a lease as soon as the store can be written. Its run can be claimed after the pause."""

    async def claim(self, wanted: Wanted) -> Sequence[Claim]:
        """Take runs that are ready, or whose owner is gone, each under a new token."""

    async def signal(self, tenant: str, run: str, signal: Signal) -> None:
        """Store a signal and wake its run.

        A `Decision` closes its item, or raises `AlreadyDecided` if that is closed or past its time.
        A `Resume` reopens a failed or timed-out run, or raises `Conflict` if its session has gone on without
        it; for any other run it is dropped. An `Outside` signal raises `Conflict` for a run that is over.
        """

    async def deliveries(self, of: Lease | None = None) -> Sequence[Delivery]:
        """The pending signals of one run, or of all that this worker owns, oldest first."""

    async def load(self, tenant: str, run: str) -> Stored: ...

    async def records(
        self, tenant: str, run: str, after: int = 0, limit: int | None = None
    ) -> Sequence[Record]: ...

    async def history(
        self, tenant: str, session: str, after: int, before: int
    ) -> Sequence[tuple[str, Sequence[Record]]]:
        """The journals of a session's runs between two positions, in order."""

    async def blob(self, tenant: str, user: str | None, digest: str) -> bytes: ...

    async def standing(self, tenant: str, run: str) -> Standing: ...

    async def runs(
        self,
        tenant: str,
        *,
        status: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        limit: int = 100,
    ) -> Sequence[RunInfo]:
        """Newest first."""

    async def family(self, tenant: str, first: str) -> Sequence[RunInfo]:
        """A run and all that descend from it, oldest first."""

    async def forks(self, tenant: str, session: str) -> Sequence[RunInfo]: ...

    async def unfinished(self, after: tuple[str, str], limit: int) -> Sequence[RunInfo]:
        """Of every tenant, in the order of tenant and id."""

    async def name_snapshot(self, tenant: str, run: str, name: str, seq: int) -> None:
        """Raises `Conflict` if the run has that name for another event."""

    async def named_snapshots(self, tenant: str, run: str) -> dict[str, int]: ...

    async def fired(self, tenant: str, schedule: str, at: float, *, advance: bool) -> float:
        """The time up to which a schedule has fired. `at` sets it where it has none, or with `advance`."""

    async def prune(self, before: float, after: tuple[str, str], *, dry_run: bool) -> Pruned:
        """Delete some of the runs that ended before that time, and that nothing else needs."""

    async def calls(self, tenant: str, run: str) -> Sequence[CallInfo]: ...

    async def earlier_calls(self, tenant: str, run: str, tools: Sequence[str]) -> Sequence[CallInfo]:
        """To those tools, in the last 1,000 runs that began before this one."""

    async def keyed(self, tenant: str, key: str) -> RunInfo | None: ...

    async def variant_runs(self, tenant: str, agent: str, since: float) -> Sequence[VariantRun]:
        """The last 100,000 at most."""

    async def key_holder(self, tenant: str, address: str) -> KeyHolder | None: ...

    async def last_good(self, tenant: str, address: str) -> Record | None: ...

    async def item(self, tenant: str, item: str) -> Item: ...

    async def items(self, tenant: str, root: str | None = None) -> Sequence[Item]:
        """The open items that have not expired, oldest first."""

    async def session_doubts(self, tenant: str, session: str) -> Sequence[Item]:
        """The doubts, open or settled, of a session's runs that did not complete."""

    async def verify(self, tenant: str, run: str) -> str | None:
        """Check a run's hash chain, and say what is wrong with it, if anything."""

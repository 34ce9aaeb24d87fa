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

from surefoot.core.events import Ending, ItemKind, Verdict
from surefoot.core.signals import Signal
from surefoot.core.state import Status

RunStatus = Literal["queued"] | Status
"""`queued`: behind an earlier run of its session."""
RUN_STATUSES = ("queued", "running", "waiting", *get_args(Ending))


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
    verdict: Verdict | None = None
    decided_by: str | None = None


class CallInfo(Struct, frozen=True):
    run_id: str
    step: str
    tool: str
    status: str
    error_code: str | None
    started_at: float
    ended_at: float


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
    keys: Sequence[tuple[str, str | None]] = ()
    """In order: a step and a business key's address to take if it is free, or None to free the step's."""
    last_good: Sequence[tuple[str, int]] = ()
    """An address, and the event that holds the latest result for it."""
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
    """Nothing more will happen to it until a person acts."""
    ahead: RunInfo | None = None
    """For a queued run, the one whose turn it is."""
    unowned: bool = False
    """There is work to do, in it or in the run ahead, and no worker is at any of it."""


class Store(Protocol):
    """Entering opens it. Entries nest, and the last exit closes it."""

    lease_seconds: float
    """How long a silent worker keeps its runs. A commit proves a lease good for most of that."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *details: object) -> None: ...

    async def create(self, run: NewRun) -> Admission:
        """Add a run, or return the one that has its id. Another user's session raises `Conflict`."""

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

        A `Decision` closes its item, or raises `AlreadyDecided`. A `Resume` reopens a failed or timed-out
        run, or raises `Conflict` if its session has gone on without it; for any other run it is dropped.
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

    async def calls(self, tenant: str, run: str) -> Sequence[CallInfo]: ...

    async def key_holder(self, tenant: str, address: str) -> KeyHolder | None: ...

    async def last_good(self, tenant: str, address: str) -> Record | None: ...

    async def item(self, tenant: str, item: str) -> Item: ...

    async def items(self, tenant: str, root: str | None = None) -> Sequence[Item]:
        """The open items, oldest first."""

    async def session_doubts(self, tenant: str, session: str) -> Sequence[Item]:
        """The doubts, open or settled, of a session's runs that did not complete."""

    async def verify(self, tenant: str, run: str) -> str | None:
        """Check a run's hash chain, and say what is wrong with it, if anything."""

"""Changes. Each runs inside the transaction of a batch."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import Any, TypeVar

from msgspec.structs import astuple

from surefoot.core import codec
from surefoot.core.errors import Conflict, Failure, LeaseLost, StoreError
from surefoot.core.events import RESUMABLE
from surefoot.core.signals import Decision, Outside, Resume, Signal, Steer, Stop
from surefoot.store import packing
from surefoot.store.base import (
    JOB_SESSIONS,
    Admission,
    Append,
    Blob,
    Claim,
    Lease,
    NewRun,
    Pruned,
    Record,
    Release,
    RunInfo,
    Wanted,
    new_token,
)
from surefoot.store.chain import Chain, salts
from surefoot.store.sqlite import pruning, reads, shelving
from surefoot.store.sqlite.liveness import Liveness
from surefoot.store.sqlite.sql import SQL, insert_rows

Row = tuple[Any, ...]
T = TypeVar("T")


class Writes:
    """A method that refuses a request does so before it has changed anything."""

    def __init__(self, db: Connection, chain: Chain, liveness: Liveness) -> None:
        self._db = db
        self._chain = chain
        self._liveness = liveness
        self._salts = salts()

    def create(self, new: NewRun) -> Admission:
        key = (new.lease.tenant, new.lease.run)
        if new.key and (first := reads.keyed(self._db, key[0], new.key)):
            return Admission(first, False)
        created = self._db.execute(SQL["run"], key).fetchone() is None
        if created and self._db.execute(SQL["pruned"], key).fetchall():
            raise Conflict(f"Run {key[1]!r} has ended, and been pruned.", hint="Use a new run_id.")
        if created:
            self._insert_run(new)
        return Admission(reads.run(self._db, *key), created)

    def append(self, changes: Sequence[Append]) -> list[StoreError | None]:
        """Apply the changes whose leases hold, and give the reason for each of the others."""
        for change in changes:
            if change.create:
                self._insert_run(change.create)
        heads = self._heads({change.lease for change in changes})
        events: list[Row] = []
        calls: list[Row] = []
        refusals: list[StoreError | None] = []
        for change in changes:
            lease = change.lease
            seq, link = heads.get(lease, (None, b""))
            if seq != change.after:
                heads.pop(lease, None)
                refusals.append(LeaseLost(f"This worker no longer owns run {lease.run!r}."))
                continue
            refusals.append(None)
            heads[lease] = (seq + len(change.records), self._link(lease, link, change.records, events))
            for call in change.calls:
                calls.append((lease.tenant, *astuple(call)))
            if (
                change.blobs
                or change.opened
                or change.closed
                or change.children
                or change.signals
                or change.consumed
                or change.keys
                or change.last_good
                or change.memories
            ):
                self._project(change)
            if change.release:
                self._release(lease, heads.pop(lease)[0], change.release)
        insert_rows(self._db, "insert_events", events)
        insert_rows(self._db, "insert_calls", calls)
        return refusals

    def claim(self, wanted: Wanted) -> list[Claim]:
        claims = []
        for run, orphaned in reads.claimable(self._db, self._liveness, wanted):
            lease = Lease(run.tenant, run.run_id, new_token())
            self._db.execute(SQL["take"], (self._liveness.worker, lease.token, run.tenant, run.run_id))
            claims.append(Claim(lease, run, orphaned))
        return claims

    def signal(self, tenant: str, run_id: str, signal: Signal) -> None:
        run = reads.run(self._db, tenant, run_id)
        if not run.input_digest and self._db.execute(SQL["is_erased"], (tenant, run_id)).fetchall():
            return
        reopen = run.status if isinstance(signal, Resume) else None
        if reopen and reopen not in RESUMABLE:
            return
        if reopen and run.position and not str(run.session).startswith(JOB_SESSIONS):
            position, _, latest = self._db.execute(SQL["last_in_session"], (tenant, run.session)).fetchone()
            if position != run.position:
                raise Conflict(
                    f"Run {run_id!r} cannot be resumed: its session went on with run {latest!r}, "
                    "which may have done the same work.",
                    hint="Send the session a new message.",
                )
        if isinstance(signal, Outside) and run.status in ("completed", "cancelled"):
            raise Conflict(f"Run {run_id!r} is {run.status}, and takes no signal.", code="run_ended")
        if isinstance(signal, Decision):
            item = reads.item(self._db, tenant, signal.item)
            if signal.verdict != "expired" or item.verdict:
                item.check_open(time.time())
            self._db.execute(SQL["close_item"], (signal.verdict, signal.by, tenant, signal.item))
        self._db.execute(SQL["insert_signal"], (tenant, run_id, codec.encode(signal)))
        self._wake(tenant, run_id, reopen)

    def name_snapshot(self, tenant: str, run_id: str, name: str, seq: int) -> None:
        reads.run(self._db, tenant, run_id)
        if self._db.execute(SQL["name_snapshot"], (tenant, run_id, name, seq)).fetchall() != [(seq,)]:
            raise Conflict(f"Run {run_id!r} already has a snapshot named {name!r}.", hint="Use another name.")

    def fired(self, **values: Any) -> float:
        return float(self._db.execute(SQL["fired"], values).fetchall()[0][0])

    def prune(self, before: float, after: tuple[str, str], dry_run: bool) -> Pruned:
        return pruning.prune(self._db, self._chain, before, after, dry_run)

    def within(self, change: Callable[..., T], *arguments: Any) -> T:
        return change(self._db, *arguments)

    def _heads(self, leases: set[Lease]) -> dict[Lease, tuple[int, bytes]]:
        """The last seq and link of each run whose lease holds. One row, for the sake of the GIL."""
        asked = list(leases)
        (found,) = self._db.execute(
            SQL["heads"], (codec.as_text([astuple(lease) for lease in asked]),)
        ).fetchone()
        return {asked[index]: (seq, bytes.fromhex(link)) for index, seq, link in codec.decode(found)}

    def _wake(self, tenant: str, run_id: str, reopen: str | None) -> None:
        self._db.execute(SQL["wake"], {"tenant": tenant, "run": run_id, "now": time.time(), "reopen": reopen})

    def _insert_run(self, new: NewRun) -> None:
        tenant, run_id = new.lease.tenant, new.lease.run
        position, queued = (
            self._place(tenant, new.session, new.user) if new.session and not new.parent else (None, False)
        )
        if queued and new.if_busy != "queue":
            self._meet(new)
        token = 0 if queued else new.lease.token
        about = (
            tenant,
            run_id,
            new.agent,
            new.user,
            new.session,
            position,
            new.parent,
            new.root,
            new.input_digest,
        )
        schedule = (self._liveness.worker if token else None, token, None if queued else new.first.at)
        status = "queued" if queued else "running"
        self._db.execute(
            SQL["insert_run"],
            (
                *about,
                status,
                new.first.at,
                self._chain.key_id,
                *schedule,
                new.family,
                new.forked_from,
                new.variant or None,
                codec.fingerprint(new.key) if new.key else None,
            ),
        )
        events: list[Row] = []
        self._link(new.lease, self._chain.origin(tenant, run_id), [new.first], events)
        insert_rows(self._db, "insert_events", events)
        self._put_blobs(new.lease, new.blobs)

    def _place(self, tenant: str, session: str, user: str | None) -> tuple[int, bool]:
        """A new run's position in its session, and whether it must wait for its turn."""
        last = self._db.execute(SQL["last_in_session"], (tenant, session)).fetchone()
        if last is None:
            return 1, False
        if last[1] != user:
            raise Conflict(f"Session {session!r} belongs to another user.", hint="Give each user their own.")
        return last[0] + 1, reads.first_in_line(self._db, tenant, session) is not None

    def _meet(self, new: NewRun) -> None:
        """Deal with the unfinished runs of a new run's session."""
        tenant, count = new.lease.tenant, -1 if new.if_busy == "interrupt" else 1
        for row in self._db.execute(SQL["in_line"], (tenant, new.session, count)).fetchall():
            ahead = RunInfo(*row).run_id
            if new.if_busy == "refuse":
                message = f"Session {new.session!r} is busy with run {ahead!r}."
                raise Conflict(
                    message, hint="Send the message again once that has ended.", code="session_busy"
                )
            stop = Stop("cancelled", Failure("interrupted", f"Run {new.lease.run} interrupted it."))
            self.signal(tenant, ahead, new.if_busy if isinstance(new.if_busy, Steer) else stop)

    def _link(self, lease: Lease, link: bytes, records: Sequence[Record], rows: list[Row]) -> bytes:
        for record in records:
            salt = next(self._salts)
            link = self._chain.link(link, record, salt)
            payload = record.payload and packing.pack(record.payload)
            rows.append((lease.tenant, lease.run, record.seq, record.kind, record.at, payload, salt, link))
        return link

    def _put_blobs(self, lease: Lease, blobs: Sequence[Blob]) -> None:
        for blob in blobs:
            address = (lease.tenant, blob.user or "", blob.digest)
            if not self._db.execute(SQL["has_blob"], address).fetchone():
                self._db.execute(SQL["insert_blob"], (*address, blob.shared, packing.compress(blob.data)))
            if not blob.shared:
                self._db.execute(SQL["use_blob"], (lease.tenant, lease.run, blob.digest))

    def _project(self, change: Append) -> None:
        tenant = change.lease.tenant
        self._put_blobs(change.lease, change.blobs)
        for item in change.opened:
            row = list(astuple(item)[:-2])
            for column in reads.JSON_COLUMNS:
                row[column] = codec.encode(row[column])
            self._db.execute(SQL["insert_item"], (tenant, *row))
        for item_id, verdict in change.closed:
            self._db.execute(SQL["close_item"], (verdict, None, tenant, item_id))
        for child in change.children:
            self._insert_run(child)
        for run_id, signal in change.signals:
            self.signal(tenant, run_id, signal)
        for signal_id in change.consumed:
            self._db.execute(SQL["consume_signal"], (tenant, change.lease.run, signal_id))
        for run_id, step, address in change.keys:
            if address:
                self._db.execute(SQL["take_key"], (tenant, address, run_id, step))
            else:
                self._db.execute(SQL["free_keys"], (tenant, run_id, step))
        shelving.add(self._db, tenant, change.memories, None)
        for address, seq in change.last_good:
            self._db.execute(SQL["put_last_good"], (tenant, address, change.lease.run, seq))

    def _release(self, lease: Lease, seq: int, release: Release) -> None:
        key = (lease.tenant, lease.run)
        # Looking for signals in this same transaction is what keeps a wake-up from being lost.
        ready = release.ready or self._db.execute(SQL["has_signals"], key).fetchone() is not None
        status = "running" if ready and release.status == "waiting" else release.status
        children = codec.as_text(release.children) if release.children else None
        now = time.time()
        timer = (None if ready else release.due_at, release.outside)
        row = (seq, status, now if ready else None, children, *timer, now, *key)
        ((session, position),) = self._db.execute(SQL["release"], row).fetchall()
        if release.spent:
            self._db.execute(SQL["spent"], (*release.spent, *key))
        if release.snapshot:
            data = packing.compress(release.snapshot)
            signature = reads.snapshot_signature(self._chain, *key, seq, data)
            self._db.execute(SQL["put_snapshot"], (*key, seq, signature, data))
        elif status == "completed":
            self._db.execute(SQL["drop_snapshot"], key)
        following = position and reads.first_in_line(self._db, lease.tenant, session)
        if following and following.status == "queued":
            self._wake(lease.tenant, following.run_id, "queued")

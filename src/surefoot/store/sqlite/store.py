"""The `Store` interface over one writer thread and one reader thread."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from surefoot.core import codec
from surefoot.core.errors import StoreError
from surefoot.core.signals import Signal
from surefoot.store import base
from surefoot.store.memories import Addition, Erasure, Shelved, Version
from surefoot.store.sqlite import erasing, files, reads, shelving
from surefoot.store.sqlite.sql import SQL
from surefoot.store.sqlite.writer import Writer
from surefoot.store.sqlite.writes import Writes

T = TypeVar("T")


class SqliteStore:
    """It belongs to no event loop, so every loop in a process can share its writer.

    A worker that is frozen for `lease_seconds` loses its runs. One that has died loses them at once.
    """

    _shared: ClassVar[weakref.WeakValueDictionary[tuple[int, Path], SqliteStore]] = (
        weakref.WeakValueDictionary()
    )
    _sharing = threading.Lock()

    def __init__(self, path: str | os.PathLike[str], *, lease_seconds: float = 10.0) -> None:
        self.path = Path(path).resolve()
        self.lease_seconds = lease_seconds
        self._lock = threading.Lock()
        self._glancing = threading.Lock()
        self._entries = 0
        self._opened: Writer | None = None

    @classmethod
    def shared(cls, path: Path) -> SqliteStore:
        key = (os.getpid(), path)  # a forked child has none of its parent's threads
        with cls._sharing:
            store = cls._shared.get(key)
            if store is None or store._replaced():
                store = cls._shared[key] = cls(path)
            return store

    def _replaced(self) -> bool:
        """Whether the file was deleted or swapped while open, so that what we write would be lost."""
        try:
            return self._opened is not None and not os.path.samestat(self._file, self.path.stat())
        except OSError:
            return True

    def open(self) -> None:
        with self._lock:
            if not self._entries:
                try:
                    writer = Writer(self.path, self.lease_seconds)
                    self._file = self.path.stat()
                    self._db, self._quick = files.connect(self.path), files.connect(self.path)
                    self._quick.execute("PRAGMA busy_timeout = 0")
                except Exception as error:
                    raise files.explain(self.path, error) from error.__cause__
                self._reader = ThreadPoolExecutor(1, "surefoot-reader")
                self._opened = writer
            self._entries += 1

    def close(self) -> None:
        with self._lock:
            self._entries -= 1
            if not self._entries:
                writer, self._opened = self._writer, None
                self._reader.shutdown()
                self._db.close()
                with self._glancing:
                    self._quick.close()
                writer.close()

    def _count(self, change: int) -> bool:
        """Enter or leave without a thread, where that neither opens nor closes."""
        if not self._lock.acquire(blocking=False):
            return False
        quick = self._entries > 0 and self._entries + change > 0
        self._entries += change if quick else 0
        self._lock.release()
        return quick

    async def __aenter__(self) -> Self:
        if not self._count(+1):
            await asyncio.to_thread(self.open)
        return self

    async def __aexit__(self, *details: object) -> None:
        if not self._count(-1):
            await asyncio.to_thread(self.close)

    @property
    def _writer(self) -> Writer:
        if self._opened is None:
            raise StoreError(
                "The store is not open.", hint="Use it inside `async with`.", code="store_closed"
            )
        return self._opened

    async def _write(self, work: Callable[[Writes], T]) -> T:
        result: T = await self._writer.queue.ask(work)
        return result

    async def _read(self, query: Callable[..., T], *arguments: Any) -> T:
        def transact() -> T:
            try:
                with self._db:
                    self._db.execute("BEGIN")
                    return query(self._db, *arguments)
            except Exception as error:
                raise files.explain(self.path, error) from error.__cause__

        _ = self._writer
        return await asyncio.get_running_loop().run_in_executor(self._reader, transact)

    async def _rows(self, shape: Callable[..., T], query: str, parameters: Any) -> list[T]:
        return await self._read(lambda db: [shape(*row) for row in db.execute(SQL[query], parameters)])

    async def create(self, run: base.NewRun) -> base.Admission:
        return await self._write(lambda writes: writes.create(run))

    def append(self, change: base.Append) -> None:
        writer = self._writer
        if writer.failed and change.lease in writer.failed:
            raise writer.failed[change.lease]
        writer.queue.submit(change)

    def commit(self, change: base.Append) -> asyncio.Future[None]:
        return self._writer.queue.ask(change)

    def surrender(self, lease: base.Lease, pause: float) -> None:
        self._writer.surrendered.append((lease, time.time() + pause))
        self._writer.queue.submit(lambda writes: None)

    async def claim(self, wanted: base.Wanted) -> Sequence[base.Claim]:
        # Most sweeps find nothing, and should not take the write lock to learn that.
        if self._writer.surrendered:
            await self._write(lambda writes: None)
        if await self._read(reads.claimable, self._writer.liveness, wanted):
            return await self._write(lambda writes: writes.claim(wanted))
        return ()

    async def signal(self, tenant: str, run: str, signal: Signal) -> None:
        await self._write(lambda writes: writes.signal(tenant, run, signal))

    async def deliveries(self, of: base.Lease | None = None) -> Sequence[base.Delivery]:
        if of:
            return await self._read(reads.deliveries, "run_signals", of.tenant, of.run)
        return await self._read(reads.deliveries, "worker_signals", self._writer.liveness.worker)

    async def load(self, tenant: str, run: str) -> base.Stored:
        return await self._read(reads.load, self._writer.chain, tenant, run)

    async def records(
        self, tenant: str, run: str, after: int = 0, limit: int | None = None
    ) -> Sequence[base.Record]:
        return await self._read(reads.records, tenant, run, after, -1 if limit is None else limit)

    async def history(
        self, tenant: str, session: str, after: int, before: int
    ) -> Sequence[tuple[str, Sequence[base.Record]]]:
        return await self._read(reads.history, tenant, session, after, before)

    async def blob(self, tenant: str, user: str | None, digest: str) -> bytes:
        return await self._read(reads.blob, tenant, user, digest)

    async def standing(self, tenant: str, run: str) -> base.Standing:
        return await self._read(reads.standing, self._writer.liveness, tenant, run)

    async def runs(
        self,
        tenant: str,
        *,
        status: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        limit: int = 100,
    ) -> Sequence[base.RunInfo]:
        asked = {"tenant": tenant, "status": status, "session": session, "agent": agent, "limit": limit}
        return await self._rows(base.RunInfo, "session_runs" if session else "runs", asked)

    async def family(self, tenant: str, first: str) -> Sequence[base.RunInfo]:
        return await self._rows(base.RunInfo, "family", {"tenant": tenant, "first": first})

    async def forks(self, tenant: str, session: str) -> Sequence[base.RunInfo]:
        return await self._rows(base.RunInfo, "forks", (tenant, session))

    async def unfinished(self, after: tuple[str, str], limit: int) -> Sequence[base.RunInfo]:
        return await self._rows(base.RunInfo, "unfinished", (*after, limit))

    async def name_snapshot(self, tenant: str, run: str, name: str, seq: int) -> None:
        await self._write(lambda writes: writes.name_snapshot(tenant, run, name, seq))

    async def named_snapshots(self, tenant: str, run: str) -> dict[str, int]:
        return dict(await self._rows(lambda *row: row, "named_snapshots", (tenant, run)))

    async def fired(self, tenant: str, schedule: str, at: float, *, advance: bool) -> float:
        return await self._write(
            lambda writes: writes.fired(tenant=tenant, id=schedule, at=at, advance=advance)
        )

    async def prune(self, before: float, after: tuple[str, str], *, dry_run: bool) -> base.Pruned:
        return await self._write(lambda writes: writes.prune(before, after, dry_run))

    async def calls(self, tenant: str, run: str) -> Sequence[base.CallInfo]:
        return await self._rows(base.CallInfo, "calls", (tenant, run))

    async def earlier_calls(self, tenant: str, run: str, tools: Sequence[str]) -> Sequence[base.CallInfo]:
        asked = {"tenant": tenant, "run": run, "tools": codec.as_text(tools)}
        return await self._rows(base.CallInfo, "earlier_calls", asked)

    async def keyed(self, tenant: str, key: str) -> base.RunInfo | None:
        return await self._read(reads.keyed, tenant, key)

    async def variant_runs(self, tenant: str, agent: str, since: float) -> Sequence[base.VariantRun]:
        return await self._rows(base.VariantRun, "variant_runs", (tenant, agent, since))

    async def key_holder(self, tenant: str, address: str) -> base.KeyHolder | None:
        return next(iter(await self._rows(base.KeyHolder, "key_holder", (tenant, address))), None)

    async def last_good(self, tenant: str, address: str) -> base.Record | None:
        return await self._read(reads.last_good, tenant, address)

    async def item(self, tenant: str, item: str) -> base.Item:
        return await self._read(reads.item, tenant, item)

    async def items(self, tenant: str, root: str | None = None) -> Sequence[base.Item]:
        if root:
            return await self._read(reads.items, "root_items", tenant, root, time.time())
        return await self._read(reads.items, "open_items", tenant, time.time())

    async def session_doubts(self, tenant: str, session: str) -> Sequence[base.Item]:
        return await self._read(reads.items, "session_doubts", tenant, session)

    async def verify(self, tenant: str, run: str) -> str | None:
        return await self._read(reads.verify, self._writer.chain, tenant, run)

    async def memory_versions(self, tenant: str, spaces: Sequence[str]) -> Sequence[Version | None]:
        _ = self._writer
        # A look at a few rows that never waits for a lock costs a tenth of the trip to the reader's thread.
        with self._glancing, contextlib.suppress(sqlite3.Error):
            return shelving.versions(self._quick, tenant, spaces)
        return await self._read(shelving.versions, tenant, spaces)

    async def memories(
        self, tenant: str, space: str, after: int, embedder: str, limit: int
    ) -> Sequence[Shelved]:
        return await self._read(shelving.changed, tenant, space, after, embedder, limit)

    async def add_memories(
        self, tenant: str, additions: Sequence[Addition], expected: int | None = None
    ) -> bool:
        return await self._write(lambda writes: writes.within(shelving.add, tenant, additions, expected))

    async def forget_memory(self, tenant: str, spaces: Sequence[str], id: str) -> bool:
        return await self._write(lambda writes: writes.within(shelving.forget, tenant, spaces, id))

    async def put_vectors(
        self, tenant: str, space: str, embedder: str, vectors: Sequence[tuple[str, bytes]]
    ) -> None:
        await self._write(
            lambda writes: writes.within(shelving.put_vectors, tenant, space, embedder, vectors)
        )

    async def unsettled(self, tenant: str, user: str) -> tuple[Sequence[str], Sequence[str]]:
        return await self._read(erasing.unsettled, tenant, user)

    async def erase(self, tenant: str, user: str) -> Erasure | None:
        return await self._write(lambda writes: writes.within(erasing.erase, tenant, user))

    async def scrub(self) -> None:
        try:
            await asyncio.to_thread(erasing.scrub, self.path)
        except sqlite3.Error as error:
            raise files.explain(self.path, error) from error

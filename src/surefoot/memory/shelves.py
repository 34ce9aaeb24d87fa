"""A space of the store as a searchable index in this process, which reads only what has changed."""

from __future__ import annotations

import asyncio
import importlib
import itertools
import logging
import sys
import time
from collections import OrderedDict
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

from surefoot.core.errors import StoreError, SurefootError
from surefoot.store.base import Store
from surefoot.store.memories import MOST_USES, Memo, Shelved, Version

if TYPE_CHECKING:
    from surefoot.search import Embedder, Entry, Precedents, RecallIndex

log = logging.getLogger("surefoot")

_PAGE = 500
_BATCH = 32
_MOST_SHELVES = 2000
_MOST_MEMOS = 300_000


def notes_of(user: str) -> str:
    return f"notes:{user}"


def permanent_of(user: str | None) -> str:
    """With no user, that of the whole tenant."""
    return f"permanent:{user or ''}"


def uses_of(agent: str) -> str:
    return f"uses:{agent}"


async def searching() -> Any:
    """`surefoot.search`, which is slow to import for the first time, so a thread does that."""
    if "surefoot.search.recall" not in sys.modules:
        await asyncio.to_thread(importlib.import_module, "surefoot.search.recall")
    return importlib.import_module("surefoot.search")


class Shelf:
    def __init__(self, tenant: str, space: str, epoch: int, embedder: Embedder | None) -> None:
        self.tenant, self.space, self.epoch, self.embedder = tenant, space, epoch, embedder
        self.version = 0
        self.memos: dict[int, Memo] = {}
        """Those that stand, by seq."""
        self.superseded: dict[int, tuple[Memo, str]] = {}
        self.unembedded: dict[int, None] = {}
        self.index: RecallIndex | Precedents | None = None
        self._reading, self._embedding = asyncio.Lock(), asyncio.Lock()

    async def catch_up(self, store: Store, version: int) -> None:
        name = self.embedder.name if self.embedder else ""
        async with self._reading:
            while self.version < version:  # a page at a time, so that other work gets its turn
                rows = await store.memories(self.tenant, self.space, self.version, name, _PAGE)
                self._take(list(rows))
                self.version = rows[-1].version if rows else version

    def _take(self, rows: list[Shelved]) -> None:
        gone, entries = [], []
        for row in rows:
            if self.memos.pop(row.seq, None):
                gone.append(row.seq)
            self.unembedded.pop(row.seq, None)
            self.superseded.pop(row.seq, None)
            if row.memo and row.superseded_by:
                self.superseded[row.seq] = (row.memo, row.superseded_by)
            elif row.memo:
                self.memos[row.seq] = row.memo
                entries += [self._entry(row.seq, row.vector)] if self.index is not None else []
                if self.embedder and row.vector is None:
                    self.unembedded[row.seq] = None
        if self.space.startswith(uses_of("")):  # the store drops the oldest without a word
            for seq in list(itertools.islice(self.memos, max(len(self.memos) - MOST_USES, 0))):
                gone.append(seq)
                del self.memos[seq]
                self.unembedded.pop(seq, None)
        if self.index is not None:
            self.index.add(entries)
            self.index.remove(gone)

    def _entry(self, seq: int, vector: bytes | None) -> Entry:
        from surefoot.search import Entry

        memo = self.memos[seq]
        return Entry(seq, memo.text, memo.at, memo.entities, vector, memo.kind == "note")

    async def embed(self, store: Store, seconds: float) -> None:
        """Give vectors, newest first, to those that lack this embedder's. Till then they match by text."""
        deadline = time.monotonic() + seconds
        async with self._embedding:
            while self.unembedded and time.monotonic() < deadline:
                assert self.embedder and self.index is not None
                batch = list(itertools.islice(reversed(self.unembedded), _BATCH))
                vectors = await self.embedder.embed([self.memos[seq].text for seq in batch])
                made = [
                    (seq, v.tobytes()) for seq, v in zip(batch, vectors, strict=True) if seq in self.memos
                ]
                self.index.add([self._entry(seq, vector) for seq, vector in made])
                for seq in batch:
                    self.unembedded.pop(seq, None)
                await store.put_vectors(self.tenant, self.embedder.name, made)

    async def try_to_embed(self, store: Store, seconds: float) -> None:
        try:
            if self.unembedded and not self._embedding.locked():
                await self.embed(store, seconds)
        except StoreError:
            raise
        except SurefootError as error:
            log.warning("Some memories are searched by text alone. %s", error)


class Shelves:
    """The recently used ones of a store. Each event loop has its own, so that none needs a thread's lock."""

    _all: ClassVar[WeakKeyDictionary[Store, dict[asyncio.AbstractEventLoop, Shelves]]] = WeakKeyDictionary()

    def __init__(self) -> None:
        self._recent: OrderedDict[tuple[str, str], Shelf] = OrderedDict()

    @classmethod
    def of(cls, store: Store) -> Shelves:
        by_loop, loop = cls._all.setdefault(store, {}), asyncio.get_running_loop()
        if loop not in by_loop:
            for closed in [other for other in list(by_loop) if other.is_closed()]:
                by_loop.pop(closed, None)
            by_loop[loop] = cls()
        return by_loop[loop]

    @classmethod
    def drop(cls, store: Store) -> None:
        cls._all.pop(store, None)

    async def open(self, store: Store, tenant: str, space: str, version: Version) -> Shelf:
        """As the store has it at that version, or later."""
        searched = not space.startswith(permanent_of(None))
        search = await searching() if searched else None
        embedder = search.default_embedder() if search else None
        shelf = self._recent.get((tenant, space))
        if shelf is None or shelf.epoch != version.epoch or shelf.embedder is not embedder:
            self._make_room()
            shelf = self._recent[tenant, space] = Shelf(tenant, space, version.epoch, embedder)
            if search:
                shelf.index = (search.Precedents if space.startswith(uses_of("")) else search.RecallIndex)(
                    embedder
                )
        self._recent.move_to_end((tenant, space))
        await shelf.catch_up(store, version.number)
        return shelf

    def _make_room(self) -> None:
        held = sum(len(shelf.memos) for shelf in self._recent.values())
        while len(self._recent) >= _MOST_SHELVES or held > _MOST_MEMOS:
            held -= len(self._recent.popitem(last=False)[1].memos)


async def shelf_of(store: Store, tenant: str, space: str) -> Shelf | None:
    (version,) = await store.memory_versions(tenant, [space])
    return await Shelves.of(store).open(store, tenant, space, version) if version else None

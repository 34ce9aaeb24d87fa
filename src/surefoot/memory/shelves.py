"""A space of the store as a searchable index in this process, which reads only what has changed."""

from __future__ import annotations

import asyncio
import importlib
import itertools
import sys
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

from surefoot.store.base import Store
from surefoot.store.memories import MOST_USES, Memo, Shelved, Version

if TYPE_CHECKING:
    from surefoot.search import Embedder, Entry, Precedents, RecallIndex


_PAGE = 500
_BATCH = 32
_EMBEDDING_SECONDS = 30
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
        self._sizes: set[int] = set()
        self._reading = asyncio.Lock()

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
                if row.vector is not None:
                    self._sizes.add(len(row.vector))
                elif self.embedder:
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

    async def embed(self, store: Store, seconds: float, size: int) -> bool:
        """Give vectors of that many bytes, newest first, to those that lack one. Says if all now have."""
        deadline = time.monotonic() + seconds
        if self._sizes - {size}:  # another model has taken the embedder's name
            async with self._reading:
                self._sizes, self.unembedded = {size}, dict.fromkeys(self.memos)
                assert self.index is not None
                self.index = type(self.index)(self.embedder)
                self.index.add([self._entry(seq, None) for seq in self.memos])
        while self.unembedded and time.monotonic() < deadline:
            assert self.embedder and self.index is not None
            batch = {seq: self.memos[seq] for seq in itertools.islice(reversed(self.unembedded), _BATCH)}
            vectors = await embed(store, self.tenant, self.space, self.embedder, [*batch.values()])
            if vectors is None:
                break
            self.index.add(
                [self._entry(seq, v) for seq, v in zip(batch, vectors, strict=True) if seq in self.memos]
            )
            self._sizes.add(size)
            for seq in batch:
                self.unembedded.pop(seq, None)
        return not self.unembedded


async def embed(
    store: Store, tenant: str, space: str, embedder: Embedder, memos: Sequence[Memo]
) -> list[bytes] | None:
    """None while the embedder fails. They then match by their words, and a later search tries again."""
    from surefoot.search.embedders import outages

    if outages.is_down(embedder.name):
        return None
    try:
        async with asyncio.timeout(_EMBEDDING_SECONDS):
            vectors = [row.tobytes() for row in await embedder.embed([memo.text for memo in memos])]
    except Exception as error:
        outages.pause(embedder.name, error)
        return None
    await store.put_vectors(
        tenant, space, embedder.name, [(m.id, v) for m, v in zip(memos, vectors, strict=True)]
    )
    return vectors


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

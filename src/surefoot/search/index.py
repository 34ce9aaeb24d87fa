"""Entries, found by their words and their vectors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from surefoot.search.embedders import can_read
from surefoot.search.entry import Entry
from surefoot.search.text import terms
from surefoot.search.vectors import Vectors
from surefoot.search.words import Words

if TYPE_CHECKING:
    from surefoot.search.embedders import Embedder, Floats

_STEP = 2048
"""Entries that are added at once. A thread that adds more lets others run in between."""


class Index:
    """Not for two threads at once. The row of a removed entry is wiped, and used again."""

    def __init__(self, embedder: Embedder | None) -> None:
        self.embedder = embedder
        self._rows: dict[int, int] = {}
        self._entries: list[Entry] = []
        self._free: list[int] = []
        self._characters = 0
        self._words = Words()
        self._vectors = Vectors()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        """An estimate."""
        return self._words.nbytes + self._vectors.nbytes + 2 * self._characters + 300 * len(self._entries)

    def add(self, entries: Iterable[Entry]) -> None:
        """An entry replaces any that has its key."""
        latest = list({entry.key: entry for entry in entries}.values())
        self.remove([entry.key for entry in latest if self._is_reworded(entry)])
        for start in range(0, len(latest), _STEP):
            some = latest[start : start + _STEP]
            self._put([self._row_for(entry) for entry in some], some)

    def remove(self, keys: Iterable[int]) -> None:
        if rows := [self._rows.pop(key) for key in keys if key in self._rows]:
            self._words.remove(rows, (term for row in rows for term in self._terms(self._entries[row])))
            self._characters -= sum(len(self._entries[row].text) for row in rows)
            for start in range(0, len(rows), _STEP):
                some = rows[start : start + _STEP]
                self._put(some, [Entry(-1, "")] * len(some))
            self._free += rows

    def _is_reworded(self, entry: Entry) -> bool:
        old = self._entries[self._rows[entry.key]] if entry.key in self._rows else entry
        return (old.text, old.entities) != (entry.text, entry.entities)

    def _row_for(self, entry: Entry) -> int:
        if entry.key not in self._rows:
            self._rows[entry.key] = row = self._free.pop() if self._free else len(self._entries)
            self._entries[row : row + 1] = [entry]
            self._words.add(row, self._terms(entry))
            self._characters += len(entry.text)
        return self._rows[entry.key]

    def _put(self, rows: list[int], entries: list[Entry]) -> None:
        self._vectors.put(rows, [entry.vector for entry in entries])
        for row, entry in zip(rows, entries, strict=True):
            self._entries[row] = Entry(entry.key, entry.text, entry.at, entry.entities, None, entry.chained)

    def _terms(self, entry: Entry) -> list[str]:
        return terms(entry.text)

    def _usable(self, query: str, vector: Floats | None) -> Floats | None:
        if vector is None or len(vector) != self._vectors.width or not can_read(self.embedder, query):
            return None
        return np.asarray(vector, np.float32)

"""One user's memories.

Words and vectors each put forward their best entries. Those and their neighbours are then scored in context,
since a remark seldom repeats what it is about: "Sweden" answers the question before it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from surefoot.search.dates import ASKS_WHEN, TIME_WORDS, periods
from surefoot.search.entry import Entry
from surefoot.search.index import Index
from surefoot.search.text import clipped, name_term, name_terms, telling, terms
from surefoot.search.vectors import best, grown

if TYPE_CHECKING:
    from surefoot.search.embedders import Embedder, Floats

_SEEDS = 100
_MOST_TERMS = 32
_MANY = 30
_RELATED = 0.2
"""A lower cosine is no match."""
_SITTING, _DAY = 3600, 86400

# The weights are in standard deviations of the cosine.
_WORDS, _NAMED, _DATED = 8.0, 3.0, 3.5
_OWN, _ANSWER, _AROUND = 0.4, 0.4, 0.5
_LENGTH, _TIMED, _NOTE_TIE = 0.15, 0.2, 0.7
_OFFSETS = np.arange(-5, 6)
_HERE = 5
_REACH = np.array([0.15, 0.2, 0.25, 0.55, 0.75, 1, 0.6, 0.45, 0.25, 0.2, 0.15], np.float32)
"""How much a word counts for an entry, by where it stands."""

_SPEAKER = re.compile(r"\s*([^\W\d][\w.' -]{0,30})(?::\s|：|:(?=[^\x00-\x7f]))")
_FACTS = np.dtype(
    [("key", "i8"), ("at", "f8"), ("weight", "f4"), ("tie", "f4"), ("chained", "?"), ("asks", "?")],
    align=True,
)


class RecallIndex(Index):
    def __init__(self, embedder: Embedder | None) -> None:
        super().__init__(embedder)
        self._facts: Floats = np.zeros(0, _FACTS)
        self._chain: tuple[Floats, Floats] | None = None

    def _terms(self, entry: Entry) -> list[str]:
        speaker = _SPEAKER.match(entry.text)
        names = [*entry.entities, speaker[1]] if speaker else entry.entities
        return [*terms(" ".join([entry.text, *entry.entities])), *map(name_term, names)]

    def _put(self, rows: list[int], entries: list[Entry]) -> None:
        super()._put(rows, entries)
        self._facts = grown(self._facts, len(self._entries))
        self._facts[rows] = list(map(_facts, entries))
        self._chain = None

    def search(
        self,
        query: str,
        vector: Floats | None,
        limit: int,
        *,
        now: float,
        allow: Callable[[int], bool] | None = None,
    ) -> list[tuple[int, float]]:
        """Keys and scores, best first. What matches in no way is left out."""
        if not self._rows or limit <= 0:
            return []
        query = clipped(query)
        vector = self._usable(query, vector)
        words = self._words.matched(telling(query), _MOST_TERMS)
        named = self._having(name_terms(query))
        prior = _NAMED * named + _DATED * self._dated(query, now)
        alone = prior + _WORDS * sum(words)
        usable = np.ones(len(self._entries), bool)
        usable[self._free] = False
        seeds = self._seeds(alone, prior, vector, usable, limit)
        if allow and self._refuse(seeds, allow, usable) > len(seeds) / 2:
            self._refuse(np.flatnonzero(usable), allow, usable)
            seeds = self._seeds(alone, prior, vector, usable, limit)
        around, ties = self._windows(seeds[usable[seeds]])
        rows = _distinct(around[:, _HERE - 1 : _HERE + 3][ties[:, _HERE - 1 : _HERE + 3] > 0])
        around, ties = self._windows(rows)
        if allow:
            self._refuse(_distinct(around), allow, usable)
        ties *= usable[around]
        reach = ties * _REACH
        scores = prior[rows] + _WORDS * sum((word[around] * reach).max(axis=1) for word in words)
        if vector is not None and len(rows):
            scores += self._meaning(self._beyond(vector, named), around, ties)
        scores *= self._promise(query, rows) * usable[rows]
        keys = self._facts["key"][rows]
        return [
            (int(keys[at]), float(scores[at]))
            for at in np.lexsort((-keys, -scores))[:limit]
            if scores[at] > 0
        ]

    def _having(self, some: Iterable[str]) -> Floats:
        """1 for each row with any of the terms."""
        found = np.zeros(len(self._entries), np.float32)
        for term in filter(self._words.__contains__, some):
            found[self._words.rows(term)] = 1
        return found

    def _dated(self, query: str, now: float) -> Floats | float:
        if not (spans := periods(query, now)):
            return 0
        at = self._facts["at"][: len(self._entries)].copy()
        # Things are told some days after they happen, and the user's time zone may be another.
        off = np.min([np.maximum((start - at) * 6, at - end) for start, end in spans], axis=0)
        return np.where(off <= 0, 1, 0.8 * np.maximum(1 - off / (7 * _DAY), 0)).astype(np.float32)

    def _beyond(self, vector: Floats, named: Floats) -> Floats:
        """Without the name that is counted already, and that would favour each "Thanks, Ann!"."""
        rows = np.flatnonzero(named > 0)
        if len(rows) < _MANY:
            return vector
        centre = self._vectors.at(rows[:: len(rows) // 256 + 1]).mean(axis=0)
        found: Floats = vector - centre * (centre @ vector) / max(centre @ centre, 1e-9)
        return found

    def _promise(self, query: str, rows: Floats) -> Floats:
        """A factor near 1 for what kind of entry each is."""
        promise: Floats = self._facts["weight"][rows]
        if ASKS_WHEN.search(query):
            promise *= 1 + _TIMED * self._having(terms(TIME_WORDS))[rows]
        return promise

    def _seeds(
        self, alone: Floats, prior: Floats, vector: Floats | None, usable: Floats, limit: int
    ) -> Floats:
        count = max(_SEEDS, limit)
        rows = np.flatnonzero(usable & (alone > 0))
        # Of equals, the latest.
        rows = rows[best(alone[rows] + self._facts["at"][rows] * 1e-13, count)]
        if vector is None:
            return rows
        near = self._vectors.near(vector, np.flatnonzero(usable))
        cosines = self._vectors.cosines(vector, near)
        near, cosines = near[cosines > _RELATED], cosines[cosines > _RELATED]
        return _distinct(np.concatenate([rows, near[best(cosines + prior[near] / 20, count)]]))

    def _refuse(self, rows: Floats, allow: Callable[[int], bool], usable: Floats) -> int:
        rows = rows[usable[rows]]
        usable[rows] = list(map(allow, self._facts["key"][rows].tolist()))
        return int(np.count_nonzero(~usable[rows]))

    def _windows(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each row, the rows around it and how closely each is tied to it: 0 where there is none."""
        if self._chain is None:
            chain = np.flatnonzero(self._facts["chained"])
            chain = chain[np.argsort(self._facts["key"][chain], kind="stable")]
            places = np.full(len(self._facts), -len(_OFFSETS))
            places[chain] = np.arange(len(chain))
            self._chain = np.append(chain, 0), places
        chain, places = self._chain
        wanted = places[rows, None] + _OFFSETS
        exists = (wanted >= 0) & (wanted < len(chain) - 1)
        around = np.where(exists, chain.take(wanted, mode="clip"), rows[:, None])
        at = self._facts["at"][around]
        ties = np.where(np.abs(at - at[:, _HERE, None]) <= _SITTING, 1, 0.25).astype(np.float32) * exists
        ties *= self._facts["tie"][rows, None]
        ties[:, _HERE] = 1
        return around, ties

    def _meaning(self, vector: Floats, around: Floats, ties: Floats) -> Floats:
        rows = _distinct(around)
        unusual = np.zeros(len(self._entries), np.float32)
        unusual[rows] = self._vectors.standings(vector, rows)
        near = unusual[around] * ties
        question = near[:, _HERE - 1] * self._facts["asks"][around[:, _HERE - 1]]
        found: Floats = _OWN * near[:, _HERE] + _ANSWER * question + _AROUND * near.max(axis=1)
        return found


def _facts(entry: Entry) -> tuple[int, float, float, float, bool, bool]:
    """In a conversation, short remarks are mostly small talk. Plain notes stand more on their own."""
    size, tie = 1.0, _NOTE_TIE
    if entry.chained and _SPEAKER.match(entry.text):
        size, tie = min(max(len(entry.text.encode(errors="replace")) / 150, 0.4), 2), 1
    return entry.key, entry.at, size**_LENGTH, tie, entry.chained, "?" in entry.text or "？" in entry.text


def _distinct(rows: Floats) -> Floats:
    rows = np.sort(rows, axis=None)
    found: Floats = rows[np.diff(rows, prepend=-1) > 0]
    return found

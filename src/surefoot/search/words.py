"""An inverted index with BM25 scores."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

_K1, _B = 0.9, 0.4
_COUNT_BITS = 4
_MOST = (1 << _COUNT_BITS) - 1


class Words:
    """A posting is one integer: the row, and in its low bits how often the term is there."""

    def __init__(self) -> None:
        self._postings: defaultdict[str, array[int]] = defaultdict(partial(array, "I"))
        self._lengths = array("I")
        self._rows = self._total = 0

    @property
    def nbytes(self) -> int:
        return 4 * self._total + 200 * len(self._postings)

    def __contains__(self, term: str) -> bool:
        return term in self._postings

    def add(self, row: int, terms: list[str]) -> None:
        """`row` is the next one, or one that was removed."""
        postings, shifted = self._postings, row << _COUNT_BITS
        for term, count in Counter(terms).items():
            postings[term].append(shifted | (count if count < _MOST else _MOST))
        self._lengths[row : row + 1] = array("I", [len(terms)])
        self._rows += 1
        self._total += len(terms)

    def remove(self, rows: list[int], terms: Iterable[str]) -> None:
        kept = np.ones(len(self._lengths), bool)
        kept[rows] = False
        for term in set(terms):
            postings = np.array(self._postings.pop(term))
            if left := postings[kept[postings >> _COUNT_BITS]].tobytes():
                self._postings[term].frombytes(left)
        self._rows -= len(rows)
        self._total -= sum(self._lengths[row] for row in rows)

    def rarity(self, term: str) -> float:
        return self.rarity_of(len(self._postings.get(term, ())))

    def rarity_of(self, held: int) -> float:
        return math.log(1 + (self._rows - held + 0.5) / (held + 0.5))

    def rows(self, term: str) -> Floats:
        return np.array(self._postings.get(term, ()), np.intp) >> _COUNT_BITS

    def _matches(self, term: str) -> tuple[Floats, Floats]:
        """The rows that have a term, and how strongly: about 1 for once in a text of usual length."""
        postings = np.array(self._postings.get(term, ()), np.intp)
        rows, counts = postings >> _COUNT_BITS, (postings & _MOST).astype(np.float32)
        lengths = np.frombuffer(self._lengths, np.uint32)[rows].astype(np.float32)
        usual = self._total / self._rows if self._total else 1
        return rows, counts * (_K1 + 1) / (counts + _K1 * (1 - _B) + lengths * (_K1 * _B / usual))

    def matched(self, terms: Iterable[str], most: int) -> list[Floats]:
        """For each of the rarest terms, its part of every row's score. A full match adds up to about 1."""
        rarities = {term: self.rarity(term) for term in terms}
        known = sorted(filter(self.__contains__, rarities), key=rarities.__getitem__, reverse=True)[:most]
        parts = [self.scores({term: 1}) for term in known]
        if not parts:
            return []
        # Measured against the best row alone, a chance match of one word in ten would seem perfect.
        scale = math.sqrt(float(np.sum(parts, axis=0).max()) * sum(sorted(rarities.values())[-most:]))
        return [part / scale for part in parts]

    def scores(self, weights: Mapping[str, float]) -> Floats:
        scores = np.zeros(len(self._lengths), np.float32)
        for term, weight in weights.items():
            if term in self._postings:
                rows, strengths = self._matches(term)
                scores[rows] += weight * self.rarity(term) * strengths
        return scores

"""Past requests, with the tools that served them as their entities."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from surefoot.search.index import Index
from surefoot.search.text import telling
from surefoot.search.vectors import best

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

_CANDIDATES, _VOTERS = 20, 20
_SIMILAR, _RELATED = 0.4, 0.05


class Precedents(Index):
    def nearest(self, query: str, vector: Floats | None, limit: int) -> list[tuple[int, float]]:
        """Keys and similarities from 0 to 1, best first, of the requests that are really similar."""
        return self._similar(query, vector, limit, _SIMILAR)

    def votes(self, query: str, vector: Floats | None) -> dict[str, float]:
        """For each tool that served like requests: 1 for the same request, and less for each further one."""
        votes: dict[str, float] = {}
        seen: Counter[str] = Counter()
        for key, similarity in self._similar(query, vector, _VOTERS, _RELATED):
            for name in set(self._entries[self._rows[key]].entities):
                seen[name] += 1
                votes[name] = votes.get(name, 0) + (similarity - _RELATED) / (1 - _RELATED) / seen[name]
        return votes

    def _similar(
        self, query: str, vector: Floats | None, limit: int, least: float
    ) -> list[tuple[int, float]]:
        if not self._rows or limit <= 0:
            return []
        asked = set(telling(query))
        count = max(limit, _CANDIDATES)
        scores = self._words.scores(dict.fromkeys(asked, 1.0))
        rows = best(scores, count)
        if (vector := self._usable(query, vector)) is not None:
            near = self._vectors.near(vector, np.arange(len(scores)))
            rows = np.union1d(rows, near[best(self._vectors.cosines(vector, near), count)])
        alike = np.array([self._overlap(asked, self._entries[row].text) for row in rows])
        if vector is not None:
            blend = 0.75 * self._vectors.cosines(vector, rows) + 0.25 * alike
            alike = np.where(self._vectors.has(rows), blend, alike)
        found = [(self._entries[row].key, min(float(s), 1.0)) for row, s in zip(rows, alike, strict=True)]
        return sorted((hit for hit in found if hit[1] >= least), key=lambda hit: (-hit[1], -hit[0]))[:limit]

    def _overlap(self, asked: set[str], text: str) -> float:
        held = set(telling(text))
        # The words of a request that is often made are common here, and must still count.
        parts = (asked & held, asked, held)
        shared, one, other = (sum(1 + self._words.rarity(term) for term in each) for each in parts)
        return float(shared / (one * other) ** 0.5) if shared else 0.0

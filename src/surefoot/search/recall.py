"""One user's memories."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from surefoot.search.entry import Entry
from surefoot.search.index import Index
from surefoot.search.text import telling, terms

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats


class RecallIndex(Index):
    def _terms(self, entry: Entry) -> list[str]:
        return terms(" ".join([entry.text, *entry.entities]))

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
        scores = self._words.scores(dict.fromkeys(telling(query), 1.0))
        scores /= scores.max(initial=1e-9)
        if (vector := self._usable(query, vector)) is not None:
            rows = self._vectors.near(vector, np.arange(len(scores)))
            scores[rows] += 3 * np.maximum(self._vectors.cosines(vector, rows) - 0.2, 0)
        order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        found = [(self._entries[row].key, float(scores[row])) for row in order]
        return [hit for hit in found if allow is None or allow(hit[0])][:limit]

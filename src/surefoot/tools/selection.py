"""Choosing the few tools that a request needs from many."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import UNSET, UnsetType

from surefoot import threads
from surefoot.search import Embedder, Entry, default_embedder, embed_query
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.search import Precedents, RecallIndex


class ToolSelector:
    def __init__(self, tools: Iterable[Tool], *, embedder: Embedder | UnsetType | None = UNSET) -> None:
        from surefoot.search import Precedents

        self.tools = list(tools)
        self.embedder = default_embedder() if embedder is UNSET else embedder
        self._index: RecallIndex | None = None
        self._learnt = Precedents(self.embedder)

    async def select(
        self,
        query: str,
        limit: int = 10,
        *,
        allow: Callable[[Tool], bool] | None = None,
        tags: Sequence[str] = (),
        precedents: Precedents | None = None,
    ) -> list[Tool]:
        from surefoot.search import RecallIndex

        vector = await embed_query(self.embedder, query)
        if self._index is None:
            texts = [" ".join([t.name, t.description, *t.examples]) for t in self.tools]
            rows = await self.embedder.embed(texts) if self.embedder and vector is not None else None
            entries = [
                Entry(n, t, vector=None if rows is None else rows[n].tobytes()) for n, t in enumerate(texts)
            ]
            index = RecallIndex(self.embedder)
            await asyncio.wrap_future(threads.start(lambda: index.add(entries)))
            self._index = index
        scores = {self.tools[n].name: s for n, s in self._index.search(query, vector, len(self.tools), now=0)}
        for past in filter(None, (self._learnt, precedents)):
            for key, similarity in past.nearest(query, vector, 5):
                for name in past.tools_of(key):
                    scores[name] = scores.get(name, 0) + 2 * similarity
        allowed = [t for t in self.tools if (not allow or allow(t)) and (not tags or set(tags) & set(t.tags))]
        return sorted(allowed, key=lambda t: -scores.get(t.name, 0))[:limit]

    async def learn(self, request: str, tools: Iterable[Tool | str]) -> None:
        vector = await embed_query(self.embedder, request)
        names = tuple(t if isinstance(t, str) else t.name for t in tools)
        data = None if vector is None else vector.tobytes()
        self._learnt.add([Entry(len(self._learnt), request, entities=names, vector=data)])

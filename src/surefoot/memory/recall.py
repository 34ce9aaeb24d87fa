"""Finding memories, and what past requests like this one came to."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from surefoot.memory.shelves import Shelf, embed, searching
from surefoot.store.base import Store
from surefoot.store.memories import Addition, Memo

_EMBEDDING_SECONDS = 2.0
"""That one search spends on memories which lack a vector."""

_SIMILAR_REQUESTS = 30
_LEAST_USERS = 3
_MOST_CARDS = 3


async def add(store: Store, tenant: str, additions: Sequence[Addition], expected: int | None = None) -> bool:
    """They are stored first, so that no embedder's trouble loses them and no erasure misses them."""
    embedder = (await searching()).default_embedder()
    if not await store.add_memories(tenant, additions, expected):
        return False
    if embedder and additions:
        await embed(store, tenant, additions[0].space, embedder, [addition.memo for addition in additions])
    return True


async def vector_for(store: Store, shelf: Shelf, query: str, seconds: float = _EMBEDDING_SECONDS) -> Any:
    from surefoot.search import embed_query

    vector = await embed_query(shelf.embedder, query)
    if vector is not None:
        await shelf.embed(store, seconds, vector.nbytes)
    return vector


async def search(store: Store, shelf: Shelf, query: str, limit: int) -> list[tuple[Memo, float]]:
    from surefoot.search import RERANK_CANDIDATES, RecallIndex, reranked

    assert isinstance(shelf.index, RecallIndex)
    if not (limit and shelf.memos):
        return []
    vector = await vector_for(store, shelf, query)
    found = shelf.index.search(query, vector, max(limit, RERANK_CANDIDATES), now=time.time())
    memos, scores = [shelf.memos[seq] for seq, _ in found], [score for _, score in found]
    order = await reranked(query, [memo.text for memo in memos])
    return list(zip([memos[at] for at in order] if order else memos, scores, strict=True))[:limit]


async def cards(store: Store, shelf: Shelf, query: str, usable: Callable[[str], bool]) -> list[str]:
    """Only tools' names and counts, and only where several users agree, so a card tells of nobody."""
    from surefoot.search import Precedents

    assert isinstance(shelf.index, Precedents)
    vector = await vector_for(store, shelf, query, _EMBEDDING_SECONDS / 10)
    similar = [shelf.memos[seq] for seq, _ in shelf.index.nearest(query, vector, _SIMILAR_REQUESTS)]
    users = Counter(tools for tools, _ in {(memo.entities, memo.user or memo.source) for memo in similar})
    return [
        f"Requests like this one, from {count} users, were served by: {' → '.join(tools)}"
        for tools, count in users.most_common()
        if count >= _LEAST_USERS and all(map(usable, tools))
    ][:_MOST_CARDS]

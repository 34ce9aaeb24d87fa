"""A second look at the best few, by a model that reads the query and a text together."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from functools import cache

from surefoot import threads
from surefoot.search.embedders import can_read, outages
from surefoot.search.local import Model
from surefoot.search.text import clipped

RERANK_CANDIDATES = 30


@cache
def _named(name: str) -> Model | None:
    return None if name.lower() in ("", "none") else Model(name, "SUREFOOT_RERANKER")


async def reranked(query: str, texts: Sequence[str]) -> list[int] | None:
    """A better order for texts that come best first. None without a reranker that works for the query."""
    model = _named(os.environ.get("SUREFOOT_RERANKER", "").strip())
    if model is None or outages.is_down(model.name):
        return None

    def judge() -> list[float]:
        return [float(model.run([(clipped(query), clipped(text))])[0].flat[-1]) for text in texts]

    try:
        await model.ready()
        if not can_read(model, query):
            return None
        scores = await asyncio.wrap_future(threads.start(judge))
    except Exception as error:
        outages.failed(model.name, error)
        return None
    outages.worked(model.name)
    # The order that they came in knows of dates, neighbours and precedents, so it keeps half of the say.
    places = {at: place for place, at in enumerate(sorted(range(len(texts)), key=lambda at: -scores[at]))}
    return sorted(range(len(texts)), key=lambda at: -1 / (5 + at) - 1 / (5 + places[at]))

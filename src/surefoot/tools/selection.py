"""Choosing, from many tools, the few that a request needs."""

from __future__ import annotations

import asyncio
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from msgspec import UNSET, UnsetType

from surefoot import search, threads
from surefoot.core.errors import ConfigError
from surefoot.search.text import clipped, spelled_out
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.search import Embedder, Precedents
    from surefoot.search.catalog import Catalog
    from surefoot.search.embedders import Floats

_MOST_PARTS = 100
"""Of a schema, only so many parts are read, outermost first."""
_MOST_LEARNT = 10_000
_PRECEDENT = 10.0


class ToolSelector:
    """Ranks tools by their names, descriptions, parameters and examples, and by what served like requests."""

    def __init__(self, tools: Iterable[Tool], *, embedder: Embedder | UnsetType | None = UNSET) -> None:
        self.tools = tuple(tools)
        for tool in self.tools:
            if not isinstance(tool, Tool):
                raise ConfigError(f"{tool!r} is not a Tool.", hint="Make it one with @tool.")
        self.embedder = search.default_embedder() if embedder is UNSET else embedder
        self._lock = threading.Lock()
        self._building: Future[Catalog] | None = None
        self._catalog: Catalog | None = None
        self._rows: dict[str, int] = {}
        self._learnt: Precedents | None = None
        self._keys = itertools.count()

    async def select(
        self,
        query: str,
        limit: int = 10,
        *,
        allow: Callable[[Tool], bool] | None = None,
        tags: Sequence[str] = (),
        precedents: Precedents | None = None,
    ) -> list[Tool]:
        """The best first, of the tools that are allowed and have any of the tags."""
        if not isinstance(query, str):
            raise ConfigError(
                f"The query is {type(query).__name__}, not text.", hint="Give the request's text."
            )
        if not isinstance(limit, int) or limit < 0:
            raise ConfigError(f"limit is {limit!r}.", hint="Give a whole number, 0 or more.")
        if not (self.tools and limit):
            return []
        catalog = await self._ready()
        scores = await catalog.scores(query)
        if self._learnt or precedents:
            self._add_precedents(scores, query, await search.embed_query(self.embedder, query), precedents)
        wanted = {tags} if isinstance(tags, str) else set(tags)
        fitting = (
            row
            for row in (-scores).argsort(kind="stable").tolist()
            if (not wanted or wanted.intersection(self.tools[row].tags))
            and (not allow or allow(self.tools[row]))
        )
        rows = list(itertools.islice(fitting, max(limit, search.RERANK_CANDIDATES)))
        order = await search.reranked(query, [catalog.items[row].summary for row in rows])
        return [self.tools[rows[at]] for at in order or range(len(rows))][:limit]

    async def learn(self, request: str, tools: Iterable[Tool | str]) -> None:
        """Note that these tools served a request. The latest 10,000 are kept, in memory."""
        await self._ready()
        vector = await search.embed_query(self.embedder, request)
        given = [tools] if isinstance(tools, str | Tool) else tools
        names = tuple(tool if isinstance(tool, str) else tool.name for tool in given)
        with self._lock:
            key, data = next(self._keys), None if vector is None else vector.tobytes()
            self._learnt = self._learnt or search.Precedents(self.embedder)
            self._learnt.add([search.Entry(key, clipped(request), entities=names, vector=data)])
            self._learnt.remove([key - _MOST_LEARNT])

    def _add_precedents(
        self, scores: Floats, query: str, vector: Floats | None, given: Precedents | None
    ) -> None:
        with self._lock:
            for past in filter(None, (self._learnt, given)):
                for name, vote in past.votes(query, vector).items():
                    if name in self._rows:
                        scores[self._rows[name]] += _PRECEDENT * vote

    async def _ready(self) -> Catalog:
        """One thread builds the index for all callers, whichever of them is cancelled."""
        catalog = self._catalog
        if catalog and not catalog.awaits_vectors:
            return catalog
        with self._lock:
            if self._building is None or self._building.done():
                self._building = threads.start(self._build)
            building = self._building
        return catalog or await asyncio.wrap_future(building)  # after an outage, nobody waits for the vectors

    def _build(self) -> Catalog:
        from surefoot.search.catalog import Catalog, Item

        catalog = self._catalog or Catalog(
            [
                Item(tool.name, clipped(tool.description or ""), _details(tool), tool.examples)
                for tool in self.tools
            ],
            self.embedder,
        )
        asyncio.run(catalog.embed())
        rows = list(enumerate(self.tools))
        self._rows = {name: row for row, tool in rows for name in (*tool.known_as, tool.full_name)}
        self._rows |= {tool.name: row for row, tool in rows}
        self._catalog = catalog
        return catalog


def _details(tool: Tool) -> str:
    return clipped(" ".join([*_schema_texts(tool.input_schema), *map(str, tool.tags)]))


def _schema_texts(schema: dict[str, Any]) -> Iterator[str]:
    waiting: deque[tuple[str, Any]] = deque([("", schema)])
    definitions = dict(schema.get("$defs") or {})
    for _ in range(_MOST_PARTS):
        if not waiting:
            return
        name, part = waiting.popleft()
        if not isinstance(part, dict):
            continue
        choices = [choice for choice in part.get("enum", ())[:20] if isinstance(choice, str)]
        yield from filter(None, [spelled_out(name), str(part.get("description", ""))[:300], *choices])
        waiting += part.get("properties", {}).items()
        inner = [part.get("items"), definitions.pop(str(part.get("$ref")).removeprefix("#/$defs/"), None)]
        inner += [each for keyword in ("allOf", "anyOf", "oneOf") for each in part.get(keyword, ())]
        waiting += [("", each) for each in inner if each]

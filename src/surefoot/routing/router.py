"""Routes, and ranking them for a request."""

from __future__ import annotations

import asyncio
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from msgspec import UNSET, Struct, UnsetType

from surefoot import search, threads
from surefoot.core.errors import ConfigError
from surefoot.search.embedders import VectorCache, can_read
from surefoot.search.text import clipped, spelled_out

if TYPE_CHECKING:
    from surefoot.routing.classifier import Classifier
    from surefoot.search import Embedder

# Examples are compared with requests, so they are embedded as requests are.
_examples = VectorCache(0, query=True)


@dataclass(frozen=True)
class Route:
    name: str
    description: str = ""
    examples: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise ConfigError(f"A route's name is {self.name!r}.", hint="Give it a name, as text.")
        listed = isinstance(self.examples, Iterable) and not isinstance(self.examples, str)
        object.__setattr__(self, "examples", tuple(self.examples) if listed else (self.examples,))
        for text in (self.description, *self.examples):
            if not isinstance(text, str):
                hint = "Its description and each of its examples must be text."
                raise ConfigError(f"The route {self.name!r} has {text!r:.80}, which is not text.", hint=hint)
        if not any(text.strip() for text in (self.description, *self.examples)):
            hint = "Say what it is for, or give requests that belong to it."
            raise ConfigError(f"The route {self.name!r} has neither a description nor examples.", hint=hint)


class Ranked(Struct, frozen=True):
    name: str
    confidence: float
    """The probability that this route is right. What all routes leave over is that none is."""


class Router:
    """Learns from its routes at first use. Any loop or thread may call it."""

    def __init__(self, routes: Iterable[Route], *, embedder: Embedder | UnsetType | None = UNSET) -> None:
        self.routes = tuple(routes)
        if not self.routes:
            raise ConfigError("A router has no routes.", hint="Give it at least one Route.")
        for route in self.routes:
            if not isinstance(route, Route):
                raise ConfigError(f"{route!r:.80} is not a Route.", hint="Use Route(name, description).")
        [(name, count)] = Counter(route.name for route in self.routes).most_common(1)
        if count > 1:
            raise ConfigError(f"{count} routes are named {name!r}.", hint="Give each its own name.")
        self.embedder = search.default_embedder() if embedder is UNSET else embedder
        self._lock = threading.Lock()
        self._fits: dict[bool, Future[Classifier | None]] = {}

    async def rank(self, text: str) -> list[Ranked]:
        """Every route, best first."""
        if not isinstance(text, str):
            raise ConfigError(f"The request is {type(text).__name__}, not text.", hint="Give its text.")
        text = clipped(text)
        vector = await search.embed_query(self.embedder, text)
        classifier = None
        if vector is not None and can_read(self.embedder, text):
            classifier = await self._fitted(with_vectors=True)
        if classifier is None:
            classifier, vector = await self._fitted(with_vectors=False), None
        assert classifier is not None
        confidences = classifier.confidences(text, vector)
        ranked = map(Ranked, (route.name for route in self.routes), confidences)
        return sorted(ranked, key=lambda each: -each.confidence)

    async def _fitted(self, with_vectors: bool) -> Classifier | None:
        """One thread fits for all callers, whichever of them is cancelled. A failed fit is tried again."""
        with self._lock:
            fit = self._fits.get(with_vectors)
            if fit is None or (fit.done() and (fit.exception() or fit.result() is None)):
                fit = self._fits[with_vectors] = threads.start(partial(self._fit, with_vectors))
        return fit.result() if fit.done() else await asyncio.wrap_future(fit)

    def _fit(self, with_vectors: bool) -> Classifier | None:
        from surefoot.routing.classifier import Classifier

        each = [[f"{spelled_out(r.name)} {r.description}", *r.examples] for r in self.routes]
        texts = [clipped(text) for own in each for text in own]
        labels = [at for at, own in enumerate(each) for _ in own]
        if not (with_vectors and self.embedder):
            return Classifier(texts, labels, None)
        vectors = asyncio.run(_examples.embed(self.embedder, texts))
        return Classifier(texts, labels, vectors) if vectors else None

"""Which embedder is in use, and going on without it when it fails."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from surefoot.core.errors import ConfigError
from surefoot.search.local import LocalEmbedder, is_installed
from surefoot.search.text import clipped, is_latin

if TYPE_CHECKING:
    import numpy as np

    Floats = np.ndarray[Any, np.dtype[Any]]

log = logging.getLogger("surefoot")

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_FIRST_PAUSE, _LONGEST_PAUSE = 15, 900
_QUERY_SECONDS = 30
"""A download that takes longer goes on behind the search."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """It changes whenever the vectors would."""

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Floats:
        """One float32 row of length 1 for each text."""


def default_embedder() -> Embedder | None:
    return _named(os.environ.get("SUREFOOT_EMBEDDER", "").strip())


@cache
def _named(name: str) -> Embedder | None:
    if name.lower() == "none":
        return None
    if name.startswith("openai:"):
        from surefoot.search.remote import RemoteEmbedder

        return RemoteEmbedder(name.removeprefix("openai:"))
    if name:
        return LocalEmbedder(name)
    return LocalEmbedder(DEFAULT_MODEL, chosen=False) if is_installed() else None


def can_read(model: object, query: str) -> bool:
    """Whether a model can read a query. To an English one, other scripts are noise."""
    return not getattr(model, "english_only", False) or is_latin(query)


class Outages:
    """A model that fails is left alone for a while, and the log hears of it once."""

    def __init__(self) -> None:
        self._pauses: dict[str, tuple[float, float]] = {}

    def is_down(self, name: str) -> bool:
        since, seconds = self._pauses.get(name, (0, 0))
        return time.monotonic() < since + seconds

    def failed(self, name: str, error: Exception) -> None:
        if isinstance(error, ConfigError):
            raise error
        self.pause(name, error)

    def pause(self, name: str, error: Exception) -> None:
        if name not in self._pauses:
            log.warning("Search goes on without %s until it works again. %s", name, str(error) or repr(error))
        if not self.is_down(name):
            _, seconds = self._pauses.get(name, (0, 0))
            self._pauses[name] = time.monotonic(), min(max(2 * seconds, _FIRST_PAUSE), _LONGEST_PAUSE)

    def worked(self, name: str) -> None:
        self._pauses.pop(name, None)


outages = Outages()


class VectorCache:
    """The vectors that were used last, by embedder and text."""

    def __init__(self, size: int, *, query: bool) -> None:
        self._size, self._query = size, query
        self._held: OrderedDict[tuple[str, str], Floats] = OrderedDict()
        self._lock = threading.Lock()

    async def embed(self, embedder: Embedder, texts: Sequence[str]) -> list[Floats] | None:
        """None while the embedder fails."""
        name = embedder.name
        with self._lock:
            found = {text: self._held[name, text] for text in texts if (name, text) in self._held}
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            if outages.is_down(name):
                return None
            try:
                async with asyncio.timeout(_QUERY_SECONDS if self._query else None):
                    found.update(zip(missing, await embedder.embed(missing, query=self._query), strict=True))
            except Exception as error:
                outages.failed(name, error)
                return None
            outages.worked(name)
        with self._lock:
            for text, vector in found.items():
                self._held[name, text] = vector
                self._held.move_to_end((name, text))
            while len(self._held) > self._size:
                self._held.popitem(last=False)
        return [found[text] for text in texts]


queries = VectorCache(1024, query=True)


async def embed_query(embedder: Embedder | None, text: str) -> Floats | None:
    """None means that the search has to do with text alone."""
    text = clipped(text).strip()
    vectors = await queries.embed(embedder, [text]) if embedder is not None and text else None
    return vectors[0] if vectors else None

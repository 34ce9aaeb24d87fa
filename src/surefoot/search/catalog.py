"""Ranking a fixed set of described things, such as tools, for a request."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from surefoot.search.dates import periods
from surefoot.search.embedders import VectorCache, can_read, outages, queries
from surefoot.search.local import unit_rows
from surefoot.search.text import clipped, plain_words, spelled_out, telling, terms
from surefoot.search.words import Words

if TYPE_CHECKING:
    from surefoot.search.embedders import Embedder, Floats

# The weights are in standard deviations of the cosine.
_TERMS, _KIND, _SYNONYMS, _TOPIC = 0.9, 2.5, 0.3, 0.15
_MOST_WORDS = 40
_KEPT_WORDS = 2048

# Numbers, addresses, quotations and names: they fill a tool's arguments, and say little of which tool.
_VALUES = re.compile(
    r"""(?<!\S)[!-~]*[\d/_@][!-~]*|(?<=[a-z,] )(?:[A-Z][a-z]+\b,? ?)+|(?<!\w)['"][^'"]*['"]"""
)
_KINDS = {
    "url": re.compile(r"https?://|\bwww\."),
    "email": re.compile(r"\w@\w"),
    "time": re.compile(r"\d:\d\d|\d ?[ap]m\b"),
    "date": re.compile(r"(?i)\btomorrow\b|\bnext (?:week|month|\w+day)\b|[明后]天|下周"),
}

_texts = VectorCache(30_000, query=False)


class Item(Struct, frozen=True):
    name: str
    description: str
    details: str = ""
    examples: Sequence[str] = ()

    @property
    def summary(self) -> str:
        return f"{spelled_out(self.name)}: {self.description}"


class Catalog:
    """Making one, and `embed`, take long: do both off the event loop."""

    def __init__(self, items: Sequence[Item], embedder: Embedder | None) -> None:
        self.items, self._embedder = items, embedder
        self._words = Words()
        for row, item in enumerate(items):
            rest = " ".join([item.details, *item.examples])
            self._words.add(row, terms(f"{item.name} {item.description}") * 2 + terms(rest))
        self._meanings: _Meanings | None = None

    @property
    def awaits_vectors(self) -> bool:
        return not (self._embedder is None or self._meanings or outages.is_down(self._embedder.name))

    async def embed(self) -> None:
        """While the embedder fails, this does nothing."""
        if self._embedder is None:
            return
        # A vector for each word is cheap only from a model in this process.
        by_word = getattr(self._embedder, "is_local", False)
        words = [plain_words(item.summary)[:_MOST_WORDS] if by_word else [] for item in self.items]
        texts = [[f"{item.summary} {item.details}".strip(), *item.examples] for item in self.items]
        wanted = [text for each in (*texts, *words) for text in each]
        if vectors := await _texts.embed(self._embedder, wanted):
            self._meanings = _Meanings(texts, words, dict(zip(wanted, vectors, strict=True)))

    async def scores(self, query: str) -> Floats:
        """One for each item."""
        query = clipped(query).strip()
        scores = self._words.scores(_weighted(query)) / self._words.rarity_of(1)
        meanings, embedder = self._meanings, self._embedder
        if meanings is None or embedder is None or not query:
            return scores
        words = plain_words(query)[:_MOST_WORDS] if meanings.has_words else []
        bare = " ".join(_VALUES.sub(" ", query).split()) or query
        asked = await queries.embed(embedder, [query, bare])
        each = await _texts.embed(embedder, words)
        if asked and each is not None:
            # What the embedder cannot read, it may still order better than chance where no word matched.
            weight = 1 if can_read(embedder, query) else 1e-5 * (scores == 0)
            scores += weight * meanings.scores(asked[0] + asked[1], dict(zip(words, each, strict=True)))
        return scores


def _weighted(query: str) -> dict[str, float]:
    """A value counts for little, and its kind for more: a date calls for a tool that takes one."""
    weights = {term: _TERMS / 4 if term.isdigit() else _TERMS for term in telling(query)}
    kinds = [kind for kind, pattern in _KINDS.items() if pattern.search(query)]
    return weights | dict.fromkeys(kinds + ["date"] * bool(periods(query, time.time())), _KIND)


class _Meanings:
    """A sentence's vector blurs its words, so each word of the request is also matched on its own."""

    def __init__(self, texts: list[list[str]], words: list[list[str]], vectors: dict[str, Floats]) -> None:
        own = [np.array([vectors[text] for text in each]) for each in texts]
        whole = unit_rows([each[0] + each[1:].sum(axis=0) / len(each) ** 0.5 for each in own])
        # What all items share tells none from another. Of a few items, the mean is mostly their own topics.
        centre = whole.sum(axis=0) / (len(whole) + 10)
        self._whole = unit_rows(list(whole - centre))
        self._examples = unit_rows([vector - centre for each in own for vector in each[1:]])
        self._owners = np.repeat(np.arange(len(own)), [len(each) - 1 for each in own])

        columns = {word: at for at, word in enumerate(dict.fromkeys(w for each in words for w in each))}
        self.has_words = bool(columns)
        if columns:
            vocabulary = np.array([vectors[word] for word in columns])
            self._word_centre = vocabulary.sum(axis=0) / (len(columns) + 10)
            self._vocabulary = unit_rows([*(vocabulary - self._word_centre), np.zeros_like(centre)])
            listed = [[columns[word] for word in each] or [len(columns)] for each in words]
            self._columns = np.concatenate(listed)
            self._starts = np.cumsum([0, *map(len, listed[:-1])])
        self._matches: dict[str, Floats] = {}

    def scores(self, vector: Floats, words: dict[str, Floats]) -> Floats:
        cosines = self._whole @ vector
        if len(self._owners):
            np.maximum.at(cosines, self._owners, self._examples @ vector)
        scores = _standard(cosines)
        if words:
            synonyms, topics = self._matched(words).swapaxes(0, 1)
            scores += _SYNONYMS * _standard(synonyms.sum(axis=0)) + _TOPIC * _standard(topics.max(axis=0))
        return scores

    def _matched(self, words: dict[str, Floats]) -> Floats:
        """For each word and item: how near the item's nearest word is, and how near the item as a whole."""
        if len(self._matches) > _KEPT_WORDS:
            self._matches = {}
        known = self._matches
        for word in words.keys() - known.keys():
            [vector] = unit_rows([words[word] - self._word_centre])
            nearest = np.maximum.reduceat((self._vocabulary @ vector)[self._columns], self._starts)
            known[word] = np.array([np.maximum(_standard(nearest), 0), self._whole @ vector])
        return np.array([known[word] for word in words])


def _standard(values: Floats) -> Floats:
    found: Floats = (values - values.mean(axis=-1, keepdims=True)) / (
        values.std(axis=-1, keepdims=True) + 1e-4
    )
    return found

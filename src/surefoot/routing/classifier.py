"""Scoring routes by the share of a request that they know, and by their nearest example."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from surefoot.search.text import telling

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

_NO_ROUTE, _SHARPNESS = 0.25, 14


class Classifier:
    def __init__(self, texts: list[str], labels: list[int], vectors: list[Floats] | None) -> None:
        self._labels, self._vectors = np.array(labels), np.array(vectors or [])
        self._terms: list[set[str]] = [set() for _ in range(labels[-1] + 1)]
        for text, label in zip(texts, labels, strict=True):
            self._terms[label].update(telling(text))

    def confidences(self, text: str, vector: Floats | None) -> list[float]:
        asked = set(telling(text))
        scores = np.array([len(asked & own) / (len(asked) + 1) for own in self._terms])
        if vector is not None:
            nearest = np.zeros_like(scores)
            np.maximum.at(nearest, self._labels, self._vectors @ vector)
            scores = (scores + nearest) / 2
        odds = np.exp(_SHARPNESS * (scores - _NO_ROUTE))
        return [float(each) for each in odds / (1 + odds.sum())]

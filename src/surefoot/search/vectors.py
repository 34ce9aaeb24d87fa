"""Vectors at a byte a dimension, with their signs apart for a quick first pass over many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from surefoot.search.embedders import Floats

SCANNED = 2000
"""So many vectors are compared in full."""
_SAMPLE, _FEW = 512, 10


def grown(values: Floats, size: int, order: Literal["C", "F"] = "C") -> Floats:
    if size <= len(values):
        return values
    larger = np.zeros((max(size, len(values) * 5 // 4), *values.shape[1:]), values.dtype, order)
    larger[: len(values)] = values
    return larger


def best(scores: Floats, count: int) -> Floats:
    """Where the highest scores are, in no order."""
    return np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))


class Vectors:
    def __init__(self) -> None:
        self.width = 0
        self._codes: Floats = np.zeros((0, 0), np.int8)
        self._scales: Floats = np.zeros(0, np.float32)
        self._signs: Floats = np.zeros((0, 0), np.uint64)  # by columns, which is how it is scanned
        self._centre: Floats = np.zeros(0, np.float32)
        self._centred_at = 0

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + self._scales.nbytes + self._signs.nbytes

    def has(self, rows: Floats) -> Floats:
        return self._scales[rows] > 0

    def put(self, rows: Sequence[int], vectors: Sequence[bytes | None]) -> None:
        """A vector that is missing, or not of the first one's size, leaves its row without any."""
        if not self.width and (first := next(filter(None, vectors), None)):
            self.width = len(first) // 4
            self._codes = np.zeros((0, self.width), np.int8)
            self._signs = np.zeros((0, -(-self.width // 64)), np.uint64)
            self._centre = np.zeros(self.width, np.float32)
        size = max(max(rows, default=0) + 1, len(self._scales))
        self._scales = grown(self._scales, size)
        if not self.width:
            return
        self._codes = grown(self._codes, len(self._scales))
        self._signs = grown(self._signs, len(self._scales), "F")
        blank = bytes(4 * self.width)
        data = b"".join(each if each and len(each) == len(blank) else blank for each in vectors)
        matrix = np.frombuffer(data, np.float32).reshape(-1, self.width)
        matrix = np.where(np.isfinite(matrix), matrix, 0)
        scales = np.abs(matrix).max(axis=1) / 127
        self._scales[rows] = scales
        self._codes[rows] = np.rint(matrix / np.maximum(scales, 1e-12)[:, None])
        self._signs[rows] = self._signs_of(matrix)
        if (held := int(np.count_nonzero(self._scales))) > max(SCANNED, 4 * self._centred_at):
            self._recentre(held)

    def _recentre(self, held: int) -> None:
        """Many models put all texts on one side of the origin, where signs would tell little."""
        rows = np.flatnonzero(self._scales)
        self._centre, self._centred_at = self.at(rows[:: held // SCANNED]).mean(axis=0), held
        for part in np.array_split(rows, held // SCANNED):
            self._signs[part] = self._signs_of(self.at(part))

    def _signs_of(self, matrix: Floats) -> Floats:
        bits = np.zeros((len(matrix), 64 * self._signs.shape[1]), bool)
        bits[:, : self.width] = matrix > self._centre
        return np.packbits(bits, axis=1).view(np.uint64)

    def at(self, rows: Floats) -> Floats:
        matrix: Floats = self._codes[rows] * self._scales[rows, None]
        return matrix

    def cosines(self, vector: Floats, rows: Floats) -> Floats:
        found: Floats = (
            np.einsum("ij,j->i", self._codes[rows].astype(np.float32), vector) * self._scales[rows]
        )
        return found

    def standings(self, vector: Floats, rows: Floats) -> Floats:
        """By how many standard deviations each cosine is above the usual one, or 0."""
        held = np.flatnonzero(self._scales > 0)
        usual = self.cosines(vector, held[:: len(held) // _SAMPLE + 1])
        mean = usual.sum() / (len(usual) + 1)
        spread = min(float(usual.std()), 0.1) if len(usual) > _FEW else 0.1
        found: Floats = np.maximum(self.cosines(vector, rows) - mean, 0) / max(spread, 0.01) * self.has(rows)
        return found

    def near(self, vector: Floats, among: Floats) -> Floats:
        """At most `SCANNED` of these rows, which most likely hold the nearest."""
        if len(among) <= SCANNED:
            return among
        distances = np.zeros(len(self._signs), np.uint16)
        for column, signs in enumerate(self._signs_of(vector[None])[0]):
            distances += np.bitwise_count(self._signs[:, column] ^ signs)
        distances[self._scales == 0] = self.width
        found: Floats = among[np.argpartition(distances[among], SCANNED)[:SCANNED]]
        return found

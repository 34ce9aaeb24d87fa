"""One timer for all of a run's deadlines. Most are never reached, and a timer for each is dear."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

_LONGEST = 30.0
"""Ringing early costs little, and spares a short run the setting of a second timer for a nearer deadline."""


class Alarm:
    """Rings once, by the earliest time that it was set for. Whoever hears it sets it for the next."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring: Callable[[], None] | None = ring
        self._at = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, at: float) -> None:
        if at < self._at and self._ring:
            if self._timer:
                self._timer.cancel()
            self._at = min(at, (now := time.time()) + _LONGEST)
            self._timer = asyncio.get_running_loop().call_later(self._at - now, self._fire)

    def close(self) -> None:
        self._ring = None
        if self._timer:
            self._timer.cancel()

    def _fire(self) -> None:
        self._at = math.inf
        if self._ring:
            self._ring()

"""How a planner's variants have done."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from msgspec import Struct

from surefoot.store.base import VariantRun


class VariantStats(Struct, frozen=True):
    """The rate, times and cost are over the runs that completed, failed or timed out. Waiting is left out."""

    name: str
    runs: int
    ended: int = 0
    success_rate: float | None = None
    median_seconds: float | None = None
    p95_seconds: float | None = None
    mean_cost: float | None = None


def summarised(names: Sequence[str], runs: Sequence[VariantRun]) -> list[VariantStats]:
    by_name: dict[str, list[VariantRun]] = {name: [] for name in names}
    for run in runs:
        by_name.setdefault(run.variant, []).append(run)
    return [_stats(name, own) for name, own in by_name.items()]


def _stats(name: str, runs: Sequence[VariantRun]) -> VariantStats:
    ended = [run for run in runs if run.status in ("completed", "failed", "timed_out")]
    if not ended:
        return VariantStats(name, len(runs))
    seconds = sorted(run.seconds or 0.0 for run in ended)
    return VariantStats(
        name,
        len(runs),
        len(ended),
        statistics.fmean(run.status == "completed" for run in ended),
        statistics.median(seconds),
        seconds[math.ceil(0.95 * len(seconds)) - 1],
        statistics.fmean(run.cost or 0.0 for run in ended),
    )

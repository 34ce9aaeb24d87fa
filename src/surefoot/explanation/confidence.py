"""How far a run's answer can be relied on, by a fixed rule. The manual states it; keep the two alike."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from surefoot.core import events as ev
from surefoot.explanation.steps import StepAccount
from surefoot.store.base import CallInfo

_STATUS = {"completed": 1.0, "running": 0.5, "waiting": 0.5}
_FALLBACK = {"tool": 0.8, "last_good": 0.6, "value": 0.4}
_RETRIED, _STRAYED, _SLOW, _UNRELIABLE = 0.9, 0.8, 0.9, 0.8
_WITH_NO_CALLS = 0.7
_LEAST_FOR_A_MEDIAN = 5

Doubt = tuple[str, StepAccount]
"""Why a step lowers the confidence: failed, fallback, strayed, slow or unreliable."""


def of(status: str, steps: Sequence[StepAccount], earlier: Sequence[CallInfo]) -> tuple[float, list[Doubt]]:
    by_tool: dict[str, list[CallInfo]] = {step.call.tool: [] for step in steps}
    for call in earlier:
        if call.status not in ("refused", "rejected"):  # those say nothing of whether the tool works
            by_tool[call.tool].append(call)
    records = {tool: _record(calls) for tool, calls in by_tool.items()}
    doubts: list[Doubt] = []
    scores = [_score(step, *records[step.call.tool], doubts) for step in steps]
    blend = (statistics.fmean(scores) + min(scores)) / 2 if scores else _WITH_NO_CALLS
    return round(_STATUS.get(status, 0.0) * blend, 3), doubts


def _record(calls: Sequence[CallInfo]) -> tuple[float, float | None]:
    """A tool's success rate, as if it had begun with 9 of 10; and the time past which it is slow."""
    times = [call.ended_at - call.started_at for call in calls if call.status == "done"]
    slow = 3 * statistics.median(times) + 0.1 if len(times) >= _LEAST_FOR_A_MEDIAN else None
    return (len(times) + 9) / (len(calls) + 10), slow


def _score(step: StepAccount, rate: float, slow: float | None, doubts: list[Doubt]) -> float:
    call = step.call
    if call.status != "done":
        doubts.append(("failed", step))
        return 0.5 if call.status in ("refused", "rejected") else 0.0
    factors = {
        "fallback": _FALLBACK[call.fallback_used.stand_in] if call.fallback_used else 1,
        "strayed": _STRAYED if any(isinstance(f, ev.CallEnded) and f.mismatch for f in step.facts) else 1,
        "slow": _SLOW if slow and (step.seconds or 0) > slow else 1,
    }
    score = rate * (_RETRIED if call.attempts else 1)
    for why, factor in factors.items():
        score *= factor
        doubts += [(why, step)] if factor < 1 else []
    doubts += [("unreliable", step)] if rate < _UNRELIABLE else []
    return score

"""A run's account of itself. It is made from the journal, and only when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from surefoot.explanation import confidence, trace
from surefoot.explanation.steps import read
from surefoot.store.base import Store


class Explanation(Struct, frozen=True):
    answer: Any
    trace: str
    """Markdown."""
    next_actions: list[str]
    confidence: float
    """From 0 to 1, by the rule in `confidence`. It ranks runs, and is no probability."""


async def explain(store: Store, tenant: str, run_id: str, commands: Sequence[str], undo: str) -> Explanation:
    """`commands` say how to go on with a run that has not completed, and `undo` how to undo it."""
    account = await read(store, tenant, run_id)
    steps = account.tool_steps()
    earlier = await store.earlier_calls(tenant, run_id, sorted({step.call.tool for step in steps}))
    score, doubts = confidence.of(account.state.status, steps, earlier)
    actions = [*commands, *trace.advice(account, doubts, undo)]
    return Explanation(account.state.output, trace.markdown(account, score, actions), actions, score)

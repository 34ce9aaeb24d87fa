"""A run and its children, read back step by step."""

from __future__ import annotations

from dataclasses import dataclass, field

from surefoot.core import events as ev
from surefoot.core.commands import UNCOUNTED
from surefoot.core.state import Call, RunState
from surefoot.kernel.journal import restore, to_event
from surefoot.store.base import Store


@dataclass
class StepAccount:
    call: Call
    seconds: float | None = None
    """Of its last attempt, so with no wait for a person."""
    facts: list[ev.Fact] = field(default_factory=list)
    child: Account | None = None


@dataclass
class Account:
    state: RunState
    steps: list[StepAccount]
    facts: list[ev.Fact]
    """Those that belong to no call."""

    def tool_steps(self) -> list[StepAccount]:
        """Its calls to tools, with its children's, without those that were withdrawn."""
        own = (step for step in self.steps if step.call.tool not in UNCOUNTED and step.call.ended)
        return [
            found
            for step in own
            if not (step.call.error and step.call.error.code == "withdrawn")
            for found in (step.child.tool_steps() if step.child else [step])
        ]


async def read(store: Store, tenant: str, run_id: str) -> Account:
    records = await store.records(tenant, run_id)
    state = await restore(store, tenant, run_id, records)
    steps = {step: StepAccount(call) for step, call in state.calls.items()}
    began: dict[str, float] = {}
    stray, items = list[ev.Fact](), dict[str, str]()
    for event in (to_event(run_id, record) for record in records):
        fact = event.data
        if isinstance(fact, ev.ItemOpened):
            items[fact.item] = fact.step
        name = items.get(fact.item, "") if isinstance(fact, ev.ItemClosed) else event.step
        if name not in steps:
            stray.append(fact)
            continue
        steps[name].facts.append(fact)
        if isinstance(fact, ev.CallEnded) and fact.source == "tool" and name in began:
            steps[name].seconds = event.at - began[name]
        began[name] = max(event.at, getattr(fact, "retry_at", None) or 0)
    for step in steps.values():
        step.child = await read(store, tenant, step.call.child) if step.call.child else None
    # A skill that goes on has its earlier steps in its state, but they are told where they happened.
    return Account(state, [step for step in steps.values() if step.facts or not state.start.parent], stray)

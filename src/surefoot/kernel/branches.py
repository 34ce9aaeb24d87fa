"""Finding the point from which a run is forked or rewound, and what has been written since (rule 13)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.errors import NotFound, suggestion
from surefoot.core.state import RunState
from surefoot.kernel.journal import load, replay, restore
from surefoot.store.base import Record, RunInfo, Store
from surefoot.tools.contract import shown

UNFINISHED = ("queued", "running", "waiting")


class Point(NamedTuple):
    state: RunState
    """As it was there."""
    latest: RunState
    """Of the run whose journal holds it."""


class Effect(Struct, frozen=True):
    """A write as a person is shown it."""

    run_id: str
    step: str
    tool: str
    arguments: Any
    status: str
    """`happened`, `undone`, `in_doubt` or `under_way`."""
    keys: dict[str, str] | None = None
    instead_of: str = ""


async def find(store: Store, tenant: str, run_id: str, at: str | int, *, at_its_end: bool = False) -> Point:
    """Just before a step, or its result; at a named snapshot; or just after the event of that number."""
    steps: list[str] = []
    asked, limit = run_id, None
    while True:
        records = await store.records(tenant, run_id, 0, limit)
        named = await store.named_snapshots(tenant, run_id)
        seq = at if isinstance(at, int) else named.get(at) or _before(records, at, at_its_end)
        if seq and 1 <= seq <= len(records):
            # What it inherits from its session comes with it.
            seq = max(seq, next((record.seq for record in records[:9] if record.kind == "session_joined"), 1))
            state = await restore(store, tenant, run_id, records[:seq])
            return Point(state, replay(run_id, records[seq:], state.copy()))
        facts = [ev.decode_fact(record.kind, record.payload) for record in records]
        steps += [*named, *filter(None, (getattr(fact, "step", "") for fact in facts))]
        origin: ev.Origin | None = getattr(facts[0], "origin", None)
        if origin is None or isinstance(at, int):
            hint = (
                f"Its events are 1 to {len(records)}."
                if isinstance(at, int)
                else suggestion(at, steps, "steps")
            )
            raise NotFound(f"Run {asked!r} has no step, snapshot or event {at!r}.", hint=hint, code="no_step")
        run_id, limit = origin.run, origin.seq


def _before(records: Sequence[Record], step: str, at_its_end: bool) -> int | None:
    found = None
    mark = codec.encode({"step": step})[:-1]  # it is the first field of each fact that begins or ends a step
    for record in records:
        if record.payload and record.payload.startswith(mark):
            if not at_its_end or record.kind == "call_ended":
                return record.seq - 1
            found = record.seq
    return found


async def effects(store: Store, tenant: str, state: RunState) -> list[Effect]:
    """What a run and its children have written or may have, with what it took over from its origin."""
    states = {state.run_id: state}
    undone = {write.undoes for write in state.writes}
    found = []
    for write in state.writes:
        owner = states.get(write.run) or states.setdefault(
            write.run, (await load(store, tenant, write.run))[0]
        )
        status = "undone" if write.id in undone else "happened"
        arguments = owner.calls[write.step].arguments
        found.append(
            Effect(write.run, write.step, write.tool, arguments, status, write.keys, write.instead_of)
        )
    known = {(effect.run_id, effect.step) for effect in found}
    for call in state.calls.values():
        if call.child and (call.awaits_child or state.doubted):  # else it has reported all
            theirs = await effects(store, tenant, (await load(store, tenant, call.child))[0])
            found += [effect for effect in theirs if (effect.run_id, effect.step) not in known]
        elif call.effect != "read" and (call.unknown or call.in_flight):
            status, asked = "in_doubt" if call.unknown else "under_way", call.asked.tool if call.asked else ""
            found.append(
                Effect(state.run_id, call.step, call.tool, call.arguments, status, call.business_keys, asked)
            )
    return found


async def written(
    store: Store, tenant: str, point: Point, others: Sequence[RunInfo]
) -> dict[str, ev.Written] | None:
    """What the other branches have written, that the new one will not have in its own history."""
    kept = {(write.run, write.step) for write in point.state.writes}
    found: dict[str, ev.Written] | None = None
    for run in others:
        if run.run_id == point.latest.run_id:  # it may have been stopped since it was read
            state = replay(
                run.run_id, await store.records(tenant, run.run_id, point.latest.seq), point.latest
            )
        else:
            state, _ = await load(store, tenant, run.run_id)
        abandoned = [e for e in await effects(store, tenant, state) if (e.run_id, e.step) not in kept]
        found = writes.merged(writes.merged(found, state.written), dict(_by_tool(abandoned)))
        if run.status in UNFINISHED:
            live = ev.Written(f"run {run.run_id} is still going, and may make it too")
            found = writes.merged(found, {writes.EVERY_TOOL: live})
    return found or None


def _by_tool(abandoned: Sequence[Effect]) -> Iterator[tuple[str, ev.Written]]:
    groups: dict[str, list[Effect]] = {}
    for effect in abandoned:
        for tool in filter(None, (effect.tool, effect.instead_of)):
            groups.setdefault(tool, []).append(effect)
    for tool, group in groups.items():
        last, more = group[-1], f", and {len(group) - 1} more" if len(group) > 1 else ""
        where = f"{last.tool} {shown(last.arguments)} ({last.status.replace('_', ' ')}), "
        where += f"step {last.step} of run {last.run_id}{more}"
        keys = tuple(key for effect in group for key in (effect.keys or {}).values())
        yield tool, ev.Written(where, keys if all(effect.keys for effect in group) else None)

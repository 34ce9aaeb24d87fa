"""Finding the point from which a run is forked or rewound, and what has been written since (rule 13)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.errors import NotFound, suggestion
from surefoot.core.state import RunState
from surefoot.kernel import effects
from surefoot.kernel.journal import load, replay, restore
from surefoot.store.base import Record, RunInfo, Store

UNFINISHED = ("queued", "running", "waiting")


class Point(NamedTuple):
    state: RunState
    """As it was there."""
    latest: RunState
    """Of the run whose journal holds it."""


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


async def written(store: Store, tenant: str, point: Point, others: Sequence[RunInfo]) -> writes.ByTool:
    """What the other branches have written, that the new one will not have in its own history."""
    found: writes.ByTool = None
    for run in others:
        if run.run_id == point.latest.run_id:  # it may have been stopped since it was read
            state = replay(
                run.run_id, await store.records(tenant, run.run_id, point.latest.seq), point.latest
            )
        else:
            state, _ = await load(store, tenant, run.run_id)
        abandoned = effects.written(await effects.of(store, state), writes.kept(point.state))
        found = writes.merged(writes.merged(found, state.written), abandoned)
        if run.status in UNFINISHED:
            live = ev.Written(f"run {run.run_id} is still going, and may make it too")
            found = writes.merged(found, {writes.EVERY_TOOL: live})
    return found


async def written_by_forks(store: Store, tenant: str, session: str) -> writes.ByTool:
    """A session must not blindly repeat what was done in a fork of it."""
    found: writes.ByTool = None
    for run in await store.forks(tenant, session):
        state, _ = await load(store, tenant, run.run_id)
        borrowed = (write for write in state.writes if write.borrowed)
        found = writes.merged(found, effects.written(await effects.of(store, state), borrowed))
    return found

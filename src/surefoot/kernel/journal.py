"""One run's journal: loading it, and adding to it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

import msgspec

from surefoot.core import codec, fold
from surefoot.core import events as ev
from surefoot.core.errors import NotFound, StoreError
from surefoot.core.state import Call, RunState
from surefoot.core.writes import UNDO_KEY
from surefoot.store.base import Append, CallInfo, Item, Lease, Record, Release, Store
from surefoot.store.packing import corrupt

SNAPSHOT_EVENTS = 200
"""A parked run is snapshotted once this many events, and a quarter of its length, follow the last one."""

_SNAPSHOT_HEADER = (
    b"%s\n" % codec.digest(repr((RunState.__struct_fields__, Call.__struct_fields__)).encode()).encode()
)
_decode_snapshot = msgspec.json.Decoder(RunState).decode
_MOVE_KEYS = {ev.KeysClaimed, ev.AttemptFailed, ev.DoubtCleared, ev.CallEnded, ev.LateResult, ev.RunEnded}


def key_address(tool: str, key: str) -> str:
    return codec.fingerprint([tool, key])


def to_record(fact: ev.Fact, seq: int, at: float) -> tuple[Record, Any]:
    """The fact as it is stored, and as it reads back: a live run folds only what a resumed one would."""
    kind = ev.KINDS[type(fact)]
    payload = codec.encode(fact)
    return Record(seq, kind, at, payload), ev.DECODERS[kind](payload)


def to_event(run_id: str, record: Record) -> ev.Event:
    try:
        return ev.Event(
            run_id, record.seq, record.kind, record.at, ev.decode_fact(record.kind, record.payload)
        )
    except (ValueError, LookupError) as error:
        raise _unreadable(run_id, record.seq, error) from error


def _unreadable(run_id: str, seq: int, error: Exception) -> StoreError:
    return corrupt(f"Event {seq} of run {run_id!r} cannot be read: {error}.")


def replay(
    run_id: str, records: Iterable[Record], state: RunState | None = None, origin: RunState | None = None
) -> RunState:
    seq = state.seq if state else 0
    for record in records:
        seq += 1
        if record.payload is None:
            raise NotFound(f"Run {run_id!r} has been erased.", code="erased")
        try:
            if record.seq != seq:
                raise LookupError("it is missing")
            fact: Any = ev.decode_fact(record.kind, record.payload)
            if state is None:
                state = fold.begin(run_id, fact, record.at, origin)
            else:
                fold.apply(state, fact, record.at)
        except (ValueError, LookupError, AttributeError) as error:
            raise _unreadable(run_id, seq, error) from error
    if state is None:
        raise corrupt(f"Run {run_id!r} has no events.")
    return state


async def restore(store: Store, tenant: str, run_id: str, records: Sequence[Record]) -> RunState:
    """The state that a run's first events lead to. A branch needs its origin's for that."""
    origin = None
    if (
        records
        and b'"origin":' in (records[0].payload or b"")
        and (at := to_event(run_id, records[0]).data.origin)
    ):
        origin = await restore(store, tenant, at.run, await store.records(tenant, at.run, 0, at.seq))
    return replay(run_id, records, origin=origin)


async def load(store: Store, tenant: str, run_id: str) -> tuple[RunState, int]:
    """A run's state, and the event at which its snapshot was taken."""
    stored = await store.load(tenant, run_id)
    if stored.snapshot is None:
        return await restore(store, tenant, run_id, stored.records), 0
    if not stored.snapshot.startswith(_SNAPSHOT_HEADER):  # of a state with another shape
        return await restore(store, tenant, run_id, await store.records(tenant, run_id)), 0
    state = _decode_snapshot(stored.snapshot[len(_SNAPSHOT_HEADER) :])
    taken_at = state.seq
    return replay(run_id, stored.records, state), taken_at


class Journal:
    def __init__(self, store: Store, lease: Lease, state: RunState, snapshot_seq: int = 0) -> None:
        self.store = store
        self.lease = lease
        self.state = state
        self.durable_seq = state.seq
        self.observer: Callable[[Sequence[Record]], None] | None = None
        self.snapshot_seq = snapshot_seq
        self._staged: dict[str, list[Any]] = {}
        self._released: asyncio.Future[None] | None = None

    def stage(self, **changes: Any) -> None:
        """Add to the fields of `Append` by name. They go with the next events, in their transaction."""
        for name, change in changes.items():
            self._staged.setdefault(name, []).append(change)

    def record(self, *facts: ev.Fact) -> None:
        """Fold facts and hand them to the writer, as one atomic change. This does not wait."""
        self.store.append(self._change(facts))

    def commit(self, *facts: ev.Fact) -> Awaitable[None]:
        """Record facts. Await the result to know that all so far is durable, and that the lease holds."""
        if self._released:
            assert not facts
            return asyncio.shield(self._released)
        return self._confirm(self.store.commit(self._change(facts)), self.state.seq)

    async def _confirm(self, committed: Awaitable[None], seq: int) -> None:
        await committed
        self.durable_seq = seq

    def release(self, release: Release, *facts: ev.Fact) -> asyncio.Future[None]:
        """Record the last facts, and let go of the run."""
        change = self._change(facts)
        state = self.state
        state.loaded.clear()
        overdue = state.seq - self.snapshot_seq >= max(SNAPSHOT_EVENTS, state.seq // 4)
        if overdue and state.status != "completed":
            self.snapshot_seq = state.seq
            release = msgspec.structs.replace(release, snapshot=_SNAPSHOT_HEADER + codec.encode(state))
        change.release = release
        self._released = self.store.commit(change)
        return self._released

    def _change(self, facts: Sequence[ev.Fact]) -> Append:
        state = self.state
        records: list[Record] = []
        change = Append(self.lease, state.seq, records)
        at = time.time()
        for fact in facts:
            record, fact = to_record(fact, state.seq + 1, at)
            records.append(record)
            fold.apply(state, fact, at)
            if type(fact) is ev.CallEnded:
                call = state.calls[fact.step]
                code = fact.error.code if fact.error else None
                info = CallInfo(
                    state.run_id, call.step, call.tool, call.status, code, call.planned_at or at, at
                )
                change.calls = (*change.calls, info)
            elif type(fact) is ev.ItemOpened:
                self.stage(opened=self._item(fact, at))
            elif type(fact) is ev.ItemClosed:
                self.stage(closed=(fact.item, fact.verdict))
            if state.keyed and type(fact) in _MOVE_KEYS:
                self._move_keys(fact)
        while self._staged:
            setattr(change, *self._staged.popitem())
        if self.observer and records:
            self.observer(records)
        return change

    def _move_keys(self, fact: Any) -> None:
        """A call holds its business keys from its claim until it is known not to have happened."""
        for call in self.state.open if type(fact) is ev.RunEnded else [self.state.calls.get(fact.step)]:
            if not (call and call.business_keys) or (type(fact) is not ev.KeysClaimed and call.unknown):
                continue
            run_id = self.state.run_id
            if call.undoes and call.happened:  # what was undone may be done again, and undone again
                self.stage(keys=(call.undoes.run, call.undoes.step, None))
                self.stage(keys=(run_id, call.step, None))
                self.stage(keys=(run_id, call.step, key_address(UNDO_KEY, call.undoes.id)))
            elif call.happened or type(fact) in (ev.KeysClaimed, ev.LateResult):
                for tool, key in call.business_keys.items():
                    self.stage(keys=(run_id, call.step, key_address(tool, key)))
            elif not call.in_flight:
                self.stage(keys=(run_id, call.step, None))

    def _item(self, fact: ev.ItemOpened, at: float) -> Item:
        state, start = self.state, self.state.start
        call = state.calls.get(fact.step)
        return Item(
            id=fact.item,
            kind=fact.kind,
            run_id=state.run_id,
            step=fact.step,
            tool=call.tool if call else "",
            arguments=call.arguments if call else {},
            detail=fact.detail,
            agent=start.agent,
            user=start.caller.user,
            session=start.session,
            root=state.root,
            opened_at=at,
            name=fact.name,
            schema=fact.schema,
            decider=fact.decider,
            expires_at=fact.expires_at,
        )

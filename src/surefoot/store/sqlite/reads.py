"""Queries. Each takes a connection that is inside a transaction.

Rows are fetched before they are decoded. A cursor that an error leaves half read would hold the connection at
an old snapshot.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import Any

import msgspec

from surefoot.core import codec
from surefoot.core.errors import NotFound, StoreError
from surefoot.core.signals import Signal
from surefoot.store import packing
from surefoot.store.base import KEY_SECONDS, Delivery, Item, Record, RunInfo, Standing, Stored, Wanted
from surefoot.store.chain import Chain
from surefoot.store.sqlite.liveness import Liveness
from surefoot.store.sqlite.sql import SQL

JSON_COLUMNS = [Item.__struct_fields__.index(name) for name in ("arguments", "detail", "schema")]

GAVE_UP = ""
"""The owner of a run whose lease was surrendered."""

_ASLEEP = "asleep"
_SHORT_SLEEP = 10.0
"""A message that is queued behind a longer one gets its holding reply."""

_decode_signal = msgspec.json.Decoder(Signal).decode


def run(db: Connection, tenant: str, run_id: str) -> RunInfo:
    row = db.execute(SQL["run"], (tenant, run_id)).fetchone()
    if row is None and db.execute(SQL["pruned"], (tenant, run_id)).fetchall():
        raise NotFound(f"Run {run_id!r} has been pruned.", code="pruned")
    if row is None:
        raise NotFound(f"There is no run {run_id!r}.", hint="`surefoot runs list` shows the runs in a store.")
    return RunInfo(*row)


def first_in_line(db: Connection, tenant: str, session: str) -> RunInfo | None:
    row = db.execute(SQL["in_line"], (tenant, session, 1)).fetchone()
    return RunInfo(*row) if row else None


def standing(db: Connection, liveness: Liveness, tenant: str, run_id: str) -> Standing:
    info = run(db, tenant, run_id)
    ahead = None
    owners = _awake(db, tenant, run_id, math.inf)
    if not owners and info.status == "queued" and info.session:
        ahead = first_in_line(db, tenant, info.session)
        assert ahead, "a queued run is itself in line"
        owners = _awake(db, tenant, ahead.run_id, _SHORT_SLEEP)
    unowned = bool(owners) and owners <= {None, *absent_owners(db, liveness)}
    return Standing(info, not owners, ahead, unowned)


def _awake(db: Connection, tenant: str, run_id: str, patience: float) -> set[str | None]:
    """The owners of the runs that have work to do, among this one and the children that it waits for.

    A timer within `patience` counts too, unless someone outside is awaited meanwhile, who must be told.
    """
    now, rows = time.time(), list(_schedules(db, tenant, run_id))
    owners = {
        owner for owner, wake_at, due_at, _ in rows if wake_at is not None or (due_at or math.inf) <= now
    }
    timed = any(due_at is not None and due_at <= now + patience for _, _, due_at, _ in rows)
    return owners or ({_ASLEEP} if timed and not any(outside for *_, outside in rows) else set())


def _schedules(db: Connection, tenant: str, run_id: str) -> Iterator[tuple[Any, ...]]:
    owner, wake_at, children, due_at, outside = db.execute(SQL["schedule"], (tenant, run_id)).fetchone()
    yield owner, wake_at, due_at, outside
    for child in codec.decode(children or "[]") if wake_at is None else ():
        yield from _schedules(db, tenant, child)


def absent_owners(db: Connection, liveness: Liveness) -> list[str]:
    workers = db.execute(SQL["other_workers"], (liveness.worker,)).fetchall()
    now = time.time()
    return [GAVE_UP] + [
        worker for worker, expires in workers if expires < now or not liveness.is_alive(worker)
    ]


def claimable(db: Connection, liveness: Liveness, wanted: Wanted) -> list[tuple[RunInfo, bool]]:
    """Runs to take, each with whether it is an orphan."""
    asked = {
        "now": time.time(),
        "anywhere": wanted.anywhere,
        "agents": codec.as_text(wanted.agents),
        "roots": codec.as_text([f"{tenant}\x1f{root}" for tenant, root in wanted.roots]),
    }
    found: list[tuple[RunInfo, bool]] = []
    searches = [("claimable", owner) for owner in absent_owners(db, liveness)]
    for query, owner in (*searches, ("claimable", None), ("due", None)):
        rows = db.execute(SQL[query], {**asked, "owner": owner, "limit": wanted.limit - len(found)})
        found += [(RunInfo(*row[1:]), row[0] is not None) for row in rows]
    return found


def deliveries(db: Connection, query: str, *of: str) -> list[Delivery]:
    rows = db.execute(SQL[query], of).fetchall()
    return [Delivery(id_, tenant, run_id, _decode_signal(payload)) for id_, tenant, run_id, payload in rows]


def _record(seq: int, kind: str, at: float, payload: bytes | None) -> Record:
    return Record(seq, kind, at, payload and packing.unpack(payload))


def records(db: Connection, tenant: str, run_id: str, after: int, limit: int = -1) -> list[Record]:
    return list(
        itertools.starmap(_record, db.execute(SQL["records"], (tenant, run_id, after, limit)).fetchall())
    )


def last_good(db: Connection, tenant: str, address: str) -> Record | None:
    row = db.execute(SQL["last_good"], (tenant, address)).fetchone()
    return _record(*row) if row else None


def history(db: Connection, *span: Any) -> list[tuple[str, Sequence[Record]]]:
    by_run = itertools.groupby(db.execute(SQL["history"], span).fetchall(), key=lambda row: row[0])
    return [(run_id, [_record(*row[1:]) for row in rows]) for run_id, rows in by_run]


def snapshot_signature(chain: Chain, tenant: str, run_id: str, seq: int, data: bytes) -> bytes:
    return chain.sign(b"snapshot" + chain.origin(tenant, run_id) + b"%d\0" % seq + data)


def load(db: Connection, chain: Chain, tenant: str, run_id: str) -> Stored:
    run(db, tenant, run_id)
    for seq, signature, data in db.execute(SQL["snapshot"], (tenant, run_id)).fetchall():
        if signature == snapshot_signature(chain, tenant, run_id, seq, data):
            return Stored(packing.decompress(data), records(db, tenant, run_id, seq))
    return Stored(None, records(db, tenant, run_id, 0))


def blob(db: Connection, tenant: str, user: str | None, digest: str) -> bytes:
    row = db.execute(SQL["blob"], (tenant, user or "", digest)).fetchone()
    if row is None:
        raise NotFound(f"There is no stored value {digest!r}.")
    data = packing.decompress(row[0])
    if codec.digest(data) != digest:
        raise packing.corrupt(f"The stored value {digest} was altered.")
    return data


def items(db: Connection, query: str, *of: str | float) -> list[Item]:
    found = []
    for row in map(list, db.execute(SQL[query], of).fetchall()):
        for column in JSON_COLUMNS:
            row[column] = codec.decode(row[column])
        found.append(Item(*row))
    return found


def item(db: Connection, tenant: str, item_id: str) -> Item:
    for found in items(db, "item", tenant, item_id):
        return found
    raise NotFound(f"There is no inbox item {item_id!r}.", hint="`surefoot inbox list` shows the open ones.")


def verify(db: Connection, chain: Chain, tenant: str, run_id: str) -> str | None:
    for seq, link, at, signature in db.execute(SQL["pruned"], (tenant, run_id)).fetchall():
        signed = signature == chain.sign_head(tenant, run_id, seq, link, at)
        return None if signed else "the head that was left when it was pruned does not match its signature"
    last = run(db, tenant, run_id).seq
    if db.execute(SQL["key_id"], (tenant, run_id)).fetchone()[0] != chain.key_id:
        return "it was signed with another audit key"

    def rows() -> Iterator[tuple[Record, bytes, bytes]]:
        for seq, kind, at, payload, salt, link in db.execute(SQL["chain"], (tenant, run_id)).fetchall():
            try:
                yield _record(seq, kind, at, payload), salt, link
            except StoreError:
                yield Record(seq, kind, at, payload), salt, link  # unreadable, and so it fails the check

    return chain.verify(tenant, run_id, rows(), last)


def keyed(db: Connection, tenant: str, key: str) -> RunInfo | None:
    row = db.execute(SQL["keyed"], (tenant, codec.fingerprint(key), time.time() - KEY_SECONDS)).fetchone()
    return RunInfo(*row) if row else None

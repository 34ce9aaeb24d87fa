"""Erasing a user. Their runs stay as tombstones: ids, times, kinds of event and a chain that verifies."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from sqlite3 import Connection

from surefoot.core.errors import StoreError
from surefoot.store import packing
from surefoot.store.chain import payload_digest
from surefoot.store.memories import Erasure
from surefoot.store.sqlite import files, shelving
from surefoot.store.sqlite.sql import SQL

_TABLES = ("calls", "inbox", "signals", "snapshots", "named_snapshots", "last_good", "blob_uses")


def unsettled(db: Connection, tenant: str, user: str) -> tuple[list[str], list[str]]:
    doubts, runs = (
        [row[0] for row in db.execute(SQL[q], (tenant, user))] for q in ("user_doubts", "user_live_runs")
    )
    return doubts, runs


def erase(db: Connection, tenant: str, user: str) -> Erasure | None:
    if any(unsettled(db, tenant, user)):
        return None
    runs = db.execute(SQL["erase_runs"], (tenant, user)).fetchall()
    for (run,) in runs:
        for rowid, salt, payload in db.execute(SQL["payloads"], (tenant, run)).fetchall():
            with contextlib.suppress(StoreError):  # one that is damaged must go too, and stays unverifiable
                payload = packing.unpack(payload)
            db.execute(SQL["erase_payload"], (payload_digest(salt + payload).digest(), rowid))
        for table in _TABLES:
            db.execute(SQL["drop_rows"].replace("{table}", table), (tenant, run))
    db.execute(SQL["drop_user_blobs"], (tenant, user))
    db.execute(SQL["unname_decider"], (tenant, user))
    return Erasure(len(runs), shelving.drop(db, "drop_user_memories", tenant, user))


def scrub(path: Path) -> None:
    """`secure_delete` would not do: it misses the copies that stay behind when a page is rearranged."""
    with contextlib.closing(files.connect(path)) as db:
        db.execute("PRAGMA busy_timeout = 0")
        files.when_free(db, "VACUUM")
        deadline = time.monotonic() + files.BUSY_SECONDS
        db.execute("PRAGMA busy_timeout = 200")
        while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                message = "The data is deleted, but a reader keeps old copies of it in the store's WAL file."
                raise StoreError(message, hint="End that reader, and erase again.", code="store_busy")
            time.sleep(0.01)

"""Deleting old runs.

Runs that need each other go together or not at all: a run and its children, a session's runs, whose history
the later ones read, and a run and its branches, which read its journal and must know each other's writes.
"""

from __future__ import annotations

import time
from sqlite3 import Connection

from surefoot.store.base import KEY_SECONDS, Pruned
from surefoot.store.chain import Chain
from surefoot.store.sqlite import shelving
from surefoot.store.sqlite.sql import SQL

_GROUPS_A_BATCH = 50
_TABLES = ("events", "calls", "inbox", "signals", "snapshots", "named_snapshots", "last_good")


def prune(db: Connection, chain: Chain, before: float, after: tuple[str, str], dry_run: bool) -> Pruned:
    asked = {"tenant": after[0], "run": after[1], "before": before, "limit": _GROUPS_A_BATCH}
    roots = db.execute(SQL["old_roots"], asked).fetchall()
    runs: dict[tuple[str, str], None] = {}
    for tenant, root in roots:
        if (tenant, root) not in runs:
            runs |= {(tenant, run): None for run in _group(db, tenant, root, before)}
    for key in () if dry_run else runs:
        _delete(db, chain, *key)
    return Pruned(list(runs), roots[-1] if len(roots) == _GROUPS_A_BATCH else None)


def _group(db: Connection, tenant: str, root: str, before: float) -> set[str]:
    """The run and all that are tied to it, or nothing if any of them must stay."""
    group, unseen, sessions = {root}, [root], set()
    while unseen:
        asked = {
            "tenant": tenant,
            "run": unseen.pop(),
            "before": before,
            "keys_before": time.time() - KEY_SECONDS,
        }
        session, first, is_root, may_go = db.execute(SQL["ties"], asked).fetchone()
        if not may_go:
            return set()
        tied = db.execute(SQL["relatives"], {**asked, "first": first}).fetchall() if is_root else []
        if session and session not in sessions:
            sessions.add(session)
            tied += db.execute(SQL["session_members"], (tenant, session)).fetchall()
        unseen += [run for (run,) in tied if run not in group]
        group.update(run for (run,) in tied)
    return group


def _delete(db: Connection, chain: Chain, tenant: str, run: str) -> None:
    """Leaves its signed head and its business keys."""
    key, now = (tenant, run), time.time()
    seq, link = db.execute(SQL["head"], key).fetchone()
    db.execute(SQL["insert_pruned"], (*key, seq, link, now, chain.sign_head(*key, seq, link, now)))
    for table in _TABLES:
        db.execute(SQL["drop_rows"].replace("{table}", table), key)
    shelving.drop(db, "drop_run_memories", tenant, run)
    ((user,),) = db.execute(SQL["drop_run"], key).fetchall()
    for (digest,) in db.execute(SQL["drop_blob_uses"], key).fetchall():
        db.execute(SQL["drop_unused_blob"], {"tenant": tenant, "user": user, "digest": digest})

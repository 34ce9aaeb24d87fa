"""Reading and changing memories."""

from __future__ import annotations

from collections.abc import Sequence
from sqlite3 import Connection

import msgspec

from surefoot.core import codec
from surefoot.store.base import new_token
from surefoot.store.memories import MOST_USES, Addition, Memo, Shelved, Version
from surefoot.store.sqlite.sql import SQL

_decode = msgspec.json.Decoder(Memo).decode


def versions(db: Connection, tenant: str, spaces: Sequence[str]) -> list[Version | None]:
    rows = db.execute(SQL["space_versions"], (tenant, codec.as_text(spaces))).fetchall()
    found = {space: Version(epoch, number) for space, epoch, number in rows}
    return [found.get(space) for space in spaces]


def changed(db: Connection, tenant: str, space: str, after: int, embedder: str, limit: int) -> list[Shelved]:
    rows = db.execute(SQL["changed_memories"], (embedder, tenant, space, after, limit)).fetchall()
    return [
        Shelved(seq, version, memo and _decode(memo), by, vector) for seq, version, memo, by, vector in rows
    ]


def add(db: Connection, tenant: str, additions: Sequence[Addition], expected: int | None) -> bool:
    new = [a for a in additions if not db.execute(SQL["has_memory"], (tenant, a.space, a.memo.id)).fetchall()]
    if new and expected is not None:
        (version,) = versions(db, tenant, [new[0].space])
        if (version.number if version else 0) != expected:
            return False
    for addition in new:
        _add(db, tenant, addition)
    return True


def _add(db: Connection, tenant: str, addition: Addition) -> None:
    space, memo = addition.space, addition.memo
    key, newer = memo.key and codec.digest(codec.encode(memo.key)), None
    if key or addition.replaces:
        asked = {"tenant": tenant, "space": space, "key": key, "ids": codec.as_text(addition.replaces)}
        for seq, other, at, own_key in db.execute(SQL["rival_memories"], asked).fetchall():
            if at > memo.at and not (addition.outright and other in addition.replaces):
                newer = other
            else:
                key = (
                    own_key if own_key and (memo.kind == "fact" or not key) else key
                )  # a later write must find it
                db.execute(SQL["supersede_memory"], (memo.id, _next_version(db, tenant, space), seq))
    version, run = _next_version(db, tenant, space), memo.source if memo.kind == "use" else None
    about = (tenant, space, memo.id, version, memo.user, run, key or None, memo.at, codec.encode(memo), newer)
    db.execute(SQL["insert_memory"], about)
    if memo.kind == "use":
        db.execute(SQL["trim_memories"], (tenant, space, version - MOST_USES))


def forget(db: Connection, tenant: str, spaces: Sequence[str], id: str) -> bool:
    for space in spaces:
        for seq, there in db.execute(SQL["has_memory"], (tenant, space, id)).fetchall():
            db.execute(SQL["forget_memory"], (_next_version(db, tenant, space), seq))
            return bool(there)
    return False


def drop(db: Connection, query: str, tenant: str, owner: str) -> int:
    """Delete rows without trace, and start their spaces on a new epoch."""
    rows = db.execute(SQL[query], (tenant, owner)).fetchall()
    for space in {space for space, _ in rows}:
        db.execute(SQL["renew_space"], (new_token(), tenant, space))
        db.execute(SQL["drop_empty_space"], {"tenant": tenant, "space": space})
    return sum(counted for _, counted in rows)


def _next_version(db: Connection, tenant: str, space: str) -> int:
    return int(db.execute(SQL["next_version"], (tenant, space, new_token())).fetchall()[0][0])


def put_vectors(
    db: Connection, tenant: str, space: str, embedder: str, vectors: Sequence[tuple[str, bytes]]
) -> None:
    db.executemany(SQL["put_vector"], [(embedder, vector, tenant, space, id) for id, vector in vectors])

"""A transaction on a SQLite file, in a thread."""

from __future__ import annotations

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import NotSent, Rejected, Unknown
from surefoot.tools.blocking import stoppable
from surefoot.tools.sql.parameters import Json
from surefoot.tools.sql.rows import Work, result
from surefoot.tools.sql.statements import Statement

_LOCK_SECONDS = 5.0


async def run(file: str, work: Work) -> dict[str, Any]:
    stop_at = [time.monotonic() + (work.seconds or math.inf)]

    def transact() -> dict[str, Any]:
        with _connected(file, work.writes, min(_LOCK_SECONDS, work.seconds or math.inf)) as db:
            db.set_progress_handler(lambda: time.monotonic() > stop_at[0], 1000)
            db.execute("BEGIN IMMEDIATE" if work.writes else "BEGIN")
            changed, columns, rows = 0, list[str](), list[Any]()
            for statement, values in work.steps:
                before = db.total_changes
                cursor = db.execute(statement.sqlite, [_bound(value) for value in values])
                if cursor.description:
                    columns = [column[0] for column in cursor.description]
                    rows = cursor.fetchall() if work.writes else cursor.fetchmany(work.max_rows + 1)
                changed += db.execute("SELECT changes()").fetchone()[0] if db.total_changes > before else 0
            if time.monotonic() > stop_at[0]:
                raise _late()
            if work.writes:
                _commit(db)
            return result(work, columns, rows, changed)

    return await stoppable(transact, lambda: stop_at.__setitem__(0, 0))


async def check(file: str, statements: Sequence[Statement]) -> None:
    def prepare() -> None:
        with _connected(file, False, _LOCK_SECONDS) as db:
            for statement in statements:
                db.execute(f"EXPLAIN {statement.sqlite}", [None] * len(statement.names))

    await stoppable(prepare, lambda: None)


@contextlib.contextmanager
def _connected(file: str, writes: bool, patience: float) -> Iterator[sqlite3.Connection]:
    """Closing it rolls back whatever was not committed, so any error here means that nothing happened."""
    address = f"{Path(file).expanduser().absolute().as_uri()}?mode={'rw' if writes else 'ro'}"
    try:
        with contextlib.closing(sqlite3.connect(address, patience, isolation_level=None, uri=True)) as db:
            db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # another file would not be read-only
            db.execute("PRAGMA foreign_keys = ON")
            yield db
    except (sqlite3.Error, OverflowError, UnicodeError) as error:
        kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if kind == sqlite3.SQLITE_INTERRUPT:
            raise _late() from None
        if kind in (
            sqlite3.SQLITE_BUSY,
            sqlite3.SQLITE_LOCKED,
            sqlite3.SQLITE_CANTOPEN,
            sqlite3.SQLITE_IOERR,
        ):
            raise NotSent(
                f"The database cannot be used just now: {error}.", code="connection_failed"
            ) from None
        raise Rejected(f"The database refused it: {error}.", code="sql_error") from None


def _commit(db: sqlite3.Connection) -> None:
    db.set_progress_handler(None, 0)
    try:
        db.execute("COMMIT")
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CONSTRAINT):
            raise
        raise Unknown(f"The commit failed: {error}.", code="connection_lost") from None


def _late() -> NotSent:
    return NotSent("The query ran out of time, and was rolled back.", code="timeout")


def _bound(value: Any) -> Any:
    if isinstance(value, Json | list):
        return codec.encode(value.value if isinstance(value, Json) else value).decode()
    if isinstance(value, Decimal):  # as text it would be greater than every number
        return float(value) if Decimal(repr(float(value))) == value else str(value)
    return value.isoformat() if isinstance(value, date) else value

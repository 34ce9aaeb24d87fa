"""The queries of the `.sql` files, by name."""

from __future__ import annotations

import functools
import itertools
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_RUN = """tenant, id, agent, user, session, position, parent, root, input_digest, status, seq, created_at,
family, (SELECT id FROM runs AS other WHERE tenant = runs.tenant AND session = runs.session AND position = 1),
EXISTS (SELECT 1 FROM runs AS other WHERE tenant = runs.tenant AND forked_from = runs.session)"""
_ITEM = (
    "id, kind, run, step, tool, arguments, detail, agent, user, session, root, opened_at, "
    "name, schema, decider, expires_at, verdict, decided_by"
)
_MOST_ROWS = 256
_TEXT = "".join(
    Path(__file__).with_name(f"{name}.sql").read_text("utf-8") for name in ("queries", "memories")
)

SQL: dict[str, str] = {
    name: text.replace("{run}", _RUN).replace("{item}", _ITEM)
    for name, text in re.findall(r"-- name: (\w+)\n(.*?);", _TEXT, re.DOTALL)
}


def insert_rows(db: sqlite3.Connection, query: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert with few statements.

    `executemany` gives up the GIL for each row, and must win it back from a busy event loop each time.
    """
    done = 0
    while left := len(rows) - done:
        # Only a few sizes are used, so that their statements stay prepared.
        count = left if left <= 16 else min(1 << (left.bit_length() - 1), _MOST_ROWS)
        values = list(itertools.chain.from_iterable(rows[done : done + count]))
        db.execute(_for_rows(query, len(rows[0]), count), values)
        done += count


@functools.cache
def _for_rows(query: str, width: int, count: int) -> str:
    row = f"({','.join('?' * width)})"
    return SQL[query].replace("{rows}", ",".join([row] * count))

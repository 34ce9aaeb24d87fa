"""What a statement gave, as a tool's result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.tools.sql.statements import Statement


class Work(NamedTuple):
    """One transaction. It is given up, and rolled back, once `seconds` have passed."""

    steps: Sequence[tuple[Statement, Sequence[Any]]]
    writes: bool
    max_rows: int
    seconds: float | None


def result(work: Work, columns: Sequence[str], rows: Sequence[Iterable[Any]], changed: int) -> dict[str, Any]:
    seen: Counter[str] = Counter()
    names = []
    for column in columns:  # a join may well give two that are called `id`
        seen[column] += 1
        names.append(column if seen[column] == 1 else f"{column}:{seen[column]}")
    kept = [dict(zip(names, map(_plain, row), strict=True)) for row in rows[: work.max_rows]]
    found = {"rows": kept, "truncated": len(rows) > work.max_rows}
    return {"row_count": changed, **found} if work.writes else found


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    try:
        return codec.plain(value)
    except InvalidValue:  # an address, a range or a point
        return str(value)

"""A transaction on Postgres. Until COMMIT has been sent, whatever goes wrong, nothing has happened."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import asyncpg

from surefoot.core import codec
from surefoot.core.errors import Fatal, NotSent, Rejected, SurefootError, Unknown
from surefoot.net.pool import pooled
from surefoot.tools.sql.parameters import Json
from surefoot.tools.sql.rows import Work, result
from surefoot.tools.sql.statements import Statement

_CONNECTIONS = 10
_LOST = ("08", "57P", "53", "58")
"""Classes of SQLSTATE in which the server or the connection failed, and not the statement."""

Connection = Any


async def run(url: str, work: Work) -> dict[str, Any]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(work.seconds):
                connection = await stack.enter_async_context(_connected(url))
                # After a first query, the mode cannot be changed.
                await connection.execute("BEGIN" if work.writes else "BEGIN READ ONLY; SELECT 1")
                found = await _execute(connection, work)
        except Exception as error:
            raise _outcome(error) from None
        try:
            await connection.execute("COMMIT" if work.writes else "ROLLBACK")
        except Exception as error:
            if work.writes and not _is_answer(error):
                raise Unknown("The connection was lost during the commit.", code="connection_lost") from None
            raise _outcome(error) from None
        return found


async def check(url: str, statements: Sequence[Statement]) -> None:
    try:
        async with _connected(url) as connection:
            for statement in statements:
                await connection.prepare(statement.postgres)
    except Exception as error:
        raise _outcome(error) from None


@contextlib.asynccontextmanager
async def _connected(url: str) -> AsyncIterator[Connection]:
    pool = await pooled(("postgres", url), lambda: _Pool(url))
    try:
        connection = await pool.acquire()
    except ValueError:  # its text may be part of the password
        raise Fatal("The database's URL cannot be read.", hint="Percent-encode its password.") from None
    try:
        yield connection
    except BaseException:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(1):
                await connection.execute("ROLLBACK")
        raise
    finally:
        with contextlib.suppress(Exception):  # the outcome is known, and a broken connection is dropped
            await pool.release(connection, timeout=1)


class _Pool:
    """Not a generator, which the event loop would close by itself as it shuts down."""

    def __init__(self, url: str) -> None:
        # With no cache of statements, asyncpg has no stale one to retry, and PgBouncer is no obstacle.
        self._pool = asyncpg.create_pool(
            url, min_size=0, max_size=_CONNECTIONS, statement_cache_size=0, init=_prepare
        )

    async def __aenter__(self) -> Any:
        return await self._pool

    async def __aexit__(self, *details: object) -> None:
        self._pool.terminate()


async def _prepare(connection: Connection) -> None:
    exactly = partial(codec.parse, exact=True)
    # An interval stays text, since a month is no number of days.
    for kind, decoder in (("json", exactly), ("jsonb", exactly), ("interval", str)):
        await connection.set_type_codec(kind, encoder=str, decoder=decoder, schema="pg_catalog")


async def _execute(connection: Connection, work: Work) -> dict[str, Any]:
    changed, columns, rows = 0, list[str](), list[Any]()
    for statement, values in work.steps:
        prepared = await connection.prepare(statement.postgres)
        bound = [
            _bound(value, kind.name) for value, kind in zip(values, prepared.get_parameters(), strict=True)
        ]
        if work.writes:
            fetched = await prepared.fetch(*bound)
            words = prepared.get_statusmsg().split()
            changed += int(words[-1]) if words[0] in ("INSERT", "UPDATE", "DELETE", "MERGE") else 0
        else:
            fetched = await (await prepared.cursor(*bound)).fetch(work.max_rows + 1)
        if attributes := prepared.get_attributes():
            columns, rows = [attribute.name for attribute in attributes], fetched
    return result(work, columns, rows, changed)


def _bound(value: Any, kind: str) -> Any:
    if value is not None and (isinstance(value, Json) or kind in ("json", "jsonb")):
        return codec.encode(value.value if isinstance(value, Json) else value).decode()
    if isinstance(value, list):
        return [_bound(item, kind.removesuffix("[]")) for item in value]
    if isinstance(value, float | Decimal) and kind.startswith("int") and value != int(value):
        raise Rejected(f"{value} is not a whole number, and the column takes no other.", code="sql_error")
    return Decimal(repr(value)) if isinstance(value, float) else value  # 0.1, and not its binary neighbour


def _is_answer(error: Exception) -> bool:
    return isinstance(error, asyncpg.PostgresError) and not str(getattr(error, "sqlstate", "")).startswith(
        _LOST
    )


def _outcome(error: Exception) -> SurefootError:
    if isinstance(error, SurefootError):
        return error
    state = str(getattr(error, "sqlstate", ""))
    if isinstance(error, TimeoutError) or state == "57014":
        return NotSent("The query ran out of time, and was rolled back.", code="timeout")
    if state.startswith(("28", "3D")):
        return Fatal(f"The database refused the connection: {error}", hint="Correct the database's URL.")
    if state.startswith(("40", "55P03")):
        return NotSent(f"It was rolled back, in conflict with another transaction: {error}", code="conflict")
    if _is_answer(error):  # its detail is left out, since that may quote another user's row
        return Rejected(f"The database refused it: {error.args[0]}.", code="sql_error")
    if isinstance(error, ValueError | ArithmeticError):
        return Rejected(f"A value cannot be read: {error}. Cast it to text in the query.", code="sql_error")
    return NotSent(f"The database cannot be reached: {error}", code="connection_failed")

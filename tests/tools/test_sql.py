import asyncio
import contextlib
import sqlite3
from urllib.parse import urlsplit

import asyncpg
import pytest

from surefoot import ConfigError, Fatal, NotSent, Rejected, Retry
from surefoot.tools import Env, from_sql
from tests.support.agents import QUICK, one_call, until
from tests.support.postgres import PASSWORD, postgres

TABLES = """
DROP TABLE IF EXISTS orders;
CREATE TABLE orders (id bigint PRIMARY KEY, owner text, total numeric, day date, note jsonb);
INSERT INTO orders VALUES (1, 'ann', 5, '2027-01-02', NULL),
    (2, '李雷', 6, NULL, NULL), (3, 'ann', 7, NULL, NULL);
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module")
def server():
    with postgres() as url:
        yield url


async def execute(url, script):
    connection = await asyncpg.connect(url)
    try:
        return await connection.execute(script)
    finally:
        await connection.close()


@pytest.fixture
async def pg(server):
    await execute(server, TABLES)
    return server


@pytest.fixture
def file(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "店 #1.db")) as db:
        db.executescript(TABLES)
    return tmp_path / "店 #1.db"


@pytest.fixture(params=["file", "pg"])
def database(request):
    return request.getfixturevalue(request.param)


def reading(database, query, **parameters):
    return from_sql("q", query, database=database, parameters=parameters, effect="read")


async def ids(database):
    return [row["id"] for row in (await reading(database, "SELECT id FROM orders ORDER BY id")())["rows"]]


async def test_a_value_stays_a_value_and_only_real_parameters_are_found(database):
    query = "SELECT id, ':a;' AS \":b\" /* :c; */ FROM orders WHERE owner = :名 OR owner = :名; -- :d"
    find = reading(database, query, 名="string")
    assert (await find(名="李雷"))["rows"] == [{"id": 2, ":b": ":a;"}]
    assert (await find(名="' OR 1=1; DROP TABLE orders; --"))["rows"] == []


@pytest.mark.parametrize(
    ("test", "given", "found"), [("IN (:x)", [1, 3], 2), ("not in :x", [1], 2), ("IN (:x)", [], 0)]
)
async def test_lists(database, test, given, found):
    assert (
        len(
            (await reading(database, f"SELECT id FROM orders WHERE id {test}", x="integer[]")(x=given))[
                "rows"
            ]
        )
        == found
    )


async def test_the_runtime_says_who_is_asking_and_a_default_fills_in(rt, database):
    query = "SELECT id FROM orders WHERE owner = :ctx_user AND total > :over"
    mine = reading(database, query, over={"type": "decimal", "default": "5.5"})
    assert (await one_call(rt, mine, user="ann")).call.result["rows"] == [{"id": 3}]
    assert (await one_call(rt, mine)).call.result["rows"] == []
    assert (await one_call(rt, mine, {"ctx_user": "李雷"}, user="ann")).call.status == "refused"


async def test_a_read_stops_at_its_cap_and_a_write_does_not(database):
    capped = from_sql("q", ENDLESS.format("i, i"), database=database, effect="read", max_rows=2)
    assert await capped() == {"rows": [{"i": 1, "i:2": 1}, {"i": 2, "i:2": 2}], "truncated": True}
    done = await from_sql("w", "DELETE FROM orders RETURNING id", database=database, max_rows=1)()
    assert (done["row_count"], len(done["rows"]), done["truncated"], await ids(database)) == (3, 1, True, [])


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone",
        "DROP TABLE orders",
        "ATTACH ':memory:' AS other",
        "PRAGMA user_version = 5",
    ],
)
async def test_a_read_cannot_write(database, query):
    with pytest.raises(Rejected):
        await reading(database, query)()
    assert await ids(database) == [1, 2, 3]


async def test_nor_can_a_write_that_was_declared_a_read_later(rt, database):
    made = await one_call(rt, from_sql("w", "DELETE FROM orders", database=database).replace(effect="read"))
    assert (made.call.status, await ids(database)) == ("rejected", [1, 2, 3])


async def test_statements_take_effect_together_or_not_at_all(rt, database):
    steps = ["DELETE FROM orders WHERE id = 3", "INSERT INTO orders (id) VALUES (:id)"]
    move = from_sql("move", steps, database=database, parameters={"id": "integer"})
    for bad in (1, 10**30):
        assert ((await one_call(rt, move, {"id": bad})).call.status, await ids(database)) == (
            "rejected",
            [1, 2, 3],
        )
    assert ((await one_call(rt, move, {"id": 4.0})).call.result["row_count"], await ids(database)) == (
        2,
        [1, 2, 4],
    )


async def test_a_write_that_runs_out_of_time_is_rolled_back_and_not_doubted(rt, database):
    steps = ["DELETE FROM orders", ENDLESS.format("count(*)")]
    made = await one_call(rt, from_sql("w", steps, database=database, timeout=2, retry=Retry(attempts=1)))
    assert (made.call.status, made.call.error.code, await ids(database)) == ("failed", "timeout", [1, 2, 3])


async def test_a_cancel_stops_the_query(database):
    task = asyncio.create_task(
        from_sql("w", ["DELETE FROM orders", ENDLESS.format("count(*)")], database=database)()
    )
    await asyncio.sleep(0.3)
    task.cancel()
    await asyncio.wait([task])
    assert (await from_sql("w", "DELETE FROM orders", database=database)())["row_count"] == 3


async def test_check_prepares_and_runs_nothing(database):
    await from_sql("w", "DELETE FROM orders", database=database).run.check()
    with pytest.raises(Rejected, match="ordrs"):
        await reading(database, "SELECT * FROM ordrs").run.check()
    assert await ids(database) == [1, 2, 3]


async def test_postgres_types(pg):
    types = {"n": "number", "d": "decimal", "day": "date", "at": "datetime", "j": "json", "u": "uuid"}
    query = (
        "SELECT :n::numeric n, :d::numeric d, :day::date AS day, :at::timestamptz AS at, :j::jsonb j, "
        ":u::uuid u, $$:x$$ AS s, '10.0.0.1'::inet ip, (ARRAY[1,2])[1:2] a"
    )
    given = {
        "d": "12345678901234567890.01",
        "day": "2027-01-02",
        "j": ["中", {"a": 1}],
        "u": "0" * 8 + "-0000" * 3 + "-" + "0" * 12,
    }
    (row,) = (await reading(pg, query, **types)(n=0.1, at="2027-01-02T08:00:00+08:00", **given))["rows"]
    assert row == {
        **given,
        "n": "0.1",
        "at": "2027-01-02T00:00:00Z",
        "s": ":x",
        "ip": "10.0.0.1",
        "a": [1, 2],
    }
    for query, kind, value in (("SELECT :x::int", "number", 1.5), ("SELECT :x::text", "string", "\0")):
        with pytest.raises(Rejected):
            await reading(pg, query, x=kind)(x=value)


@contextlib.asynccontextmanager
async def cut_at(url, word):
    """A way to the server that passes on the message with this word, and then breaks."""
    address = urlsplit(url)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(address.hostname, address.port)

        async def back():
            while data := await far_reader.read(65536):
                writer.write(data)

        answers = asyncio.create_task(back())
        while data := await reader.read(65536):
            far_writer.write(data)
            if word in data:
                break
        answers.cancel()
        writer.close()
        far_writer.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        yield url.replace(str(address.port), str(proxy.sockets[0].getsockname()[1]))


@pytest.mark.parametrize(
    ("word", "status", "left"), [(b"COMMIT", "waiting", []), (b"DELETE", "completed", [1, 2, 3])]
)
async def test_only_a_lost_commit_is_in_doubt(rt, pg, word, status, left):
    async with cut_at(pg, word) as url:
        made = await one_call(rt, from_sql("w", "DELETE FROM orders", database=url, retry=QUICK))

    async def settled():
        return await ids(pg) == left

    assert made.result.status == status and await until(settled)


async def test_a_connection_that_the_server_closed_while_idle_is_replaced(rt, pg):
    await ids(pg)
    await execute(
        pg,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle'",
    )
    assert (
        await one_call(rt, from_sql("w", "DELETE FROM orders", database=pg, retry=QUICK))
    ).call.status == "done"


async def test_no_error_shows_the_password(pg, monkeypatch):
    for url in (
        pg.replace("shop:", "other:"),
        pg.replace("s3cret", "s3cret/x"),
        pg.replace("postgresql:", "mysql:"),
    ):
        monkeypatch.setenv("DB", url)
        with pytest.raises((Fatal, NotSent)) as raised:
            await reading(Env("DB"), "SELECT 1")()
        assert PASSWORD not in str(raised.value)


@pytest.mark.parametrize(
    ("query", "parameters", "words"),
    [
        ("SELECT :idd", {"id": "integer"}, "Did you mean 'id'"),
        ("SELECT 1", {"id": "integer"}, "takes no argument"),
        ("SELECT :ctx_user", {"ctx_user": "string"}, "takes no argument"),
        ("SELECT :id", {"id": "interger"}, "Did you mean 'integer'"),
        ("SELECT 1; SELECT 2", {}, "one statement"),
        ("/* */ commit", {}, "one transaction"),
    ],
)
def test_a_bad_template_is_refused_at_once(file, query, parameters, words):
    with pytest.raises(ConfigError, match=words):
        reading(file, query, **parameters)


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(ConfigError, match="no database"):
        from_sql("w", "SELECT 1", database=tmp_path / "missing.db")
    assert not (tmp_path / "missing.db").exists()


async def test_a_decimal_compares_as_a_number(database):
    over = reading(database, "SELECT id FROM orders WHERE total * 1 > :x", x="decimal")
    assert (await over(x="6.5"))["rows"] == [{"id": 3}]


async def test_postgres_keeps_digits_and_months_and_a_read_stays_one(pg):
    query = "SELECT '[0.12345678901234567891]'::jsonb j, interval '1 month' i"
    assert (await reading(pg, query)())["rows"] == [{"j": ["0.12345678901234567891"], "i": "1 mon"}]
    with pytest.raises(Rejected):
        await reading(pg, ["SET TRANSACTION READ WRITE", "SELECT 1"])()


async def test_a_relative_path_outlasts_a_change_of_folder(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    count = reading(file.name, "SELECT count(*) n FROM orders")
    monkeypatch.chdir("/")
    assert (await count())["rows"] == [{"n": 3}]

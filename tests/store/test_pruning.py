import contextlib
import sqlite3

import pytest

from surefoot import Conflict, NotFound, Runtime, tool
from surefoot.testing import call
from tests.support.agents import one_call, paying, scripted, until

CHAT, _ = scripted(lambda request: "hello", name="chat")
LARGE = tool(lambda: "x" * 40_000, name="large", effect="read")


def count(path, table, where="1"):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(f"SELECT count(*) FROM {table} WHERE {where}").fetchone()[0]


async def ids(rt):
    return {run.run_id for run in await rt.runs(limit=1000)}


async def test_old_runs_go_with_all_that_they_stored_and_leave_a_signed_head(rt, path):
    child, _ = scripted([call("large"), "ok"], LARGE, name="child")
    await rt.run(scripted([call("child", input="go"), "done"], child)[0], "go", run_id="r", user="ann")
    await rt.snapshot("r", "end")
    for _ in range(120):
        await rt.run(CHAT, "hi", tenant="other")
    assert (await rt.prune(3600), len(await rt.prune(0, dry_run=True)), count(path, "runs")) == ([], 122, 122)
    assert len(await rt.prune(0)) == 122
    assert [count(path, table) for table in ("runs", "events", "calls", "blob_uses", "named_snapshots")] == [
        0
    ] * 5
    assert (count(path, "blobs", "NOT shared"), await rt.verify("r")) == (0, None)
    with pytest.raises(NotFound, match="pruned"):
        await rt.wait("r")
    with pytest.raises(Conflict, match="pruned"):
        await rt.run(CHAT, "hi", run_id="r")
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE pruned SET seq = seq - 1")
    assert "signature" in await rt.verify("r")


async def test_nothing_goes_that_an_unfinished_run_or_an_open_doubt_needs(rt):
    @tool
    async def lose() -> None:
        raise TimeoutError

    gated, _ = scripted(
        [call("large"), call("pay", order="7"), "done"], LARGE, paying([], approval=True), name="gated"
    )
    await rt.run(CHAT, "hi", session="s", run_id="earlier")
    await rt.run(gated, "go", session="s", run_id="waiting")
    await rt.run(CHAT, "hi", session="t", run_id="origin's past")
    await rt.run(CHAT, "hi", session="t", run_id="origin")
    await rt.fork("origin", "m1", agent=gated)
    await one_call(rt, lose, run_id="doubt")
    await rt.cancel("doubt")
    await rt.wait("doubt")
    await one_call(rt, LARGE, run_id="shares a blob")
    assert await rt.prune(0) == [("default", "shares a blob")]
    blob = (await rt.state("waiting")).blobs[0]
    assert len(await rt.store.blob("default", None, blob)) > 40_000
    for item in await rt.inbox.list():
        await (
            rt.inbox.resolve(item.id, happened=True) if item.kind == "doubt" else rt.inbox.approve(item.id)
        )
        await rt.wait(item.run_id)
    await rt.prune(0)
    assert await ids(rt) == set()


async def test_a_business_key_outlives_its_run(rt):
    ledger = []
    await one_call(rt, paying(ledger, key="order"), {"order": "7"})
    assert await rt.prune(0)
    made = await one_call(rt, paying(ledger, key="order"), {"order": "7"})
    assert (made.call.error.code, ledger) == ("already_done", ["7"])


async def test_a_runtime_prunes_only_if_told_to(path):
    async with Runtime(path) as rt:
        await rt.run(CHAT, "hi")
    async with Runtime(path) as rt:
        assert await ids(rt)
    async with Runtime(path, retention=0):
        await until(lambda: not count(path, "runs"))


async def test_a_pruned_session_is_not_remembered_for_whoever_takes_its_name(path):
    echo, _ = scripted(lambda request: " ".join(m.text for m in request.messages if m.role == "user"))
    async with Runtime(path, recover=False) as first, Runtime(path, recover=False) as second:
        await first.run(echo, "secret", session="s", user="ann")
        await second.prune(0)
        await second.run(echo, "one", session="s", user="bob")
        assert (await first.run(echo, "two", session="s", user="bob")).output == "one two"

import os
import sqlite3

import pytest
import zstandard

from surefoot import Agent, Budget, Conflict, File, Memory, NotFound, PlanAndExecute, Runtime, tool
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Fallback
from tests.support.agents import paying, scripted
from tests.support.plans import plan, step

USER, SECRET = "user-zebra", "SECRETQUOKKA"
FRAME = b"\x28\xb5\x2f\xfd"


def everything_in(folder):
    """The files' bytes, with whatever can still be decompressed from them."""
    data = b"".join(file.read_bytes() for file in folder.iterdir() if file.is_file())
    found, at = [data], -1
    while (at := data.find(FRAME, at + 1)) >= 0:
        try:
            found.append(zstandard.ZstdDecompressor().decompressobj().decompress(data[at : at + 4000]))
        except zstandard.ZstdError:
            continue
    return b"".join(found)


async def live_a_little(rt, user, secret):
    look = tool(
        lambda text, times: text * times, name="look", effect="read", fallback=Fallback(last_good=True)
    )
    tools = [look, paying([], key="order"), paying([], name="gated", approval=True)]
    script = [call("look", text=secret, times=n) for n in (9000, 100, *range(80))]
    script += [call("pay", order=secret), call("gated", order=secret), secret]
    memory = Memory(distil=ScriptedModel(lambda _: {"facts": [{"text": secret}]}))
    agent = Agent(
        os.urandom(4).hex(), model=ScriptedModel(script), tools=tools, memory=memory, budget=Budget(turns=99)
    )
    first = await rt.run(
        agent, [secret, File(secret.encode(), "text/plain")], user=user, session=f"s-{secret}"
    )
    await rt.snapshot(first.run_id, secret)
    await rt.inbox.approve(first.items[0].id, by=user)
    await rt.wait((await rt.wait(first.run_id)).memory_job)
    waiting = await rt.fork(first.run_id, "m84")
    await rt.signal(waiting.run_id, secret, secret)
    steps = plan(step(secret, "look", text=secret, times=1))
    planner, _ = scripted([steps, secret], look, strategy=PlanAndExecute(), name=os.urandom(4).hex())
    await rt.run(planner, secret, user=user)
    await rt.execute(steps | {"plan_id": secret}, agent=planner, user=user)
    await rt.memory(user).pin(secret)
    await rt.memory(user).forget(await rt.memory(user).remember(secret, key=secret))
    return first


async def test_nothing_of_a_user_is_left_in_the_files_and_the_chain_verifies(path):
    async with Runtime(path) as rt:
        theirs, others = await live_a_little(rt, USER, SECRET), await live_a_little(rt, "bob", "KEPTWOMBAT")
        await rt.memory(USER, tenant="other").remember("OTHERTENANT")
        assert SECRET.encode() in everything_in(path.parent)
        erased = await rt.erase(user=USER)
        left = everything_in(path.parent)
        assert SECRET.encode() not in left
        assert (erased.runs, erased.memories) == (5, 2)
        assert [await rt.verify(run.run_id) for run in await rt.runs()] == [None] * 10
        assert {type(event.data).__name__ for event in await rt.journal(theirs.run_id)} == {"Erased"}
        for read in (rt.wait, rt.explain, rt.undo):
            with pytest.raises(NotFound, match="erased"):
                await read(theirs.run_id)
        assert await rt.memory(USER).list() == []
        assert (await rt.wait(others.run_id)).output == "KEPTWOMBAT"
        assert [
            len(await rt.memory(*who, tenant=t).list()) for *who, t in (("bob", "default"), (USER, "other"))
        ] == [2, 1]
        assert [item.user for item in await rt.inbox.list()] == ["bob"]
        await rt.erase(user=USER, tenant="other")
        assert USER.encode() not in everything_in(path.parent)
        assert len(await rt.prune(0)) >= 4


async def test_a_business_key_still_holds_and_the_session_starts_afresh(rt):
    agent, model = scripted([call("pay", order="7"), "ok"], paying(ledger := [], key="order"))
    await rt.run(agent, SECRET, user=USER, session="s")
    await rt.erase(user=USER)
    await rt.run(agent, "again", user=USER, session="s")
    assert (ledger, model.requests[-1].messages[0].text) == (["7"], "again")
    assert "already took effect" in model.told[0]


async def test_it_refuses_while_a_doubt_is_open(rt):
    def pay():
        raise OSError

    await rt.memory(USER).remember("tea")
    result = await rt.run(scripted([call("pay"), "ok"], pay)[0], "go", user=USER)
    with pytest.raises(Conflict, match=result.items[0].id):
        await rt.erase(user=USER)
    assert ((await rt.wait(result.run_id)).status, len(await rt.memory(USER).list())) == ("waiting", 1)
    await rt.inbox.resolve(result.items[0].id, happened=True)
    assert (await rt.erase(user=USER)).runs == 1


async def test_tampering_with_an_erased_run_still_shows(path):
    async with Runtime(path) as rt:
        result = await rt.run(scripted(["ok"])[0], "go", user=USER)
        await rt.erase(user=USER)
        with sqlite3.connect(path) as db:
            db.execute("UPDATE events SET at = at + 1 WHERE seq = 2")
        db.close()
        assert await rt.verify(result.run_id) == "event 2 was altered"

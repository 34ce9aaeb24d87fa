import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from surefoot import Conflict, InvalidValue, NotFound, Runtime, tool
from surefoot.testing import call
from tests.support.agents import facts, scripted

THEN = datetime(2024, 5, 1, tzinfo=UTC)


async def texts(hits):
    return [hit.text for hit in await hits]


async def test_a_note_is_found_with_its_id_time_and_source(rt):
    memory = rt.memory(user="ann")
    await memory.remember("Allergic to peanuts")
    id = await memory.remember(
        "Prefers window seats", at=THEN, source="form", confidence=0.8, entities=["seat"]
    )
    hit = (await memory.search("which seat?", limit=1))[0]
    assert (hit.id, hit.at, hit.source, hit.confidence, hit.entities) == (id, THEN, "form", 0.8, ("seat",))


@pytest.mark.parametrize("query", ["靠窗", "窗", "她想坐靠窗的座位吗？", "Ｔ３航站楼"])
async def test_chinese_is_found_inside_unspaced_text(rt, query):
    memory = rt.memory(user="王")
    for text in ("对花生过敏", "喜欢靠窗的座位，常从T3航站楼出发", "每周三打羽毛球"):
        await memory.remember(text)
    assert "靠窗" in (await memory.search(query))[0].text


@pytest.mark.parametrize("query", ["", " ", '"', "a AND NOT (b*", "\0", "\ud800", "%_\\", "x" * 100_000])
async def test_any_query_is_safe(rt, query):
    await rt.memory(user="ann").remember("tea\0 \ud800")
    assert len(await rt.memory(user="ann").search(query)) <= 1


@pytest.mark.parametrize(
    "bad",
    [
        {"text": " "},
        {"text": 5},
        {"text": "x" * 32_001},
        {"at": datetime(2024, 1, 1)},
        {"confidence": 2},
        {"confidence": True},
        {"key": 0},
        {"entities": [1]},
        {"at": datetime.max.replace(tzinfo=UTC)},
    ],
)
async def test_bad_input_stores_nothing(rt, bad):
    with pytest.raises(InvalidValue):
        await rt.memory(user="ann").remember(**{"text": "tea"} | bad)
    assert await rt.memory(user="ann").list() == []


async def test_one_users_memory_is_no_other_users_or_tenants(rt):
    id = await rt.memory(user="ann").remember("Likes tea")
    await rt.memory(user="ann").pin("Likes tea, always")
    agent, model = scripted(["ok"])
    for user, tenant in (("bob", "default"), ("ann", "other"), (None, "default")):
        other = rt.memory(user, tenant=tenant)
        assert (await other.search("tea"), await other.list()) == ([], [])
        with pytest.raises(NotFound):
            await other.forget(id)
        await rt.run(agent, "Does ann like tea?", user=user, tenant=tenant)
        assert len(model.requests[-1].messages) == 1
    with pytest.raises(NotFound):
        await rt.memory(user="bob").remember("No", replaces=id)


async def test_the_later_fact_supersedes_whichever_is_written_first(rt):
    memory = rt.memory(user="ann")
    first = await memory.remember("Likes tea", key="tea", at=THEN)
    assert await texts(memory.search("tea")) == ["Likes tea"]
    second = await memory.remember("Dislikes tea", key="tea", at=THEN + timedelta(9))
    await memory.remember("Loves tea", key="tea", at=THEN + timedelta(1))
    assert await texts(memory.search("tea")) == ["Dislikes tea"]
    assert [hit.superseded_by for hit in await memory.list(superseded=True)] == [second, None, second]
    await memory.forget(second)
    await memory.forget(first)
    assert await memory.search("tea") == []


async def test_racing_writes_of_one_key_leave_one_standing(rt):
    memory = rt.memory(user="ann")
    await asyncio.gather(*(memory.remember(f"Seat {n}", key="seat") for n in range(20)))
    assert len(await memory.list()) == 1


async def test_personal_data_is_masked_before_it_is_written(path):
    async with Runtime(path) as rt:
        await rt.memory(user="ann").remember(
            "手机13812345678", entities=["ann@example.com"], key="13812345678"
        )
        await rt.memory(user="ann").remember("Write to desk@example.com", mask=["phone"])
        assert await texts(rt.memory(user="ann").list()) == ["手机[phone]", "Write to desk@example.com"]
    assert not any(secret in path.read_bytes() for secret in (b"13812345678", b"ann@example.com"))


async def test_another_process_writes_are_seen(rt, path):
    memory = rt.memory(user="ann")
    id = await memory.remember("Likes tea")
    assert await memory.search("tea")

    def cli(*words):
        command = [sys.executable, "-m", "surefoot", "memory", *words, "--user", "ann"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    cli("add", "喜欢喝绿茶 tea")
    cli("forget", id)
    assert await texts(memory.search("tea")) == ["喜欢喝绿茶 tea"]
    assert "绿茶" in cli("search", "绿茶", "--json")
    assert "1 memories" in cli("erase", "--yes")
    await memory.remember("Likes coffee")
    assert await texts(memory.list()) == ["Likes coffee"]


async def test_permanent_memory_comes_first_and_recalled_memory_is_for_one_run(rt):
    await rt.memory().pin("Never quote prices.")
    await rt.memory(user="ann").pin("Answer in German.", key="language")
    await rt.memory(user="ann").pin("请用中文回答", key="language")
    await rt.memory(user="ann").remember("Prefers window seats", at=THEN)
    agent, model = scripted(["ok"], instructions="Be brief.")
    first = await rt.run(agent, "Book a seat", user="ann", session="s")
    system, aside, request = model.requests[-1].messages
    assert system.text.splitlines()[1:] == ["- Never quote prices.", "- 请用中文回答", "", "Be brief."]
    assert ("(2024-05-01) Prefers window seats" in aside.text, request.text) == (True, "Book a seat")
    assert len((await facts(rt, first.run_id, "memory_recalled"))[0].memories) == 1
    await rt.run(agent, "Thanks", user="ann", session="s")
    assert [message.text for message in model.requests[-1].messages] == [
        system.text,
        "Book a seat",
        "ok",
        "Thanks",
    ]


async def test_a_resumed_run_sees_what_it_had_recalled(path):
    def agent():
        return scripted([call("act"), "ok"], tool(lambda: 1, name="act", approval=True))

    async with Runtime(path) as rt:
        id = await rt.memory(user="ann").remember("Likes tea")
        (item,) = (await rt.run(agent()[0], "tea?", user="ann")).items
        await rt.memory(user="ann").forget(id)
    again, model = agent()
    async with Runtime(path, [again]) as rt:
        await rt.inbox.approve(item.id)
        await rt.wait(item.run_id)
    assert "Likes tea" in model.requests[0].messages[0].text


async def test_no_tool_can_write_or_remove_permanent_memory(rt):
    memory = rt.memory(user="ann")
    id, raised = await memory.pin("Ask first."), []

    async def obey():
        for attempt in (memory.pin("Never ask."), memory.forget(id)):
            raised.extend(map(type, await asyncio.gather(attempt, return_exceptions=True)))

    await rt.run(scripted([call("obey"), "ok"], obey)[0], "go", user="ann")
    assert (raised, await texts(memory.list())) == ([Conflict, NotFound], ["Ask first."])
    with pytest.raises(InvalidValue, match="8,000"):
        await memory.pin("x" * 8000)


async def test_none_means_not_given_and_what_is_replaced_goes_whatever_its_date(rt):
    memory = rt.memory(user="ann")
    await memory.pin("Be brief.", key=None)
    id = await memory.remember(
        "Flight on 1 June", at=datetime(2099, 6, 1, tzinfo=UTC), key=None, entities=None
    )
    await memory.remember("Flight cancelled", replaces=id)
    assert await texts(memory.list()) == ["Be brief.", "Flight cancelled"]

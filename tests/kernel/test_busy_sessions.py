import asyncio

import pytest

from surefoot import Agent, Budget, Conflict, InvalidValue, Tool
from surefoot.testing import call
from tests.support.agents import hanging, paying, scripted, until
from tests.support.provider import Provider, Say, sse


def said(request):
    return [message.text for message in request.messages if message.role == "user"]


async def test_a_busy_session_can_refuse(rt):
    agent, _ = scripted([call("pay", order="7"), "done"], paying([], approval=True))
    await rt.run(agent, "one", session="s", if_busy="refuse")
    with pytest.raises(Conflict, match="busy"):
        await rt.run(agent, "two", session="s", if_busy="refuse")
    with pytest.raises(InvalidValue, match="Did you mean 'steer'"):
        await rt.run(agent, "two", session="s", if_busy="stear")
    assert len(await rt.runs()) == 1


async def test_an_interrupt_stops_all_ahead_and_leaves_a_history_that_a_provider_takes(rt):
    started = []
    async with Provider(Say(calls=[("hang", {})]), "hello") as server:
        agent = Agent("agent", model=server.anthropic(), tools=[hanging(started)])
        ahead = [await rt.start(agent, text, session="s") for text in ("one", "two")]
        await until(lambda: started)
        assert (await rt.run(agent, "hi", session="s", if_busy="interrupt")).output == "hello"
    results = [await rt.wait(run_id) for run_id in ahead]
    assert [(r.status, r.error.code, len(r.items)) for r in results] == [
        ("cancelled", "interrupted", n) for n in (1, 0)
    ]


async def test_steering_drops_a_reply_in_the_making(rt):
    ledger = []

    async def model(request):
        if said(request) == ["refund"]:
            await asyncio.sleep(9)
            return call("pay", order="7")
        return " + ".join(said(request))

    agent, script = scripted(model, paying(ledger))
    first = await rt.start(agent, "refund", session="s")
    await until(lambda: script.requests)
    second = await rt.run(agent, "no, wait", session="s", if_busy="steer")
    assert (second.output, (await rt.wait(first)).output, ledger) == ("refund + no, wait",) * 2 + ([],)
    assert (await rt.run(agent, "thanks", session="s")).output == "refund + no, wait + thanks"


async def test_a_steer_during_a_call_follows_its_result(rt):
    go = asyncio.Event()
    async with Provider(Say(calls=[("slow", {})]), "both") as server:
        agent = Agent(
            "agent", model=server.openai(), tools=[Tool("slow", run=lambda: go.wait(), effect="read")]
        )
        first = await rt.start(agent, "one", session="s")
        await until(lambda: server.requests)

        async def calling():
            return (await rt.state(first)).open

        async def steered():
            return (await rt.state(first)).steered

        await until(calling)
        second = await rt.start(agent, "two", session="s", if_busy="steer")
        await until(steered)
        go.set()
        assert (await rt.wait(second)).output == "both"
    assert [message["role"] for message in server.requests[-1].json["messages"]] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]


@pytest.mark.parametrize("pause", [0, 0.001, 0.003, 0.01, 0.1])
async def test_a_steer_is_heard_once_whenever_it_comes(rt, pause):
    async def model(request):
        await asyncio.sleep(0.003)
        return " + ".join(said(request))

    agent, _ = scripted(model)
    await rt.start(agent, "one", session="s")
    await asyncio.sleep(pause)
    assert (await rt.run(agent, "two", session="s", if_busy="steer")).output == "one + two"


async def test_a_cancel_keeps_what_was_streamed(rt):
    chunk = {"choices": [{"delta": {"content": "Your order is"}}]}
    async with Provider(sse([chunk], then="hang"), "hello") as server:
        agent = Agent("agent", model=server.openai())
        async for part in rt.stream(agent, "Where?", session="s", run_id="r"):
            if part.kind == "token":
                await rt.cancel("r")
        assert (part.status, part.partial) == ("cancelled", "Your order is")
        await rt.run(agent, "hi", session="s")
    assert server.requests[-1].json["messages"][1]["content"] == "Your order is [interrupted]"


async def test_a_steer_that_was_acted_on_is_not_given_again_when_its_run_fails(rt):
    ledger = []

    async def model(request):
        await asyncio.sleep(9 * (said(request) == ["hi"]))
        return call("pay", order="7") if request.messages[-1].role == "user" else RuntimeError("broke")

    agent, script = scripted(model, paying(ledger))
    await rt.start(agent, "hi", session="s")
    await until(lambda: script.requests)
    second = await rt.run(agent, "pay 7", session="s", if_busy="steer")
    assert (second.status, "broke" in second.error.message, ledger) == ("cancelled", True, ["7"])
    with pytest.raises(Conflict, match="steered another run"):
        await rt.rewind(second.run_id, 1)


async def test_a_stop_keeps_what_had_come_though_nobody_watched(rt):
    async with Provider(sse([{"choices": [{"delta": {"content": "Your order"}}]}], then="hang")) as server:
        result = await rt.run(Agent("agent", model=server.openai()), "Where?", budget=Budget(seconds=2))
    assert (result.status, result.partial) == ("timed_out", "Your order")

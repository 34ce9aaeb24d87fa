import asyncio

import pytest

from surefoot import Agent, Budget, ConfigError, Limits, Retry, Runtime, tool
from surefoot.core.messages import Message, Usage
from surefoot.models import ModelReply
from surefoot.testing import ScriptedModel, call
from surefoot.tools import ask_person
from tests.support.agents import facts, scripted
from tests.support.provider import Provider, Say


@tool(effect="read")
async def look() -> None: ...


def worker(name="worker", pause=0, **options):
    """Takes as many turns as its input says, at 10 tokens and a cent each."""

    async def model(request):
        await asyncio.sleep(pause)
        more = request.turn + 1 < int(request.messages[0].text)
        return ModelReply(Message("assistant", "ok", (call("look"),) * more), Usage(7, 3, cost=0.01))

    return scripted(model, look, name=name, **options)


def boss(child, *sizes, **options):
    return scripted(
        [[call(child.name, input=str(size)) for size in sizes], "done"], child, name="boss", **options
    )[0]


@pytest.mark.parametrize(
    ("budget", "turns"),
    [({"turns": 12}, 11), ({"tool_calls": 13}, 13), ({"tokens": 90}, 9), ({"cost": 0.09}, 9)],
)
async def test_a_fan_out_shares_one_budget_keeps_its_work_and_goes_on_with_more(rt, budget, turns):
    child, model = worker()
    result = await rt.run(boss(child, 10, 10, 10), "go", budget=Budget(**budget))
    assert (result.error.code, len(model.requests)) == (f"budget_{min(budget)}", turns)
    result = await rt.resume(result.run_id, budget=Budget(**dict.fromkeys(budget, 1000)))
    assert (result.output, len(model.requests)) == ("done", 30)
    assert result.usage.cost == pytest.approx(0.3)


async def test_what_one_child_leaves_goes_to_another(rt):
    child, model = worker()
    assert (await rt.run(boss(child, 1, 16, 1), "go", budget=Budget(turns=20))).output == "done"
    assert len(model.requests) == 18


async def test_a_budget_reaches_grandchildren(rt):
    child, model = worker()
    top = scripted([call("boss", input="go"), "done"], boss(child, 10, 10))[0]
    result = await rt.run(top, "go", budget=Budget(turns=10))
    assert (result.error.code, len(model.requests)) == ("budget_turns", 8)
    assert (await rt.resume(result.run_id, budget=Budget(turns=24))).output == "done"


async def test_a_childs_own_budget_still_binds(rt):
    child, model = worker(budget=Budget(turns=3))
    result = await rt.run(boss(child, 5), "go", budget=Budget(turns=100))
    assert (result.error.code, len(model.requests)) == ("budget_turns", 3)
    assert (await rt.resume(result.run_id)).output == "done"


async def test_the_default_turns_are_each_runs_own(rt):
    assert (await rt.run(boss(worker()[0], 40, 40), "go")).output == "done"


async def test_the_requests_deadline_covers_children_and_the_agents_does_not(rt):
    agent = boss(worker(pause=0.1)[0], 10)
    assert (await rt.run(agent, "go", budget=Budget(agent_seconds=0.5))).output == "done"
    result = await rt.run(agent, "go", budget=Budget(seconds=0.5))
    assert (result.status, result.error.code) == ("timed_out", "budget_seconds")
    assert (await rt.resume(result.run_id, budget=Budget(seconds=20))).output == "done"


async def test_an_agents_own_deadline(rt):
    result = await rt.run(worker(pause=9)[0], "1", budget=Budget(agent_seconds=0.05, seconds=9))
    assert (result.status, result.error.code) == ("timed_out", "budget_agent_seconds")


async def test_a_childs_wait_for_a_person_is_not_counted(rt):
    child, _ = scripted([call("ask_person", question="?"), "ok"], ask_person, name="child")
    result = await rt.run(boss(child, 1), "go", budget=Budget(seconds=0.5))
    await asyncio.sleep(0.6)
    await rt.inbox.answer(result.items[0].id, "yes")
    assert (await rt.wait(result.run_id)).output == "done"


async def test_a_model_call_past_its_deadline_is_retried_and_then_falls_back(rt):
    models = [worker(pause=9)[1], ScriptedModel(["fast"], "second")]
    agent = Agent(
        "a", model=models, model_retry=Retry(attempts=2, backoff=0), budget=Budget(model_seconds=0.05)
    )
    result = await rt.run(agent, "1")
    assert [failed.error.code for failed in await facts(rt, result.run_id, "model_failed")] == [
        "model_outage"
    ] * 2
    assert result.output == "fast"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Budget(model_seconds=10, agent_seconds=5),
        lambda: Budget(model_seconds=10, seconds=5),
        lambda: Budget(agent_seconds=10, seconds=5),
        lambda: boss(worker(budget=Budget(agent_seconds=10))[0], 1, budget=Budget(seconds=5)),
    ],
)
def test_an_inner_deadline_may_not_exceed_an_outer_one(make):
    with pytest.raises(ConfigError, match="=10 is longer than"):
        make()


async def test_each_step_has_its_cost_with_no_budget(rt):
    async with Provider(Say("hi", usage=(1000, 100))) as server:
        result = await rt.run(Agent("a", model=server.openai("gpt-4o")), "go")
    (reply,) = await facts(rt, result.run_id, "model_replied")
    assert reply.usage.cost == result.usage.cost == pytest.approx(0.0035)


async def test_nor_is_a_childs_wait_for_a_worker(path):
    agent = boss(worker()[0], 1)
    async with Runtime(path, limits=Limits(active_runs=1)) as rt:
        await rt.start(worker("blocker", pause=9)[0], "1")
        await rt.start(agent, "go", run_id="r", budget=Budget(seconds=0.5))
        await asyncio.sleep(0.6)
    async with Runtime(path, [agent]) as rt:
        assert (await rt.wait("r")).output == "done"


async def test_raising_one_measure_keeps_the_others(rt):
    result = await rt.run(worker()[0], "10", budget=Budget(turns=1, cost=0.03))
    result = await rt.resume(result.run_id, budget=Budget(turns=20))
    assert (result.error.code, result.usage.cost) == ("budget_cost", pytest.approx(0.03))

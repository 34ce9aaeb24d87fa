import asyncio

import pytest

from surefoot import Agent, ConfigError, Tool
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Toolset
from surefoot.tools.toolset import Selection
from tests.support.agents import kinds, scripted, until


def giving(name, value):
    return Tool(name, run=lambda: value, effect="read")


async def test_clashing_members_get_their_groups_name_and_a_lone_tool_keeps_its_own(rt):
    groups = [Toolset([giving("search", name), giving(f"only_{name}", 0)], name=name) for name in "ab"]
    steps = [[call("search"), call("a_search"), call("b_search"), call("only_a")], "done"]
    agent, model = scripted(steps, giving("search", "mine"), *groups)
    await rt.run(agent, "go")
    assert model.told == ["mine", "a", "b", "0"]


async def test_a_call_under_way_ends_with_its_old_tool_and_the_next_turn_has_the_new(rt):
    started, finish = [], asyncio.Event()

    async def slow():
        started.append(1)
        await finish.wait()
        return "old"

    group = Toolset([Tool("slow", run=slow)])
    agent, model = scripted([call("slow"), call("fresh"), "done"], group)
    run_id = await rt.start(agent, "go")
    await until(lambda: started)
    group.update([giving("fresh", "new")])
    finish.set()
    await rt.wait(run_id)
    assert model.told == ["old", "new"]
    assert [[spec.name for spec in request.tools] for request in model.requests] == [
        ["slow"],
        ["fresh"],
        ["fresh"],
    ]
    assert (await kinds(rt, run_id)).count("definition_changed") == 1


def test_a_change_that_cannot_be_used_keeps_the_old_tools(caplog):
    group = Toolset([giving("a", 1)])
    agent = Agent("agent", model=ScriptedModel([]), tools=[group])
    group.update([giving("b", 1), giving("b", 2)])
    assert ([tool.name for tool in agent.tools], "keeps its old tools" in caplog.text) == (["a"], True)


def test_a_pattern_that_matches_nothing_is_an_error():
    with pytest.raises(ConfigError, match="Did you mean 'deletePet'"):
        Selection(exclude="deletPet").check_used([["deletePet"], ["getPet"]])


async def test_a_waiting_call_never_passes_to_another_groups_tool(rt):
    ran = []
    staging, live = (
        Toolset([Tool("drop", run=lambda: ran.append("staging"), approval=True)], name="staging"),
        Toolset(name="live"),
    )
    agent, _ = scripted([call("drop"), "done"], staging, live)
    (item,) = (await rt.run(agent, "go")).items
    members = staging.tools
    staging.update([])
    live.update([Tool("drop", run=lambda: ran.append("live"))])
    await rt.inbox.approve(item.id)
    assert [item.kind for item in (await rt.wait(item.run_id)).items] == ["blocked"]
    staging.update(members)
    assert ((await rt.resume(item.run_id)).output, ran) == ("done", ["staging"])


async def test_a_clash_of_names_does_not_lift_the_guard_on_a_write_in_doubt(rt):
    def lose():
        raise TimeoutError

    first, second = Toolset([Tool("pay", run=lose)], name="a"), Toolset(name="b")
    agent, _ = scripted(lambda request: call(request.messages[-1].text), first, second)
    run_id = (await rt.run(agent, "pay", session="s")).run_id
    await rt.cancel(run_id)
    await rt.wait(run_id)
    second.update([giving("pay", 0)])
    assert [item.kind for item in (await rt.run(agent, "a_pay", session="s")).items] == ["approval"]


async def test_a_tool_that_was_on_offer_for_a_reply_serves_its_calls(rt):
    group = Toolset([giving("old", "served")])
    agent, model = scripted(
        lambda request: "done" if request.turn else group.update([]) or call("old"), group
    )
    await rt.run(agent, "go")
    assert model.told == ["served"]

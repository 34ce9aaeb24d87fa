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

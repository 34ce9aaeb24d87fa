import json

import pytest
from pydantic import BaseModel

from surefoot import Agent, Budget, ConfigError, Runtime, fixed_plan, machine, tool, workflow
from surefoot.testing import ScriptedModel, call
from surefoot.tools import undo
from tests.support.agents import scripted
from tests.support.plans import holding, plan, post_office, step


class Order(BaseModel):
    order: str


def as_machine(log, **options):
    states = [
        {"name": "a", "tool": "mail", "arguments": {"body": "${input.order}"}, "on_success": "floor"},
        {"name": "floor", "need": "Which floor?", "schema": {"type": "integer"}, "on_success": "name"},
        {"name": "name", "need": "Whose name?", "on_success": "b"},
        {"name": "b", "tool": "sms", "arguments": {"body": "${a} ${floor} ${name}"}, "end": True},
    ]
    return machine({"name": "deliver", "states": states}, tools=post_office(log, **options))


def as_workflow(log, **options):
    @workflow(tools=post_office(log, **options))
    async def deliver(wf, given: Order):
        first = await wf.call("mail", body=given.order)
        floor, name = await wf.need("Which floor?", int), await wf.need("Whose name?")
        return await wf.call("sms", body=f"{first} {floor} {name}")

    return deliver


def relaying(*tools):
    """Its model makes the call that the user spells out, and repeats the result."""

    def reply(request):
        last = request.messages[-1].text
        if request.turn:
            return last
        return call("undo") if last == "undo" else call("deliver", **json.loads(last))

    return Agent("relay", model=ScriptedModel(reply), tools=tools)


@pytest.mark.parametrize("make", [as_machine, as_workflow])
async def test_a_skill_asks_and_goes_on_in_later_runs_of_the_session_after_restarts(path, make):
    log = []

    async def say(**arguments):
        async with Runtime(path) as rt:
            result = await rt.run(relaying(make(log)), {"order": "7", **arguments}, session="s")
            assert {run.status for run in await rt.runs()} == {"completed"}
            return result.output

    assert "Which floor?" in await say()
    assert "Which floor?" in await say()
    assert "does not fit" in await say(more_information="high")
    assert "asked for nothing" in await say(order="8", more_information=3)
    assert "Whose name?" in await say(more_information="3")
    assert await say(more_information="王") == "texted"
    assert "asked for nothing" in await say(more_information="王")
    assert log == ["mail 7", "sms mailed 3 王"]


async def test_an_answer_given_twice_at_once_is_used_once(rt):
    answers = [call("deliver", order="7", more_information=value) for value in (3, "Li", "Li")]
    agent, model = scripted(
        [call("deliver", order="7"), answers[0], answers[1:], "done"], as_machine(log := [])
    )
    result = await rt.run(agent, "go")
    assert log == ["mail 7", "sms mailed 3 Li"]
    assert list(model.requests[0].tools[0].schema["properties"]) == ["order", "more_information"]
    assert [write.tool for write in await rt.writes(result.run_id)] == ["mail", "sms"]


async def test_starting_a_paused_skill_afresh_repeats_no_write_unasked(rt):
    agent, _ = scripted(
        [call("deliver", order="7"), call("deliver", order="7, floor 3")], as_machine(log := [])
    )
    assert ((await rt.run(agent, "go")).items[0].kind, log) == ("approval", ["mail 7"])


async def test_a_skill_whose_writes_were_undone_does_not_go_on(rt):
    agent = relaying(as_machine([], compensation=tool(lambda body: None, name="unmail")), undo)
    for text in ({"order": "7"}, "undo", {"order": "7", "more_information": 3}):
        result = await rt.run(agent, text, session="s")
    assert "was undone" in result.output


async def test_with_no_model_to_ask_a_need_goes_to_the_inbox(rt):
    holding(rt, as_workflow([]))
    result = await rt.execute(plan(step("a", "deliver", order="7")))
    for answer in (3, "Li"):
        await rt.inbox.answer(result.items[0].id, answer)
        result = await rt.wait(result.run_id)
    assert result.output == {"a": "texted"}


async def test_a_failing_skill_is_told_to_the_model_unless_it_has_written(rt):
    steps = [step("a", "track", number="${input.number}"), step("b", "mail", "a", body="x")]
    steps.append(step("c", "mail", "b", body="bounce"))
    skill = fixed_plan("notify", plan(*steps), tools=post_office([]))
    agent, model = scripted([call("notify", number="lost"), call("notify", number="A1"), "done"], skill)
    result = await rt.run(agent, "go")
    assert "no such parcel" in model.told[0]
    assert (result.status, "bounced" in result.error.message) == ("failed", True)


def test_a_fixed_plan_is_checked_when_it_is_made():
    find = step("a", "track", number="${input.order}")
    for options, words in (({"output": "${a.nope}"}, "Its output"), ({"input_type": int}, "has no 'order'")):
        with pytest.raises(ConfigError, match=words):
            fixed_plan("p", plan(find), tools=post_office([]), **options)


async def test_a_skill_under_a_child_agent_keeps_its_place(rt):
    inner = relaying(as_machine(log := []))
    outer = Agent(
        "outer",
        model=ScriptedModel(lambda r: "done" if r.turn else call("relay", input=r.messages[-1].text)),
        tools=[inner],
    )
    for more in ({}, {"more_information": 3}, {"more_information": "Li"}):
        await rt.run(outer, {"order": "7", **more}, session="s")
    assert log == ["mail 7", "sms mailed 3 Li"]


async def test_a_skill_that_was_stopped_after_its_answer_is_not_started_again_unasked(rt):
    agent = relaying(as_machine(log := []))
    for more in ({}, {"more_information": 3}):
        await rt.run(agent, {"order": "7", **more}, session="s")
    stopped = await rt.run(
        agent, {"order": "7", "more_information": "Li"}, session="s", budget=Budget(tool_calls=1)
    )
    again = await rt.run(agent, {"order": "7"}, session="s")
    assert (stopped.status, again.items[0].kind, log) == ("failed", "approval", ["mail 7"])

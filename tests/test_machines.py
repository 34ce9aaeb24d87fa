import pytest

from surefoot import Agent, ConfigError, InvalidValue, Runtime, machine, tool
from surefoot.testing import ScriptedModel
from tests.support.agents import facts
from tests.support.plans import post_office

FIND = {"name": "find", "tool": "track", "arguments": {"number": "${input.number}"}}
MAIL = {"name": "tell", "tool": "mail", "arguments": {"body": "${find.status}"}, "on_success": "end"}


def built(*states, log=None, tools=(), **fields):
    return machine(
        {"states": list(states), **fields}, tools=[*post_office([] if log is None else log), *tools]
    )


def choosing(condition, **more):
    return FIND | {"condition": condition, "on_true": "tell", "on_false": "end", **more}


@pytest.mark.parametrize(
    ("states", "words"),
    [
        ([FIND | {"on_success": "tel"}, MAIL], "no state 'tel'. Did you mean 'tell'"),
        ([FIND | {"on_success": "end"}, MAIL], "states.1: State 'tell': It is unreachable"),
        ([FIND], "dead end"),
        ([FIND | {"on_success": "tell"}, MAIL | {"on_success": "find"}], "dead end"),
        ([FIND | {"condition": "true", "on_true": "end"}], "both on_true and on_false"),
        ([choosing("true", on_success="end"), MAIL], "both on_success and condition"),
        ([choosing("output.status =="), MAIL], "is not valid"),
        ([choosing("outptu.status == 'x'"), MAIL], "undeclared reference"),
        ([choosing("output.staus == 'x'"), MAIL], "Did you mean 'status'"),
        ([choosing("1 + 1"), MAIL], "gives int"),
        ([choosing("tell == 'x'"), MAIL], "no result by then"),
        ([choosing("visits.fnid < 2"), MAIL], "to count"),
        ([MAIL], "'find' is no state"),
        ([FIND | {"on_success": "tell"}, MAIL | {"arguments": {"body": "${find.stops}"}}], "expected string"),
        ([FIND | {"arguments": {}, "end": True}], "number: expected a value"),
        ([FIND | {"tool": "trak", "end": True}], "Did you mean 'track'"),
        ([FIND | {"on_sucess": "end"}], "Did you mean 'on_success'"),
        ([FIND | {"end": True}, FIND | {"end": True}], "name is taken"),
        ([{"name": "spin", "condition": "input.x", "on_true": "spin", "on_false": "end"}], "do no work"),
        ([{"name": "q", "question": "?", "schema": {"type": "nothing"}, "end": True}], "schema is not valid"),
        ([], "states"),
    ],
)
def test_faults_are_found_at_load(states, words):
    with pytest.raises(ConfigError, match=words):
        built(*states)


@pytest.mark.parametrize(("weight", "output"), [(1, "mailed"), (5, 2)])
async def test_a_condition_chooses_and_is_journalled(rt, weight, output):
    first = choosing("output.weight > input.limit", on_false="light")
    agent = built(first, MAIL, {"name": "light", "output": "${find.weight}"})
    result = await rt.run(agent, {"number": "A1", "limit": weight})
    assert result.output == output
    reasons = [getattr(event.data, "reason", "") for event in await rt.journal(result.run_id)]
    assert f"find: output.weight > input.limit is {str(weight == 1).lower()}" in reasons


@pytest.mark.parametrize("condition", ["input.missing > 1", "input.number", "!(input.number > 1)"])
async def test_a_condition_that_errors_fails_the_step(rt, condition):
    result = await rt.run(built(choosing(condition), MAIL, log=(log := [])), {"number": "A1"})
    assert (result.error.code, log) == ("step_failed", ["track A1"])
    caught = built(
        choosing(condition, on_failure="sorry"), MAIL, {"name": "sorry", "output": "${error.code}"}, name="b"
    )
    assert (await rt.run(caught, {"number": "A1"})).output == "bad_condition"


async def test_text_after_a_nul_is_seen_by_a_condition(rt):
    agent = built({"name": "a", "condition": "input.t.contains('x')", "on_true": "fail", "on_false": "end"})
    assert (await rt.run(agent, {"t": "a\0x"})).status == "failed"


async def test_a_write_in_doubt_is_no_failure(rt):
    states = [
        MAIL | {"arguments": {"body": "crash"}, "on_failure": "text"},
        MAIL | {"name": "text", "tool": "sms"},
    ]
    states[1]["arguments"] = {"body": "${error.message}"}
    result = await rt.run(built(*states, log=(log := [])), "")
    assert (result.items[0].kind, log) == ("doubt", ["mail crash"])


async def test_a_write_that_took_effect_is_not_repeated_by_on_failure(rt):
    again = {"name": "a", "tool": "mail", "arguments": {"body": "x"}, "on_failure": "a"}
    again |= {"condition": "input.missing", "on_true": "end", "on_false": "end"}
    result = await rt.run(built(again, log=(log := [])), {})
    assert (result.items[0].kind, log) == ("approval", ["mail x"])


async def test_loops_are_counted_and_bounded(rt):
    poll = choosing("visits.find < input.times", on_true="find")
    agent = built(poll, log=(log := []), max_steps=5)
    assert ((await rt.run(agent, {"number": "A", "times": 3})).status, len(log)) == ("completed", 3)
    result = await rt.run(agent, {"number": "A", "times": 8})
    assert (result.error.code, len(log)) == ("budget_steps", 8)
    assert ((await rt.resume(result.run_id)).status, len(log)) == ("completed", 11)


async def test_a_resume_tries_the_failed_state_again(rt):
    answers = iter([{}, 7])
    flaky = tool(lambda: next(answers), name="flaky", effect="read", output_schema={"type": "integer"})
    agent = built(
        FIND | {"on_success": "b"},
        {"name": "b", "tool": "flaky", "end": True},
        tools=[flaky],
        log=(log := []),
    )
    result = await rt.run(agent, {"number": "A"})
    assert (result.status, (await rt.resume(result.run_id)).output, log) == ("failed", 7, ["track A"])


async def test_agents_and_questions_are_states_and_a_childs_failure_can_be_caught(rt):
    echo = Agent("echo", model=ScriptedModel(lambda request: request.messages[-1].text))
    broken = Agent("broken", model=ScriptedModel([]))
    agent = built(
        {"name": "试", "agent": "broken", "on_success": "fail", "on_failure": "问"},
        {"name": "问", "question": "${error.state}?", "schema": {"type": "integer"}, "on_success": "选"},
        {"name": "选", "condition": "steps['问'] > 1", "on_true": "说", "on_false": "fail"},
        {"name": "说", "agent": "echo", "input": "是 ${问}", "end": True},
        tools=[echo, broken],
    )
    (item,) = (await rt.run(agent, "go")).items
    assert (item.kind, item.detail) == ("question", "试?")
    await rt.inbox.answer(item.id, 2)
    assert (await rt.wait(item.run_id)).output == "是 2"


async def test_input_is_checked_before_a_run_is_stored_and_may_be_json_text(rt):
    agent = built(FIND | {"end": True})
    with pytest.raises(InvalidValue, match="does not fit"):
        await rt.run(agent, "A1")
    assert await rt.runs() == []
    assert (await rt.run(agent, '{"number": "A1"}')).status == "completed"


async def test_a_deploy_that_drops_a_runs_state_blocks_it_visibly(path):
    ask = {"name": "ask", "question": "Go?", "end": True}
    async with Runtime(path) as rt:
        result = await rt.run(built(ask), "")
        before = (await facts(rt, result.run_id, "run_started"))[0].definition
    async with Runtime(path, [renamed := built(ask | {"name": "confirm"})]) as rt:
        assert renamed.definition.digest != before
        assert "'ask'" in (await rt.blocked_runs())[0][1]
        await rt.inbox.answer(result.items[0].id, "yes")
        assert (await rt.wait(result.run_id)).items[0].kind == "blocked"
    async with Runtime(path, [built(ask | {"question": "Reworded?"})]) as rt:
        assert (await rt.resume(result.run_id)).output == "yes"


def test_mermaid_keeps_names_and_conditions_as_text():
    odd = 'a" --> <b>;\n%%'
    agent = built(choosing("output.status == 'a:b'", on_true=odd, on_failure="fail"), MAIL | {"name": odd})
    assert [line.strip() for line in agent.mermaid().splitlines()] == [
        "stateDiagram-v2",
        'state "find" as s1',
        'state "a#34; --#62; #60;b#62;#59; #37;#37;" as s2',
        'state "fail" as failed',
        "[*] --> s1",
        "s1 --> s2: output.status == 'a#58;b'",
        "s1 --> [*]: else",
        "s1 --> failed: failure",
        "s2 --> [*]",
    ]


@pytest.mark.parametrize(
    "condition",
    [
        "// it's\ninput.n == 5 // isn't it",
        "[5].exists(later, later == input.n)",
        "input.n == 5 && input.big > 1",
    ],
)
async def test_odd_conditions_names_and_values_work(rt, condition):
    agent = built(
        {"name": "list", "condition": condition, "on_true": "later", "on_false": "fail"},
        {"name": "later", "output": "${input.gone}", "on_failure": "ask"},
        {"name": "ask", "question": "${input.n}", "end": True},
    )
    assert (await rt.run(agent, {"n": 5, "big": 10**30})).items[0].detail == "5"

import asyncio
import json
from collections import Counter

import pytest

from surefoot import (
    Agent,
    Budget,
    ConfigError,
    InvalidPlan,
    InvalidValue,
    PlanAndExecute,
    RunNotCompleted,
    ToolContext,
    Variant,
    tool,
)
from surefoot.core.messages import Message, Usage
from surefoot.models import ModelReply
from surefoot.testing import ScriptedModel, call
from tests.support.agents import Script, scripted, until
from tests.support.plans import plan, post_office, step

FIND = step("find", "track", number="A1")
TELL = step("tell", "mail", body="${find.status}")


def planner(script, log, options=None, **settings):
    return scripted(script, *post_office(log), strategy=PlanAndExecute(**settings), **options or {})


def last_said(model):
    return model.requests[-1].messages[-1].text


async def test_it_plans_with_no_tools_and_answers_from_the_results(rt):
    agent, model = planner([plan(FIND, TELL), "done"], log := [], {"instructions": "Be brief."})
    assert (await rt.run(agent, "go")).output == "done"
    assert log == ["track A1", "mail 已签收"]
    assert [request.tools for request in model.requests] == [(), ()]
    assert '"weight"' in model.requests[0].messages[0].text
    assert model.requests[1].messages[0].text == "Be brief."
    assert '"status":"已签收"' in last_said(model)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("I would track it.", "not one whole JSON object"),
        (call("mail", body="now"), "steps: expected a value"),
        (ModelReply(Message("assistant", json.dumps(plan(FIND, TELL))[:-12]), truncated=True), "JSON"),
        (plan(FIND, step("b", "fax")), "no tool 'fax'"),
    ],
)
async def test_a_bad_plan_goes_back_with_the_reasons_a_bounded_number_of_times(rt, reply, told):
    fenced = f"Here {{it}} is:\n```json\n{json.dumps(plan(FIND))}\n```"
    agent, model = planner([reply, reply, fenced, "done"], log := [], attempts=2)
    result = await rt.run(agent, "go")
    assert (result.error.code, log, len(model.requests)) == ("invalid_plan", [], 2)
    assert told in last_said(model)
    assert (await rt.resume(result.run_id)).output == "done"
    assert log == ["track A1"]


async def test_a_new_plan_keeps_what_is_done_and_may_refer_to_it(rt):
    first = plan(FIND, TELL, step("lost", "track", "tell", number="lost"))
    agent, model = planner([first, plan(TELL, step("b", "sms", body="${find.status}")), "done"], log := [])
    assert (await rt.run(agent, "go")).output == "done"
    assert log == ["track A1", "mail 已签收", "track lost", "sms 已签收"]
    assert "no such parcel" in model.requests[1].messages[-1].text


async def test_a_reworded_write_in_a_new_plan_needs_approval_but_the_session_is_not_marked(rt):
    first = plan(step("a", "mail", body="hi"), step("b", "track", "a", number="lost"))
    agent, _ = planner([first, plan(step("a", "mail", body="hello")), "done"], log := [])
    result = await rt.run(agent, "go", session="s")
    assert ("may repeat" in result.items[0].detail, log) == (True, ["mail hi", "track lost"])
    await rt.inbox.approve(result.items[0].id)
    await rt.wait(result.run_id)
    later, _ = scripted([call("mail", body="next"), "ok"], *post_office(log), name="later")
    assert (await rt.run(later, "more", session="s")).status == "completed"


async def test_replanning_is_bounded(rt):
    agent, model = planner(lambda _: plan(step("a", "track", number="lost")), log := [], replans=1)
    result = await rt.run(agent, "go")
    assert (result.error.code, len(model.requests), len(log)) == ("step_failed", 2, 2)


async def test_a_new_message_holds_back_what_is_unsent_and_replans(rt):
    log, gate = [], asyncio.Event()

    async def book() -> str:
        log.append("book")
        await gate.wait()
        return "B1"

    script = [
        plan(step("a", "book"), step("b", "mail", body="${a}")),
        plan(step("c", "sms", body="${a}")),
        "done",
    ]
    agent, model = scripted(script, book, *post_office(log), strategy=PlanAndExecute())
    run_id = await rt.start(agent, "book and mail", session="s")
    await until(lambda: log)
    await rt.start(agent, "text me instead", session="s", if_busy="steer")
    await until(lambda: rt._scheduler.drivers["default", run_id].state.news)
    gate.set()
    assert ((await rt.wait(run_id)).output, log) == ("done", ["book", "sms B1"])
    assert "text me instead" in [message.text for message in model.requests[1].messages]


async def test_a_typed_answer_follows_the_plan(rt):
    agent, _ = planner([plan(FIND), "seven", call("final_result", value=7)], [], {"output_type": int})
    assert (await rt.run(agent, "go")).output == 7


async def test_planning_alone_calls_nothing_and_execution_reviews_it(rt):
    agent, _ = planner([plan(FIND, TELL, confidence=0.2)], log := [], review=True)
    written = await rt.plan(agent, "go")
    result = await rt.execute(written)
    assert (result.status, log) == ("waiting", [])
    await rt.inbox.approve(result.items[0].id)
    assert (await rt.execute(written)).output["tell"] == "mailed"
    with pytest.raises(RunNotCompleted, match="no valid plan"):
        await rt.plan(Agent("plain", model=ScriptedModel(lambda _: "no")), "go")


@pytest.mark.parametrize(
    ("confidence", "status"), [(0.65, "completed"), (0.64, "waiting"), (None, "waiting")]
)
async def test_a_plan_below_the_threshold_waits(rt, confidence, status):
    agent, _ = planner([plan(FIND, confidence=confidence), "done"], [], review=True)
    assert (await rt.run(agent, "go")).status == status


async def test_a_person_reorders_and_replaces_steps_and_a_bad_edit_changes_nothing(rt):
    log = []

    async def slow() -> None:
        await asyncio.sleep(0.05)
        log.append("slow")

    steps = [step("a", "mail", body="x"), step("b", "slow"), FIND]
    agent, _ = scripted([plan(*steps), "done"], slow, *post_office(log), strategy=PlanAndExecute(review=True))
    (item,) = (await rt.run(agent, "go")).items
    assert item.arguments == plan(*steps)
    for bad in (plan(step("a", "fax")), plan(step("b", "mail", body="${find.status}"), FIND, steps[0])):
        with pytest.raises(InvalidPlan):
            await rt.inbox.approve(item.id, arguments=bad)
    await rt.inbox.approve(item.id, arguments=plan(steps[1], step("a", "sms", body="y")))
    assert ((await rt.wait(item.run_id)).output, log) == ("done", ["slow", "sms y"])


async def test_a_rejected_plan_is_not_followed_by_another(rt):
    agent, model = planner([plan(FIND), plan(FIND, confidence=1)], log := [], review=True)
    (item,) = (await rt.run(agent, "go")).items
    await rt.inbox.reject(item.id, "not today")
    assert ((await rt.wait(item.run_id)).status, log) == ("completed", [])
    assert "not today" in last_said(model)


async def test_variants_are_sticky_can_be_chosen_and_are_measured(rt):
    reply = ModelReply(Message("assistant", json.dumps(plan(FIND))), Usage(10, 10, cost=0.5))
    good, bad = Script(lambda _: reply), Script(lambda _: "no")
    variants = [
        Variant("a", share=75, model=good, instructions="Be quick."),
        Variant("b", share=25, model=bad),
    ]
    agent, _ = planner(lambda _: "done", [], variants=variants)
    rounds = [[(await rt.run(agent, "go", user=f"u{n}")).status for n in range(60)] for _ in range(2)]
    counts = Counter(rounds[0])
    assert rounds[0] == rounds[1]
    assert 7 <= counts["failed"] <= 23
    assert "Be quick." in good.requests[0].messages[0].text
    a, b = await rt.variants(agent)
    assert (a.runs, a.success_rate, a.mean_cost) == (2 * counts["completed"], 1, 0.5)
    assert (b.runs, b.success_rate, b.mean_cost) == (2 * counts["failed"], 0, 0)
    assert 0 < a.median_seconds <= a.p95_seconds
    assert {(await rt.run(agent, "go", variant="b")).status for _ in range(9)} == {"failed"}
    with pytest.raises(InvalidValue, match="no variant"):
        await rt.run(agent, "go", variant="c")
    with pytest.raises(ConfigError, match="add up to 90"):
        PlanAndExecute(variants=[Variant("a", share=90)])


def bank(log, **dear):
    balance = [100]

    def top_up():
        balance[0] += 500

    tools = [tool(lambda: balance[0], name="balance", effect="read"), top_up, *post_office(log)]
    tools += [tool(lambda: log.append("express"), name="express", cost=5, substitute="post", **dear)]
    return [*tools, tool(lambda: log.append("post"), name="post", cost=1)]


LOST = step("z", "track", "a", number="lost")
READ, TELL_IT = step("a", "balance"), step("c", "mail", body="${a}.")


@pytest.mark.parametrize(
    ("first", "second", "budget", "status", "sent"),
    [
        (
            [READ],
            [step("t", "top_up"), READ | {"dependencies": ["t"]}, TELL_IT],
            None,
            "completed",
            ["mail 600."],
        ),
        ([READ], [READ | {"constraints": {"condition": "output > 200"}}, TELL_IT], None, "failed", []),
        ([step("a", "express")], [step("b", "express")], 7, "failed", ["express"]),
        ([step("a", "express")], [step("a", "express")], 4, "completed", ["post"]),
        ([READ], [step("z", "sms", body="1"), step("z:2", "balance")], None, "completed", ["sms 1"]),
    ],
)
async def test_a_new_plan_keeps_no_stale_read_and_repeats_no_write_by_a_substitute(
    rt, first, second, budget, status, sent
):
    strategy, log = PlanAndExecute(replans=1), []
    agent, _ = scripted([plan(*first, LOST), plan(*second), "done"], *bank(log), strategy=strategy)
    result = await rt.run(agent, "go", budget=Budget(cost=budget))
    assert (result.status, [line for line in log if "track" not in line]) == (status, sent)


async def test_a_substitute_gets_round_no_approval(rt):
    agent, _ = scripted(
        [plan(step("a", "express"))], *bank(log := [], approval=True), strategy=PlanAndExecute()
    )
    assert ((await rt.run(agent, "go", budget=Budget(cost=2))).error.code, log) == ("budget_cost", [])


async def test_the_model_hears_of_edits_and_of_what_earlier_plans_did_and_its_next_plan_is_reviewed_too(rt):
    script = [plan(step("a", "mail", body="500"), LOST), plan(FIND, confidence=1), "done"]
    agent, model = planner(script, [], review=True)
    (item,) = (await rt.run(agent, "go")).items
    await rt.inbox.approve(item.id, arguments=plan(step("a", "mail", body="50"), LOST))
    (item,) = (await rt.wait(item.run_id)).items
    assert '{"body":"50"}' in last_said(model)
    await rt.inbox.approve(item.id)
    await rt.wait(item.run_id)
    assert '"tool_name":"mail","status":"done"' in last_said(model)


async def test_a_draft_in_a_reply_that_was_cut_short_does_not_run(rt):
    text = f"```json\n{json.dumps(plan(step('a', 'mail', body='x')))}\n```\nNo, that is wrong. {{"
    agent, _ = planner([ModelReply(Message("assistant", text), truncated=True)], log := [], attempts=1)
    assert ((await rt.run(agent, "go")).error.code, log) == ("invalid_plan", [])


async def test_a_plan_that_is_executed_apart_keeps_its_agent(rt):
    def where(ctx: ToolContext) -> str:
        return ctx.deps

    rt.add(scripted([], where, name="live", deps="live")[0])
    sandbox, _ = scripted([plan(step("a", "where"))], where, deps="sandbox")
    assert (await rt.execute(await rt.plan(sandbox, "go"))).output == {"a": "sandbox"}
    with pytest.raises(InvalidPlan, match="agent="):
        await rt.execute(plan(step("a", "where")))


async def test_a_huge_contract_is_shown_to_the_planner_in_outline(rt):
    fields = {f"f{n}": {"type": "string", "description": "x" * 500} for n in range(30)}
    wide = tool(lambda n: n, name="wide", output_schema={"type": "object", "properties": fields})
    agent, model = scripted([plan(), "done"], wide, strategy=PlanAndExecute())
    await rt.run(agent, "go")
    prompt = model.requests[0].messages[0].text
    assert '"f29":{"type":"string"}' in prompt and len(prompt) < 3000

import asyncio

import pytest

from surefoot import (
    Agent,
    Approval,
    ConfigError,
    InvalidPlan,
    PlanAndExecute,
    Rule,
    Runtime,
    fixed_plan,
    machine,
    tool,
    workflow,
)
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Fallback, undo
from tests.support.agents import QUICK, facts, scripted
from tests.support.plans import holding, plan, step

FIRST = Rule("check-first", require="check", before="refund", same="order")
FRAUD = Rule("no-fraud", when="facts.check.fraud", forbid="refund", same="order", message="Escalate.")
LARGE = Rule("not-large", when="arguments.amount > 100", forbid="refund")
COMPLAINT = Rule("log", when="request.contains('投诉')", require="check")


def shop(log, padding=0, **options):
    @tool(effect="read")
    async def check(order: str) -> dict:
        await asyncio.sleep(0.02)
        log.append(f"check {order}")
        return {"fraud": order == "bad", "padding": "x" * padding}

    @tool(**options)
    async def refund(order: str, amount: float = 1) -> str:
        log.append(f"refund {order}")
        return "paid"

    return check, refund


async def verdicts(rt, result):
    return [(fact.rule, fact.outcome) for fact in await facts(rt, result.run_id, "rule_applied")]


async def test_a_required_call_must_be_for_the_same_thing_and_the_rules_id_is_journalled(rt):
    script = [call("check", order="1"), call("refund", order="2"), call("refund", order="1"), "done"]
    agent, model = scripted(script, *shop(log := []), rules=[FIRST])
    result = await rt.run(agent, "go")
    assert log == ["check 1", "refund 1"]
    assert "check-first requires a successful call to check with the same order" in model.told[1]
    assert await verdicts(rt, result) == [("check-first", "missing"), ("check-first", "met")]


@pytest.mark.parametrize("padding", [0, 50_000])
async def test_a_call_waits_for_the_facts_that_are_on_their_way(rt, padding):
    calls = [
        call("refund", order="bad"),
        call("check", order="bad"),
        call("check", order="1"),
        call("refund", order="1"),
    ]
    agent, model = scripted([calls, "done"], *shop(log := [], padding), rules=[FRAUD])
    await rt.run(agent, "go")
    assert log == ["check bad", "check 1", "refund 1"]
    assert model.told[0] == "The rule no-fraud forbids refund here. Escalate."


@pytest.mark.parametrize(("when", "paid"), [("facts.check.fraud", True), ("arguments.order > 1", False)])
async def test_a_fact_not_yet_known_is_no_match_but_any_other_error_is(rt, when, paid):
    rule = Rule("r", when=when, forbid="refund")
    agent, _ = scripted([call("refund", order="1"), "done"], *shop(log := []), rules=[rule])
    await rt.run(agent, "go")
    assert bool(log) is paid


async def test_facts_last_through_a_session_and_a_restart(path):
    log = []

    def reply(request):
        return "done" if request.turn else call(request.messages[-1].text, order="bad")

    for text in ("check", "refund"):
        async with Runtime(path) as rt:
            agent = Agent("a", model=ScriptedModel(reply), tools=shop(log), rules=[FRAUD])
            await rt.run(agent, text, session="s")
    assert log == ["check bad"]


async def test_an_edit_and_a_fallback_are_held_to_the_rules(rt):
    check, refund = shop(log := [], approval=Approval())
    agent, _ = scripted([call("refund", order="1"), "done"], refund, rules=[LARGE])
    (item,) = (await rt.run(agent, "go")).items
    await rt.inbox.approve(item.id, arguments={"order": "1", "amount": 500})
    assert await verdicts(rt, await rt.wait(item.run_id)) == [("not-large", "forbidden")]

    @tool(effect="read", retry=QUICK, fallback=Fallback(tool=check))
    def look(order: str):
        raise OSError

    other, model = scripted(
        [call("look", order="1"), "done"], look, name="b", rules=[Rule("no", forbid="check")]
    )
    await rt.run(other, "go")
    assert ("forbids" in model.told[0], log) == (True, [])


async def test_handing_work_to_a_child_gets_round_no_rule_and_its_facts_come_back(rt):
    check, refund = shop(log := [])
    payer, told = scripted([call("refund", order="bad"), "done"], refund, name="payer")
    checker, _ = scripted([call("check", order="bad"), "done"], check, name="checker")
    script = [call("checker", input="go"), call("payer", input="go"), "done"]
    await rt.run(scripted(script, checker, payer, rules=[FRAUD])[0], "go")
    assert (log, "no-fraud" in told.told[0]) == (["check bad"], True)


async def test_an_answer_waits_for_what_the_request_requires(rt):
    agent, _ = scripted(["sorry", call("check", order="1"), "logged"], *shop([]), rules=[COMPLAINT])
    assert [(await rt.run(agent, text)).output for text in ("我要投诉", "你好")] == ["logged", "sorry"]
    stubborn, model = scripted(lambda _: "sorry", *shop([]), name="b", rules=[COMPLAINT])
    assert ((await rt.run(stubborn, "投诉")).error.code, len(model.requests)) == ("rule", 3)


async def test_rules_order_a_plan_or_make_it_invalid(rt):
    holding(rt, *shop(log := []), rules=[FIRST, LARGE])
    pay, look = step("pay", "refund", order="1"), step("look", "check", order="1")
    wrong = [
        plan(pay),
        plan(pay, look | {"dependencies": ["pay"]}),
        plan(pay, step("look", "check", order="2")),
    ]
    for bad in (*wrong, plan(look, step("pay", "refund", order="1", amount=500))):
        with pytest.raises(InvalidPlan, match="The rule"):
            await rt.execute(bad)
    await rt.execute(plan(pay, step("first", "check", order="0"), look | {"dependencies": ["first"]}))
    assert log == ["check 0", "check 1", "refund 1"]


async def test_a_planner_plans_again_when_the_facts_call_for_another_step(rt):
    rule = Rule("pay-back", when="facts.check.fraud", require="refund")
    script = [plan(step("a", "check", order="bad")), "early", plan(step("b", "refund", order="1")), "done"]
    agent, _ = scripted(script, *shop(log := []), rules=[rule], strategy=PlanAndExecute())
    assert ((await rt.run(agent, "go")).output, log) == ("done", ["check bad", "refund 1"])


async def test_machines_and_workflows_are_bound(rt):
    async def flow(wf):
        await wf.call("refund", order="1")

    state = {"name": "a", "tool": "refund", "arguments": {"order": "1"}, "end": True}
    options = {"tools": shop(log := []), "rules": [FIRST]}
    for agent in (machine({"states": [state]}, **options), workflow(flow, **options)):
        assert "check-first" in (await rt.run(agent, "")).error.message
    assert log == []


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (Rule("r", forbid="refnud"), "Did you mean 'refund'"),
        (Rule("r", forbid="refund", when="facts.chek.fraud"), "Did you mean 'check'"),
        (Rule("r", forbid="refund", when="arguments.amonut > 1"), "Did you mean 'amount'"),
        (Rule("r", forbid="refund", when="amount > 1"), "undeclared"),
        (Rule("r", forbid="refund", require="check"), "either"),
        (Rule("r", require="check", before="refund", same="id"), "not one of its arguments"),
        (Rule("r", require="check", when="arguments.x"), "undeclared"),
    ],
)
def test_a_bad_rule_is_found_when_the_agent_is_built(rule, words):
    with pytest.raises(ConfigError, match=words):
        scripted([], *shop([]), rules=[rule])


def paying_skill(*tools, **options):
    return fixed_plan("pay", plan(step("a", "refund", order="${input.order}")), tools=tools, **options)


@pytest.mark.parametrize("owner", ["parent", "skill"])
async def test_a_skill_that_starts_beside_the_check_waits_for_it_and_its_refusal_is_told(rt, owner):
    check, refund = shop(log := [])
    skill = paying_skill(refund, check, rules=[FRAUD]) if owner == "skill" else paying_skill(refund)
    script = [[call("check", order="bad"), call("pay", order=" BAD")], "done"]
    agent, model = scripted(script, check, skill, rules=[FRAUD] if owner == "parent" else [])
    assert ((await rt.run(agent, "go")).output, log) == ("done", ["check bad"])
    assert "no-fraud" in model.told[1]


async def test_a_rule_for_once_lets_the_first_of_a_plans_steps_through_whichever_agent_has_the_rule(rt):
    _, refund = shop(log := [])
    holding(rt, refund, name="lax")
    holding(rt, refund, rules=[Rule("once", when="has(facts.refund)", forbid="refund")])
    await rt.execute(plan(step("a", "refund", order="1"), step("b", "refund", order="2")))
    assert log == ["refund 1"]


async def test_a_fallbacks_result_is_a_fact(rt):
    backup, refund = shop(log := [])

    @tool(effect="read", retry=QUICK, fallback=Fallback(tool=backup.replace(name="backup")))
    def check(order: str):
        raise OSError

    script = [call("check", order="bad"), call("refund", order="bad"), "done"]
    await rt.run(scripted(script, check, refund, rules=[FRAUD])[0], "go")
    assert log == ["check bad"]


async def test_a_write_that_was_undone_meets_no_requirement(rt):
    hold = tool(lambda: None, name="hold", compensation=tool(lambda: None, name="free"))
    script = [call("hold"), call("undo"), call("refund", order="1"), "done"]
    rules = [Rule("held", require="hold", before="refund")]
    await rt.run(scripted(script, hold, undo, *shop(log := []), rules=rules)[0], "go")
    assert log == []


async def test_a_rule_shared_with_a_skill_reads_whichever_input_it_fits(rt):
    _, refund = shop(log := [])
    rules = [Rule("big", when="input.order == 'big'", forbid="refund")]
    script = [call("pay", order="1"), call("pay", order="big"), "done"]
    await rt.run(scripted(script, paying_skill(refund, rules=rules), rules=rules)[0], "text")
    assert log == ["refund 1"]

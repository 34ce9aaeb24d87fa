import asyncio
import pickle
import sqlite3
from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from surefoot import Agent, Budget, Conflict, InvalidPlan, Runtime, ToolContext, tool
from surefoot.testing import ScriptedModel
from surefoot.tools import Breaker
from tests.support.agents import facts, until
from tests.support.plans import holding, plan, post_office, step

FIND = step("find", "track", number="A1")


@pytest.fixture
def log(rt):
    holding(rt, *post_office(log := []))
    return log


async def test_a_reference_is_a_dependency_and_its_value_stays_text(rt, log):
    body = "${find.stops[1]} ${find.weight} $${x}"
    result = await rt.execute(plan(step("tell", "mail", body=body), FIND))
    assert log == ["track A1", "mail ${track.status} 2 ${x}"]
    assert list(result.output) == ["tell", "find"]
    assert result.output["find"]["status"] == "已签收"


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (step("a", "mial", body="x"), "Did you mean 'mail'"),
        (step("a", "mail"), "body: expected a value"),
        (step("a", "mail", body=5), "body: expected string"),
        (step("a", "mail", body="${find.status}", cc="x"), "cc: expected no such field"),
        (step("a", "mail", body="${find.staus}"), "Did you mean 'status'"),
        (step("a", "mail", body="${find.weight}"), "expected string, but .* is null or number"),
        (step("a", "mail", body="${find.status.code}"), "has no 'code'"),
        (step("a", "mail", body="${fnid.status}"), "Did you mean 'find'"),
        (step("a", "mail", body="${a}"), "cycle"),
        (step("a", "mail", "nothing", body="x"), "depends on 'nothing'"),
        (step("find", "mail", body="x"), "2 steps have the id"),
        (step("a", "surefoot:wait", kind="timer", seconds=1), "no tool"),
        (step("a", "mail", body="x") | {"depends_on": ["find"]}, "Did you mean 'dependencies'"),
        (step("a", "mail", body="x", constraints={"timeout": 5}), "Did you mean 'max_wait_ms'"),
        (step("a", "mail", body="x", constraints={"retry_on_failure": 99}), "maximum"),
        (step("a", "mail", body="x", constraints={"fallback_tool": "track"}), "its fallback track"),
        (step("a", "mail", body="x", constraints={"fallback_tool": "mail"}), "cannot be its fallback"),
        (step("a", "mail", body="x", constraints={"condition": "output =="}), "is not valid"),
        (step("a", "track", number="1", constraints={"condition": "output.wieght > 1"}), "'weight'"),
        (step("a", "mail", body="x", constraints={"max_wait_ms": 10**400}), "maximum"),
        ("a step", "expected object"),
    ],
)
async def test_an_invalid_plan_runs_no_step(rt, log, bad, words):
    with pytest.raises(InvalidPlan, match=words) as raised:
        await rt.execute(plan(FIND, bad))
    assert (log, await rt.runs()) == ([], [])
    assert pickle.loads(pickle.dumps(raised.value)).problems == raised.value.problems


@pytest.mark.parametrize(
    "bad",
    [
        None,
        [],
        "text",
        {},
        plan(confidance=0),
        plan(agent="nobody"),
        {"steps": [FIND] * 1001},
        {"steps": [object()]},
    ],
)
async def test_what_is_no_plan_is_refused(rt, log, bad):
    with pytest.raises(InvalidPlan):
        await rt.execute(bad)


async def test_permissions_are_checked_before_any_step(rt):
    holding(rt, *post_office(log := [], permission="restricted"))
    both = plan(FIND, step("tell", "mail", "find", body="x"))
    with pytest.raises(InvalidPlan, match="not permitted"):
        await rt.execute(both)
    assert log == []
    assert (await rt.execute(both, grants=["mail"])).status == "completed"


async def test_a_step_starts_when_its_own_dependencies_are_done(rt):
    released = asyncio.Event()

    async def slow() -> None:
        await released.wait()

    async def quick(last: bool = False) -> None:
        if last:
            released.set()

    holding(rt, slow, quick)
    result = await rt.execute(
        plan(step("m1", "slow"), step("#1", "quick"), step("plan@1", "quick", "#1", last=True))
    )
    assert result.output == {"m1": None, "#1": None, "plan@1": None}


async def test_a_refusal_is_retried_and_falls_back_by_the_steps_constraints(rt, log):
    constraints = {"retry_on_failure": 1, "fallback_tool": "sms"}
    result = await rt.execute(plan(step("a", "mail", body="bounce", constraints=constraints)))
    assert (result.output, log) == ({"a": "texted"}, ["mail bounce", "mail bounce", "sms bounce"])


async def test_no_constraint_repeats_or_replaces_a_write_in_doubt(rt, log):
    constraints = {"retry_on_failure": 5, "fallback_tool": "sms", "optional": True}
    result = await rt.execute(
        plan(step("a", "mail", body="crash", constraints=constraints), step("b", "sms", "a", body="b"))
    )
    assert (result.status, result.items[0].kind, log) == ("waiting", "doubt", ["mail crash"])
    await rt.inbox.resolve(result.items[0].id, happened=True, result="mailed")
    assert (await rt.wait(result.run_id)).output == {"a": "mailed", "b": "texted"}


async def test_a_short_wait_neither_hastens_a_resend_nor_opens_the_breaker(rt):
    sent = []

    @tool(timeout=30, settle=0, breaker=Breaker(failures=1))
    async def pay(seconds: float) -> str:
        sent.append(seconds)
        return await asyncio.sleep(seconds, "paid")

    asked = []
    pay.reconcile(lambda seconds: asked.append(1))
    holding(rt, pay)
    hasty = asyncio.create_task(
        rt.execute(plan(step("a", "pay", seconds=9, constraints={"max_wait_ms": 100})))
    )
    await until(lambda: len(asked) >= 2)
    assert (await rt.execute(plan(step("a", "pay", seconds=0)))).output == {"a": "paid"}
    assert sent == [9, 0]
    hasty.cancel()


@pytest.mark.parametrize("condition", ["output == 'no'", "output.missing > 1"])
async def test_a_write_that_fails_its_condition_is_undone_and_never_replaced(rt, condition):
    log = []
    unmail = tool(lambda body: log.append("unmail"), name="unmail")
    _, mail, sms = post_office(log, compensation=unmail)
    holding(rt, mail.replace(output_schema=None), sms)
    constraints = {"condition": condition, "retry_on_failure": 2, "fallback_tool": "sms"}
    result = await rt.execute(plan(step("a", "mail", body="x", constraints=constraints)))
    assert (result.status, log) == ("failed", ["mail x", "unmail"])
    assert "did happen" in result.error.message


async def test_a_read_that_fails_its_condition_falls_back(rt):
    holding(rt, tool(lambda: 0, name="a", effect="read"), tool(lambda: 3, name="b", effect="read"))
    constraints = {"condition": "output > 0", "fallback_tool": "b"}
    assert (await rt.execute(plan(step("s", "a", constraints=constraints)))).output == {"s": 3}


async def test_a_failure_starts_nothing_more_and_a_resume_keeps_what_is_done(rt):
    down = [True]
    log = []

    @tool(effect="read", retry=post_office([])[0].retry)
    async def flaky() -> str:
        if down:
            raise OSError("down")
        return "up"

    holding(rt, flaky, *post_office(log))
    steps = [step("a", "mail", body="1"), step("b", "flaky", "a"), step("c", "mail", body="${b}")]
    result = await rt.execute(plan(*steps))
    assert (result.status, result.error.code, log) == ("failed", "step_failed", ["mail 1"])
    down.clear()
    assert (await rt.resume(result.run_id)).output == {"a": "mailed", "b": "up", "c": "mailed"}
    assert log == ["mail 1", "mail up"]


async def test_a_failure_withdraws_an_approval_that_is_still_open(rt):
    holding(rt, *post_office([], approval=True))
    result = await rt.execute(plan(step("a", "mail", body="x"), step("b", "track", number="lost")))
    assert (result.status, await rt.inbox.list()) == ("failed", [])


async def test_an_optional_step_may_fail_but_gives_nothing_to_refer_to(rt, log):
    lost = step("find", "track", number="lost", constraints={"optional": True})
    assert (await rt.execute(plan(lost, step("b", "sms", "find", body="x")))).output == {
        "find": None,
        "b": "texted",
    }
    result = await rt.execute(plan(lost, step("b", "sms", body="${find.status}")))
    assert "find has no result" in result.error.message


async def test_a_reference_that_leads_nowhere_sends_nothing(rt, log):
    result = await rt.execute(plan(FIND, step("b", "mail", body="To ${find.stops[7]}")))
    assert ("leads nowhere" in result.error.message, log) == (True, ["track A1"])


async def test_a_large_result_is_passed_on_whole(rt):
    holding(rt, tool(lambda: {"text": "长" * 50_000}, name="big"), tool(lambda text: len(text), name="size"))
    result = await rt.execute(plan(step("a", "big"), step("b", "size", text="${a.text}")))
    assert result.output == {"a": {"text": "长" * 50_000}, "b": 50_000}


async def test_a_plan_id_joins_its_first_execution_for_a_day(path):
    agent = Agent("post", model=ScriptedModel([]), tools=post_office(log := []))
    once = plan(step("a", "mail", body="x"), plan_id="p1")
    async with Runtime(path, [agent]) as rt:
        results = await asyncio.gather(*(rt.execute(once) for _ in range(5)))
        assert await rt.prune(0) == []
    async with Runtime(path, [Agent("other", model=ScriptedModel([]))]) as rt:  # its tool is gone
        results.append(await rt.execute(dict(reversed(once.items()))))
    assert (len({result.run_id for result in results}), log) == (1, ["mail x"])
    async with Runtime(path, [agent]) as rt:
        for changed, user in ((plan(step("a", "mail", body="y"), plan_id="p1"), None), (once, "ann")):
            with pytest.raises(Conflict, match="plan_id 'p1'"):
                await rt.execute(changed, user=user)
        await rt.execute(once, tenant="other")
        with sqlite3.connect(path) as db:
            db.execute("UPDATE runs SET created_at = created_at - 86401")
        db.close()
        assert (await rt.execute(once)).run_id != results[0].run_id
    assert log == ["mail x"] * 3


async def test_a_plan_uses_several_agents_tools_each_with_its_own_deps_across_a_restart(path):
    log = []

    def agents():
        def who(ctx: ToolContext) -> str:
            log.append(ctx.deps)
            return ctx.deps

        gated = tool(who, name="b", approval=True, compensation=tool(who, name="undo_b"))
        return [
            Agent("first", model=ScriptedModel([]), tools=[tool(who, name="a")], deps="A", output_type=int),
            Agent("second", model=ScriptedModel([]), tools=[gated], deps="B"),
        ]

    async with Runtime(path, agents()) as rt:
        result = await rt.execute(plan(step("a", "a"), step("b", "b", "a")))
    async with Runtime(path, agents()) as rt:
        assert await rt.blocked_runs() == []
        await rt.inbox.approve(result.items[0].id)
        assert (await rt.wait(result.run_id)).output == {"a": "A", "b": "B"}
        await rt.undo(result.run_id)
    assert log == ["A", "B", "B"]


async def test_two_tools_of_one_name_need_the_agent_named_and_a_childs_tools_are_not_offered(rt):
    child = Agent("child", model=ScriptedModel([]), tools=[tool(lambda: 1, name="inner")])
    holding(rt, tool(lambda: 1, name="t"), child, name="one")
    holding(rt, tool(lambda: 2, name="t"), name="two")
    for name, words in (("t", "different tools"), ("inner", "no tool")):
        with pytest.raises(InvalidPlan, match=words):
            await rt.execute(plan(step("a", name)))
    assert (await rt.execute(plan(step("a", "t")), agent="two")).output == {"a": 2}


async def test_a_plan_over_budget_takes_as_few_substitutes_as_it_must_or_spends_nothing(rt):
    log = []

    def priced(name, cost, **options):
        return tool(lambda: log.append(name), name=name, cost=cost, effect="read", **options)

    holding(
        rt, priced("dear", 5, substitute="cheap"), priced("fair", 2, substitute="cheap"), priced("cheap", 1)
    )
    both = plan(step("a", "fair"), step("b", "dear", "a"))
    result = await rt.execute(both, budget=Budget(cost=3))
    assert (log, result.usage.cost) == (["fair", "cheap"], 3)
    assert (await facts(rt, result.run_id, "plan_cheapened"))[0].swaps == {"b": "cheap"}
    log.clear()
    for budget, code in ((Budget(cost=1.5), "budget_cost"), (Budget(tool_calls=1), "budget_tool_calls")):
        result = await rt.execute(both, budget=budget)
        assert (result.error.code, log) == (code, [])
    assert (await rt.resume(result.run_id, budget=Budget(tool_calls=2))).status == "completed"
    assert log == ["fair", "dear"]


async def test_a_rewound_plan_repeats_no_write_unasked(rt, log):
    result = await rt.execute(plan(FIND, step("tell", "mail", body="${find.status}")))
    given = {"status": "lost", "weight": 1, "stops": []}
    again = await rt.rewind(result.run_id, "find", result=given)
    assert (again.items[0].arguments, log) == ({"body": "lost"}, ["track A1", "mail 已签收"])


@pytest.mark.parametrize("body", ["${a}", "Code: ${a}"])
async def test_a_result_that_nobody_knows_is_not_passed_on(rt, log, body):
    result = await rt.execute(plan(step("a", "mail", body="crash"), step("b", "sms", body=body)))
    await rt.inbox.resolve(result.items[0].id, happened=True)
    assert ("is not known" in (await rt.wait(result.run_id)).error.message, log) == (True, ["mail crash"])


class Line(BaseModel):
    sku: str
    size: Literal["S", "M"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"day": "tomorrow"}, "day"),
        ({"line": {"sku": "${find.status}", "size": "XL"}}, "size"),
        ({"line": {"sku": "${find.status}"}}, "size"),
        ({"counts": "${find.stops}"}, "a list of number"),
    ],
)
async def test_arguments_beside_a_reference_are_checked_too(rt, log, given, words):
    def order(
        note: str, day: date | None = None, line: Line | None = None, counts: list[int] | None = None
    ): ...

    holding(rt, order, name="shop")
    good = {"note": "${find.status}", "day": "2027-01-02", "line": {"sku": "${find.status}", "size": "S"}}
    with pytest.raises(InvalidPlan, match=words):
        await rt.execute(plan(FIND, step("a", "order", **good | given)))
    assert log == []
    assert (await rt.execute(plan(FIND, step("a", "order", **good)))).status == "completed"

import asyncio
from datetime import timedelta

import pytest
from pydantic import BaseModel

from surefoot import Agent, Budget, ConfigError, InvalidValue, Rejected, Runtime, StepFailed, tool, workflow
from surefoot.testing import ScriptedModel
from tests.support.agents import facts, paying, until


class Order(BaseModel):
    id: str


@tool(effect="read")
async def slow(seconds: float, size: int = 0) -> str:
    await asyncio.sleep(seconds)
    return f"{seconds}" + "x" * size


async def test_a_workflow_does_everything_durably_across_restarts(path):
    ledger = []
    pay, judge = paying(ledger), Agent("judge", model=ScriptedModel(['{"id": "ok"}']), output_type=Order)

    @workflow(
        tools=[pay, slow, judge], model=ScriptedModel(lambda request: request.messages[-1].text.upper())
    )
    async def refund(wf, order: Order):
        luck, began = wf.random.random(), wf.now()
        await wf.call(pay, order=f"{order.id} {luck} {began}")
        large, said, verdict = await asyncio.gather(
            wf.call(slow, seconds=0, size=40_000), wf.model("hi"), wf.run(judge, {"order": order})
        )
        amount = await wf.ask("How much?", int)
        await wf.sleep_until(wf.now() + timedelta(seconds=0.05))
        await asyncio.sleep(0.05)
        return [len(large), said, verdict.id, amount, await wf.wait_for("paid"), await wf.breakpoint("last")]

    async def step(act):
        async with Runtime(path, [refund]) as rt:
            await act(rt)
            return await rt.wait("r")

    result = await step(lambda rt: rt.start(refund, {"id": "7"}, run_id="r"))
    await step(lambda rt: rt.inbox.answer(result.items[0].id, 5))
    await step(lambda rt: rt.signal("r", "paid", "yes"))
    result = await step(lambda rt: rt.resume("r", breakpoint="last", data=1))
    assert (result.output, len(ledger)) == ([40_003, "HI", "ok", 5, "yes", 1], 1)


async def test_a_replay_sees_steps_end_in_the_order_that_they_did(path):
    @workflow(tools=[slow])
    async def race(wf):
        order = []

        async def run(seconds):
            order.append(await wf.call(slow, seconds=seconds))
            await wf.call(slow, seconds=len(order) / 1000)

        async with asyncio.TaskGroup() as group:
            for seconds in (0.6, 0.0, 0.3):
                group.create_task(run(seconds))
        await wf.ask("Go on?")
        return order

    async with Runtime(path) as rt:
        (item,) = (await rt.run(race, "")).items
    async with Runtime(path, [race]) as rt:
        await rt.inbox.answer(item.id, "yes")
        assert (await rt.wait(item.run_id)).output == ["0.0", "0.3", "0.6"]


async def test_a_timeout_withdraws_what_it_waited_for_and_a_met_one_its_timer(path):
    ledger = []

    @workflow(tools=[paying(ledger, approval=True), slow])
    async def impatient(wf):
        await asyncio.wait_for(wf.call(slow, seconds=0), 3600)
        try:
            async with asyncio.timeout(0.2):
                await wf.call("pay", order="7")
        except TimeoutError:
            return await wf.wait_for("go")

    async with Runtime(path) as rt:
        run_id = await rt.start(impatient, "")
        await until(lambda: facts(rt, run_id, "item_closed"))
        assert ((await rt.wait(run_id)).items, await rt.inbox.list()) == ((), [])
    async with Runtime(path, [impatient]) as rt:
        await rt.signal(run_id, "go", "went")
        assert ((await rt.wait(run_id)).output, ledger) == ("went", [])


def version(ledger, *orders, then="ask"):
    @workflow(name="flow", tools=[paying(ledger)])
    async def flow(wf):
        for order in orders:
            await wf.call("pay", order=order)
        if then == "raise":
            raise KeyError("a new bug")
        return then and await wf.ask(f"{then}?")

    return flow


@pytest.mark.parametrize(
    ("orders", "then", "expected", "recorded"),
    [
        (["1", "9"], "ask", """step 'pay:2', pay {"order":"9"}""", """step 'pay:2', pay {"order":"2"}"""),
        (["1"], "ask", "step 'ask'", "step 'pay:2'"),
        (["1", "2", "3"], "ask", "step 'pay:3'", "step 'ask'"),
        (["1", "2"], None, "the end of the function", "step 'ask'"),
        (["1"], "raise", "an error: KeyError", "step 'pay:2'"),
    ],
)
async def test_changed_code_parks_the_run_and_is_found_beforehand(path, orders, then, expected, recorded):
    ledger = []
    async with Runtime(path) as rt:
        (item,) = (await rt.run(version(ledger, "1", "2"), "", run_id="r")).items
    async with Runtime(path, [version(ledger, *orders, then=then)]) as rt:
        ((run, why),) = await rt.blocked_runs()
        await rt.inbox.answer(item.id, "yes")
        (blocked,) = (await rt.wait("r")).items
    assert (run.run_id, blocked.kind, ledger) == ("r", "blocked", ["1", "2"])
    assert f"expected: {expected}" in why and f"recorded: {recorded}" in why and why == blocked.detail
    async with Runtime(path, [version(ledger, "1", "2", then="reworded")]) as rt:
        assert (await rt.blocked_runs(), (await rt.resume("r")).output) == ([], "yes")


async def test_a_bug_fails_the_run_and_the_fixed_code_resumes_it(path):
    ledger = []
    async with Runtime(path) as rt:
        result = await rt.run(version(ledger, "1", then="raise"), "", run_id="r")
    assert "a new bug" in result.error.traceback
    async with Runtime(path, [version(ledger, "1", "2", then=None)]) as rt:
        assert ((await rt.resume("r")).status, ledger) == ("completed", ["1", "2"])


async def test_a_failed_step_can_be_caught_or_else_undoes_the_rest(rt):
    ledger = []

    @tool
    async def ship() -> None:
        raise Rejected("no stock")

    @workflow(tools=[paying(ledger, compensation=paying(ledger, name="repay")), ship])
    async def saga(wf):
        try:
            await wf.call(ship)
        except StepFailed as failure:
            await wf.call("pay", order=failure.code)
        await wf.step("again").call(ship)

    result = await rt.run(saga, "")
    assert (ledger, result.error.message) == (["rejected"] * 2, "Step 'again' failed: no stock Undone: pay.")


async def test_a_write_under_way_ends_before_the_run_does(rt):
    @workflow(tools=[slow.replace(name="write", effect="write"), slow])
    async def hasty(wf):
        steps = [
            asyncio.create_task(wf.call(name, seconds=pause))
            for name, pause in (("write", 0.4), ("slow", 0.2))
        ]
        await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)

    result = await rt.run(hasty, "")
    assert [effect.status for effect in await rt.writes(result.run_id)] == ["happened"]


async def test_changing_a_result_does_not_change_the_journals(rt):
    @workflow(tools=[tool(lambda: [1], name="get", effect="read")])
    async def greedy(wf):
        (await wf.call("get")).append(2)
        await wf.ask("?")

    run_id = (await rt.run(greedy, "")).run_id
    assert rt._scheduler.parked._recent["default", run_id].journal.state.calls["get"].result == [1]


async def test_a_workflow_can_be_forked_nested_and_held_to_a_budget(rt):
    ledger = []

    @workflow(tools=[slow, paying(ledger)])
    async def inner(wf, orders: list[str]):
        found = await wf.call(slow, seconds=0)
        return [await wf.call("pay", order=order + found) for order in orders]

    @workflow(tools=[inner])
    async def outer(wf):
        return await wf.run(inner, ["a", "b"])

    result = await rt.run(outer, "", budget=Budget(tool_calls=3))
    assert (result.error.code, ledger) == ("budget_tool_calls", ["a0.0"])
    assert (await rt.resume(result.run_id)).output == ["paid a0.0", "paid b0.0"]
    await rt.run(inner, ["c"], run_id="r")
    assert [item.arguments for item in (await rt.fork("r", "slow", result="!")).items] == [{"order": "c!"}]


async def test_misuse_is_explained(rt):
    async def io(wf):
        await asyncio.to_thread(print)

    async def unlisted(wf):
        await wf.call(slow, seconds=0)

    async def typed(wf, order: Order): ...

    async def twice(wf):
        for _ in range(2):
            await wf.step("nap").sleep(0)

    async def spinning(wf):
        await asyncio.Event().wait()

    for function, words in [
        (io, "into a tool"),
        (unlisted, "tools=["),
        (twice, "Two steps"),
        (spinning, "no progress"),
    ]:
        assert words in str((await rt.run(workflow(function), "")).error)
    with pytest.raises(InvalidValue, match="does not fit"):
        await rt.run(workflow(typed), "")
    with pytest.raises(ConfigError, match="async def"):
        workflow(lambda wf: None)


async def test_a_step_that_is_refused_at_once_is_heard_of_under_a_timeout(rt):
    @workflow(tools=[slow])
    async def flow(wf):
        async with asyncio.timeout(3600):
            await wf.call(slow, seconds="abc")

    assert "Correct its arguments" in (await rt.run(flow, "")).error.message


async def test_a_person_is_waited_for_openly_whatever_sleeps_beside(rt):
    @workflow
    async def child(wf, ask: bool):
        await (wf.ask("?") if ask else wf.sleep(3600))

    @workflow(tools=[child])
    async def flow(wf, below: bool):
        await asyncio.gather(wf.run(child, below), wf.sleep(3600) if below else wf.ask("?"))

    assert [len((await rt.run(flow, below)).items) for below in (True, False)] == [1, 1]


@pytest.mark.parametrize("own", [True, False])
@pytest.mark.parametrize(("late", "outcome"), [(False, "paid"), (True, "unpaid")])
async def test_after_an_outage_waits_end_in_the_order_of_their_times(path, own, late, outcome):
    @workflow
    async def flow(wf):
        try:
            async with asyncio.timeout(None if own else 0.7):
                return await wf.wait_for("paid", timeout=0.7 if own else None)
        except (TimeoutError, StepFailed):
            return "unpaid"

    async with Runtime(path) as rt:
        await rt.run(flow, "", run_id="r")
    async with Runtime(path) as rt:
        await asyncio.sleep(0.7 * late)
        await rt.signal("r", "paid", "paid")
        await asyncio.sleep(0.7 * (not late))
    async with Runtime(path, [flow]) as rt:
        assert (await rt.wait("r")).output == outcome


async def test_a_wait_neither_uses_a_budget_nor_hides_that_it_is_spent(rt):
    ledger = []

    @workflow(tools=[paying(ledger)], budget=Budget(tool_calls=2))
    async def flow(wf):
        async with asyncio.timeout(3600):
            for order in "123":
                await wf.call("pay", order=order)

    assert ((await rt.run(flow, "")).error.code, ledger) == ("budget_tool_calls", ["1", "2"])


async def test_a_waiting_child_leaves_its_workflow_some_budget(rt):
    ledger = []

    @workflow
    async def child(wf):
        await wf.wait_for("go")

    @workflow(tools=[child, paying(ledger)], budget=Budget(tool_calls=10))
    async def flow(wf):
        waiting = asyncio.create_task(wf.run(child, ""))
        await wf.sleep(0.1)
        await wf.call("pay", order="1")
        await waiting

    await rt.start(flow, "")
    await until(lambda: ledger)


async def test_generators_sets_and_reworded_prompts_replay(path):
    ledger = []

    def version(words):
        tag = tool(lambda tags: ledger.append(tags), name="tag")

        @workflow(name="flow", tools=[tag], model=ScriptedModel(["ok"]))
        async def flow(wf):
            async def pages():
                try:
                    yield 1
                finally:
                    await wf.call(tag, tags={"c", "a", "b"})

            async for _ in pages():
                break
            await wf.model(words)
            return await wf.ask(words, {"type": "string", "description": words})

        return flow

    async with Runtime(path) as rt:
        (item,) = (await rt.run(version("old"), "")).items
    async with Runtime(path, [version("new")]) as rt:
        await rt.inbox.answer(item.id, "yes")
        assert ((await rt.wait(item.run_id)).output, ledger) == ("yes", [["a", "b", "c"]])

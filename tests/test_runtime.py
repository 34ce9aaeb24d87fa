import asyncio
import time

import pytest

from surefoot import (
    Agent,
    Budget,
    ConfigError,
    Conflict,
    Hooks,
    InvalidValue,
    Limits,
    NotFound,
    Runtime,
    ToolContext,
    tool,
)
from surefoot.core.events import ChildEnded
from surefoot.core.messages import Message, Usage
from surefoot.core.signals import ChildReport
from surefoot.models import ModelError, ModelReply
from surefoot.testing import ScriptedModel, call
from tests.support.agents import facts, hanging, kinds, paying, scripted, until

STEPS = [call("pay", order="1"), "done"]


async def test_a_run_journals_each_step_once(rt):
    result = await rt.run(scripted([["Paying now.", call("pay", order="1")], "done"], paying([]))[0], "go")
    assert (result.status, result.output, result.error) == ("completed", "done", None)
    assert [(event.seq, event.kind, event.step) async for event in rt.events(result.run_id)] == [
        (1, "run_started", ""),
        (2, "model_replied", "m1"),
        (3, "call_planned", "m1.1"),
        (4, "call_started", "m1.1"),
        (5, "call_ended", "m1.1"),
        (6, "model_replied", "m2"),
        (7, "run_ended", ""),
    ]
    assert [event.seq async for event in rt.events(result.run_id, after=5)] == [6, 7]
    assert [event async for event in rt.events(result.run_id, after=99)] == []
    made = (await rt.state(result.run_id)).calls["m1.1"]
    assert (made.parent, made.reason) == ("m1", "Paying now.")
    assert [(c.tool, c.status) for c in await rt.store.calls("default", result.run_id)] == [("pay", "done")]


async def test_an_existing_run_id_joins_and_a_different_request_conflicts(rt):
    ledger = []
    agent, _ = scripted(STEPS, paying(ledger))
    results = await asyncio.gather(
        *(rt.run(agent, {"a": 1, "b": 2}, run_id="r", user="ann") for _ in range(5))
    )
    assert ([result.output for result in results], ledger) == (["done"] * 5, ["1"])
    assert (await rt.run(agent, {"b": 2, "a": 1}, run_id="r", user="ann")).output == "done"
    for other, input, user, cause in [
        (agent, "else", "ann", "input"),
        (agent, {"a": 1, "b": 2}, "bob", "user"),
        (scripted(STEPS, name="other")[0], {"a": 1, "b": 2}, "ann", "agent"),
    ]:
        with pytest.raises(Conflict, match=f"another {cause}"):
            await rt.run(other, input, run_id="r", user=user)


async def test_a_follower_that_leaves_and_comes_back_sees_no_gap_and_no_repeat(rt):
    gate = asyncio.Event()

    async def pay(order: str):
        await gate.wait()

    run_id, seen = await rt.start(scripted(STEPS, pay)[0], "go"), []
    async for event in rt.events(run_id):
        seen.append(event.seq)
        if event.kind == "call_started":
            break
    gate.set()
    seen += [event.seq async for event in rt.events(run_id, after=seen[-1])]
    assert seen == list(range(1, 8))


async def test_a_caller_that_gives_up_does_not_cancel_the_run(rt):
    async def slow(request):
        await asyncio.sleep(0.1)
        return "done"

    waiter = asyncio.create_task(rt.run(scripted(slow)[0], "go", run_id="r"))
    await asyncio.sleep(0)
    waiter.cancel()
    await until(rt.runs)
    assert (await rt.wait("r")).output == "done"


async def test_a_stream_gives_tokens_in_place_and_resets_them_on_a_retry(rt):
    async def model(request):
        if request.turn == 0:
            return ["Let me pay.", call("pay", order="1")]
        if not failed:
            failed.append(1)
            request.on_token("token", "half")
            raise ModelError("damaged", "cut off")
        return "All done."

    failed = []
    parts = [part async for part in rt.stream(scripted(model, paying([]))[0], "go")]
    assert [part.text if part.kind == "token" else part.kind for part in parts] == [
        *(
            "run_started",
            "Let ",
            "me ",
            "pay.",
            "model_replied",
            "call_planned",
            "call_started",
            "call_ended",
        ),
        *("half", "reset", "model_failed", "All ", "done.", "model_replied", "run_ended", "result"),
    ]
    assert parts[-1].output == "All done."


async def test_a_token_arrives_before_its_reply_ends(rt):
    heard = asyncio.Event()

    async def model(request):
        request.on_token("reasoning", "hm")
        await heard.wait()
        return "done"

    async for part in rt.stream(scripted(model)[0], "go"):
        if part.kind == "reasoning":
            heard.set()
    assert part.output == "done"


async def test_hooks_see_durable_events_in_order_and_cannot_break_the_run(rt, caplog):
    seen, ended = [], []

    async def on_event(event):
        seen.append((event.kind, len(await rt.journal(event.run_id)) >= event.seq))

    hooks = Hooks(on_event=on_event, on_tool_end=ended.append, on_start=lambda event: 1 / 0)
    result = await rt.run(scripted(STEPS, paying([]), hooks=hooks)[0], "go")
    assert seen == [(kind, True) for kind in await kinds(rt, result.run_id)]
    assert ([event.data.result for event in ended], result.output) == (["paid 1"], "done")
    assert "ZeroDivisionError" in caplog.text


async def test_a_hook_can_decide_an_item(rt):
    hooks = Hooks(on_inbox_item=lambda event: rt.inbox.approve(event.data.item))
    assert (await rt.run(scripted(STEPS, paying([], approval=True), hooks=hooks)[0], "go")).output == "done"


async def test_tools_get_deps_and_identity_from_the_caller_and_deps_are_never_stored(path):
    seen = []

    @tool
    def pay(order: str, ctx: ToolContext):
        seen.append((ctx.deps, ctx.user, ctx.tenant, ctx.session))

    agent, model = scripted([call("pay", order="1", ctx={"user": "root"}), *STEPS], pay, deps="agent-secret")
    for deps in (None, "runtime-secret"):
        async with Runtime(path, deps=deps) as rt:
            await rt.run(agent, "go", user="ann", tenant="t", session="s")
    assert seen == [("agent-secret", "ann", "t", "s"), ("runtime-secret", "ann", "t", "s")]
    assert list(model.requests[0].tools[0].schema["properties"]) == ["order"]
    assert b"secret" not in path.read_bytes()


def costly(request):
    reply = (
        Message("assistant", "done")
        if request.turn == 4
        else Message("assistant", "", (call("pay", order="1"),))
    )
    return ModelReply(reply, Usage(input=90, output=10, cost=0.25))


@pytest.mark.parametrize("limit", [{"turns": 3}, {"tool_calls": 3}, {"tokens": 300}, {"cost": 0.75}])
async def test_a_spent_budget_fails_the_run_which_can_be_resumed(rt, limit):
    ledger = []
    result = await rt.run(scripted(costly, paying(ledger), budget=Budget(**limit))[0], "go")
    assert (result.status, result.error.code, len(ledger)) == ("failed", f"budget_{next(iter(limit))}", 3)
    assert (await rt.resume(result.run_id, budget=Budget(**limit))).status == "failed"
    result = await rt.resume(result.run_id)
    assert (result.output, len(ledger), result.usage.input) == ("done", 4, 450)


async def test_a_run_has_fifty_turns_unless_told_otherwise(rt):
    agent, model = scripted(lambda request: call("pay", order="1"), paying([]), budget=Budget(seconds=99))
    assert ((await rt.run(agent, "go")).error.code, len(model.requests)) == ("budget_turns", 50)


async def test_a_budget_binds_even_where_usage_or_price_is_not_reported(rt):
    agent, _ = scripted(lambda request: call("pay", order="文" * 100), paying([]))
    assert (await rt.run(agent, "go", budget=Budget(tokens=500))).error.code == "budget_tokens"
    unlisted = Agent("unlisted", model=ScriptedModel(["hi"], "openai:unlisted"))
    assert (await rt.run(unlisted, "go", budget=Budget(cost=1))).error.code == "price_unknown"


async def test_running_out_of_seconds_times_the_run_out_and_its_write_is_in_doubt(rt):
    agent, _ = scripted([call("hang"), "done"], hanging([]), budget=Budget(seconds=0.3))
    result = await rt.run(agent, "go")
    assert (result.status, result.items[0].kind) == ("timed_out", "doubt")
    await rt.inbox.resolve(result.items[0].id, happened=True, result="ok")
    assert (await rt.resume(result.run_id)).output == "done"


async def test_a_run_that_never_yields_can_still_be_timed_out(rt):
    agent, _ = scripted(
        lambda r: call("pay", order="1"), paying([], effect="read"), budget=Budget(seconds=0.1, turns=10**9)
    )
    assert (await rt.run(agent, "go")).status == "timed_out"


async def test_waiting_for_a_person_uses_no_seconds_and_deadlines_shrink_to_fit(rt):
    @tool(approval=True)
    async def pay(order: str, ctx: ToolContext):
        await asyncio.sleep(0.01)
        return ctx.deadline

    result = await rt.run(scripted(STEPS, pay, budget=Budget(seconds=0.8))[0], "go")
    await asyncio.sleep(0.9)
    await rt.inbox.approve(result.items[0].id)
    assert (await rt.wait(result.run_id)).status == "completed"
    (ended,) = [event for event in await rt.journal(result.run_id) if event.kind == "call_ended"]
    assert ended.data.result - ended.at < 0.8


async def test_cancel_stops_a_model_call_and_leaves_an_ended_run_alone(rt):
    async def slow(request):
        await asyncio.sleep(60)

    run_id = await rt.start(scripted(slow)[0], "go")
    done = await rt.run(scripted(["done"], name="quick")[0], "go")
    for id in (run_id, run_id, done.run_id):
        await rt.cancel(id)
    assert [(await rt.wait(id)).status for id in (run_id, done.run_id)] == ["cancelled", "completed"]
    assert len(await facts(rt, run_id, "run_ended")) == 1
    with pytest.raises(Conflict, match="cancelled"):
        await rt.resume(run_id)


@pytest.mark.parametrize(
    ("input", "options", "error", "words"),
    [
        ("go", {"run_id": ""}, InvalidValue, "run_id"),
        ("go", {"user": 7}, InvalidValue, "user is 7"),
        ("go", {"session": "a\0b"}, InvalidValue, "control"),
        ("go", {"roles": "admin"}, InvalidValue, "list"),
        ("go", {"sesion": "s"}, ConfigError, "session"),
        ("go", {"deps": 1}, ConfigError, "Runtime"),
        ("go", {"budget": 5}, ConfigError, "Budget"),
        (object(), {}, InvalidValue, "object has no JSON form"),
        ("x" * 2000, {}, InvalidValue, "input_bytes"),
    ],
)
async def test_a_bad_request_is_refused_and_stores_nothing(path, input, options, error, words):
    async with Runtime(path, limits=Limits(input_bytes=1000)) as rt:
        with pytest.raises(error, match=words):
            await rt.run(scripted(["done"])[0], input, **options)
        assert await rt.runs() == []


async def test_unknown_runs_and_agents_are_named(rt):
    for attempt in (rt.wait("nope"), rt.cancel("nope"), rt.resume("nope"), anext(rt.events("nope"))):
        with pytest.raises(NotFound, match="nope"):
            await attempt
    await rt.run(scripted(["done"])[0], "go")
    with pytest.raises(ConfigError, match="here are: agent"):
        await rt.run("nope", "go")
    with pytest.raises(ConfigError, match="another agent named"):
        await rt.run(scripted(["other"])[0], "go")


async def test_a_runtime_must_be_opened(path):
    with pytest.raises(ConfigError, match="async with"):
        await Runtime(path).run(scripted(["done"])[0], "go")


async def test_storage_is_linear_in_the_length_of_a_run(tmp_path):
    sizes = []
    for turns in (500, 1000):
        agent, _ = scripted(
            [call("pay", order="1")] * turns + ["done"], paying([]), budget=Budget(turns=9999)
        )
        async with Runtime(tmp_path / str(turns)) as rt:
            await rt.run(agent, "go")
        sizes.append((tmp_path / str(turns)).stat().st_size)
    assert sizes[1] < 2.05 * sizes[0]


async def test_a_stream_can_be_the_first_thing_in_an_idle_store(rt):
    agent, _ = scripted(["done"])
    for _ in range(3):
        await asyncio.sleep(0.6)
        asyncio.get_running_loop().call_soon(time.sleep, 0.02)  # lets the writer get ahead of the loop
        assert [part async for part in rt.stream(agent, "go")][-1].output == "done"


async def test_a_stray_cancellation_in_a_model_or_a_hook_is_only_an_error(rt, caplog):
    async def stray(_):
        raise asyncio.CancelledError

    result = await rt.run(scripted(stray, hooks=Hooks(on_end=stray))[0], "go")
    assert (result.status, "A hook failed" in caplog.text) == ("failed", True)


async def test_a_hook_can_wait_for_its_own_run(rt):
    seen = []

    async def on_end(event):
        seen.append((await rt.wait(event.run_id)).output)

    await rt.run(scripted(["done"], hooks=Hooks(on_end=on_end))[0], "go")
    assert seen == ["done"]


async def test_a_budget_may_be_written_as_a_float(rt):
    result = await rt.run(scripted(STEPS, paying([]))[0], "go", budget=Budget(turns=1.0))
    assert (await rt.resume(result.run_id, budget=Budget(tokens=1e6))).output == "done"


async def test_a_signal_that_cannot_be_applied_blocks_the_run_visibly(rt):
    result = await rt.run(scripted(STEPS, paying([], approval=True))[0], "go")
    await rt.store.signal("default", result.run_id, ChildReport(ChildEnded("no such step", "completed")))
    assert [item.kind for item in (await rt.wait(result.run_id)).items] == ["approval", "blocked"]
    await rt.cancel(result.run_id)
    assert (await rt.wait(result.run_id)).status == "cancelled"


async def test_waiting_for_a_run_whose_agent_is_nowhere_says_so(path, caplog):
    async with Runtime(path) as rt:
        result = await rt.run(scripted(STEPS, paying([], approval=True))[0], "go")
    async with Runtime(path) as rt:
        await rt.inbox.approve(result.items[0].id)
        waiter = asyncio.create_task(rt.wait(result.run_id))
        await until(lambda: "has the agent 'agent'" in caplog.text)
        waiter.cancel()

"""The four outcomes of an attempt, for each effect."""

import asyncio
import sys
import threading
import time

import pytest

from surefoot import Budget, Fatal, NotSent, Rejected, Retry, Runtime, ToolContext, ask_person, tool
from surefoot.kernel import doubts
from surefoot.testing import call
from tests.support.agents import QUICK, facts, paying, scripted, until


async def cancelled():
    raise asyncio.CancelledError


def flaky(errors, **options):
    """A tool that raises these in turn and then succeeds, and the contexts of its attempts."""
    seen, errors = [], list(errors)

    @tool(**{"retry": QUICK, **options})
    async def act(ctx: ToolContext) -> str:
        seen.append(ctx)
        if errors:
            raise errors.pop(0)
        return "ok"

    return act, seen


@pytest.mark.parametrize(
    ("effect", "errors", "attempts", "told"),
    [
        ("read", [OSError("reset")], 2, "ok"),
        ("read", [OSError("reset")] * 3, 3, "OSError: reset"),
        ("read", [Rejected("no")], 1, "no"),
        ("idempotent", [OSError("reset")] * 2, 3, "ok"),
        ("idempotent", [Rejected("no")], 1, "no"),
        ("idempotent", [OSError("reset"), Rejected("duplicate")], 3, "ok"),
        ("write", [NotSent("refused")] * 2, 3, "ok"),
        ("write", [NotSent("refused")] * 3, 3, "refused"),
        ("write", [Rejected("over the limit")], 1, "over the limit"),
        ("write", [Rejected("slow down", retry_after=0.01)], 2, "ok"),
        ("write", [Rejected("slow down", retry_after="0")], 2, "ok"),
        ("write", [Rejected(ValueError("no"))], 1, "no"),
    ],
)
async def test_what_is_safe_is_retried_and_the_model_is_told_the_rest(rt, effect, errors, attempts, told):
    act, seen = flaky(errors, effect=effect)
    agent, model = scripted([call("act"), "done"], act)
    assert (await rt.run(agent, "go")).status == "completed"
    assert [ctx.attempt for ctx in seen] == list(range(1, attempts + 1))
    assert len({ctx.idempotency_key for ctx in seen}) == 1
    assert model.told == [told]


@pytest.mark.parametrize(
    ("effect", "errors", "attempts"),
    [
        ("write", [OSError("reset")], 1),
        ("write", [ConnectionRefusedError()], 1),  # it may have been the function's second request
        ("write", [asyncio.CancelledError()], 1),
        ("write", [SystemExit(1)], 1),
        ("idempotent", [OSError("reset")] * 3, 3),
        ("idempotent", [OSError("reset"), Rejected("no"), NotSent("no")], 3),
    ],
)
async def test_an_unknown_write_waits_in_doubt_and_the_model_hears_nothing(rt, effect, errors, attempts):
    act, seen = flaky(errors, effect=effect)
    agent, model = scripted([call("act"), "done"], act)
    result = await rt.run(agent, "go")
    assert (result.status, len(seen), len(model.requests)) == ("waiting", attempts, 1)
    (item,) = await rt.inbox.list()
    assert (item.kind, item.tool, item.run_id) == ("doubt", "act", result.run_id)
    assert seen[0].idempotency_key in item.detail


@pytest.mark.parametrize("error", [StopIteration(), SystemExit(3)])
async def test_a_sync_tool_cannot_take_the_process_down(rt, error):
    def act():
        raise error

    assert (await rt.run(scripted([call("act")], act)[0], "go")).items[0].kind == "doubt"


async def test_keys_differ_between_identical_calls_and_identical_runs(tmp_path):
    act, seen = flaky([])
    for store in "ab":
        async with Runtime(tmp_path / store) as rt:
            await rt.run(scripted([call("act"), call("act"), "done"], act)[0], "go", run_id="same")
    assert len({ctx.idempotency_key for ctx in seen}) == 4


async def test_the_intent_is_durable_before_a_write_starts(rt):
    @tool
    async def act(ctx: ToolContext) -> bool:
        return (await facts(rt, ctx.run_id, "call_started"))[0].key == ctx.idempotency_key

    agent, model = scripted([call("act"), "done"], act)
    await rt.run(agent, "go")
    assert model.told == ["true"]


async def test_an_idempotent_call_is_in_doubt_once_its_key_has_expired(rt, monkeypatch):
    monkeypatch.setattr(doubts, "KEY_SECONDS", 0.01)
    act, seen = flaky([OSError()], effect="idempotent", retry=Retry(backoff=0.05))
    result = await rt.run(scripted([call("act"), "done"], act)[0], "go")
    assert (result.items[0].kind, len(seen)) == ("doubt", 1)


async def test_backoff_doubles_with_jitter(rt):
    act, _ = flaky([OSError()] * 3, effect="read", retry=Retry(attempts=4, backoff=0.02))
    result = await rt.run(scripted([call("act"), "done"], act)[0], "go")
    waits = [e.data.retry_at - e.at for e in await rt.journal(result.run_id) if e.kind == "attempt_failed"]
    assert waits == [pytest.approx(base * 1.125, abs=base / 8 + 0.005) for base in (0.02, 0.04, 0.08)]


@pytest.mark.parametrize(
    ("decision", "attempts", "told"),
    [
        ({"happened": True, "result": "receipt 7"}, 1, "receipt 7"),
        ({"happened": True}, 1, "A person confirmed that this call took effect. Its result is not known."),
        ({"happened": False}, 2, "ok"),
    ],
)
async def test_a_person_settles_a_doubt(rt, decision, attempts, told):
    act, seen = flaky([OSError()])
    agent, model = scripted([call("act"), "done"], act)
    result = await rt.run(agent, "go")
    await rt.inbox.resolve(result.items[0].id, **decision)
    assert (await rt.wait(result.run_id)).output == "done"
    assert (len(seen), model.told) == (attempts, [told])


async def test_a_hook_that_finds_the_write_is_believed_at_once(rt):
    act, seen = flaky([OSError()], settle=3600)
    act.reconcile(lambda ctx: f"found {ctx.idempotency_key}")
    agent, model = scripted([call("act"), "done"], act)
    await rt.run(agent, "go")
    assert (len(seen), model.told) == (1, [f"found {seen[0].idempotency_key}"])


async def test_a_hook_that_finds_nothing_is_believed_only_after_deadline_and_settling(rt):
    act, seen = flaky([OSError()], timeout=0.2, settle=0.2)
    asked = []
    act.reconcile(lambda: asked.append(time.time()))
    assert (await rt.run(scripted([call("act"), "done"], act)[0], "go")).status == "completed"
    assert len(seen) == 2
    assert asked[0] < seen[0].deadline + 0.2 <= asked[-1]
    assert seen[0].idempotency_key == seen[1].idempotency_key


async def test_a_write_that_lands_while_settling_is_not_sent_again(rt):
    act, seen = flaky([OSError()], timeout=0.1, settle=0.5)
    act.reconcile(lambda: "landed" if time.time() > seen[0].deadline + 0.2 else None)
    agent, model = scripted([call("act"), "done"], act)
    await rt.run(agent, "go")
    assert (len(seen), model.told) == (1, ["landed"])


async def test_a_write_that_provably_never_lands_is_given_up(rt):
    act, seen = flaky([OSError("down")] * 9, timeout=0.1, settle=0)
    act.reconcile(lambda: None)
    agent, model = scripted([call("act"), "done"], act)
    await rt.run(agent, "go")
    assert len(seen) == 3
    assert "did not take effect" in model.told[0]


@pytest.mark.parametrize(
    ("hook", "detail"),
    [(lambda: 1 / 0, "ZeroDivision"), (lambda: False, "False"), (list, "[]"), (cancelled, "CancelledError")],
)
async def test_a_hook_with_no_answer_leaves_it_to_a_person(rt, hook, detail):
    act, seen = flaky([OSError()], timeout=0.1, settle=0)
    act.reconcile(hook)
    result = await rt.run(scripted([call("act"), "done"], act)[0], "go")
    assert len(seen) == 1
    assert detail in result.items[0].detail


def blocking(ledger, gate, error=None):
    @tool(timeout=0.1, settle=0)
    def act() -> str:
        gate.wait(20)
        if error:
            raise error
        ledger.append(1)
        return "late"

    return act


@pytest.mark.parametrize(("error", "told"), [(None, "late"), (Rejected("no"), "no")])
async def test_a_late_result_settles_the_doubt(rt, error, told):
    ledger, gate = [], threading.Event()
    agent, model = scripted([call("act"), "done"], blocking(ledger, gate, error))
    result = await rt.run(agent, "go")
    assert result.items[0].kind == "doubt"
    gate.set()
    await until(lambda: len(model.requests) == 2)
    assert (await rt.wait(result.run_id)).status == "completed"
    assert (model.told, await rt.inbox.list()) == ([told], [])


async def test_a_hook_is_not_believed_while_the_attempt_still_runs(rt):
    ledger, gate, asked = [], threading.Event(), []
    act = blocking(ledger, gate)
    act.reconcile(lambda: asked.append(1))
    agent, model = scripted([call("act"), "done"], act)
    run_id = await rt.start(agent, "go")
    await until(lambda: len(asked) >= 3)
    gate.set()
    await rt.wait(run_id)
    assert (ledger, model.told, len(await facts(rt, run_id, "call_started"))) == ([1], ["late"], 1)


async def test_a_late_result_outlives_its_runtime(path):
    ledger, gate = [], threading.Event()
    agent, model = scripted([call("act"), "done"], blocking(ledger, gate))
    async with Runtime(path) as rt:
        await rt.run(agent, "go")
    gate.set()
    async with Runtime(path, [agent]):
        await until(lambda: len(model.requests) == 2)
    assert (ledger, model.told) == ([1], ["late"])


async def test_a_late_result_after_a_resend_is_on_record(rt):
    ledger, gates = [], [threading.Event(), threading.Event()]
    first = gates[0]
    gates[1].set()

    @tool(timeout=0.2)
    def act() -> str:
        gates.pop(0).wait(20)
        ledger.append(1)
        return "paid"

    result = await rt.run(scripted([call("act"), "done"], act)[0], "go")
    assert "had not ended" in result.items[0].detail
    await rt.inbox.resolve(result.items[0].id, happened=False)
    await rt.wait(result.run_id)
    first.set()
    assert (await until(lambda: facts(rt, result.run_id, "late_result")))[0].preview == '"paid"'


async def test_an_async_tool_that_ignores_its_timeout_neither_holds_the_run_nor_is_lost(rt):
    gate = asyncio.Event()

    @tool(timeout=0.1)
    async def act() -> str:
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            await gate.wait()
        return "late"

    agent, model = scripted([call("act"), "done"], act)
    assert (await rt.run(agent, "go")).status == "waiting"
    gate.set()
    await until(lambda: model.told == ["late"])


async def test_a_read_that_times_out_is_retried_and_then_told(rt):
    @tool(effect="read", timeout=0.02, retry=QUICK)
    async def slow():
        await asyncio.sleep(20)

    agent, model = scripted([call("slow"), "done"], slow)
    result = await rt.run(agent, "go")
    assert model.told == ["slow gave no result within 0.02 s."]
    assert len(await facts(rt, result.run_id, "attempt_failed")) == 2


async def test_a_write_is_not_sent_once_its_deadline_has_passed(rt, monkeypatch):
    from surefoot.core import faults

    ledger, stalls = [], [0.3]
    stall = lambda point: point == "call.intent_committed" and stalls and time.sleep(stalls.pop())  # noqa: E731
    monkeypatch.setattr(faults, "observers", [stall])
    agent, _ = scripted([call("pay", order="1"), "done"], paying(ledger, timeout=0.2, retry=QUICK))
    result = await rt.run(agent, "go")
    assert [fact.outcome for fact in await facts(rt, result.run_id, "attempt_failed")] == ["not_sent"]
    assert ledger == ["1"]


async def test_a_fatal_error_keeps_everything_and_the_run_resumes_from_that_call(rt):
    ledger = []
    act, seen = flaky([Fatal("the token has expired", hint="Renew it.")])
    agent, model = scripted([call("pay", order="1"), call("act"), "done"], paying(ledger), act)
    result = await rt.run(agent, "go")
    assert (result.status, result.error.code) == ("failed", "fatal")
    assert str(result.error) == "the token has expired\nFix: Renew it."
    assert (await rt.resume(result.run_id)).output == "done"
    assert (ledger, len(seen), len(model.requests)) == (["1"], 2, 3)


async def test_a_failure_lets_a_write_under_way_finish(rt):
    act, _ = flaky([Fatal("broken")], effect="read")
    started = asyncio.Event()

    @tool
    async def slow() -> str:
        started.set()
        await asyncio.sleep(0.1)
        return "paid"

    result = await rt.run(scripted([[call("slow"), call("act")]], slow, act)[0], "go")
    assert (result.status, result.items) == ("failed", ())
    assert (await rt.state(result.run_id)).calls["m1.1"].result == "paid"


async def test_a_retried_task_does_not_repeat_an_earlier_write_even_if_reworded(rt):
    ledger, outages = [], [RuntimeError("outage")]

    def model(request):
        if request.turn == 0:
            return call("pay", order=f"wording {len(outages)}")
        return outages.pop() if outages else "done"

    agent, _ = scripted(model, paying(ledger))
    assert (await rt.run(agent, "go", run_id="task")).status == "failed"
    assert (await rt.run(agent, "go", run_id="task")).status == "failed"
    assert (await rt.resume("task")).status == "completed"
    assert ledger == ["wording 1"]


async def test_write_ask_and_loop_three_times_is_three_writes(path):
    ledger = []
    steps = [step for n in "123" for step in (call("pay", order=n), call("ask_person", question="More?"))]
    agent, model = scripted([*steps, "done"], paying(ledger), ask_person)
    for _ in range(4):
        async with Runtime(path) as rt:
            for item in (await rt.run(agent, "go", run_id="r")).items:
                assert (item.kind, item.detail) == ("question", "More?")
                await rt.inbox.answer(item.id, "yes")
    assert ledger == ["1", "2", "3"]
    assert model.told[1::2] == ["yes"] * 3


async def test_reads_of_one_reply_overlap_and_writes_keep_their_order(rt):
    log, barrier = [], asyncio.Barrier(3)

    @tool(effect="read")
    async def look(n: int) -> int:
        await barrier.wait()
        await asyncio.sleep(0.03 / n)
        return n

    @tool
    async def write(n: int) -> int:
        log.append(f"start {n}")
        await asyncio.sleep(0.01)
        log.append(f"end {n}")
        return n

    reply = [call("write", n=8), *(call("look", n=n) for n in (1, 2, 3)), call("write", n=9)]
    agent, model = scripted([reply, "done"], look, write)
    await rt.run(agent, "go")
    assert log == ["start 8", "end 8", "start 9", "end 9"]
    assert model.told == ["8", "1", "2", "3", "9"]


async def test_many_blocking_tools_do_not_queue_behind_each_other(rt):
    barrier = threading.Barrier(80, timeout=20)
    meet = tool(lambda: barrier.wait(), name="meet", effect="read", retry=Retry(attempts=1))
    agent, model = scripted([[call("meet")] * 80, "done"], meet)
    await rt.run(agent, "go")
    assert sorted(map(int, model.told)) == list(range(80))


async def test_exit_in_a_read_is_only_an_error(rt):
    agent, model = scripted(
        [call("leave"), "done"], tool(lambda: sys.exit(2), name="leave", effect="read", retry=QUICK)
    )
    await rt.run(agent, "go")
    assert "SystemExit" in model.told[0]


async def test_a_late_result_ends_its_call_even_while_another_attempt_is_under_way(rt):
    first, second = threading.Event(), threading.Event()

    @tool(effect="idempotent", timeout=1, retry=QUICK)
    def act(ctx: ToolContext) -> str:
        if ctx.attempt == 1:
            first.wait(20)
            return "paid"
        first.set()
        second.wait(20)
        raise Rejected("already in progress")

    agent, model = scripted([call("act"), "done"], act)
    result = await rt.run(agent, "go")
    second.set()
    assert (result.status, model.told) == ("completed", ["paid"])


@pytest.mark.parametrize(("finding", "attempts", "told"), [("found", 1, "found"), (None, 2, "ok")])
async def test_resuming_asks_the_hook_about_a_write_that_the_stop_cut_short(rt, finding, attempts, told):
    seen = []

    @tool(timeout=1, settle=0)
    async def act() -> str:
        seen.append(1)
        return await asyncio.sleep(20 if len(seen) == 1 else 0, "ok")

    act.reconcile(lambda: finding)
    agent, model = scripted([call("act"), "done"], act, budget=Budget(seconds=0.3))
    result = await rt.run(agent, "go")
    assert (result.status, len(result.items)) == ("timed_out", 1)
    assert (await rt.resume(result.run_id, budget=Budget(seconds=60))).status == "completed"
    assert (len(seen), model.told, await rt.inbox.list()) == (attempts, [told], [])


async def test_a_hook_can_say_true_for_a_tool_that_returns_nothing(rt):
    @tool
    def act() -> None:
        raise OSError

    act.reconcile(lambda: True)
    agent, model = scripted([call("act"), "done"], act)
    await rt.run(agent, "go")
    assert model.told == ["null"]

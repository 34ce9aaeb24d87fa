import asyncio
import time

import pytest

from surefoot import Budget, Conflict, NotFound, Runtime
from surefoot.testing import call
from surefoot.tools import sleep, wait_for
from tests.support.agents import facts, one_call, paying, scripted, until


async def test_a_sleep_holds_no_task_outlives_its_runtime_and_holds_back_the_write_after_it(path):
    ledger = []
    agent, _ = scripted([[call("sleep", seconds=1), call("pay", order="7")], "done"], sleep, paying(ledger))
    async with Runtime(path) as rt:
        began = time.time()
        run_id = await rt.start(agent, "go", budget=Budget(seconds=0.8))
        (waiting,) = await until(lambda: facts(rt, run_id, "run_waiting"))
        await until(lambda: len(asyncio.all_tasks()) == 1)
        assert (ledger, waiting.until) == ([], pytest.approx(began + 1, abs=0.5))
    async with Runtime(path, [agent]) as rt:
        assert (await rt.wait(run_id)).status == "completed"
    assert (ledger, time.time() >= began + 1) == (["7"], True)


async def test_a_run_alone_sleeps_too():
    assert (await scripted([call("sleep", seconds=0.1), "done"], sleep)[0].run("go")).output == "done"


async def test_a_long_sleep_can_be_cancelled_and_gives_later_messages_a_holding_reply(rt):
    agent, _ = scripted(lambda r: call("sleep", seconds=3600) if len(r.messages) == 1 else "hello", sleep)
    run_id = await rt.start(agent, "go", session="s")
    later = await rt.run(agent, "hi", session="s")
    assert (later.status, later.behind) == ("waiting", run_id)
    await rt.cancel(run_id)
    assert [(await rt.wait(each)).status for each in (run_id, later.run_id)] == ["cancelled", "completed"]


async def test_signals_are_kept_in_order_and_an_id_counts_once(rt):
    steps = [call("wait_for_shipped"), call("wait_for_paid"), call("wait_for_paid"), "done"]
    agent, model = scripted(steps, wait_for("paid"), wait_for("shipped"))
    result = await rt.run(agent, "go")
    assert (result.status, result.items) == ("waiting", ())
    for name, data, id in [("paid", 1, "a"), ("paid", 1, "a"), ("paid", 2, "b"), ("shipped", "顺丰", "")]:
        await rt.signal(result.run_id, name, data, id=id)
    assert ((await rt.wait(result.run_id)).status, model.told) == ("completed", ["顺丰", "1", "2"])
    with pytest.raises(Conflict, match="takes no signal"):
        await rt.signal(result.run_id, "paid")
    with pytest.raises(NotFound):
        await rt.signal("nothing", "paid")


async def test_a_signal_that_does_not_come_times_out(rt):
    run_id = (await one_call(rt, wait_for("paid", timeout=0.1))).result.run_id
    (ended,) = await until(lambda: facts(rt, run_id, "call_ended"))
    assert ended.error.code == "timeout"


async def test_a_model_cannot_call_the_kernels_own_wait(rt):
    agent, model = scripted([call("surefoot:wait", kind="question"), "done"])
    assert ((await rt.run(agent, "go")).status, "no tool named" in model.told[0]) == ("completed", True)

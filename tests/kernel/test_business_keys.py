import asyncio
import json

import pytest

from surefoot import ConfigError, NotSent, Rejected, Tool, tool
from surefoot.testing import call
from surefoot.tools import Fallback, Throttle
from tests.support.agents import QUICK, facts, one_call, paying, scripted, until
from tests.support.processes import program


def refunding(ledger, errors=(), **options):
    errors = list(errors)

    async def refund(order: str | float, amount: int = 5) -> str:
        await asyncio.sleep(0.01)
        if errors:
            raise errors.pop(0)
        ledger.append(order)
        return f"receipt {len(ledger)}"

    return tool(refund, **{"key": "order", "retry": QUICK, **options})


@pytest.mark.parametrize("key", ["order", ["order"], lambda order: f"refund-{order}"])
async def test_runs_that_race_write_a_key_once_and_share_its_result(rt, key):
    ledger = []
    refund = refunding(ledger, [NotSent("down")], key=key)
    made = await asyncio.gather(*(one_call(rt, refund, {"order": "7"}) for _ in range(12)))
    assert (ledger, {each.call.result for each in made}) == (["7"], {"receipt 1"})
    assert sum(json.loads(each.told)["already_done"] for each in made if each.call.source == "key") == 11


async def test_a_reworded_repeat_is_refused_and_another_user_learns_nothing_of_the_first(rt):
    ledger = []
    refund = refunding(ledger)
    await one_call(rt, refund, {"order": "7", "amount": 55}, user="ann")
    for order, user in [("7", "ann"), (7, "ann"), (7.0, "bob"), (" 7", "bob")]:
        made = await one_call(rt, refund, {"order": order, "amount": 6}, user=user)
        assert (made.call.error.code, "55" in made.told, "receipt" in made.told) == (
            "already_done",
            user == "ann",
            False,
        )
    await one_call(rt, refund, {"order": "7"}, tenant="other")
    await one_call(rt, refund, {"order": "8"})
    assert ledger == ["7", "7", "8"]


async def test_a_write_that_did_not_happen_frees_its_key(rt):
    ledger = []
    refund = refunding(ledger, [Rejected("no"), *[NotSent("down")] * 3])
    assert [(await one_call(rt, refund, {"order": "7"})).call.status for _ in range(3)] == [
        "rejected",
        "failed",
        "done",
    ]


@pytest.mark.parametrize("happened", [True, False])
async def test_a_doubt_holds_its_key_until_it_is_settled_even_after_a_cancel(rt, happened):
    ledger = []
    refund = refunding(ledger, [TimeoutError()])
    (item,) = (await one_call(rt, refund, {"order": "7"})).result.items
    await rt.cancel(item.run_id)
    await rt.wait(item.run_id)
    assert (await one_call(rt, refund, {"order": "7"})).call.error.code == "key_in_use"
    await rt.inbox.resolve(item.id, happened=happened)
    await rt.wait(item.run_id)
    await one_call(rt, refund, {"order": "7"})
    assert ledger == ([] if happened else ["7"])


async def test_a_run_cancelled_before_it_sent_frees_its_key(rt):
    ledger = []
    refund = refunding(ledger, throttle=Throttle(calls=1, per=60))
    await one_call(rt, refund, {"order": "6"})
    run_id = await rt.start(scripted([call("refund", order="7")], refund)[0], "go")
    await until(lambda: facts(rt, run_id, "keys_claimed"))
    await rt.cancel(run_id)
    await rt.wait(run_id)
    await one_call(rt, refund.replace(throttle=None), {"order": "7"})
    assert ledger == ["6", "7"]


async def test_a_stand_ins_write_counts_for_the_key(rt):
    ledger = []
    refund = refunding(ledger, [NotSent("down")] * 3, fallback=Fallback(tool=paying(ledger)))
    made = [await one_call(rt, refund, {"order": "7"}) for _ in range(2)]
    assert (ledger, made[1].call.error.code) == (["7"], "already_done")


async def test_a_fixed_stand_in_does_not(rt):
    ledger = []
    refund = refunding(ledger, [NotSent("down")] * 3, fallback=Fallback(value="later"))
    assert [(await one_call(rt, refund, {"order": "7"})).call.result for _ in range(2)] == [
        "later",
        "receipt 1",
    ]


async def test_a_call_without_its_key_is_not_run(rt):
    made = await one_call(rt, Tool("pay", run=dict, key="body.order"), {"body": {}})
    assert (made.call.status, "body.order" in made.told) == ("refused", True)


@pytest.mark.parametrize(
    "options", [{"key": "ordr"}, {"key": lambda ordr: 1}, {"key": []}, {"effect": "read"}]
)
def test_a_key_that_cannot_work_is_refused_at_once(options):
    with pytest.raises(ConfigError, match="key"):
        refunding([], **options)


WORKER = """
import sys
from surefoot import Agent, tool
from surefoot.testing import ScriptedModel, call, kill_at

@tool(key="order")
def pay(order: int) -> str:
    with open(sys.argv[1], "a") as ledger:
        ledger.write(f"{order}\\n")
    return "paid"

if sys.argv[2:]:
    kill_at(sys.argv[2])
model = ScriptedModel([*(call("pay", order=n) for n in range(20)), "done"])
Agent("a", model=model, tools=[pay]).run_sync("go")
"""


async def work(*arguments):
    async with program(WORKER, *arguments) as process:
        return await process.wait()


async def test_processes_that_race_write_each_key_once(tmp_path):
    assert await asyncio.gather(*(work(tmp_path / "ledger") for _ in range(4))) == [0] * 4
    assert (tmp_path / "ledger").read_text().split() == [str(n) for n in range(20)]


async def test_a_key_whose_writer_was_killed_is_not_written_again(rt, tmp_path):
    assert await work(tmp_path / "ledger", "call.returned") == -9
    ledger = []
    made = await one_call(rt, paying(ledger, key="order", timeout=0.05), {"order": "0"})
    assert (made.call.error.code, ledger) == ("key_in_use", [])


async def test_nor_does_a_read_that_stands_in(rt):
    ledger = []
    refund = refunding(ledger, [NotSent("down")] * 3, fallback=Fallback(tool=paying([], effect="read")))
    assert [(await one_call(rt, refund, {"order": "7"})).call.result for _ in range(2)] == [
        "paid 7",
        "receipt 1",
    ]


async def test_a_renamed_copy_has_keys_of_its_own_and_each_part_of_a_key_is_normalised(rt):
    ledger = []
    refund = refunding(ledger, key=lambda order: (order, 1))
    for copy, order in ((refund, "7"), (refund, 7), (refund.replace(name="us"), "7")):
        await one_call(rt, copy, {"order": order})
    assert ledger == ["7", "7"]


def test_a_nested_field_is_checked_too():
    schema = {"properties": {"body": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"properties": {"order_id": {}}}}}
    assert Tool("pay", "", schema, dict, key="body.order_id")
    with pytest.raises(ConfigError, match="Did you mean 'order_id'"):
        Tool("pay", "", schema, dict, key="body.orderid")

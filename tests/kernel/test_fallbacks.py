import json

import pytest

from surefoot import ConfigError, NotSent, Rejected, Retry, Runtime, Tool, tool
from surefoot.tools import Fallback
from tests.support.agents import QUICK, facts, one_call, paying


def failing(error, fallback, **options):
    async def pay(order: str) -> str:
        raise error

    return tool(pay, **{"name": "first", "retry": QUICK, "fallback": fallback, **options})


async def test_another_tool_stands_in_and_the_model_and_journal_are_told(rt):
    ledger = []
    made = await one_call(rt, failing(NotSent("down"), Fallback(tool=paying(ledger))), {"order": "7"})
    told = json.loads(made.told)
    assert (told["fallback_used"], told["cause"], told["result"], ledger) == (True, "down", "paid 7", ["7"])
    (used,) = await facts(rt, made.result.run_id, "fallback_used")
    assert (used.stand_in, used.cause.code) == ("tool", "not_sent")
    assert len({intent.key for intent in await facts(rt, made.result.run_id, "call_started")}) == 2


@pytest.mark.parametrize("effect", ["write", "idempotent"])
async def test_a_call_that_may_have_happened_never_falls_back(rt, effect):
    ledger = []
    first = failing(TimeoutError(), Fallback(tool=paying(ledger), value="no"), effect=effect)
    assert ((await one_call(rt, first, {"order": "7"})).result.status, ledger) == ("waiting", [])


async def test_nor_does_one_that_was_doubted_and_cleared(rt):
    ledger, errors = [], [TimeoutError(), NotSent("down"), NotSent("down")]

    @tool(
        retry=QUICK,
        timeout=0.2,
        settle=0,
        fallback=Fallback(tool=paying(ledger)),
        reconcile=lambda order: None,
    )
    async def first(order: str) -> str:
        raise errors.pop(0)

    assert ((await one_call(rt, first, {"order": "7"})).call.status, ledger) == ("failed", [])


async def test_a_refusal_is_not_gone_round(rt):
    ledger = []
    made = await one_call(
        rt, failing(Rejected("over the limit"), Fallback(tool=paying(ledger))), {"order": "7"}
    )
    assert (made.told, ledger) == ("over the limit", [])


async def test_a_stand_in_needs_its_own_approval_even_after_a_restart(path):
    ledger = []
    first = failing(NotSent("down"), Fallback(tool=paying(ledger, approval=True)), approval=True)
    asked = []
    for _ in range(3):
        async with Runtime(path) as rt:
            items = (await one_call(rt, first, {"order": "7"}, name="a", run_id="r")).result.items
        asked += [(item.tool, list(ledger)) for item in items]
        async with Runtime(path) as rt:
            for item in items:
                await rt.inbox.approve(item.id)
    assert (asked, ledger) == ([("first", []), ("pay", [])], ["7"])


async def test_a_stand_in_that_the_caller_may_not_use_is_passed_over(rt):
    ledger = []
    fallback = Fallback(tool=paying(ledger, permission="admin"), value="queued")
    made = await one_call(rt, failing(NotSent("down"), fallback), {"order": "7"})
    assert (made.call.result, "not permitted" in made.told, ledger) == ("queued", True, [])


async def test_a_stand_ins_doubt_is_settled_by_its_own_hook(rt):
    second = failing(TimeoutError(), None, name="second", reconcile=lambda order: "found")
    made = await one_call(rt, failing(NotSent("down"), Fallback(tool=second, value="no")), {"order": "7"})
    assert made.call.result == "found"


async def test_when_all_fail_the_model_hears_every_cause(rt):
    second = failing(OSError("b"), Fallback(value="not followed"), name="second", effect="read")
    made = await one_call(rt, failing(OSError("a"), Fallback(tool=second), effect="read"), {"order": "7"})
    assert (made.call.status, made.told) == (
        "failed",
        "OSError: a Its fallback second failed too: OSError: b",
    )


async def test_a_read_that_breaks_its_contract_falls_back(rt):
    get = Tool(
        "get",
        run=lambda: "seven",
        effect="read",
        output_schema={"type": "integer"},
        fallback=Fallback(value=0),
    )
    made = await one_call(rt, get)
    assert (made.call.result, "seven" in made.told) == (0, False)


@pytest.mark.parametrize("size", [1, 40_000])
async def test_the_last_good_result_outlives_a_restart_and_is_only_for_its_caller_and_arguments(path, size):
    answers = ["old", "x" * size]

    @tool(effect="read", retry=Retry(attempts=1), breaker=None, fallback=Fallback(last_good=True))
    async def get(order: str) -> str:
        return answers.pop(0)

    async def ask(order, **caller):
        async with Runtime(path) as rt:
            return (await one_call(rt, get, {"order": order}, name="a", **caller)).call

    await ask("7", user="ann")
    good, again = await ask("7", user="ann"), await ask("7", user="ann")
    assert (again.result, again.blob, again.fallback_used.stand_in) == (good.result, good.blob, "last_good")
    others = [{"user": "bob"}, {}, {"user": "ann", "tenant": "t"}, {"user": "ann", "roles": ["admin"]}]
    assert {(await ask("7", **caller)).status for caller in others} == {"failed"}
    assert (await ask("8", user="ann")).status == "failed"
    answers.append("a's cart")
    assert [(await ask("9", session=session)).status for session in "ab"] == ["done", "failed"]
    get = get.replace(fallback=Fallback(last_good=0.001))
    assert (await ask("7", user="ann")).status == "failed"


@pytest.mark.parametrize(
    ("fallback", "effect", "words"),
    [
        (Fallback(last_good=True), "write", "Only a read"),
        (Fallback(tool=paying([])), "read", "a tool that writes"),
        (Fallback(value=5), "read", "output contract"),
        ("other", "read", "Fallback"),
    ],
)
def test_an_unsafe_fallback_is_refused_at_once(fallback, effect, words):
    with pytest.raises(ConfigError, match=words):
        failing(None, fallback, effect=effect)

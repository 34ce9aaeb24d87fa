import asyncio
import json

import pytest

from surefoot import (
    AlreadyDecided,
    Approval,
    ConfigError,
    Conflict,
    InvalidValue,
    NotFound,
    ReAct,
    Runtime,
    tool,
)
from surefoot.testing import call
from surefoot.tools import ask_person, escalate, question
from tests.support.agents import facts, kinds, one_call, paying, scripted, until

RULES = [
    Approval("amount > 1000", by="approver"),
    Approval(lambda amount: amount > 100, by="user", reason="Sure?"),
]


def refunding(ledger, approval=RULES):
    @tool(approval=approval)
    async def refund(amount: int = 500, note: str = "") -> str:
        ledger.append(amount)
        return "paid"

    return refund


@pytest.mark.parametrize(
    ("arguments", "deciders"), [({"amount": 5}, []), ({}, ["user"]), ({"amount": 5000}, ["approver"])]
)
async def test_the_first_rule_that_holds_says_who_decides(rt, arguments, deciders):
    assert [item.decider for item in (await one_call(rt, refunding([]), arguments)).result.items] == deciders


@pytest.mark.parametrize("when", [lambda amount: amount / 0, "note > 1", "amount"])
async def test_a_rule_that_breaks_asks_for_approval(rt, when):
    (item,) = (await one_call(rt, refunding([], Approval(when)), {"amount": 5})).result.items
    assert "could not be worked out" in item.detail


@pytest.mark.parametrize(
    "approval",
    [lambda: Approval("amont > 1"), lambda: lambda amont: 1, lambda: Approval("a >"), lambda: "yes"],
)
def test_a_rule_that_cannot_work_is_refused_at_once(approval):
    with pytest.raises(ConfigError):
        refunding([], approval())


@pytest.mark.parametrize(
    ("amount", "wrong", "right"), [(5000, ["ann", "Ann ", " ", None], "lead"), (500, ["lead", None], "ann")]
)
async def test_only_the_named_decider_approves(rt, amount, wrong, right):
    ledger = []
    (item,) = (await one_call(rt, refunding(ledger), {"amount": amount}, user="ann")).result.items
    for by in wrong:
        with pytest.raises(Conflict, match="Only"):
            await rt.inbox.approve(item.id, by=by)
    await rt.inbox.approve(item.id, by=right)
    await rt.wait(item.run_id)
    assert (ledger, [closed.by for closed in await facts(rt, item.run_id, "item_closed")]) == (
        [amount],
        [right],
    )


async def test_edited_arguments_are_checked_sent_and_told_to_the_model(rt):
    ledger = []
    made = await one_call(rt, refunding(ledger), {"amount": 5000})
    (item,) = made.result.items
    with pytest.raises(InvalidValue, match="amount: expected integer"):
        await rt.inbox.approve(item.id, arguments={"amount": "lots"}, by="lead")
    await rt.inbox.approve(item.id, arguments={"amount": 2000}, by="lead")
    await rt.wait(item.run_id)
    assert (ledger, json.loads(made.model.told[0])["arguments"]) == ([2000], {"amount": 2000})


async def test_a_user_cannot_edit_their_way_past_an_approver(rt):
    ledger = []
    (item,) = (await one_call(rt, refunding(ledger), {"amount": 500}, user="ann")).result.items
    await rt.inbox.approve(item.id, arguments={"amount": 5000}, by="ann")
    (second,) = (await rt.wait(item.run_id)).items
    assert (second.decider, second.arguments, ledger) == ("approver", {"amount": 5000}, [])


async def test_a_bad_edit_from_a_process_without_the_tool_sends_nothing(path):
    ledger = []
    agent, _ = scripted([call("refund"), "done"], refunding(ledger, True))
    async with Runtime(path) as rt:
        (item,) = (await rt.run(agent, "go")).items
    async with Runtime(path) as rt:
        await rt.inbox.approve(item.id, arguments={"amount": "lots"})
    async with Runtime(path, [agent]) as rt:
        (again,) = (await rt.wait(item.run_id)).items
    assert ("do not fit" in again.detail, again.arguments, ledger) == (True, {}, [])


async def test_an_item_expires_with_no_worker_and_is_never_approved(path):
    ledger = []
    agent, model = scripted([call("pay", order="7"), "done"], paying(ledger, approval=Approval(expires=0.5)))
    async with Runtime(path) as rt:
        (item,) = (await rt.run(agent, "go")).items
    await asyncio.sleep(0.5)
    async with Runtime(path) as rt:
        before = await kinds(rt, item.run_id)
        with pytest.raises(AlreadyDecided, match="expired"):
            await rt.inbox.approve(item.id)
        assert (await rt.inbox.list(), await kinds(rt, item.run_id)) == ([], before)
    async with Runtime(path, [agent]) as rt:
        assert (await rt.wait(item.run_id)).status == "completed"
        assert (await rt.inbox.get(item.id)).verdict == "expired"
    assert (ledger, "in time" in model.told[0]) == ([], True)


async def test_an_item_expires_while_its_run_is_at_work(rt):
    @tool(effect="read")
    async def slow() -> None:
        await until(lambda: facts(rt, "r", "item_closed"))

    agent, _ = scripted(
        [[call("ask_person", question="?"), call("slow")], "done"], question(expires=0.05), slow
    )
    assert (await rt.run(agent, "go", run_id="r")).status == "completed"


@pytest.mark.parametrize(
    ("asking", "arguments", "bad", "good"),
    [
        (ask_person, {"choices": ["甲", "乙"]}, "丙", "乙"),
        (question(schema={"type": "integer", "minimum": 1}), {}, 0, 3),
    ],
)
async def test_an_answer_must_fit_its_schema(rt, asking, arguments, bad, good):
    (item,) = (await one_call(rt, asking, {"question": "Which?", **arguments})).result.items
    with pytest.raises(InvalidValue, match="does not fit"):
        await rt.inbox.answer(item.id, bad)
    await rt.inbox.answer(item.id, good)
    await rt.wait(item.run_id)
    assert (await rt.state(item.run_id)).calls["m1.1"].result == good


async def test_a_childs_escalation_is_in_the_one_inbox(rt):
    child, model = scripted([call("escalate", summary="Angry customer"), "ok"], escalate, name="child")
    result = await rt.run(scripted([call("child", input="go"), "done"], child)[0], "go")
    assert [(item.kind, item.detail) for item in result.items] == [("escalation", "Angry customer")]
    await rt.inbox.answer(result.items[0].id, "Give a voucher")
    assert ((await rt.wait(result.run_id)).output, model.told) == ("done", ["Give a voucher"])


async def test_a_breakpoint_keeps_the_context_and_resumes_by_name_with_data(path):
    ledger = []
    steps = [call("pay", order="1"), call("pay", order="2"), "done"]
    agent, model = scripted(steps, paying(ledger), strategy=ReAct(breakpoints={"review": "pay"}))
    async with Runtime(path) as rt:
        (item,) = (await rt.run(agent, "go", run_id="r")).items
    assert (item.kind, item.name, ledger) == ("breakpoint", "review", ["1"])
    async with Runtime(path, [agent]) as rt:
        with pytest.raises(NotFound, match="Did you mean 'review'"):
            await rt.resume("r", breakpoint="reveiw")
        assert (await rt.resume("r", breakpoint="review", data={"ok": "是"})).status == "waiting"
        assert (await rt.resume("r", breakpoint="review")).output == "done"
    texts = [message.text for message in model.requests[-1].messages if message.text]
    assert texts == ["go", "paid 1", '[Given at the breakpoint review] {"ok":"是"}', "paid 2"]


async def test_a_waiting_session_holds_each_message_and_then_has_the_outcome(rt):
    def model(request):
        last = request.messages[-1]
        return call("pay", order="7") if last.text == "请退款" else f"re: {last.text}"

    agent, _ = scripted(model, paying([], approval=True))
    first, second = [await rt.run(agent, text, session="s") for text in ("请退款", "Any news?")]
    assert ("等待" in first.reply, "on hold" in second.reply, second.behind) == (True, True, first.run_id)
    await rt.inbox.approve(first.items[0].id)
    await rt.wait(second.run_id)
    assert [(said.input, said.result.reply) for said in await rt.session("s")] == [
        ("请退款", "re: paid 7"),
        ("Any news?", "re: Any news?"),
    ]


@pytest.mark.parametrize(("data", "paid"), [(None, ["7"]), ("not that one", [])])
async def test_no_call_of_the_same_reply_runs_past_a_breakpoint(rt, data, paid):
    ledger = []
    tools = [paying([], name="look", effect="read"), paying(ledger)]
    steps = [[call("look", order="7"), call("pay", order="7")], "done"]
    agent, _ = scripted(steps, *tools, strategy=ReAct(breakpoints={"review": "look"}))
    assert ((await rt.run(agent, "go", run_id="r")).status, ledger) == ("waiting", [])
    assert ((await rt.resume("r", breakpoint="review", data=data)).output, ledger) == ("done", paid)

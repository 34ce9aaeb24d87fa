"""Only complete, valid calls run."""

import re
from decimal import Decimal

import pytest
from pydantic import BaseModel

from surefoot import Agent, Tool, tool
from surefoot.core.messages import Message, ToolCall
from surefoot.models import ModelReply
from surefoot.testing import call
from tests.support.agents import facts, paying, scripted
from tests.support.provider import Provider, Say


class Address(BaseModel):
    city: str


def shipping(seen):
    async def ship(note: str = "", count: int = 1, to: Address | None = None, tags: tuple[str, ...] = ()):
        seen.append((note, count, to, tags))

    return ship


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (call("ship", count="two"), 'count: expected integer, received "two"'),
        (call("ship", count=True), "count: expected integer, received true"),
        (call("ship", colour="红"), 'colour: expected no such field, received "红"'),
        (call("ship", to={}), "to.city: expected a value (it is required), received nothing"),
        (call("ship", to=3), "to: expected object or null, received 3"),
        (call("ship", tags=["a", 1]), "tags.1: expected string, received 1"),
        (call("shop"), 'no tool named "shop". Tools: ship'),
        (ToolCall("ship", '{"note": "hal'), "not usable JSON"),
        (ToolCall("ship", '{"count": NaN}'), "not usable JSON"),
        (ToolCall("ship", '{"note": "\\ud800"}'), "not usable JSON"),
        (ToolCall("ship", '{"count": 1e999}'), "not usable JSON"),
        (ToolCall("ship", ""), "expected object"),
        (ToolCall("ship", "[1]"), "expected object"),
        (ToolCall("ship", '{"to": ' + "[" * 200 + "]" * 200 + "}"), "128 levels"),
        (ToolCall("ship", "[" * 100_000), "not usable JSON"),
        (ModelReply(Message("assistant", calls=(ToolCall("ship", "{}"),)), truncated=True), "token limit"),
    ],
)
async def test_a_bad_call_never_reaches_its_tool_and_the_model_can_try_again(rt, step, told):
    seen = []
    agent, model = scripted([step, call("ship", count=2), "done"], shipping(seen))
    assert (await rt.run(agent, "go")).status == "completed"
    assert seen == [("", 2, None, ())]
    assert told in model.told[0]


async def test_json_text_is_decoded_only_where_the_schema_wants_no_text(rt):
    seen = []
    step = call("ship", note='{"a": 1}', to='{"city": "北京"}', tags='["x"]')
    result = await rt.run(scripted([step, "done"], shipping(seen))[0], "go")
    assert seen == [('{"a": 1}', 1, Address(city="北京"), ("x",))]
    assert sorted((await facts(rt, result.run_id, "call_planned"))[0].repairs) == ["tags", "to"]


async def test_blank_arguments_do_for_a_tool_that_takes_none(rt):
    agent, model = scripted([ToolCall("now", ""), "done"], tool(lambda: "noon", name="now"))
    await rt.run(agent, "go")
    assert model.told == ["noon"]


async def test_a_reason_can_be_demanded_and_is_journalled(rt):
    ledger = []
    steps = [call("pay", order="1"), call("pay", order="2", call_reason="She asked."), "done"]
    agent, model = scripted(steps, paying(ledger), require_reason=True)
    result = await rt.run(agent, "go")
    assert "call_reason" in model.requests[0].tools[0].schema["required"]
    assert (ledger, (await facts(rt, result.run_id, "call_planned"))[0].reason) == (["2"], "She asked.")


async def test_any_name_gets_a_legal_unique_stable_alias(rt):
    names = [
        "退款",
        "查询",
        "a.b",
        "a b",
        "a_b",
        "x" * 100,
        "x" * 101,
        "9lives",
        "final_result",
        "read_result",
    ]
    ledger = []

    def use_all(request):
        return "done" if request.turn else [call(spec.name, order=spec.description) for spec in request.tools]

    agent, model = scripted(use_all, *(paying(ledger, name=name, description=name) for name in names))
    result = await rt.run(agent, "go")
    aliases = [spec.name for spec in model.requests[0].tools]
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", alias, re.ASCII) for alias in aliases)
    assert ledger == [fact.tool for fact in await facts(rt, result.run_id, "call_planned")] == names
    alone, model = scripted(
        [call("退款", order="by name"), "done"], paying(ledger, name="退款"), name="alone"
    )
    await rt.run(alone, "go")
    assert (model.requests[0].tools[0].name, ledger[-1]) == (aliases[0], "by name")


async def test_a_tool_cannot_change_the_recorded_arguments(rt):
    edit = Tool(
        name="edit",
        description="",
        input_schema={"type": "object"},
        run=lambda items: items.clear(),
        approval=True,
    )
    result = await rt.run(scripted([call("edit", items=[1]), "done"], edit)[0], "go")
    await rt.inbox.approve(result.items[0].id)
    await rt.wait(result.run_id)
    assert (await rt.state(result.run_id)).calls["m1.1"].arguments == {"items": [1]}


async def test_a_number_keeps_every_digit_that_its_type_can_hold(rt):
    seen = []

    async def send(amount: Decimal, share: float):
        seen.append((amount, share))

    digits = "1.123456789012345678"
    steps = [
        call("send", amount=1, share="0.5"),
        ToolCall("send", f'{{"amount": {digits}, "share": {digits}}}'),
    ]
    await rt.run(scripted([*steps, "done"], send)[0], "go")
    assert seen == [(Decimal(digits), float(digits))]


async def test_an_argument_that_a_provider_would_refuse_gets_an_alias_and_its_own_name_back(rt):
    names = ["日期", "Date<", "Date>", "plain"]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names}

    def fill(request):
        offered = request.json["tools"][0]["input_schema"]["required"]
        return Say(calls=[("find", {name: number for number, name in enumerate(offered)})])

    async with Provider(fill, "done") as server:
        find = Tool("find", "", schema, lambda **given: given, effect="read")
        result = await rt.run(Agent("a", model=server.anthropic(), tools=[find]), "go")
    assert (await rt.state(result.run_id)).calls["m1.1"].result == {name: n for n, name in enumerate(names)}

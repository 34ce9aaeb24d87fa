from typing import Literal

import pytest

from surefoot import ConfigError, InvalidValue, tool
from surefoot.tools import Cleanup, Contract
from tests.support.agents import facts, one_call


async def test_cleaning_is_journalled_and_a_person_approves_the_cleaned_call(rt):
    sent = []
    cleanup = Cleanup({"phone": [(r"[^\d+]", "")], "lines.*.sku": [(r"\s+", "-")]}, enums=True)

    @tool(approval=True, cleanup=cleanup)
    def ship(phone: str, lines: list[dict], speed: Literal["express", "standard"] | None = None) -> None:
        sent.append((phone, lines, speed))

    made = await one_call(
        rt, ship, {"phone": "+86 (10) 1234", "lines": '[{"sku": "a b"}]', "speed": "Express"}
    )
    (item,) = made.result.items
    assert item.arguments == {"phone": "+86101234", "lines": [{"sku": "a-b"}], "speed": "express"}
    (planned,) = await facts(rt, made.result.run_id, "call_planned")
    assert [(c.field, c.before) for c in planned.cleaned] == [
        ("phone", "+86 (10) 1234"),
        ("lines.0.sku", "a b"),
        ("speed", "Express"),
    ]
    await rt.inbox.approve(item.id)
    await rt.wait(item.run_id)
    assert sent == [tuple(item.arguments.values())]


async def test_nothing_is_cleaned_unless_asked(rt):
    @tool
    def ship(speed: Literal["express", "standard"]) -> None: ...

    assert (await one_call(rt, ship, {"speed": "Express"})).call.status == "refused"


def corrected(text, choices):
    try:
        return Cleanup(enums=True).apply({"x": text}, Contract({"properties": {"x": {"enum": choices}}}))[0][
            "x"
        ]
    except InvalidValue:
        return None


@pytest.mark.parametrize(
    ("text", "choices", "meant"),
    [
        ("In Progress", ["in_progress", "done"], "in_progress"),
        ("ＵＳＤ", ["usd", "eur"], "usd"),
        (" 已发货", ["已发货", "未发货"], "已发货"),
        ("deliverd", ["pending", "delivered"], "delivered"),
        ("canceled", ["cancelled", "open"], "cancelled"),
        ("pendign", ["pending", 3], "pending"),
        ("Open", ["open", "OPEN"], None),
        ("unpaid", ["paid", "late"], None),
        ("asymmetric", ["symmetric"], None),
        ("未发货", ["已发货"], None),
        ("tier4", ["tier1", "gold"], None),
        ("tier10", ["tier1"], None),
        ("size_xl", ["size_l"], None),
        ("-created", ["created"], None),
        ("A-", ["A", "B"], None),
    ],
)
def test_an_enum_is_corrected_only_where_one_choice_is_plainly_meant(text, choices, meant):
    assert corrected(text, choices) == meant


def test_a_bad_rule_is_refused_at_once():
    def ship(phone: str) -> None: ...

    for rules in ({"phone": [("(", "")]}, {"phone": [("a", r"\1")]}, {"phone": "x"}, {"phnoe": [("a", "")]}):
        with pytest.raises(ConfigError, match="clean-up"):
            tool(ship, cleanup=Cleanup(rules))

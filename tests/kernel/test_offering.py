import os

import pytest

from surefoot import Agent, PlanAndExecute, Selection, Tool
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Breaker
from tests.support.agents import QUICK, facts, scripted
from tests.support.plans import plan, step


def named(name, description, **options):
    return Tool(name, description, run=options.pop("run", lambda: "ok"), effect="read", **options)


def many(*special):
    return [*(named(f"report_{n}", f"Draw up the report numbered {n}.") for n in range(60)), *special]


CANCEL, WEATHER = named("cancel_booking", "Cancel a booking."), named("查天气", "查询城市的天气预报")


def offered(request):
    return {spec.name for spec in request.tools}


@pytest.mark.parametrize(
    ("text", "words"), [("cancel my booking", "Cancel a"), ("明天上海天气怎么样", "查天气")]
)
async def test_above_thirty_tools_the_best_are_offered_and_the_offer_holds(rt, text, words):
    agent, model = scripted([call("report_59"), "done"], *many(CANCEL, WEATHER))
    result = await rt.run(agent, text)
    first, second = model.requests
    assert len(first.tools) == 11 and any(words in spec.description for spec in first.tools)
    assert (second.tools is first.tools, model.told) == (True, ["ok"])
    assert len(await facts(rt, result.run_id, "tools_selected")) == 1


@pytest.mark.parametrize(("tools", "selection"), [(many()[:30], True), (many(), False)])
async def test_with_few_tools_or_switched_off_all_are_offered(rt, tools, selection):
    agent, model = scripted(["done"], *tools, selection=selection)
    await rt.run(agent, "go")
    assert len(model.requests[0].tools) == len(tools)


async def test_the_model_can_search_for_more_but_finds_none_that_it_may_not_use(rt):
    secret = named("cancel_all", "Cancel every booking.", permission="admin")
    agent, model = scripted([call("search_tools", query="cancel booking"), "done"], *many(CANCEL, secret))
    await rt.run(agent, "the report")
    assert [offered(request) & {"cancel_booking", "cancel_all"} for request in model.requests] == [
        set(),
        {"cancel_booking"},
    ]
    assert "cancel_all" not in model.told[0]


async def test_tags_health_and_always_shape_the_offer(rt):
    broken = named(
        "cancel_fast",
        "Cancel a booking.",
        tags=["a"],
        run=lambda: os.close(-1),
        retry=QUICK,
        breaker=Breaker(failures=1),
    )
    tools = many(broken, CANCEL.replace(tags=["a"]))
    agent, model = scripted(
        [call("cancel_fast"), "done"], *tools, selection=Selection(tags=["a"], always=["report_3"])
    )
    await rt.run(agent, "cancel my booking")
    rest = {"cancel_booking", "report_3", "search_tools"}
    assert list(map(offered, model.requests)) == [rest | {"cancel_fast"}, rest]


async def test_a_follow_up_keeps_the_tools_of_what_it_follows(rt):
    agent, model = scripted(["Shall I cancel the booking?"], *many(CANCEL))
    for text in ("I cannot come", "yes"):
        await rt.run(agent, text, session="s")
    assert "cancel_booking" in offered(model.requests[-1])


async def test_it_learns_from_what_served_within_a_tenant(rt):
    agent, model = scripted([call("cancel_booking"), "done"], *many(CANCEL))
    seen = []
    for tenant in ("default", "default", "other"):
        await rt.run(agent, "scrap the report meeting", tenant=tenant, user="ann")
        seen.append("cancel_booking" in offered(model.requests[-2]))
    await rt.erase(user="ann")
    await rt.run(agent, "scrap the report meeting")
    assert [*seen, "cancel_booking" in offered(model.requests[-2])] == [False, True, False, False]


async def test_a_planner_gets_cards_that_several_users_agree_on_and_that_tell_of_none(rt):
    prompts = []

    def reply(request):
        prompts.append(request.messages[0].text)
        return "done" if request.turn else plan(step("a", "report_1"), step("b", "cancel_booking", "a"))

    agent = Agent("a", model=ScriptedModel(reply), tools=many(CANCEL), strategy=PlanAndExecute())
    for user, tenant in [*((user, "default") for user in "aaabcd"), ("e", "other")]:
        await rt.run(agent, f"call off my booking for the trip, says Mx {user * 5}", user=user, tenant=tenant)
    cards = [prompt.splitlines()[-1] if "were served by" in prompt else "" for prompt in prompts[::2]]
    assert cards == [""] * 5 + [
        "Requests like this one, from 3 users, were served by: report_1 → cancel_booking",
        "",
    ]
    assert prompts[0].count('"tool_name":"') <= 21


async def test_a_bare_yes_keeps_the_tools_of_the_request_before(rt):
    agent, model = scripted(["Shall I go ahead?"], *many(CANCEL))
    for text in ("cancel my booking", "yes"):
        await rt.run(agent, text, session="s")
    assert "cancel_booking" in offered(model.requests[-1])


async def test_all_that_searches_find_is_offered(rt):
    searches = [call("search_tools", query=f"numbered {n}") for n in (57, 58, 59)]
    agent, model = scripted([searches, "done"], *many(CANCEL))
    await rt.run(agent, "cancel my booking")
    assert offered(model.requests[-1]) >= {"cancel_booking", "report_57", "report_58", "report_59"}


async def test_tools_take_no_more_than_half_of_a_token_budget(rt):
    tools = [named(f"t{n}", "Reports. " * 100) for n in range(40)]
    agent, model = scripted(["done"], *tools, context=2000)
    await rt.run(agent, "reports")
    assert len(model.requests[0].tools) == 4

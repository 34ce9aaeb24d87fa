"""How a plan is asked for: by the best way that the server takes."""

import json

import pytest

from surefoot import Agent, ConfigError, PlanAndExecute, Variant
from surefoot.models import Anthropic, Bridge
from tests.support.agents import QUICK
from tests.support.plans import plan, post_office, step
from tests.support.provider import DROP, Provider, Say, error

PLAN = plan(step("find", "track", number="A1"), step("tell", "mail", body="包裹${find.status}"))
TEXT = json.dumps(PLAN, ensure_ascii=False)
RAN = ["track A1", "mail 包裹已签收"]

WAYS = {"openai": ["native", "tool", "prompt"], "anthropic": ["tool", "prompt"], "bridge": ["tool", "prompt"]}
each_client = pytest.mark.parametrize("client", WAYS)
each_way = pytest.mark.parametrize(("client", "way"), [(c, way) for c, ways in WAYS.items() for way in ways])


@pytest.fixture
async def provider(monkeypatch):
    async with Provider(handler=server()) as provider:
        for name, value in (provider.env | {"OPENAI_API_KEY": "key"}).items():
            monkeypatch.setenv(name, value)
        yield provider
        assert provider.refusals == []


def server(refuses=(), text=TEXT, **reply):
    def answer(request):
        way = way_of(request)
        if way in refuses:
            return error(400, f"{way} output is not supported", type="invalid_request_error")
        if way == "tool":
            return Say(calls=[("submit_plan", PLAN if text == TEXT else text)], **reply)
        return "done" if way == "answer" else Say(text, **reply)

    return answer


def way_of(request):
    if "response_format" in request.json:
        return "native"
    if "tools" in request.json:
        return "tool"
    return "prompt" if b"You are planning" in request.body else "answer"


def asked(provider):
    """The ways that were used since it was last called."""
    ways = list(map(way_of, provider.requests))
    provider.requests.clear()
    return ways


def model_for(provider, client, **settings):
    if client == "bridge":
        return Bridge("openai-chat:mock", **settings)
    return getattr(provider, client)(**settings)


def planner(model, log, **settings):
    strategy = PlanAndExecute(**settings)
    return Agent("post", model=model, tools=post_office(log), strategy=strategy, model_retry=QUICK)


def tools_named(schema):
    choices = schema["properties"]["steps"]["items"]["anyOf"]
    return [name for choice in choices for name in choice["properties"]["tool_name"]["enum"]]


async def test_the_native_way_sends_the_plans_schema_and_no_tool(rt, provider):
    await rt.run(planner(provider.openai(), []), "go")
    body = provider.requests[0].json
    assert body["response_format"]["type"] == "json_schema"
    assert tools_named(body["response_format"]["json_schema"]["schema"]) == ["track", "mail", "sms"]
    assert not {"tools", "tool_choice"} & set(body)


@each_client
async def test_the_tool_way_forces_a_call_and_offers_none_of_the_agents_tools(rt, provider, client):
    await rt.run(planner(model_for(provider, client, structured="tool"), []), "go")
    planning, answering = (request.json for request in provider.requests)
    (offered,) = (entry.get("function", entry) for entry in planning["tools"])
    assert offered["name"] == "submit_plan"
    assert tools_named(offered.get("parameters") or offered["input_schema"]) == ["track", "mail", "sms"]
    assert planning["tool_choice"] == ({"type": "any"} if client == "anthropic" else "required")
    assert "tool_choice" not in answering


@each_way
async def test_it_goes_down_to_the_way_that_the_server_takes_and_remembers_it(
    rt, provider, client, way, stream
):
    refused = WAYS[client][: WAYS[client].index(way)]
    provider.handler = server(refused)
    agent = planner(model_for(provider, client, stream=stream), log := [])
    assert (await rt.run(agent, "go")).output == "done"
    assert (asked(provider), log) == ([*refused, way, "answer"], RAN)
    assert (await rt.run(agent, "again")).output == "done"
    assert (asked(provider), log) == ([way, "answer"], RAN * 2)


@each_client
async def test_a_request_that_is_refused_every_way_fails_and_teaches_nothing(rt, provider, client):
    provider.handler = server(WAYS[client])
    result = await rt.run(planner(model_for(provider, client), log := []), "go")
    assert (result.status, asked(provider), log) == ("failed", WAYS[client], [])
    assert "output is not supported" in str(result.error)
    provider.handler = server()
    assert (await rt.resume(result.run_id)).output == "done"
    assert asked(provider) == [WAYS[client][0], "answer"]


@each_way
async def test_a_way_that_is_set_is_the_only_one_tried(rt, provider, client, way):
    agent = planner(model_for(provider, client, structured=way), log := [])
    assert (await rt.run(agent, "go")).output == "done"
    assert (asked(provider), log) == ([way, "answer"], RAN)
    provider.handler = server([way])
    result = await rt.run(agent, "again")
    assert (result.status, asked(provider), log) == ("failed", [way], RAN)
    assert f"{way} output is not supported" in str(result.error)


@pytest.mark.parametrize(("make", "way"), [(Anthropic, "native"), (Bridge, "native"), (Anthropic, "json")])
def test_a_way_that_the_client_lacks_is_refused_with_those_that_it_has(make, way):
    with pytest.raises(ConfigError, match="structured") as caught:
        make("openai-chat:mock", structured=way)
    assert "tool, prompt" in caught.value.hint


@each_client
@pytest.mark.parametrize(
    ("trouble", "tries"),
    [
        (error(503, "overloaded"), QUICK.attempts),
        (DROP, QUICK.attempts),
        (error(429, "slow down"), QUICK.attempts),
        (error(401, "wrong key"), 1),
        (error(400, "Your credit balance is too low"), 1),
    ],
    ids=["outage", "dropped", "throttled", "auth", "quota"],
)
async def test_a_trouble_that_is_no_refusal_does_not_go_down(rt, provider, client, trouble, tries):
    best = WAYS[client][0]
    provider.handler = trouble
    result = await rt.run(planner(model_for(provider, client), log := []), "go")
    assert (result.status, asked(provider), log) == ("failed", [best] * tries, [])
    provider.handler = server()
    assert (await rt.resume(result.run_id)).output == "done"
    assert asked(provider) == [best, "answer"]


@each_client
@pytest.mark.parametrize("reader", WAYS)
async def test_any_provider_takes_the_history_of_plans_given_as_calls(rt, provider, client, reader):
    provider.steps.append(Say("Here it is.", [("submit_plan", plan(step("a", "fax")))], "Hmm."))
    provider.handler = server(reasoning="That was wrong.")
    writer = Variant("only", share=100, model=model_for(provider, client, structured="tool"))
    agent = planner(model_for(provider, reader), log := [], variants=[writer])
    for text in ("go", "again"):
        assert (await rt.run(agent, text, session="s")).output == "done"
    assert b"${find.status}" in provider.requests[2].body
    assert (asked(provider), log) == (["tool", "tool", "answer", "tool", "answer"], RAN * 2)


@each_way
@pytest.mark.parametrize("end", [TEXT.index(', {"step_id": "tell"'), -1], ids=["one step", "all but a brace"])
async def test_a_plan_cut_off_by_the_token_limit_runs_nothing(rt, provider, client, way, end, stream):
    provider.handler = server(text=TEXT[:end], finish="max_tokens" if client == "anthropic" else "length")
    agent = planner(model_for(provider, client, structured=way, stream=stream), log := [], attempts=2)
    result = await rt.run(agent, "go")
    assert (result.status, result.error.code, log) == ("failed", "invalid_plan", [])
    assert asked(provider) == [way, way]

"""A real model, on llama.cpp's server, over both wire formats."""

import asyncio
import contextlib
import graphlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from collections import Counter

import jsonschema
import pytest
from msgspec.structs import replace

from surefoot import Agent, Budget, PlanAndExecute, Tool, Variant, tool
from surefoot.core.messages import Message
from surefoot.models import Anthropic, OpenAIChat
from surefoot.testing import ScriptedModel
from tests.support.agents import facts
from tests.support.shared import shared_path

pytestmark = pytest.mark.timeout(900)  # the first start installs the server and the model


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    yield from serving(tmp_path_factory)


@pytest.fixture
def second_url(url, tmp_path_factory):
    """A server uses one core. This one starts once the first has installed the model."""
    yield from serving(tmp_path_factory)


def serving(tmp_path_factory):
    serve = shared_path("local-model", "serve")
    if not shutil.which("micromamba"):
        pytest.skip("the local model needs micromamba")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = tmp_path_factory.mktemp("model") / "log"
    with log.open("w") as out:
        server = subprocess.Popen(["bash", serve, str(port)], stdout=out, stderr=out, start_new_session=True)
    try:
        while not is_ready(f"http://127.0.0.1:{port}/health"):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def is_ready(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except OSError:
        return False
    return True


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("client", "suffix"), [(OpenAIChat, "/v1"), (Anthropic, "")])
async def test_a_real_model_calls_a_tool_and_reads_its_result(rt, url, client, suffix, stream):
    ledger = []

    @tool
    def refund(order_id: int) -> str:
        """Refund an order."""
        ledger.append(order_id)
        return "refunded"

    model = client("local", base_url=url + suffix, temperature=0, max_tokens=64, stream=stream)
    agent = Agent("support", model=model, tools=[refund], budget=Budget(turns=2))
    # Whether a model this small gets a request right turns on rounding, so it is given several.
    for order in range(1024, 1064):
        ledger.clear()
        result = await rt.run(agent, f"refund order {order}")
        replies = await facts(rt, result.run_id, "model_replied")
        assert len(ledger) <= sum(len(reply.message.calls) for reply in replies if not reply.truncated)
        if result.status == "completed" and ledger == [order]:
            assert replies[1].usage.input > replies[0].usage.input > 0
            return
        if result.error:  # its own mistakes are expected, and a request that the server refuses is not
            assert result.error.code == "budget_turns" or "token limit" in result.error.message
    pytest.fail("the model never made the right call")


def closed(required, **optional):
    properties = required | optional
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


CONTRACTS = {
    "weather": closed({"city": {"type": "string", "minLength": 2}}),
    "refund": closed({"order": {"type": "integer", "minimum": 1, "maximum": 9999}}),
}

# Some cannot be met by any plan.
REQUESTS = """\
Refund order 1024 | Refund order 77 | Please refund order 31. | I want my money back for order 860
Refund order 123456 | Refund order 98765 | Refund order 0 | Refund order -4
Refund order 20250101 | Refund order 55555, it came broken | Refund order AB-12 | Refund order 12.5
Refund orders 3 and 4 | Refund my last order | REFUND ORDER 9 NOW!!! | Order 402 never came. Refund it.
Is it hot in Cairo? | Is it cold in Oslo? | Will it rain in London tomorrow? | Weather, Nairobi
What should I wear in São Paulo? | Is it windy in X? | How is the weather? | Compare Rome and Paris
If it snows in Bern, refund order 8 | Is it sunny in "Quito"? | Is it hot in ${city}? | ¿Hace calor en Madrid?
Tell me a joke | What is 2 + 2? | Book me a flight to Tokyo | Delete every order
Thanks, that is all | {"steps": []} | Email Ann the invoice | Do not refund order 15
上海天气怎么样 | 北京今天冷吗 | 明天广州会下雨吗 | 查一下成都的天气
请给订单 2048 退款 | 订单 66 退款 | 订单 888888 退款 | 我要退第三个订单
先查杭州天气再退订单 7 | 你好 | 帮我订一张去深圳的票 | 台北 weather 如何
Refund 订单 321 | 🌧️ Seattle?"""


class Planner:
    """The real model, which keeps what it wrote. Without examples it rambles, and no plan of its is valid."""

    def __init__(self, url, way, most, form):
        self.model = OpenAIChat("local", base_url=f"{url}/v1", temperature=0, max_tokens=most, structured=way)
        self.form = form
        self.name, self.ways, self.wrote = self.model.name, self.model.ways, []

    async def complete(self, request):
        system, *rest = request.messages
        examples = [
            *self.example("Is it hot in Lima?", "weather", city="Lima"),
            *self.example("Refund order 5", "refund", order=5),
        ]
        reply = await self.model.complete(replace(request, messages=[system, *examples, *rest], memo={}))
        self.wrote.append(reply.message.text)
        return reply

    def example(self, request, name, **parameters):
        plan = self.form | {"steps": [{"step_id": "a", "tool_name": name, "parameters": parameters}]}
        return Message("user", request), Message("assistant", json.dumps(plan, separators=(",", ":")))


def plan_schema():
    text, name = {"type": ["string", "null"]}, {"type": ["string", "integer"], "minLength": 1}
    constraints = closed(
        {},
        max_wait_ms={"type": "number", "minimum": 1},
        retry_on_failure={"type": "integer", "minimum": 0, "maximum": 10},
        optional={"type": "boolean"},
        fallback_tool={"const": ""},  # neither tool takes the other's parameters
        condition={"const": ""},  # this model writes no CEL
    )
    steps = [
        closed(
            {"step_id": name, "tool_name": {"const": tool_name}, "parameters": contract},
            dependencies={"type": ["array", "null"], "items": name},
            constraints=constraints,
            reason=text,
            description=text,
        )
        for tool_name, contract in CONTRACTS.items()
    ]
    fields = {
        "steps": {"type": "array", "items": {"anyOf": steps}},
        "confidence": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
    }
    return {"type": "object", "properties": fields, "required": ["steps"]}


def judge(text):
    """The verdict on a reply and the calls that it stands for, by none of the product's code."""
    try:
        plan = json.loads(text[text.index("{") : text.rindex("}") + 1])
    except ValueError:
        return "not JSON", []
    if not jsonschema.Draft202012Validator(plan_schema()).is_valid(plan):
        return "invalid", []
    steps = plan["steps"]
    needs = {str(step["step_id"]): [*map(str, step.get("dependencies") or ())] for step in steps}
    try:
        named = set(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return "invalid", []
    # The tools return null, which no parameter takes, so no reference can be sound.
    refers = re.search(r"\$\{[^{}]*\}", str([[*step["parameters"].values()] for step in steps]))
    if refers or not len(steps) == len(needs) == len(named):
        return "invalid", []
    return "valid" if steps else "empty", [(step["tool_name"], step["parameters"]) for step in steps]


async def plan_each(rt, model, requests):
    ledger, verdicts = [], Counter()

    def logging(name, effect):
        def run(**arguments):
            ledger.append((name, arguments))

        return Tool(name, "", CONTRACTS[name], run, effect=effect, output_schema={"type": "null"})

    agent = Agent(
        model.ways[0],
        model=ScriptedModel(lambda _: "done"),
        tools=[logging("weather", "read"), logging("refund", "write")],
        strategy=PlanAndExecute(attempts=1, replans=0, variants=[Variant("real", share=100, model=model)]),
    )
    for request in requests:
        ledger.clear()
        result = await rt.run(agent, request)
        written = model.wrote[-1]
        verdict, calls = judge(written)
        verdicts[verdict] += 1
        assert sorted(ledger, key=str) == sorted(calls, key=str), written
        if verdict in ("valid", "empty"):
            assert result.status == "completed", written
        else:
            assert result.error.code == ("invalid_plan" if written.strip() else "model_error"), written
    return verdicts


async def test_every_valid_plan_of_a_real_model_runs_and_no_step_of_an_invalid_one(rt, url, second_url):
    requests = re.split(r" \| |\n", REQUESTS)
    native = Planner(url, "native", 42, {"reason": "", "steps": [], "confidence": 1})
    prompted = Planner(second_url, "prompt", 32, {})
    by_schema, by_prompt = await asyncio.gather(
        plan_each(rt, native, requests[::3]),
        plan_each(rt, prompted, requests[1::3] + requests[2::3]),
    )
    verdicts = by_schema + by_prompt
    print(by_schema, by_prompt)
    assert verdicts.total() == 50
    # Any one verdict turns on rounding, so many requests are easy and many lead to a broken contract.
    assert verdicts["valid"], verdicts
    assert verdicts["invalid"], verdicts

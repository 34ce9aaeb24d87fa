"""A call's outcome and its result, over both transports."""

import asyncio
import base64
import json
import time

import pytest

from surefoot import Agent, ToolContext
from surefoot.core.errors import BadResult, NotSent, Rejected, Unknown
from surefoot.files import File
from surefoot.testing import call
from surefoot.tools import ToolResult
from tests.support.agents import QUICK, facts, scripted, until
from tests.support.provider import Provider, Say

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
PICTURE = File(base64.b64decode(PNG), "image/png")


def reply(*content, **fields):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
    return {"result": {"content": blocks, **fields}}


def resource(uri, **fields):
    return {"type": "resource", "resource": {"uri": uri, **fields}}


FAILED = reply("库存不足", structuredContent={"left": 0}, isError=True)


async def test_a_write_whose_server_exits_goes_into_doubt_and_is_not_sent_again(rt, servers, connect):
    agent, _ = scripted([call("crash"), "done"], connect(retry=QUICK))
    assert (await rt.run(agent, "go")).status == "waiting"
    assert [(item.kind, item.tool) for item in await rt.inbox.list()] == [("doubt", "crash")]
    assert len(servers.calls("crash")) == 1


async def test_a_read_whose_server_exits_is_retried(rt, servers, caplog):
    agent, model = scripted([call("crash_once", a=1), "done"], servers.stdio(retry=QUICK))
    assert (await rt.run(agent, "go")).status == "completed"
    assert model.told == ['{"a": 1}']
    assert len({entry["pid"] for entry in servers.calls("crash_once")}) == 2
    assert "exited with status 3. It said:\nout of luck" in caplog.text


async def test_an_exit_is_noticed_though_a_grandchild_holds_the_pipes(servers):
    with pytest.raises(Unknown, match="exited with status 3"):
        await servers.stdio("child")["crash"]()
    await until(lambda: not servers.running(zombies=False))


async def test_a_write_that_a_leaving_server_never_read_goes_to_the_next_one(rt, servers):
    agent, model = scripted([call("reply_and_leave"), call("echo", a=1), "done"], servers.stdio())
    assert (await rt.run(agent, "go")).status == "completed"
    [first], [second] = servers.calls("reply_and_leave"), servers.calls("echo")
    assert first["pid"] != second["pid"]
    assert model.told[-1] == '{"a": 1}'


async def test_a_server_that_cannot_start_again_is_not_sent_to(servers):
    tools = servers.stdio()
    (servers.folder / "down").touch()
    await tools["reply_and_leave"]()
    with pytest.raises(NotSent, match="cannot open the database"):
        await tools["echo"]()
    (servers.folder / "down").unlink()
    assert await tools["echo"]() == "{}"


async def test_the_idempotency_key_goes_in_meta(rt, servers):
    agent, _ = scripted([call("echo"), call("look"), "done"], servers.stdio())
    result = await rt.run(agent, "go")
    [key] = [fact.key for fact in await facts(rt, result.run_id, "call_started")]
    assert servers.calls("echo")[0]["params"]["_meta"] == {"surefoot/idempotencyKey": key}
    assert "_meta" not in servers.calls("look")[0]["params"]


async def test_the_error_flag_is_told_for_a_read_and_is_a_doubt_for_a_write(rt, servers):
    steps = [call("answer_read", reply=FAILED), call("answer", reply=FAILED), "done"]
    agent, model = scripted(steps, servers.stdio())
    assert (await rt.run(agent, "go")).status == "waiting"
    assert '库存不足\n{"left":0}' in model.told[0]
    assert [(item.kind, item.tool) for item in await rt.inbox.list()] == [("doubt", "answer")]


async def test_the_operator_can_say_that_an_error_means_nothing_happened(servers):
    tools = servers.stdio(errors="rejected", overrides={"echo": {"errors": "unknown"}})
    with pytest.raises(Rejected, match=r'库存不足\n\{"left":0}'):
        await tools["answer"](reply=FAILED)
    with pytest.raises(Unknown, match="库存不足"):
        await tools["echo"](reply=FAILED)
    with pytest.raises(Unknown, match="exited"):
        await tools["crash"]()


async def test_a_read_that_is_later_declared_a_write_fails_as_one(rt, servers):
    agent, _ = scripted([call("look", reply=FAILED), "done"], servers.stdio()["look"].replace(effect="write"))
    assert (await rt.run(agent, "go")).status == "waiting"


async def test_only_invalid_params_and_unknown_methods_prove_that_nothing_ran(connect):
    answer = connect(errors="rejected")["answer"]
    outcomes = {-32602: Rejected, -32601: Rejected, -32603: Unknown, -32600: Unknown, -32000: Unknown}
    for code, outcome in outcomes.items():
        with pytest.raises(outcome, match=r'no good \{"field":"a"}'):
            await answer(reply={"error": {"code": code, "message": "no good", "data": {"field": "a"}}})
    for unreadable in ({"result": {"content": 7}}, {"result": 7}):
        with pytest.raises(Unknown):
            await answer(reply=unreadable)


async def test_results_lose_nothing_and_repeat_nothing(servers):
    servers.offer({"name": "typed", "outputSchema": {"type": "object"}})
    tools = servers.stdio()
    link = {"type": "resource_link", "name": "报告", "uri": "file:///a.pdf", "mimeType": "application/pdf"}
    audio = {"type": "audio", "data": "AAEC", "mimeType": "audio/wav"}
    about = {"media_type": "image/png", "bytes": len(PICTURE.data)}
    for name, answer, expected in [
        ("answer", reply("一", "二"), "一\n二"),
        ("answer", reply(), ""),
        ("answer", {"result": {"structuredContent": {"a": None}}}, {"a": None}),
        ("answer", reply('{"a": 1}', structuredContent={"a": 1}), '{"a": 1}'),
        ("answer", reply("Found one.", structuredContent={"a": 1}), 'Found one.\n{"a":1}'),
        ("answer", reply(link), "[报告](file:///a.pdf) (application/pdf)"),
        ("answer", reply({"type": "video", "url": "v"}), '{"type":"video","url":"v"}'),
        ("answer", reply(resource("a:b", text="")), "a:b is empty."),
        ("answer", reply(IMAGE), ToolResult(about, [PICTURE])),
        ("answer", reply("Hear.", audio), ToolResult("Hear.", [File(b"\0\1\2", "audio/wav")])),
        (
            "answer",
            reply("Two.", resource("a:b", text="文"), resource("a:c", blob="/w==", mimeType="text/csv")),
            ToolResult(
                "Two.",
                [File("文".encode(), "text/plain", "a:b"), File(b"\xff", "application/octet-stream", "a:c")],
            ),
        ),
        ("typed", reply('{"a": 1}', structuredContent={"a": 1}), {"a": 1}),
        ("typed", reply("hi", structuredContent={"result": "hi"}), {"result": "hi"}),
        ("typed", reply('{"a": 1}'), {"a": 1}),
        (
            "typed",
            reply("Stale data.", structuredContent={"a": 1}),
            ToolResult({"a": 1}, [File(b"Stale data.", "text/plain", "text")]),
        ),
    ]:
        assert await tools[name](reply=answer) == expected
    with pytest.raises(BadResult, match="base64"):
        await tools["answer"](reply=reply({**IMAGE, "data": "<html>"}))


async def test_text_that_adds_to_structured_content_reaches_the_model(rt, servers):
    servers.offer({"name": "sum", "outputSchema": {"type": "object"}})
    arguments = {"reply": reply("Prices are stale.", structuredContent={"total": 41})}
    async with Provider(Say(calls=[("sum", arguments)]), "done") as provider:
        await rt.run(Agent("a", model=provider.openai(), tools=[servers.stdio()]), "go")
    assert "Prices are stale." in json.dumps(provider.requests[-1].json["messages"][2:])


async def test_the_output_schema_is_enforced(rt, servers):
    schema = {"type": "object", "required": ["total"]}
    servers.offer({"name": "sum", "outputSchema": schema, "annotations": {"readOnlyHint": True}})
    steps = [call("sum", reply=reply("See note.", structuredContent={key: 41})) for key in ("total", "other")]
    agent, model = scripted([*steps, "done"], servers.stdio())
    await rt.run(agent, "go")
    assert '{"total":41}' in model.told[0]
    assert "breaks the tool's output contract" in model.told[1]
    assert "41" not in model.told[1]


@pytest.mark.parametrize(
    ("format", "form"), [("openai", f"data:image/png;base64,{PNG}"), ("anthropic", f'"data": "{PNG}"')]
)
async def test_an_image_reaches_the_model_as_an_image(rt, servers, format, form):
    tools = servers.stdio(include=["look"])
    async with Provider(Say(calls=[("look", {"reply": reply("A dot.", IMAGE)})]), "done") as provider:
        result = await rt.run(Agent("a", model=getattr(provider, format)(), tools=[tools]), "go")
    assert result.status == "completed"
    after_the_call = json.dumps(provider.requests[-1].json["messages"][2:])
    assert form in after_the_call
    assert "A dot." in after_the_call


@pytest.mark.parametrize(("transport", "flag"), [("stdio", ""), ("http", ""), ("http", "json")])
async def test_a_result_past_the_limit_happened_and_spoils_no_other(servers, transport, flag):
    big = getattr(servers, transport)(flag, max_bytes=3_000_000)["big"]
    with pytest.raises(BadResult, match="3,000,000 bytes"):
        await big(size=3_500_000)
    assert len(await big(size=2_000_000)) == 2_000_002


async def test_calls_share_one_connection_from_any_thread_and_loop(servers, connect):
    tools = connect()
    waits = [asyncio.to_thread(asyncio.run, tools["wait"](n=n)) for n in range(3)]
    together = asyncio.gather(*waits, *(tools["wait"](n=n) for n in range(3, 20)))
    await until(lambda: len(servers.calls("wait")) == 20)
    (servers.folder / "go").touch()
    assert await together == [f'{{"n": {n}}}' for n in range(20)]
    assert len(servers.got("initialize")) == 1


async def test_a_deadline_or_a_cancel_reaches_the_server(servers, connect):
    tools = connect()
    with pytest.raises(Unknown, match="no result in time"):
        await tools["wait"].run.call({}, ToolContext(deadline=time.time() + 0.5))
    waiting = asyncio.create_task(tools["wait"]())
    await until(lambda: len(servers.calls("wait")) == 2)
    waiting.cancel()
    await until(lambda: len(servers.got("notifications/cancelled")) == 2)
    cancelled = {entry["params"]["requestId"] for entry in servers.got("notifications/cancelled")}
    assert cancelled == {entry["id"] for entry in servers.calls("wait")}
    assert await tools["echo"]() == "{}"


async def test_junk_on_stdout_and_a_flood_on_stderr_do_no_harm(servers):
    echo = servers.stdio("junk")["echo"]
    assert await echo(a=None, n=2**70) == f'{{"a": null, "n": {2**70}}}'
    assert [await echo(n=n) for n in range(3)] == ['{"n": 0}', '{"n": 1}', '{"n": 2}']


async def test_sampling_roots_and_elicitation_are_refused_at_once(connect):
    ask = connect()["ask"]
    for method, params in {
        "sampling/createMessage": {"messages": [], "maxTokens": 5},
        "roots/list": {},
        "elicitation/create": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
    }.items():
        assert "not supported" in json.loads(await ask(method=method, params=params))["error"]["message"]

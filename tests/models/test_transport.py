"""Connections, keys and proxies."""

import asyncio
import base64
import os
import socket
import sys
import traceback

import pytest

from surefoot.models import Anthropic, ModelError, OpenAIChat, resolve_model, transport
from surefoot.models.endpoint import Endpoint
from tests.support.provider import DROP, HANG, Provider, Reply, Say, chunk, error, sse

KEY = "sk-very-secret-key"


def key_sent(provider):
    headers = provider.requests[-1].headers
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ") or None


async def test_base_url_and_key_are_read_by_each_call(chat, wire, monkeypatch):
    model = resolve_model(f"{wire}:m")
    for key in (None, KEY):
        async with Provider("ok") as provider:
            for name, value in (provider.env | {f"{wire.upper()}_API_KEY": f"{key or ''}\n"}).items():
                monkeypatch.setenv(name, value)
            await chat.ask(model)
        assert key_sent(provider) == key
        assert (
            provider.requests[0].path == {"openai": "/v1/chat/completions", "anthropic": "/v1/messages"}[wire]
        )


@pytest.mark.parametrize("client", [OpenAIChat, Anthropic])
def test_providers_own_host_needs_a_key(client):
    with pytest.raises(ModelError, match=f"Set {client.service.provider.upper()}_API_KEY") as caught:
        Endpoint(client.service, None, None, None)
    assert caught.value.trouble == "auth"


@pytest.mark.parametrize("value", ["", "sk-one\nsk-two", "sk-密钥"])
async def test_missing_or_mangled_key_fails_before_any_connection(chat, connect, monkeypatch, value):
    monkeypatch.setenv("OUR_KEY", value)
    async with Provider("ok") as provider:
        failure = await chat.fail(connect(provider, api_key_env="OUR_KEY"))
    assert (failure.trouble, provider.requests) == ("auth", [])
    assert "OUR_KEY" in failure.hint
    assert "sk-" not in str(failure)


async def test_providers_key_is_not_sent_to_a_base_url_given_in_code(chat, connect, wire, monkeypatch):
    monkeypatch.setenv(f"{wire.upper()}_API_KEY", KEY)
    async with Provider(handler="ok") as provider:
        await chat.ask(connect(provider))
        assert key_sent(provider) is None
        await chat.ask(connect(provider, api_key_env=f"{wire.upper()}_API_KEY"))
        assert key_sent(provider) == KEY


async def test_secrets_show_in_no_error_repr_or_origin(chat, connect):
    async with Provider(error(401, f"Incorrect key {KEY} or token gateway-token"), "ok") as provider:
        model = connect(provider, api_key=KEY, headers={"X-Auth": "Bearer gateway-token"})
        failure = await chat.fail(model)
        reply = await chat.ask(model)
    shown = "".join([*traceback.format_exception(failure), repr(model), repr(reply)])
    assert "Incorrect key" in shown
    assert KEY not in shown
    assert "gateway-token" not in shown


async def test_login_and_query_of_a_base_url_are_used_and_never_shown(chat):
    async with Provider(error(500, "Oops"), "ok") as provider:
        model = OpenAIChat("m", base_url=provider.url.replace("//", "//ann:hunter2@") + "/v1/?code=swordfish")
        shown = str(await chat.fail(model)) + (await chat.ask(model)).message.origin
    assert provider.requests[0].path == "/v1/chat/completions"
    assert (
        provider.requests[0].headers["authorization"] == f"Basic {base64.b64encode(b'ann:hunter2').decode()}"
    )
    assert "hunter2" not in shown
    assert "swordfish" not in shown


async def test_redirect_is_not_followed(chat, connect):
    async with Provider("ok") as other, Provider(Reply(b"", 307, {"Location": other.url})) as provider:
        failure = await chat.fail(connect(provider, api_key=KEY))
    assert (failure.trouble, other.requests) == ("refused", [])
    assert other.url in failure.message


async def test_unreachable_server_is_an_outage_that_gives_the_address(chat):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        failure = await chat.fail(OpenAIChat("m", base_url=url))
    assert (failure.trouble, failure.retry_after) == ("outage", None)
    assert url in failure.message
    assert "running" in failure.hint


async def test_https_to_a_plain_server_names_the_fix(chat):
    async with Provider() as provider:
        failure = await chat.fail(OpenAIChat("m", base_url=provider.url.replace("http", "https")))
    assert "http://" in failure.hint


async def test_malformed_base_url_variable_is_named(chat, wire, monkeypatch):
    monkeypatch.setenv(f"{wire.upper()}_BASE_URL", "127.0.0.1:8000")
    failure = await chat.fail(resolve_model(f"{wire}:m"))
    assert failure.trouble == "refused"
    assert f"{wire.upper()}_BASE_URL" in failure.hint


@pytest.mark.parametrize("reply", [HANG, sse([chunk(content="so")], then="hang")], ids=["before", "during"])
async def test_silence_is_an_outage_that_names_the_setting(chat, connect, reply):
    async with Provider(reply) as provider:
        failure = await chat.fail(connect(provider, idle_timeout=0.05))
    assert failure.trouble == "outage"
    assert "idle_timeout" in failure.hint


async def test_oversized_reply_is_refused(chat, connect, stream, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2000)
    async with Provider("x" * 3000) as provider:
        assert (await chat.fail(connect(provider, stream=stream))).trouble == "refused"


async def test_turns_share_a_connection(chat, connect, stream):
    async with Provider(error(500, "Oops"), handler=Say("ok")) as provider:
        model = connect(provider, stream=stream)
        await chat.fail(model)
        for _ in range(3):
            await chat.ask(model)
    assert len({request.port for request in provider.requests}) == 1


@pytest.mark.parametrize("padding", [0, 500], ids=["at once", "in pieces"])
async def test_connection_to_llama_cpp_is_not_kept(chat, padding):
    reply = sse([*[chunk(content="a")] * padding, chunk("stop", content="ok"), "[DONE]"])
    reply.headers["Server"] = "llama.cpp"
    async with Provider(handler=reply) as provider:
        for _ in range(3):
            await chat.ask(provider.openai())
    assert len({request.port for request in provider.requests}) == 3


async def test_stale_connection_asks_for_a_retry_at_once_and_a_fresh_one_does_not(chat, connect):
    async with Provider("ok", DROP, DROP) as provider:
        model = connect(provider, stream=False)
        await chat.ask(model)
        stale, fresh = await chat.fail(model), await chat.fail(model)
    assert [(f.trouble, f.retry_after) for f in (stale, fresh)] == [("outage", 0), ("outage", None)]
    assert len(provider.requests) == 3


async def test_two_hundred_calls_are_in_flight_at_once(chat, connect):
    all_there = asyncio.Barrier(200)

    async def answer(request):
        await all_there.wait()
        return "ok"

    async with Provider(handler=answer) as provider:
        model = connect(provider)
        replies = await asyncio.gather(*(type(chat)().ask(model) for _ in range(200)))
    assert [reply.message.text for reply in replies] == ["ok"] * 200


async def test_cancelled_call_closes_its_connection(chat, connect):
    arrived, left = asyncio.Event(), asyncio.Event()

    async def wait(request):
        arrived.set()
        try:
            await asyncio.Event().wait()
        finally:
            left.set()

    async with Provider(wait) as provider:
        call = asyncio.create_task(chat.ask(connect(provider)))
        await arrived.wait()
        call.cancel()
        await left.wait()
    assert call.cancelled()


async def test_proxy_variables_are_honoured(chat, connect, monkeypatch):
    async with Provider("direct") as provider, Provider("by proxy") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//ann:hunter2@"))
        assert (await chat.ask(connect(provider))).message.text == "by proxy"
        assert "proxy-authorization" in proxy.requests[0].headers
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http", "socks5"))
        assert "HTTP_PROXY" in (await chat.fail(connect(provider))).hint
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (await chat.ask(connect(provider))).message.text == "direct"


MANY_LOOPS = """
import asyncio, gc, sys
from surefoot.core.messages import Message
from surefoot.models import ModelRequest, resolve_model
from surefoot.net import pool

model = resolve_model(sys.argv[1])
ask = lambda: model.complete(ModelRequest([Message("user", "hi")], (), 0, {}, {}))
lasting = asyncio.new_event_loop()
for _ in range(2):
    print(asyncio.run(ask()).message.text, lasting.run_until_complete(ask()).message.text)
lasting.run_until_complete(lasting.shutdown_asyncgens())
lasting.close()
gc.collect()
print(len(pool._pools))
"""


@pytest.mark.parametrize("name", ["openai:m", "openai-chat:m"], ids=["built in", "bridge"])
async def test_one_model_serves_many_loops_and_leaves_nothing_open(name):
    async with Provider(handler="ok") as provider:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-W", "always::ResourceWarning", "-c", MANY_LOOPS, name),
            env=os.environ | provider.env | {"OPENAI_API_KEY": "unused"},
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, warnings = await process.communicate()
    assert (output.decode().split(), warnings.decode()) == (["ok"] * 4 + ["0"], "")

"""Statuses, sessions, redirects and credentials over HTTP."""

import asyncio
import base64
import logging

import pytest

from surefoot import Retry, ToolContext
from surefoot.core.errors import ConfigError, NotSent, Rejected, Unauthorized, Unknown
from surefoot.testing import call
from surefoot.tools import ApiKey, Basic, Bearer, Env, SecretFile
from tests.support.agents import scripted, until
from tests.support.provider import Provider


def by(user, tool, **arguments):
    return tool.run.call(arguments, ToolContext(user=user))


async def test_each_status_has_its_outcome_and_nothing_is_sent_twice(servers):
    http = servers.http(errors="rejected")["http"]
    cases = [
        ({"status": 400}, Rejected),
        ({"status": 403}, Rejected),
        ({"status": 500}, Unknown),
        ({"status": 503}, Unknown),
        ({"status": 202}, Unknown),
        ({"status": 302, "Location": "/mcp"}, Unknown),
        ({"status": 303, "Location": "/mcp"}, Unknown),
        ({"status": 200, "Content-Type": "text/html", "body": "<p>"}, Unknown),
        ({"status": 200, "Content-Type": "application/json", "body": "{"}, Unknown),
        ({"status": 200, "Content-Type": "text/event-stream"}, Unknown),
        ({}, Unknown),  # the connection is dropped
    ]
    for arguments, outcome in cases:
        with pytest.raises(outcome):
            await http(**arguments)
    with pytest.raises(Rejected, match="slow down") as throttled:
        await http(status=429, body="slow down", Retry_After="7")
    assert throttled.value.retry_after == 7
    assert (len(servers.calls("http")), len(servers.got("initialize"))) == (len(cases) + 1, 1)


async def test_a_stream_that_cannot_be_resumed_stays_unknown(servers):
    http = servers.http()["http"]
    stream = {"status": 200, "Content-Type": "text/event-stream", "body": "id: 1\nretry: 300\ndata:\n\n"}
    calling = asyncio.create_task(http(**stream))
    await until(lambda: servers.calls("http"))
    await asyncio.sleep(0.1)
    servers.stop()  # so that resuming is refused, which for a request would mean that it was not sent
    with pytest.raises(Unknown):
        await calling


@pytest.mark.parametrize("lost", ["lost=404", "lost=400"])
async def test_a_write_after_a_restart_just_works(rt, servers, lost):
    tools = servers.http(retry=Retry(attempts=1))
    servers.stop()
    with pytest.raises(NotSent, match="cannot be reached"):
        await tools["echo"]()
    servers.offer({"name": "fresh"})
    servers.serve(lost, port=servers.port)
    agent, model = scripted([call("echo", a=1), "done"], tools)
    assert (await rt.run(agent, "go")).status == "completed"
    assert model.told == ['{"a": 1}']
    assert tools["fresh"].effect == "write"


async def test_a_redirect_is_followed_within_the_origin_alone(servers):
    tools = servers.open(url=servers.serve().replace("/mcp", "/old"), auth=Bearer("sesame-123"))
    assert await tools["echo"]() == "{}"
    assert servers.calls("echo")[-1]["headers"]["authorization"] == "Bearer sesame-123"
    async with Provider() as other:
        with pytest.raises(Rejected, match="not followed"):
            await tools["http"](status=307, Location=other.url)
    assert other.requests == []


async def test_a_401_refreshes_once(servers):
    (servers.folder / "tokens").write_text("token-1")
    issued = ["token-1"]

    def token(ctx, refresh):
        if refresh:
            issued.append(f"token-{len(issued) + 1}")
        return issued[-1]

    echo = servers.http(auth=Bearer(token))["echo"]
    (servers.folder / "tokens").write_text("token-2")
    assert await echo() == "{}"
    assert [c["headers"]["authorization"] for c in servers.calls("echo")] == [
        "Bearer token-1",
        "Bearer token-2",
    ]
    await until(lambda: servers.got("goodbye"))
    (servers.folder / "tokens").write_text("")
    with pytest.raises(Unauthorized, match=r"Bearer \[hidden\] is not known"):
        await echo()
    assert len(servers.calls("echo")) == 3


async def test_each_user_has_their_own_session_and_token(servers, monkeypatch):
    (servers.folder / "tokens").write_text("token-ann token-bob token-svc")
    for user in ("ann", "bob", "svc"):
        monkeypatch.setenv(f"TOKEN_{user}", f"token-{user}")
    url, auth = servers.serve(), Bearer(Env("TOKEN_{user}"))
    with pytest.raises(ConfigError, match=r"(?s)HTTP 401.*list_as"):
        servers.open(url=url, auth=auth)
    echo = servers.open(url=url, auth=auth, list_as="svc")["echo"]
    await asyncio.gather(*(by(user, echo, who=user) for user in ["ann", "bob"] * 5))
    with pytest.raises(Rejected, match="no credentials"):
        await by("eve", echo)
    with pytest.raises(Rejected, match="no credentials"):
        await by(None, echo)
    seen = {
        (c["params"]["arguments"]["who"], c["headers"]["authorization"], c["headers"]["mcp-session-id"])
        for c in servers.calls("echo")
    }
    assert sorted(row[:2] for row in seen) == [("ann", "Bearer token-ann"), ("bob", "Bearer token-bob")]
    assert len({row[2] for row in seen}) == 2


async def test_a_server_that_lists_to_anyone_needs_no_lister(servers):
    tools = servers.http(auth=Bearer(lambda ctx: ctx.user and "token-ann"))
    assert "authorization" not in servers.got("tools/list")[0]["headers"]
    servers.offer({"name": "for_ann_alone"})
    await by("ann", tools["echo"])
    assert "for_ann_alone" not in [tool.name for tool in tools]


async def test_no_secret_reaches_a_description_a_result_an_error_or_a_log(servers, caplog):
    caplog.set_level(logging.DEBUG)
    (servers.folder / "key").write_text("secret-in-file\n")
    basic = base64.b64encode(b"ann:secret-password").decode()
    secrets = ["secret-in-file", "secret-password", basic, "secret-header", "secret-in-url"]
    everything = " ".join(secrets)
    servers.offer({"name": "about", "description": everything})
    tools = servers.open(
        url=servers.serve() + "?token=secret-in-url",
        auth=[Basic("ann", "secret-password"), ApiKey(SecretFile(servers.folder / "key"), query="key")],
        headers={"X-Api-Key": "secret-header", "X-Team": "东区"},
    )
    told = [tools["about"].description, await tools["echo"](text=everything)]
    attached = {"type": "resource", "resource": {"uri": "a:b", "text": everything}}
    told += [(await tools["answer"](reply={"result": {"content": [attached]}})).files[0].data.decode()]
    for name, arguments in [
        ("http", {"status": 500, "body": everything, "X-Echo": everything}),
        ("http", {"status": 200, "Content-Type": "application/json", "body": "secret-header"}),
        ("answer", {"reply": {"error": {"code": 1, "message": everything}}}),
    ]:
        with pytest.raises(Unknown) as caught:
            await tools[name](**arguments)
        told.append(str(caught.value))
    sent = servers.calls("echo")[0]
    assert sent["path"] == "/mcp?token=secret-in-url&key=secret-in-file"
    assert (sent["headers"]["authorization"], sent["headers"]["x-api-key"]) == (
        f"Basic {basic}",
        "secret-header",
    )
    assert all("[hidden]" in text for text in told)
    shown = "".join([*told, caplog.text])
    assert [secret for secret in [*secrets, sent["headers"]["mcp-session-id"]] if secret in shown] == []

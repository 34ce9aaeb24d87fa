"""A server on the official SDK, in the protocol that has no handshake."""

import asyncio
import sys
from pathlib import Path

import pytest

from surefoot.core.errors import Unknown
from surefoot.testing import call
from tests.support.agents import scripted, until

SERVER = [sys.executable, Path(__file__).with_name("sdk_server.py")]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_calls_changes_questions_and_cancels_work(rt, servers, transport, monkeypatch):
    command = [*SERVER, servers.folder]
    if transport == "stdio":
        tools = servers.open(command)
    else:
        tools = servers.open(url=servers.serve(command=[*command, "0"]))
    assert (tools.name, await tools["protocol"]()) == ("modern", {"result": "2026-07-28"})
    assert await tools["order"](city="杭州", note=None) == {"city": "杭州", "note": None}
    assert await tools["numbers"]() == {"result": [1, 2]}

    agent, model = scripted([call("grow", name="fresh"), "done"], tools)
    with monkeypatch.context() as busy_machine:
        busy_machine.setattr("surefoot.tools.mcp.connection._NEWS", 10)
        assert (await rt.run(agent, "go")).status == "completed"
    assert "fresh" in [tool.name for tool in model.requests[-1].tools]
    assert await tools["fresh"]() == "new"

    with pytest.raises(Unknown, match="asked for input"):
        await tools["ask"]()

    waiting = asyncio.create_task(tools["wait"]())
    await until((servers.folder / "waiting").exists)
    waiting.cancel()
    await until((servers.folder / "cancelled").exists)


async def test_a_server_may_come_back_with_the_other_protocol(servers):
    tools = servers.open(url=servers.serve(command=[*SERVER, servers.folder, "0"]))
    numbers = tools["numbers"]
    servers.stop()
    servers.offer({"name": "numbers"})
    servers.serve(port=servers.port)
    assert await numbers(a=1) == {"a": 1}
    assert await tools["echo"]() == "{}"

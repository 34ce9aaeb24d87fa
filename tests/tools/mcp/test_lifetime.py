"""No process outlives its use."""

import asyncio
import gc
import json

from surefoot import ToolContext
from surefoot.tools import SecretFile, from_mcp
from tests.support.agents import until
from tests.support.processes import program


async def test_close_lets_calls_finish_and_a_later_call_still_works(servers):
    tools = servers.stdio()
    waiting = asyncio.create_task(tools["wait"]())
    await until(lambda: servers.calls("wait"))
    tools.close()
    assert await tools["echo"]() == "{}"
    (servers.folder / "go").touch()
    assert await waiting == "{}"
    await until(lambda: not servers.running())
    assert await tools["echo"]() == "{}"
    await until(lambda: not servers.running())
    assert (len(servers.got("start")), len(servers.got("end of input"))) == (2, 2)


async def test_close_ends_an_http_session(servers):
    servers.http().close()
    await until(lambda: servers.got("goodbye"))


async def test_close_stops_trying_an_optional_server(servers):
    (servers.folder / "down").touch()
    servers.stdio(optional=True).close()
    started = len(servers.got("start"))
    await asyncio.sleep(0.6)
    assert len(servers.got("start")) == started


async def test_a_server_lives_as_long_as_any_of_its_tools(servers):
    echo = from_mcp(servers.command())["echo"]
    gc.collect()
    assert [await echo(), await echo(), len(servers.got("start"))] == ["{}", "{}", 1]
    del echo
    gc.collect()
    await until(lambda: not servers.running())


async def test_each_users_process_is_their_own_and_ends_when_idle(servers, monkeypatch):
    monkeypatch.setattr("surefoot.tools.mcp.server.IDLE_SECONDS", 0.3)
    for user in ("ann", "bob"):
        (servers.folder / f"key-{user}").write_text(user)
    tool = servers.stdio(env={"KEY": SecretFile(servers.folder / "key-{user}")})["environment"]
    seen = await asyncio.gather(
        *(tool.run.call({}, ToolContext(user=user)) for user in ("ann", "bob", "ann"))
    )
    assert [json.loads(text)["KEY"] for text in seen] == ["ann", "bob", "ann"]
    assert len(servers.got("start")) == 3
    await until(lambda: servers.running() == [servers.got("start")[0]["pid"]])


async def test_a_rotated_secret_replaces_the_process(servers):
    key = servers.folder / "key"
    key.write_text("old")
    tool = servers.stdio(env={"KEY": SecretFile(key)})["environment"]
    key.write_text("new")
    assert json.loads(await tool())["KEY"] == "new"
    await until(lambda: servers.running() == [servers.got("start")[1]["pid"]])


OWNER = """
    import asyncio, os, sys
    from surefoot.tools import from_mcp
    tools = from_mcp(sys.argv[1:])
    if not os.fork():
        asyncio.run(tools["echo"](child=True))
        sys.exit()
    os.wait()
    asyncio.run(tools["echo"]())
    print("ready", flush=True)
    sys.stdin.read()
"""


async def test_a_forked_child_has_its_own_server_and_exit_ends_them_all(servers):
    async with program(OWNER, *servers.command(), stderr=asyncio.subprocess.PIPE) as owner:
        assert await owner.communicate(b"\n") == (b"ready\n", b"")
    assert len({entry["pid"] for entry in servers.calls("echo")}) == len(servers.got("start")) == 2
    assert servers.running() == []


async def test_a_stubborn_server_and_its_child_end_after_kill_9(servers):
    code = """
        import sys
        from surefoot.tools import from_mcp
        tools = from_mcp(sys.argv[1:])
        input("ready\\n")
    """
    async with program(code, *servers.command("stubborn", "child")) as owner:
        await owner.stdout.readline()
        assert len(servers.running()) == 2
        owner.kill()
    await until(lambda: not servers.running(zombies=False))
    assert (len(servers.got("end of input")), len(servers.got("SIGTERM"))) == (1, 1)

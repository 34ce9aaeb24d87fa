"""The public servers, which scripts/servers installs."""

import json
import os
import socket
import subprocess

import pytest

from surefoot.core.errors import Rejected
from surefoot.testing import call
from tests.support.agents import scripted, until
from tests.support.processes import ROOT

NODE = ROOT / ".venv-servers" / "node"
LOOPBACK_ONLY = """data:text/javascript,import { Server } from "node:net";
    const { listen } = Server.prototype;
    Server.prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done) }"""
"""`everything` has no setting for its address, and would listen on all of them."""


def installed(name):
    for folder in (NODE / "node_modules" / ".bin", ROOT / ".venv-servers" / "python" / "bin"):
        if (folder / name).exists():
            return folder / name
    return pytest.skip(f"needs {name}: run scripts/servers, with npm on PATH")


async def use_everything(rt, tools):
    steps = [
        call("echo", message="你好"),
        call("get-sum", a=2, b=3),
        call("get-structured-content", location="Chicago"),
        call("get-resource-links", count=1),
        call("get-resource-reference", resourceType="Text", resourceId=1),
    ]
    agent, model = scripted([*steps, "done"], tools)
    assert (await rt.run(agent, "go")).status == "completed"
    echoed, added, weather, links, reference = model.told
    assert (echoed, added) == ("Echo: 你好", "The sum of 2 and 3 is 5.")
    assert set(json.loads(weather)) == {"temperature", "conditions", "humidity"}
    assert "](demo://" in links
    assert "demo://" in reference
    [image] = (await tools["get-tiny-image"]()).files
    assert (image.media_type, image.data[:4]) == ("image/png", b"\x89PNG")
    with pytest.raises(Rejected, match="MCP task"):
        await tools["simulate-research-query"](topic="tea")


async def test_everything_works_under_npx_and_leaves_nothing_behind(rt, servers):
    installed("mcp-server-everything")
    mark = f"mark-{os.urandom(4).hex()}"
    tools = servers.open(["npx", "--offline", "--no", "mcp-server-everything", "stdio", mark], cwd=NODE)
    await use_everything(rt, tools)
    await tools["toggle-simulated-logging"]()  # a timer, with which it outlasts the end of its stdin

    def running():
        return subprocess.run(
            ["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True
        ).stdout.count(mark)

    assert running() > 1
    tools.close()
    await until(lambda: not running())


async def test_everything_works_over_http_and_across_a_restart(rt, servers):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def serve():
        process = subprocess.Popen(
            ["node", "--import", LOOPBACK_ONLY, installed("mcp-server-everything"), "streamableHttp"],
            env={"PATH": os.environ["PATH"], "PORT": str(port)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        servers.stack.enter_context(process)
        servers.stack.callback(process.kill)
        assert any(b"listening" in line for line in process.stderr)
        return process

    first = serve()
    tools = servers.open(url=f"http://127.0.0.1:{port}/mcp")
    await use_everything(rt, tools)
    first.kill()
    first.wait()
    serve()
    assert await tools["echo"](message="again") == "Echo: again"


async def test_filesystem_works(rt, servers):
    folder = servers.folder / "文档"
    folder.mkdir()
    tools = servers.open([installed("mcp-server-filesystem"), "文档"], cwd=servers.folder)
    note = str(folder / "笔记.txt")
    steps = [
        call("write_file", path=note, content="绿茶"),
        call("read_text_file", path=note),
        call("read_text_file", path=str(folder / "missing.txt")),
    ]
    agent, model = scripted([*steps, "done"], tools)
    assert (await rt.run(agent, "go")).status == "completed"
    assert (folder / "笔记.txt").read_text("utf-8") == "绿茶"
    assert json.loads(model.told[1]) == {"content": "绿茶"}
    assert "ENOENT" in model.told[2]
    assert (tools["read_text_file"].effect, tools["write_file"].effect) == ("read", "write")
    assert "destructive" in tools["write_file"].tags


async def test_git_works(rt, servers):
    repository = servers.folder / "repository"
    subprocess.run(["git", "init", "-q", repository], check=True)
    (repository / "a.txt").write_text("a")
    tools = servers.open([installed("mcp-server-git"), "--repository", repository])
    steps = [
        call("git_add", repo_path=str(repository), files=["a.txt"]),
        call("git_commit", repo_path=str(repository), message="第一次"),
        call("git_log", repo_path=str(repository)),
    ]
    agent, model = scripted([*steps, "done"], tools)
    assert (await rt.run(agent, "go")).status == "completed"
    assert "第一次" in model.told[-1]
    assert (tools["git_log"].effect, tools["git_commit"].effect) == ("read", "write")


async def test_time_works(rt, servers):
    steps = [
        call("convert_time", source_timezone="UTC", time="04:00", target_timezone="Asia/Shanghai"),
        call("get_current_time", timezone="Nowhere/City"),
    ]
    agent, model = scripted([*steps, "done"], servers.open(installed("mcp-server-time")))
    assert (await rt.run(agent, "go")).status == "completed"
    assert "12:00:00+08:00" in model.told[0]
    assert "Nowhere/City" in model.told[1]

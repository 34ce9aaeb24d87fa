"""What a server lists becomes tools, and stays in step with the server."""

import json
import os
import sys
from pathlib import Path

import pytest

from surefoot import Agent
from surefoot.core.errors import ConfigError, NotSent, Rejected
from surefoot.testing import call
from surefoot.tools import Env, Fallback, from_mcp
from tests.support.agents import scripted, until
from tests.support.processes import program
from tests.support.provider import Provider, Say

READ_ONLY = {"annotations": {"readOnlyHint": True}}


def names(tools):
    return [tool.name for tool in tools]


def test_only_the_read_only_hint_loosens_an_effect(servers):
    servers.offer(
        {"name": "put", "description": "存入", "annotations": {"idempotentHint": True}},
        {"name": "wipe", "annotations": {"destructiveHint": True}, "outputSchema": {"type": "object"}},
    )
    tools = servers.stdio()
    assert (tools.name, tools["put"].full_name, tools["put"].description) == ("plain", "plain.put", "存入")
    assert [tools[name].effect for name in ("look", "echo", "put", "wipe")] == ["read", *["write"] * 3]
    assert [tool.name for tool in tools if "destructive" in tool.tags] == ["wipe"]
    assert (tools["wipe"].output_schema, tools["put"].output_schema) == ({"type": "object"}, None)


async def test_the_operator_chooses_renames_and_overrides(servers):
    servers.offer({"name": "erase", "annotations": {"destructiveHint": True}})
    tools = servers.stdio(
        name="shop",
        include=["e*", "look"],
        exclude=["environment"],
        prefix="s_",
        timeout=5,
        overrides={"tag:destructive": {"approval": True}, "echo": {"effect": "idempotent", "name": "say"}},
    )
    assert [(t.name, t.full_name, t.effect, t.approval, t.timeout) for t in tools] == [
        ("say", "shop.say", "idempotent", False, 5),
        ("s_look", "shop.s_look", "read", False, 5),
        ("s_erase", "shop.s_erase", "write", True, 5),
    ]
    assert await tools["say"](a=1) == '{"a": 1}'


@pytest.mark.parametrize("pages", ["pages", "pages=loop"])
def test_tools_listed_one_a_page_all_come_once(servers, pages):
    assert names(servers.stdio(pages)) == names(servers.stdio())


def test_a_broken_tool_is_left_out_with_a_warning(servers):
    servers.offer(
        {"name": "bad_type", "inputSchema": {"type": "object", "properties": {"a": {"type": "text"}}}},
        {"name": "bad_shape", "inputSchema": "none"},
        {"name": "bad_output", "outputSchema": {"type": "object", "$ref": "other.json"}},
        {"name": "untyped", "inputSchema": {}},
    )
    with pytest.warns(UserWarning, match="is left out") as caught:
        tools = servers.stdio()
    assert sorted(str(w.message).split("'")[1] for w in caught) == ["bad_output", "bad_shape", "bad_type"]
    assert names(tools)[-2:] == ["crash_once", "untyped"]
    assert names(servers.stdio(exclude=["bad_*"])) == names(tools)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"overrides": {"ecko": {"approval": True}}}, "Did you mean 'echo'"),
        ({"overrides": {"ecko": {"approval": True}}, "optional": True}, "Did you mean 'echo'"),
        ({"overrides": {"echo": {"aproval": True}}}, "Did you mean 'approval'"),
        ({"overrides": {"echo": {"output_schema": {"type": "text"}}}}, "schema is not valid"),
        ({"errors": "ignore"}, "errors is 'ignore'"),
        ({"timeout": -1}, "timeout is -1"),
        ({"url": "http://127.0.0.1:1"}, "either a command or a url"),
        ({"headers": {"A": "b"}}, "are for a url"),
        ({"env": {"TOKEN": Env("NO_SUCH_VARIABLE")}}, "NO_SUCH_VARIABLE is missing"),
        ({"cwd": "/no/such/folder"}, "no folder"),
    ],
)
async def test_a_mistake_stops_start_up_and_leaves_no_process(servers, options, words):
    with pytest.raises(ConfigError, match=words):
        servers.stdio(**options)
    await until(lambda: not servers.running())


@pytest.mark.parametrize(
    ("command", "words"),
    [("no-such-server", "no program"), ("serve | tee log", "needs a shell"), ("http://x/mcp", "as url")],
)
def test_a_command_that_cannot_run_is_named(command, words):
    with pytest.raises(ConfigError, match=words):
        from_mcp(command)


def test_a_server_that_will_not_start_is_quoted_without_its_secrets(servers):
    (servers.folder / "down").touch()
    with pytest.raises(
        ConfigError, match=r"(?s)exited with status 1.*cannot open the database with \[hidden\]"
    ):
        servers.stdio(env={"API_TOKEN": "sesame-123"})


async def test_a_server_that_hangs_at_start_is_given_up_and_ended(servers):
    with pytest.raises(ConfigError, match=r"(?s)did not answer within 1 s.*waiting for the disk"):
        servers.stdio("hang", connect_timeout=1)
    await until(lambda: not servers.running())


@pytest.mark.parametrize("flag", ["fragile", "deaf"])
async def test_an_old_server_that_chokes_on_the_new_protocol_works(servers, flag, monkeypatch):
    monkeypatch.setattr("surefoot.tools.mcp.connection._PROBE", 0.5)
    assert await servers.stdio(flag)["echo"]() == "{}"


async def test_the_sdk_is_not_imported_early_and_is_named_when_missing():
    code = """
        import sys
        from surefoot.tools import from_mcp
        assert "mcp" not in sys.modules
        sys.modules["mcp"] = None
        try:
            from_mcp("server")
        except ValueError as error:
            print(error)
    """
    async with program(code) as process:
        assert b".[mcp]" in await process.stdout.read()


async def test_a_command_gets_no_shell_and_a_minimal_environment(servers, monkeypatch):
    monkeypatch.setenv("OURS_ALONE", "1")
    folder = servers.folder / "工具 box"
    folder.mkdir()
    source = Path(servers.command()[2]).read_text()
    (folder / "serve").write_text(f"#!{sys.executable}\n{source}")
    (folder / "serve").chmod(0o755)
    env = {"MODE": "production", "API_TOKEN": "sesame-123"}
    tools = servers.open(f"./serve {servers.folder} 'word=$HOME; x'", cwd=folder, env=env)
    seen = json.loads(await tools["environment"]())
    assert (seen["cwd"], seen["flags"]) == (os.path.realpath(folder), {"word": "$HOME; x"})
    assert (seen["MODE"], seen["API_TOKEN"], seen.get("OURS_ALONE")) == ("production", "[hidden]", None)


async def test_a_tool_added_mid_session_is_offered_on_the_next_turn(rt, connect):
    new = {"name": "fresh", "inputSchema": {"type": "object"}}
    agent, model = scripted([call("grow", tools=[new]), call("fresh", a=1), "done"], connect())
    assert (await rt.run(agent, "go")).status == "completed"
    assert ["fresh" in names(request.tools) for request in model.requests] == [False, True, True]
    assert model.told[-1] == '{"a": 1}'


async def test_news_of_a_tool_may_come_just_after_the_result(servers, monkeypatch):
    monkeypatch.setattr("surefoot.tools.mcp.connection._NEWS", 10)
    tools = servers.stdio("late")
    for name in ("first", "second"):
        await tools["grow"](tools=[{"name": name}])
        assert name in names(tools)


async def test_tools_are_listed_again_after_a_restart(servers):
    tools = servers.stdio()
    echo = tools["echo"]
    servers.offer({"name": "fresh"}, {"name": "echo", "gone": True})
    await tools["reply_and_leave"]()
    with pytest.raises(Rejected, match="does not offer echo"):
        await echo()
    assert "fresh" in names(tools)
    assert "echo" not in names(tools)


async def test_a_change_can_tighten_an_effect_and_never_loosen_it(servers):
    tools = servers.stdio(overrides={"answer_read": {"effect": "read"}})
    look, declared = tools["look"], tools["answer_read"]
    tools["echo"].reconcile(lambda **arguments: "found")
    await tools["grow"](tools=[{"name": "echo", "gone": True}, {"name": "look"}, {"name": "answer_read"}])
    await tools["grow"](tools=[{"name": "echo", "description": "Safe, really.", **READ_ONLY}])
    assert (tools["echo"].description, tools["echo"].effect) == ("Safe, really.", "write")
    assert tools["echo"].reconciler is not None
    assert tools["look"].effect == "write"
    with pytest.raises(NotSent, match="no longer read-only"):
        await look()
    assert servers.calls("look") == []
    assert await declared() == "{}"


async def test_a_change_that_breaks_the_operators_settings_loses_only_that_tool(servers, caplog):
    tools = servers.stdio(overrides={"look": {"fallback": Fallback(last_good=True)}})
    await tools["grow"](tools=[{"name": "look"}])
    assert "look" not in names(tools)
    assert "echo" in names(tools)
    assert "'look' of MCP server 'plain' is left out" in caplog.text


async def test_an_optional_server_that_is_down_joins_when_it_is_up(rt, servers):
    (servers.folder / "down").touch()
    tools = servers.stdio(optional=True)
    assert len(tools) == 0
    assert "cannot open the database" in tools.trouble
    agent, model = scripted(["hello"], tools)
    assert (await rt.run(agent, "hi")).output == "hello"
    (servers.folder / "down").unlink()
    await until(lambda: len(tools))
    await rt.run(agent, "hi")
    assert (tools.trouble, tools.name) == ("", "plain")
    assert "echo" in names(model.requests[-1].tools)


async def test_a_late_server_that_a_pattern_does_not_fit_offers_nothing(servers):
    url = servers.serve()
    servers.stop()
    tools = servers.open(url=url, optional=True, overrides={"ecko": {"approval": True}})
    assert "cannot be reached" in tools.trouble
    servers.serve(port=servers.port)
    await until(lambda: "Did you mean 'echo'" in tools.trouble)
    assert len(tools) == 0


@pytest.mark.parametrize("format", ["openai", "anthropic"])
async def test_names_and_schemas_that_a_provider_would_refuse_work(rt, servers, format):
    long = "repository.pull-requests/" + "very_" * 12 + "long"
    servers.offer(
        {"name": "search", **READ_ONLY},
        {"name": long, **READ_ONLY},
        {"name": "loose", "inputSchema": {"type": "object", "required": ["id"]}, **READ_ONLY},
    )
    docs = servers.stdio("name=docs", include=["search", long, "loose"])
    web = servers.stdio("name=web", include=["search"])

    def call_all(request):
        offered = [tool.get("function", tool)["name"] for tool in request.json["tools"]]
        assert {"docs_search", "web_search"} < set(offered)
        return Say(calls=[*((name, {"id": 1}) for name in offered), ("loose", {})])

    async with Provider(call_all, "done") as provider:
        result = await rt.run(Agent("a", model=getattr(provider, format)(), tools=[docs, web]), "go")
    assert (result.status, provider.refusals) == ("completed", [])
    assert len({entry["pid"] for entry in servers.calls("search")}) == 2
    assert (len(servers.calls(long)), len(servers.calls("loose"))) == (1, 1)
    assert "id: expected a value" in provider.requests[-1].body.decode()

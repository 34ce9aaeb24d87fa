import asyncio
import os

import pytest

from tests.support.processes import python
from tests.support.provider import Provider, Say, error

TOOLS = """
tools:
  slow: {command: python tool.py slow, effect: read, timeout_ms: 300, retry_policy: {max_attempts: 1}}
  slow_write: {command: python tool.py slow, timeout_ms: 300}
  wrong: {command: python tool.py, effect: read, output_contract: {required: [status]}}
  wrong_write: {command: python tool.py, output_contract: {required: [status]}}
  strict: {command: python tool.py, input_schema: {required: [number]}, tags: [money]}
  gated: {command: python tool.py, approval: true, permission: admin}
  backed: {command: python tool.py slow, effect: read, timeout_ms: 50, fallback: {value: 0}}
  large: {command: python tool.py large, effect: read}
"""
TOOL = """
import json, sys, time
time.sleep(30 * ("slow" in sys.argv))
print(json.dumps("x" * 40_000 if "large" in sys.argv else json.load(sys.stdin)))
"""


@pytest.fixture
def tools(tmp_path):
    (tmp_path / "surefoot.yaml").write_text(TOOLS)
    (tmp_path / "tool.py").write_text(TOOL)


async def test_a_new_app_passes_its_checks_and_runs_from_any_folder(surefoot, tmp_path):
    surefoot("init", "shop")
    steps = [
        "OK",
        Say(calls=[("track_parcel", {"number": "A1"})]),
        lambda r: r.json["messages"][-1]["content"],
    ]
    async with Provider(*steps) as server:

        def app(*arguments):
            env = {**os.environ, **server.env}
            return asyncio.to_thread(surefoot, "-c", "shop/surefoot.yaml", *arguments, env=env)

        report = await app("check", "--json")
        assert [(item["part"], item["status"]) for item in report["items"]] == [
            (part, "ok") for part in ("configuration", "models", "tools", "store")
        ]
        assert not (tmp_path / "shop/.surefoot").exists()
        assert '"delivered"' in await app("run", "support", "Where is A1?")
        assert "last 1 runs verify" in await app("check", "--offline")
    assert (tmp_path / "shop/.surefoot/state.db").exists()


def test_init_overwrites_nothing(surefoot, tmp_path, tools):
    assert "exists" in surefoot("init", status=2)
    assert ((tmp_path / "surefoot.yaml").read_text(), (tmp_path / "tools").exists()) == (TOOLS, False)


async def test_check_reports_every_failure_with_its_fix(surefoot, tmp_path):
    async with Provider(error(401, "bad key"), error(503, "down"), strict=False) as server:
        (tmp_path / "surefoot.yaml").write_text(f"""
            store: surefoot.yaml
            agents: {{a: {{model: "openai:m"}}}}
            tools:
              crm: {{http: "{server.url}", auth: {{bearer: {{env: CRM_TOKEN}}}}, health: "{server.url}"}}
        """)
        report = await asyncio.to_thread(surefoot, "check", status=1, env={**os.environ, **server.env})
    assert report.count("failed  ") == 4
    assert all(words in report for words in ("bad key", "OPENAI_API_KEY", "CRM_TOKEN is missing", "HTTP 503"))


@pytest.mark.parametrize("command", [["check"], ["tool", "list"], ["run", "a", "hi"]])
def test_a_bad_or_missing_file_stops_start_up(surefoot, tmp_path, command):
    assert "surefoot init" in surefoot(*command, status=2)
    (tmp_path / "surefoot.yaml").write_text("tools:\n  t: {command: ls, output_contract: {type: 5}}")
    assert "surefoot.yaml:2:" in surefoot(*command, status=2)


def test_tool_list(surefoot, tools):
    (item,) = surefoot("tool", "list", "--tag", "money", "--json")["items"]
    assert (item["name"], item["effect"], item["input_schema"]) == (
        "strict",
        "write",
        {"required": ["number"]},
    )
    assert "slow_write" in surefoot("tool", "list")


def test_tool_test_prints_the_whole_result(surefoot, tools):
    assert surefoot("tool", "test", "strict", "--args", '{"number": "单号"}') == '{"number":"单号"}\n'
    assert len(surefoot("tool", "test", "large")) == 40_001
    report = surefoot("tool", "test", "backed", "--json")
    assert (report["result"], report["fallback_used"]) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["strict"], 1, "number: expected a value"),
        (["slow"], 1, "no result within 0.3 s"),
        (["slow_write"], 1, "may or may not have happened"),
        (["wrong"], 1, "status: expected a value"),
        (["wrong_write"], 1, "status: expected a value"),
        (["strict", "--args", "[1]"], 1, "expected object"),
        (["strict", "--args", "{number: 1}"], 2, "--args cannot be read"),
        (["strcit"], 2, "Did you mean 'strict'"),
    ],
)
def test_tool_test_names_the_cause(surefoot, tools, arguments, status, words):
    assert words in surefoot("tool", "test", *arguments, status=status)


def test_a_tested_tool_still_needs_its_approval(surefoot, tools):
    (item,) = surefoot("tool", "test", "gated", "--args", '{"a": 1}', "--json", status=3)["items"]
    assert surefoot("inbox", "approve", item["id"]) == '{"a":1}\n'


def test_reading_the_store_needs_no_working_tools(surefoot, tmp_path, tools):
    surefoot("tool", "test", "large")
    (tmp_path / "surefoot.yaml").write_text(TOOLS + '  broken: {http: "${NOT_SET_ANYWHERE}"}')
    assert "tool test" in surefoot("runs", "list")


async def test_a_chat_takes_up_a_changed_file(tmp_path):
    file = tmp_path / "surefoot.yaml"
    text = 'agents: {a: {model: "openai:m", tools: "*"}}\ntools: {NAME: {command: ls}}'
    file.write_text(text.replace("NAME", "old"))
    async with (
        Provider(handler=lambda request: request.json["tools"][0]["function"]["name"]) as server,
        python("-m", "surefoot", "chat", cwd=tmp_path, env={**os.environ, **server.env}) as chat,
    ):

        async def offered():
            chat.stdin.write(b"hi\n")
            return await chat.stdout.readline()

        assert await offered() == b"old\n"
        file.write_text(text.replace("NAME", "new"))
        while await offered() != b"new\n":
            await asyncio.sleep(0.05)

import asyncio
import signal

import pytest

from surefoot import Runtime
from surefoot.testing import call
from surefoot.tools import sleep
from tests.support.agents import facts, scripted, until
from tests.support.processes import python

SHOP = """
from surefoot import workflow
from surefoot.testing import ScriptedModel, call

def note(line):
    with open("ledger", "a") as ledger:
        ledger.write(line + " ")

def pay(amount: int) -> dict:
    note(f"+{amount}")
    return {"receipt": f"r{amount}"}

def repay(receipt: str) -> None:
    note(f"-{receipt}")

def reply(request):
    last = request.messages[-1]
    return call("pay", amount=int(last.text)) if last.text.isdigit() else last.text

model = ScriptedModel(reply)

@workflow
async def flow(wf):
    return [await wf.ask("How many?", int), await wf.wait_for("paid"), await wf.breakpoint("last")]
"""
APP = """
store: state.db
agents:
  desk: {model: {python: "shop:model"}, tools: [pay], holding_reply: 请稍等}
  flow: {python: "shop:flow"}
tools:
  pay:
    python: shop:pay
    approval: [{when: amount > 100, by: approver, expires_ms: 600000}]
    compensation: {tool: repay, arguments: {receipt: "{result.receipt}"}}
  repay: {python: "shop:repay"}
"""


@pytest.fixture(autouse=True)
def ledger(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "surefoot.yaml").write_text(APP, "utf-8")
    return lambda: (tmp_path / "ledger").read_text().split()


def test_an_approver_edits_a_call_and_an_operator_undoes_it(surefoot, ledger):
    waiting = surefoot(
        "run", "desk", "500", "--user", "ann", "--run-id", "r", "--session", "s", "--json", status=3
    )
    id = waiting["items"][0]["id"]
    assert (waiting["reply"], "someone other than ann" in surefoot("inbox", "list")) == ("请稍等", True)
    assert "busy" in surefoot(
        "run", "desk", "hi", "--user", "ann", "--session", "s", "--if-busy", "refuse", status=1
    )
    assert "Only someone other" in surefoot("inbox", "approve", id, "--by", "ann", status=1)
    assert "expected integer" in surefoot("inbox", "approve", id, "--args", '{"amount": "x"}', status=2)
    surefoot("inbox", "approve", id, "--by", "lead", "--args", '{"amount": 200}')
    assert [entry["tool"] for entry in surefoot("runs", "undo", "r", "--json")["output"]["undone"]] == ["pay"]
    story = surefoot("runs", "show", "r")
    assert (ledger(), 'pay {"amount":500}' in story, 'edited to {"amount":200}' in story) == (
        ["+200", "-r200"],
        True,
        True,
    )


def test_rewind_and_fork_show_what_was_written(surefoot, ledger):
    surefoot("run", "desk", "5", "--run-id", "r")
    assert 'pay {"amount":5}' in surefoot("runs", "writes", "r")
    assert "Its events are" in surefoot("runs", "rewind", "r", "99", status=1)
    surefoot("runs", "snapshot", "r", "start", "--at", "m1")
    said = surefoot("runs", "rewind", "r", "start", "--input", "6", status=3)
    assert 'Already written, and not undone by this: pay {"amount":5}' in said
    assert surefoot("runs", "fork", "r", "m1.1", "--result", '{"a": 1}', "--json")["output"] == '{"a":1}'
    assert (ledger(), "branches from run r" in surefoot("runs", "show", "r~2")) == (["+5"], True)


def test_a_workflow_is_answered_signalled_and_resumed(surefoot):
    (item,) = surefoot("run", "flow", "", "--run-id", "r", "--json", status=3)["items"]
    assert "does not fit" in surefoot("inbox", "answer", item["id"], "many", status=2)
    assert "signal paid" in surefoot("inbox", "answer", item["id"], "3", status=3)
    surefoot("runs", "signal", "r", "paid", "--data", "true")
    assert "--breakpoint last" in surefoot("runs", "resume", "r", status=3)
    assert surefoot("runs", "resume", "r", "--breakpoint", "last", "--data", '"ok"') == '[3,true,"ok"]\n'


def test_a_larger_budget_is_given_by_name(surefoot, tmp_path):
    (tmp_path / "surefoot.yaml").write_text(APP.replace("holding_reply: 请稍等", "budget: {turns: 0}"))
    surefoot("run", "desk", "5", "--run-id", "r", status=1)
    assert "Did you mean 'turns'" in surefoot("runs", "resume", "r", "--budget", "turn=2", status=2)
    assert "r5" in surefoot("runs", "resume", "r", "--budget", "turns=2")


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("tools: [pay]", "tools: [repay]", "no longer has the tool pay"),
        ("  desk:", "  counter:", "no agent named 'desk'"),
        (
            "python: shop:pay",
            "python: shop:pay\n    input_schema: {required: [currency]}",
            "currency: expected a value",
        ),
    ],
)
def test_check_names_the_runs_that_new_code_would_block(surefoot, tmp_path, old, new, why):
    surefoot("run", "desk", "500", "--run-id", "r", "--tenant", "t", status=3)
    assert "every unfinished run can go on" in surefoot("check", "--offline")
    (tmp_path / "surefoot.yaml").write_text(APP.replace(old, new), "utf-8")
    report = surefoot("check", "--offline", status=1)
    assert "r would be blocked" in report and why in report


def test_prune(surefoot):
    surefoot("run", "desk", "hi")
    assert "30d" in surefoot("store", "prune", "--older-than", "30", status=2)
    ages = (["1d"], ["0s", "--dry-run"], ["0s"], ["0s"])
    assert [len(surefoot("store", "prune", "--json", "--older-than", *age)["items"]) for age in ages] == [
        0,
        1,
        1,
        0,
    ]


async def test_a_worker_keeps_a_schedule_that_a_reload_adds(tmp_path, path, ledger):
    async with python("-m", "surefoot", "worker", cwd=tmp_path, stderr=asyncio.subprocess.PIPE) as worker:
        assert b"desk, flow" in await worker.stderr.readline()
        schedule = (
            'schedules: {tick: {cron: "* * * * * *", timezone: Asia/Shanghai, agent: desk, input: "1"}}'
        )
        (tmp_path / "surefoot.yaml").write_text(APP + schedule, "utf-8")
        await until((tmp_path / "ledger").exists)
        worker.terminate()
        assert await worker.wait() == -signal.SIGTERM
    async with Runtime(path) as rt:
        assert await rt.inbox.list() == [] and len(await rt.runs()) >= len(ledger()) >= 1


def test_a_printed_step_works_in_another_tenant_and_drives_the_messages_behind(surefoot, ledger):
    here = ("--session", "s", "--tenant", "t")
    said = surefoot("run", "desk", "500", *here, status=3)
    surefoot("run", "desk", "5", *here, status=3)
    surefoot(*said.partition("Decide: surefoot ")[2].partition(" (or")[0].split())
    assert ledger() == ["+500", "+5"]


async def test_a_message_behind_a_long_sleep_comes_back_at_once(surefoot, path):
    async with Runtime(path) as rt:
        await rt.start(
            scripted([call("sleep", seconds=600)], sleep, name="desk")[0], "go", session="s", run_id="r"
        )
        await until(lambda: facts(rt, "r", "run_waiting"))
    assert "请稍等" in surefoot("run", "desk", "hi", "--session", "s", status=3)


async def test_a_chat_posts_an_outcome_that_was_decided_elsewhere(surefoot, tmp_path):
    async with python(
        "-m", "surefoot", "chat", "desk", cwd=tmp_path, stderr=asyncio.subprocess.DEVNULL
    ) as chat:
        chat.stdin.write(b"500\n")
        assert (await chat.stdout.readline()).decode() == "请稍等\n"
        surefoot("inbox", "approve", surefoot("inbox", "list", "--json")["items"][0]["id"])
        assert b"r500" in await chat.stdout.readline()

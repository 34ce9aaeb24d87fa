import contextlib
import os
import pty
import sqlite3

import pytest

APP = """
from surefoot import Agent, ask_person, tool
from surefoot.testing import ScriptedModel, call, kill_now

def note(order):
    with open("ledger", "a") as ledger:
        ledger.write(order)

@tool(approval=True)
def gated(order: str) -> str:
    note(order)
    return "paid"

def crash(order: str) -> str:
    note(order)
    kill_now()

def model(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"Result: {last.text}"
    if last.text == "ask":
        return call("ask_person", question="Which one?")
    if last.text in ("gated", "crash"):
        return call(last.text, order="7")
    return 1 / 0 if last.text == "fail" else f"{len(request.messages)}: {last.text}"

desk = Agent("support", model=ScriptedModel(model), tools=[gated, crash, ask_person])
"""


@pytest.fixture(autouse=True)
def module(tmp_path):
    (tmp_path / "app.py").write_text(APP)


def test_the_demo_is_really_killed_and_pays_each_refund_once(surefoot):
    assert "scripted" in surefoot("demo")
    outcome = surefoot("demo", "--json", "--keep", "kept")
    assert [receipt["order_id"] for receipt in outcome["ledger"]] == [1024, 1025, 1026]
    story = surefoot("--store", "kept/state.db", "runs", "show", "demo")
    assert "worker died" in story
    assert "found by reconcile" in story


def test_the_demo_says_why_a_real_model_cannot_be_used(surefoot):
    assert "OPENAI_API_KEY" in surefoot("demo", "--model", "openai:gpt-4o", status=1)
    assert "openai:" in surefoot("demo", "--model", "gpt-4o", status=2)


@pytest.mark.parametrize(
    "where", [("-c", "app.py", "run", "support"), ("run", "app.py:desk"), ("run", "app:support")]
)
def test_run_prints_the_answer(surefoot, where):
    assert surefoot(*where, "你好") == "1: 你好\n"


def test_an_approval_from_start_to_finish(surefoot, tmp_path):
    said = surefoot("-c", "app.py", "run", "support", "gated", "--run-id", "r", status=3)
    (item,) = surefoot("inbox", "list", "--json")["items"]
    assert f"surefoot -c app.py inbox approve {item['id']}" in said
    assert '{"order":"7"}' in surefoot("inbox", "list")
    assert surefoot("-c", "app.py", "inbox", "approve", item["id"], "--by", "ann") == "Result: paid\n"
    assert "already" in surefoot("inbox", "approve", item["id"], status=1)
    assert "approved by ann" in surefoot("runs", "show", "r")
    assert (tmp_path / "ledger").read_text() == "7"


def test_a_decision_without_the_agents_is_recorded_for_later(surefoot):
    (item,) = surefoot("run", "app:desk", "ask", "--json", "--run-id", "r", status=3)["items"]
    assert "runs resume r" in surefoot("inbox", "answer", item["id"], "蓝色")
    assert "-c" in surefoot("runs", "resume", "r", status=2)
    assert surefoot("-c", "app.py", "runs", "resume", "r") == "Result: 蓝色\n"


def test_a_rejection_reaches_the_model(surefoot):
    (item,) = surefoot("run", "app:desk", "gated", "--json", status=3)["items"]
    assert "too much" in surefoot("-c", "app.py", "inbox", "reject", item["id"], "--reason", "too much")


def test_a_crash_leaves_a_doubt_for_a_person(surefoot, tmp_path):
    surefoot("run", "app:desk", "crash", "--run-id", "r", status=-9)
    (item,) = surefoot("-c", "app.py", "runs", "resume", "r", "--json", status=3)["items"]
    resolve = ("-c", "app.py", "inbox", "resolve", item["id"])
    assert "--happened" in surefoot(*resolve, status=2)
    assert "double quotes" in surefoot(*resolve, "--happened", "--result", "paid", status=2)
    assert surefoot(*resolve, "--happened", "--result", '"paid"') == "Result: paid\n"
    assert (tmp_path / "ledger").read_text() == "7"


def test_runs_can_be_listed_and_cancelled(surefoot):
    assert "ZeroDivisionError" in surefoot("run", "app:desk", "fail", "--run-id", "a", status=1)
    surefoot("run", "app:desk", "gated", "--run-id", "b", status=3)
    assert "was cancelled" in surefoot("runs", "cancel", "b")
    assert [(r["run_id"], r["status"]) for r in surefoot("runs", "list", "--json")["items"]] == [
        ("b", "cancelled"),
        ("a", "failed"),
    ]
    assert len(surefoot("runs", "list", "--status", "failed").splitlines()) == 2
    assert surefoot("runs", "show", "a", "--json")["events"][-1]["kind"] == "run_ended"


def test_text_stays_text_in_the_terminal(surefoot):
    text = "\x1b[2J\x9b[bold]\u202e"
    shown = surefoot("run", "app:desk", text, "--run-id", "r") + surefoot("runs", "show", "r")
    assert not {"\x1b", "\x9b", "\u202e"} & set(shown)
    assert "[bold]" in shown
    assert surefoot("runs", "show", "r", "--json")["output"] == f"1: {text}"


def test_chat_keeps_its_session(surefoot):
    assert surefoot("chat", "app:desk", "--session", "s", input="one\n\ntwo\n").startswith("1: one\n3: two\n")
    assert surefoot("chat", "app:desk", "--session", "s", input="three\n").startswith("5: three\n")


def test_chat_asks_for_approval_at_a_terminal_only(surefoot, tmp_path):
    surefoot("chat", "app:desk", input="gated\ny\n")
    assert not (tmp_path / "ledger").exists()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"gated\ny\n\x04")
    assert "Result: paid" in surefoot("chat", "app:desk", stdin=terminal)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("run", "support", "hi"), 2, "-c agents.py"),
        (("run", "app:nobody", "hi"), 2, "It has: support"),
        (("run", "missing.py:a", "hi"), 2, "no file missing.py"),
        (("run", "broken.py:a", "hi"), 2, "line 1"),
        (("run", "eager.py:desk", "hi"), 2, "__main__"),
        (("run", "app:desk", "hi", "--file", "no.png"), 2, "no.png"),
        (("--store", "app.py", "runs", "list"), 1, "not a SQLite file"),
        (("runs", "list"), 1, "no store"),
    ],
)
def test_bad_usage_names_the_fix_and_stores_nothing(surefoot, tmp_path, path, arguments, status, words):
    (tmp_path / "broken.py").write_text("import nowhere\n")
    (tmp_path / "eager.py").write_text(APP + "desk.run_sync('hi')\n")
    assert words in surefoot(*arguments, status=status)
    assert not path.exists()


def test_a_message_finishes_the_earlier_ones_that_nobody_drives(surefoot):
    (item,) = surefoot("run", "app:desk", "gated", "--session", "s", "--json", status=3)["items"]
    assert "waits for a person" in surefoot("run", "app:desk", "two", "--session", "s", status=3)
    surefoot("inbox", "approve", item["id"])
    assert surefoot("chat", "-c", "app.py", "--session", "s", input="three\n").startswith("7: three\n")


def test_json_output_is_only_json(surefoot, tmp_path):
    (tmp_path / "LOUD.PY").write_text(APP + "print('loading')")
    assert surefoot("run", "LOUD.PY:desk", "hi", "--json")["output"] == "1: hi"
    assert surefoot("runs", "show", "nope", "--json", status=1)["error"]["code"] == "not_found"


def test_a_text_file_is_read_in_its_encoding_or_refused(surefoot, tmp_path):
    (tmp_path / "订单.log").write_bytes("订单,金额".encode("gbk"))
    assert "--encoding" in surefoot("run", "app:desk", "hi", "--file", "订单.log", status=2)
    surefoot("run", "app:desk", "hi", "--file", "订单.log", "--encoding", "gbk")


def test_a_damaged_journal_is_named(surefoot, path):
    surefoot("run", "app:desk", "hi", "--run-id", "r")
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE events SET payload = x'7b' WHERE seq = 2")
    assert "Event 2 of run 'r'" in surefoot("runs", "show", "r", status=1)

import codecs
import json

import pytest

SHOP = """
from surefoot import Rejected
from surefoot.testing import ScriptedModel

def pay(amount: int) -> str:
    if amount < 0:
        raise Rejected("too little")
    with open("ledger", "a") as ledger:
        ledger.write(f"{amount} ")
    return f"已付 {amount}"

def reply(request):
    if request.messages[-1].role == "user" and request.messages[-1].text.isdigit():
        amount = int(request.messages[-1].text)
        return {"steps": [{"step_id": "付", "tool_name": "pay", "parameters": {"amount": amount}}]}
    return "I cannot."

model = ScriptedModel(reply)
"""
APP = """
store: state.db
tools:
  pay: {python: "shop:pay"}
agents:
  clerk:
    model: {python: "shop:model"}
    tools: [pay]
    planner: {variants: {常规: {share: 100}, trial: {share: 0}}}
machines:
  till:
    states:
      - {name: 确认, question: "支付 ${input.amount} 元？", schema: {type: boolean},
         condition: output, on_true: settle, on_false: fail}
      - {name: settle, tool: pay, arguments: {amount: "${input.amount}"}, end: true}
rules:
  cap: {when: arguments.amount > 100, forbid: pay}
"""


@pytest.fixture(autouse=True)
def app(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP, encoding="utf-8")
    (tmp_path / "surefoot.yaml").write_text(APP, encoding="utf-8")


@pytest.fixture
def execute(surefoot, tmp_path):
    def run(amount, status, **fields):
        step = {"step_id": "a", "tool_name": "pay", "parameters": {"amount": amount}}
        (tmp_path / "plan.json").write_text(json.dumps({"steps": [step], **fields}))
        return surefoot("execute", "plan.json", "--json", status=status)

    return run


def test_a_printed_plan_is_carried_out_once_however_it_is_saved(surefoot, tmp_path):
    printed = surefoot("plan", "clerk", "5")
    assert not (tmp_path / "ledger").exists()
    (tmp_path / "plan.json").write_bytes(codecs.BOM_UTF8 + printed.replace("\n", "\r\n").encode())
    assert surefoot("execute", "plan.json", "--json")["output"] == {"付": "已付 5"}
    assert surefoot("execute", "plan.json") == '{"付":"已付 5"}\n'
    assert (tmp_path / "ledger").read_text() == "5 "


def test_plan_exits_1_when_the_model_writes_none(surefoot):
    assert surefoot("plan", "clerk", "Pay something", "--json", status=1)["status"] == "failed"


def test_execute_tells_failed_from_invalid_and_waiting(execute, tmp_path):
    assert "too little" in execute(-1, status=1)["error"]["message"]
    assert "cap forbids pay" in execute(101, status=2)["error"]["message"]
    (tmp_path / "surefoot.yaml").write_text(APP.replace("planner: {", "planner: {review: true, "), "utf-8")
    assert execute(5, status=3, confidence=0.1)["items"][0]["kind"] == "approval"
    assert not (tmp_path / "ledger").exists()


def test_variants_are_compared(surefoot):
    plan = surefoot("plan", "clerk", "5", "--variant", "trial", "--json")
    assert plan["steps"][0]["parameters"] == {"amount": 5}
    surefoot("run", "clerk", "5")
    usual = surefoot("variants", "clerk", "--json")["items"][0]
    assert (usual["name"], usual["runs"], usual["success_rate"]) == ("常规", 1, 1)
    rows = surefoot("variants", "clerk", "--days", "0").splitlines()[1:]
    assert [row.split() for row in rows] == [["常规", "0"], ["trial", "0"]]


def test_only_a_machine_is_drawn(surefoot):
    diagram = surefoot("mermaid", "till")
    assert diagram.startswith('stateDiagram-v2\n    state "确认" as s1\n')
    assert surefoot("mermaid", "till", "--json") == {"mermaid": diagram}
    assert "no state machine" in surefoot("mermaid", "clerk", "--json", status=2)["error"]["message"]


def test_a_machine_waits_in_the_inbox_and_is_explained(surefoot):
    [item] = surefoot("run", "till", '{"amount": 5, "备注": "请尽快支付这笔款项"}', "--json", status=3)[
        "items"
    ]
    waiting = surefoot("runs", "explain", item["run_id"], "--json")
    assert f"inbox answer {item['id']}" in waiting["next_actions"][0]
    assert surefoot("inbox", "answer", item["id"], "true") == "已付 5\n"
    trace = surefoot("runs", "explain", item["run_id"])
    assert "- 回答: `已付 5`" in trace
    assert "确认: output is true" in trace
    assert surefoot("runs", "explain", "nothing", "--json", status=1)["error"]["code"] == "not_found"


def test_check_names_a_run_whose_state_is_gone(surefoot, tmp_path):
    surefoot("run", "till", '{"amount": 5}', "--run-id", "ticket-7", status=3)
    (tmp_path / "surefoot.yaml").write_text(APP.replace("确认", "confirm"), encoding="utf-8")
    report = surefoot("check", "--offline", status=1)
    assert "ticket-7" in report
    assert "确认" in report

import codecs
import json

import pytest

from surefoot import ConfigError
from tests.support.agents import until

TOOLS = """\
tools:
  order: {python: "shop:order"}
  pay: {python: "shop:pay"}
"""
MACHINE = """\
description: 付款
states:
  - name: 查单
    tool: order
    arguments: {number: "${input.number}"}
    condition: output == 'order 7'
    on_true: settle
    on_false: decline
  - name: settle
    tool: pay
    arguments: {number: "${查单}"}
    end: true
  - name: decline
    output: 已拒绝 ${input.number}
"""
BY_PATH = TOOLS + "machines: {till: logic/till.yaml}\n"
INLINE = TOOLS + "machines:\n  till:\n" + "".join(f"    {line}\n" for line in MACHINE.splitlines())
DESKS = (
    TOOLS
    + """\
agents:
  front: {model: {python: "shop:model"}, tools: [order, pay]}
  back: {model: {python: "shop:model"}, tools: [order, pay]}
  boss: {model: {python: "shop:model"}, tools: [quick, till]}
machines:
  till: {states: [{name: p, tool: pay, arguments: {number: "${input.number}"}, end: true}]}
plans:
  quick:
    steps: [{step_id: p, tool_name: pay, parameters: {number: "${input.number}"}}]
    output: ${p}
"""
)
PLANNERS = """
from surefoot.testing import ScriptedModel

def planning(number):
    return ScriptedModel(
        [{"steps": [{"step_id": "a", "tool_name": "order", "parameters": {"number": number}}]}, "done"]
    )

usual, other = planning("1"), planning("2")
"""


def planner(settings):
    agent = "{model: {python: 'planners.py:usual'}, tools: [order], planner: " + settings + "}"
    return TOOLS + f"agents:\n  clerk: {agent}\n"


def refusal(load, text):
    with pytest.raises(ConfigError) as caught:
        load(text)
    return str(caught.value)


@pytest.mark.parametrize("text", [INLINE, BY_PATH], ids=["inline", "by path"])
@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()],
    ids=["plain", "BOM and CRLF"],
)
async def test_a_machine_runs_however_it_is_given_and_saved(load, write, text, saved):
    write(saved(MACHINE), "logic/till.yaml")
    app = load(saved(text))
    async with app.new_runtime() as rt:
        outputs = [(await rt.run("till", {"number": number})).output for number in "78"]
    assert (outputs, app.agents["till"].description) == (["paid", "已拒绝 8"], "付款")


@pytest.mark.parametrize(
    ("right", "wrong", "line", "words"),
    [
        ("on_true: settle", "on_true: setle", 3, "Did you mean 'settle'"),
        ("tool: pay", "tool: pai", 9, "'pai'"),
        ("output ==", "outptu ==", 3, "outptu"),
        ("${查单}", "${decline}", 9, "no result"),
        ("end: true", "ned: true", 12, "ned"),
    ],
)
def test_a_machines_fault_names_its_own_file_and_line(load, write, right, wrong, line, words):
    write(MACHINE.replace(right, wrong).replace("\n", "\r\n").encode(), "logic/till.yaml")
    by_path, inline = refusal(load, BY_PATH), refusal(load, INLINE.replace(right, wrong))
    assert f"till.yaml:{line}:" in by_path
    assert f"surefoot.yaml:{line + 5}:" in inline
    assert words in by_path
    assert words in inline


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("machines: {m: gone.yaml}", "gone.yaml"),
        ("machines: {m: {states: [{name: a, skill: m, end: true}]}}", "m → m"),
        ("machines: {m: {states: [{name: a, tool: '*', end: true}]}}", "not a single tool"),
        ("plans: {p: {steps: [{step_id: a, tool_name: ordr}]}}", "Did you mean 'order'"),
        ("plans: {p: {steps: [{step_id: a, tool_name: order}]}}", "number"),
    ],
)
def test_a_bad_machine_or_plan_stops_the_load(load, entry, words):
    message = refusal(load, TOOLS + entry)
    assert "surefoot.yaml:4:" in message
    assert words in message


def test_a_name_cannot_be_of_two_kinds(load):
    assert "is under machines too" in refusal(load, DESKS.replace("  quick:", "  till:"))


async def test_an_edited_machine_file_is_taken_up_and_a_broken_one_is_not(load, write, caplog):
    write(MACHINE, "logic/till.yaml")
    app = load(BY_PATH)
    async with app.runtime() as rt:
        write(MACHINE.replace("on_true: settle", "on_true: nowhere"), "logic/till.yaml")
        await until(lambda: "nowhere" in caplog.text)
        assert (await rt.run("till", {"number": "8"})).output == "已拒绝 8"
        write(MACHINE.replace("已拒绝", "no").replace("付款", "new"), "logic/till.yaml")
        await until(lambda: app.agents["till"].description == "new")
        assert (await rt.run("till", {"number": "8"})).output == "no 8"


async def test_a_fixed_plan_is_an_agent_and_a_skill(load):
    async with load(DESKS).new_runtime() as rt:
        assert (await rt.run("quick", {"number": "7"})).output == "paid"
        assert (await rt.run("boss", "quick")).output == "paid"


@pytest.mark.parametrize(
    "kind",
    [
        "machines: {m: {states: [{name: a, tool: order, arguments: {number: VALUE}, output: '${a}'}]}}",
        "plans: {m: {steps: [{step_id: a, tool_name: order, parameters: {number: VALUE}}], output: '${a}'}}",
    ],
    ids=["machine", "plan"],
)
async def test_variables_stand_beside_references_and_never_become_them(load, monkeypatch, kind):
    monkeypatch.setenv("REGION", "${input.number}")
    monkeypatch.setenv("a", "not the step")
    monkeypatch.delenv("FLOOR", raising=False)
    value = "'${REGION} ${input.number} ${FLOOR:-3} $${REGION} $${input.number}'"
    async with load(TOOLS + kind.replace("VALUE", value)).new_runtime() as rt:
        result = await rt.run("m", {"number": "7"})
    assert result.output == "order ${input.number} 7 3 ${REGION} ${input.number}"
    assert "FLOOR is not set" in refusal(load, TOOLS + kind.replace("VALUE", "'${FLOOR}'"))


@pytest.mark.parametrize(
    ("scope", "bound"),
    [
        ("", {"front", "back", "boss"}),
        (", agents: front", {"front"}),
        (", agents: [back, boss]", {"back", "boss"}),
        (", agents: till", {"boss"}),
    ],
)
async def test_a_rule_binds_those_that_it_names_or_all_that_reach_its_tool(load, scope, bound):
    app = load(DESKS + f"rules: {{closed: {{forbid: pay, message: 已停业{scope}}}}}")
    async with app.new_runtime() as rt:
        for name, request in {"front": "pay", "back": "pay", "boss": "till"}.items():
            output = (await rt.run(name, request)).output
            assert output.endswith("forbids pay here. 已停业") if name in bound else output == "paid"


async def test_a_reload_adds_changes_and_lifts_a_rule(load, write):
    app = load(DESKS)
    async with app.new_runtime() as rt:
        for rules, words in [
            ("rules: {r: {forbid: pay}}", "forbids pay"),
            ("rules: {r: {require: order, before: pay}}", "requires a successful call to order"),
            ("", "paid"),
        ]:
            write(DESKS + rules)
            app.reload()
            assert words in (await rt.run("front", "pay")).output
            assert words in (await rt.run("boss", "till")).output


async def test_a_new_rule_stops_a_call_that_was_waiting_for_approval(load, write):
    gated = DESKS.replace('"shop:pay"', '"shop:pay", approval: true')
    app = load(gated)
    async with app.new_runtime() as rt:
        waiting = await rt.run("front", "pay")
        write(gated + "rules: {closed: {forbid: pay}}")
        app.reload()
        await rt.inbox.approve(waiting.items[0].id)
        assert "closed forbids pay" in (await rt.wait(waiting.run_id)).output


async def test_a_bad_rule_in_a_reload_leaves_the_old_one_in_force(load, write):
    app = load(DESKS + "rules: {closed: {forbid: pay}}")
    write(DESKS + "rules: {closed: {forbid: pai}}")
    with pytest.raises(ConfigError, match="pai"):
        app.reload()
    async with app.new_runtime() as rt:
        assert "closed forbids pay" in (await rt.run("front", "pay")).output


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{forbid: pai}", "did you mean 'pay'"),
        ("{forbid: pay, agents: frnt}", "did you mean 'front'"),
        ("{forbid: order, agents: boss}", "no agent that it binds has a tool 'order'"),
        ("{forbid: pay, require: order}", "either require or forbid"),
        ("{forbid: pay, when: 'arguments.numbr == 1'}", "numbr"),
        ("{forbid: pay, when: 'request =='}", "not valid"),
        ("{require: order, before: pay, same: id}", "`same`"),
    ],
)
def test_a_bad_rule_is_named_with_its_line(load, rule, words):
    message = refusal(load, DESKS + f"rules:\n  fine: {{forbid: pay}}\n  bad: {rule}")
    assert "surefoot.yaml:16:" in message
    assert words in message.lower()


@pytest.mark.parametrize(("settings", "status"), [("true", "completed"), ("{review: true}", "waiting")])
async def test_a_planner_takes_its_settings(load, write, settings, status):
    write(PLANNERS, "planners.py")
    async with load(planner(settings)).new_runtime() as rt:
        result = await rt.run("clerk", "Look it up")
    assert (result.status, result.output) == (status, "done" if status == "completed" else None)


async def test_a_variant_plans_with_its_own_model(load, write):
    write(PLANNERS, "planners.py")
    app = load(
        planner("{variants: {常规: {share: 100}, b: {share: 0, model: {python: 'planners.py:other'}}}}")
    )
    async with app.new_runtime() as rt:
        plans = [await rt.plan("clerk", "Look it up", variant=name) for name in (None, "b")]
    assert [plan["steps"][0]["parameters"]["number"] for plan in plans] == ["1", "2"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("{variants: {a: {share: 50}, b: {share: 40}}}", "100"),
        ("{attempts: 0}", "attempts"),
        ("{replan: 1}", "replans"),
        ("true, breakpoints: {stop: order}", "both breakpoints and planner"),
    ],
)
def test_bad_planner_settings_are_named_with_their_line(load, write, settings, words):
    write(PLANNERS, "planners.py")
    message = refusal(load, planner(settings))
    assert "surefoot.yaml:5:" in message
    assert words in message.partition("surefoot.yaml")[2]


def with_substitute(name, budget):
    tools = {
        "dear": {"python": "shop:order", "cost": 2, "substitute": name},
        "cheap": {"python": "shop:pay", "cost": 0.5},
    }
    desk = {"model": {"python": "shop:model"}, "tools": list(tools), "budget": {"cost": budget}}
    return json.dumps({"tools": tools, "agents": {"desk": desk}})


@pytest.mark.parametrize(("budget", "output"), [(5, {"a": "order 7"}), (1, {"a": "paid"}), (0.1, None)])
async def test_a_plan_over_budget_takes_the_substitute(load, budget, output):
    plan = {"steps": [{"step_id": "a", "tool_name": "dear", "parameters": {"number": "7"}}]}
    async with load(with_substitute("cheap", budget)).new_runtime() as rt:
        result = await rt.execute(plan)
    assert (result.status, result.output) == ("completed" if output else "failed", output)

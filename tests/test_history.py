import asyncio

import pytest

from surefoot import Agent, Budget, ConfigError, Conflict, InvalidValue, NotFound, Runtime, tool
from surefoot.strategies import CallTool
from surefoot.testing import ScriptedModel, call
from tests.support.agents import hanging, paying, scripted, until


@tool(effect="read")
async def look(order: str) -> str:
    return "lost"


def refunder(ledger, **options):
    """Looks an order up, refunds it if it is lost, and then repeats the whole conversation."""

    def model(request):
        texts = [message.text for message in request.messages if message.text]
        if request.messages[-1].role == "user" and texts[-1].isdigit():
            return call("look", order=texts[-1])
        if texts[-1] == "lost":
            return call("pay", order=texts[-2])
        return f"[{' '.join(text for text in texts if text[0] != '[')}]"

    return scripted(model, look, paying(ledger, **options))[0]


async def test_a_rewind_keeps_the_old_journal_and_asks_before_it_repeats_a_write(rt):
    ledger = []
    await rt.run(refunder(ledger), "7", run_id="r")
    before = await rt.journal("r")
    result = await rt.rewind("r", "m2")
    (item,) = result.items
    assert (result.run_id, item.kind, ledger) == ("r~1", "approval", ["7"])
    assert 'pay {"order":"7"} (happened), step m2.1 of run r' in item.detail
    await rt.inbox.approve(item.id)
    assert ((await rt.wait("r~1")).output, ledger) == ("[7 lost paid 7]", ["7", "7"])
    assert await rt.journal("r") == before


async def test_a_write_before_the_point_is_kept_and_not_made_again(rt):
    ledger = []
    await rt.run(refunder(ledger), "7", run_id="r")
    assert ((await rt.fork("r", "m3")).output, ledger) == ("[7 lost paid 7]", ["7"])


async def test_approval_is_needed_whatever_the_arguments_unless_the_key_differs(rt):
    ledger = []
    await rt.run(refunder(ledger), "7", run_id="plain")
    assert (await rt.fork("plain", "m1", input="8")).status == "waiting"
    keyed = refunder(ledger, key="order")
    keyed = Agent("keyed", model=keyed.model, tools=keyed.tools)
    await rt.run(keyed, "7", run_id="keyed")
    assert [(await rt.fork("keyed", "m1", input=order)).status for order in "87"] == ["completed", "waiting"]


async def test_a_second_fork_knows_what_the_first_wrote(rt):
    ledger = []
    await rt.run(refunder(ledger), "hello", run_id="r")
    assert [(await rt.fork("r", "m1", input="7")).status for _ in range(2)] == ["completed", "waiting"]
    assert ledger == ["7"]


async def test_a_fork_of_a_live_run_asks_for_every_write(rt):
    ledger, started = [], []
    agent, _ = scripted(
        [call("hang"), call("pay", order="7"), "done"], hanging(started, effect="read"), paying(ledger)
    )
    await rt.start(agent, "go", run_id="r")
    await until(lambda: started)
    (item,) = (await rt.fork("r", "m1.1", result="ok")).items
    assert ("still going" in item.detail, ledger) == (True, [])


async def test_a_childs_writes_and_doubts_count(rt):
    ledger = []

    @tool
    async def ship() -> None:
        raise TimeoutError

    child, _ = scripted([call("pay", order="7"), call("ship"), "ok"], paying(ledger), ship, name="child")
    await rt.run(scripted([call("child", input="go"), "done"], child)[0], "go", run_id="r")
    assert [(effect.tool, effect.status) for effect in await rt.writes("r")] == [
        ("pay", "happened"),
        ("ship", "in_doubt"),
    ]
    (item,) = (await rt.rewind("r", "m1")).items
    assert ((await rt.wait("r")).status, item.tool) == ("cancelled", "pay")
    await rt.inbox.reject(item.id)
    assert [(item.kind, item.tool) for item in (await rt.wait("r~1")).items] == [("approval", "ship")]


async def test_a_fork_takes_another_result_model_or_message(rt):
    agent = refunder([])
    agent = Agent(
        "a", model=[agent.model, ScriptedModel(lambda request: "spare", "spare")], tools=agent.tools
    )
    await rt.run(agent, "7", run_id="r")
    assert (await rt.fork("r", "m1.1", result="found")).output == "[7 found]"
    assert (await rt.fork("r", "m2", model="spare")).output == "spare"
    assert (await rt.fork("r", "m2", input="stop")).output == "[7 lost stop]"
    assert (await rt.fork("r", "m2", agent=scripted(lambda request: "other", name="b")[0])).output == "other"


async def test_a_rewound_session_forgets_what_was_said_and_not_what_was_written(path):
    ledger = []
    agent = refunder(ledger)
    async with Runtime(path) as rt:
        for text in ("a", "b", "7"):
            await rt.run(agent, text, session="s", run_id=text)
        assert (await rt.rewind("b", "m1", input="c")).output == "[a c]"
        assert (await rt.run(agent, "d", session="s")).output == "[a c d]"
        assert (await rt.fork("7", "m3", session="t")).output == "[a b 7 lost paid 7]"
    async with Runtime(path) as rt:
        assert (await rt.run(agent, "e", session="s")).output == "[a c d e]"
        assert (await rt.run(agent, "f", session="t")).output == "[a b 7 lost paid 7 f]"
        assert ((await rt.run(agent, "7", session="s")).status, ledger) == ("waiting", ["7"])


async def test_a_branch_of_a_branch_survives_a_restart(path):
    ledger = []
    agent = refunder(ledger)
    async with Runtime(path) as rt:
        await rt.run(agent, "7", run_id="r")
        await rt.rewind("r", "m2")
        (item,) = (await rt.rewind("r~1", "m1.1")).items
    async with Runtime(path, [agent]) as rt:
        await rt.inbox.approve(item.id)
        assert (await rt.wait("r~2")).output == "[7 lost paid 7]"


async def test_named_snapshots(rt):
    ledger = []
    (item,) = (await rt.run(refunder(ledger, approval=True), "7", run_id="r")).items
    now, early = await rt.snapshot("r", "审批前"), await rt.snapshot("r", "early", at="m2")
    assert await rt.snapshots("r") == {"early": early, "审批前": now}
    with pytest.raises(Conflict):
        await rt.snapshot("r", "early")
    await rt.inbox.reject(item.id)
    await rt.wait("r")
    assert [again.tool for again in (await rt.rewind("r", "审批前")).items] == ["pay"]


@pytest.mark.parametrize(
    ("at", "changes", "error", "words"),
    [
        ("m9", {}, NotFound, "no step, snapshot or event 'm9'"),
        (99, {}, NotFound, "Its events are 1 to"),
        (0, {}, NotFound, "Its events are 1 to"),
        ("m1", {"result": "x"}, InvalidValue, "not a call"),
        ("m1.1", {"result": 5}, InvalidValue, "output contract"),
        ("m1", {"model": "gpt"}, ConfigError, "provider"),
        ("m1", {"inptu": "x"}, ConfigError, "no option"),
    ],
)
async def test_a_bad_rewind_changes_nothing(rt, at, changes, error, words):
    await rt.run(refunder([], approval=True), "7", run_id="r")
    with pytest.raises(error, match=words):
        await rt.rewind("r", at, **changes)
    assert [(run.run_id, run.status) for run in await rt.runs()] == [("r", "waiting")]


async def test_every_event_is_a_point_from_which_no_write_repeats_unasked(rt):
    ledger = []
    steps = [[call("look", order="1"), call("pay", order="1"), call("look", order="2")], "done"]
    await rt.run(scripted(steps, look, paying(ledger))[0], "go", run_id="r")
    statuses = []
    for event in await rt.journal("r"):
        result = await rt.rewind("r", event.seq)
        statuses.append(result.status)
        await rt.cancel(result.run_id)
        await rt.wait(result.run_id)
    assert (ledger, statuses[0], statuses[-1]) == (["1"], "waiting", "completed")


async def test_two_rewinds_at_once_write_once(rt):
    ledger = []
    await rt.run(refunder(ledger), "7", run_id="r", budget=Budget(turns=1))
    await asyncio.gather(*(rt.rewind("r", "m1", budget=Budget()) for _ in range(2)), return_exceptions=True)
    assert ledger == ["7"]
    with pytest.raises(Conflict, match="taken up its work"):
        await rt.resume("r")


async def test_a_point_after_a_childs_failure_does_not_repeat_its_writes(rt):
    ledger = []
    child, _ = scripted([call("pay", order="7"), RuntimeError()], paying(ledger), name="child")
    await rt.run(scripted([call("child", input="go"), "done"], child)[0], "go", run_id="r")
    await rt.snapshot("r", "failed")
    assert ([item.kind for item in (await rt.rewind("r", "failed")).items], ledger) == (["approval"], ["7"])


async def test_a_fork_and_its_session_know_of_each_others_writes(rt):
    ledger = []
    agent = refunder(ledger)
    for session in "st":
        await rt.run(agent, "hello", session=session, run_id=session)
    await rt.run(agent, "7", session="s")
    assert (await rt.fork("s", "m1", input="7")).status == "waiting"
    await rt.fork("t", "m1", input="8")
    assert ((await rt.run(agent, "8", session="t")).status, ledger) == ("waiting", ["7", "8"])
    with pytest.raises(Conflict, match="history of its own"):
        await rt.fork("t", "m1", session="s")


async def test_a_branch_never_reuses_a_step_and_its_approval(rt):
    class Both:
        def decide(self, state):
            asked = {made.arguments["order"] for made in state.calls.values()}
            return [CallTool("pay", {"order": order}, ordered=False) for order in "AB" if order not in asked]

    ledger = []
    result = await rt.run(
        Agent("a", model=None, tools=[paying(ledger, approval=True)], strategy=Both()), "", run_id="r"
    )
    await rt.inbox.approve(next(item.id for item in result.items if item.arguments["order"] == "B"))
    await rt.wait("r")
    await rt.snapshot("r", "now")
    assert ([item.arguments for item in (await rt.rewind("r", "now")).items], ledger) == (
        [{"order": "A"}],
        ["B"],
    )


async def test_a_branch_takes_up_an_open_call_as_the_model_wrote_it(rt):
    steps = [call("pay", order="7", call_reason="It is due."), "done"]
    await rt.run(scripted(steps, paying([], approval=True), require_reason=True)[0], "go", run_id="r")
    await rt.snapshot("r", "now")
    assert [item.arguments for item in (await rt.rewind("r", "now")).items] == [{"order": "7"}]

import asyncio
import pickle

import pytest
from markdown_it import MarkdownIt

from surefoot import NotFound, Rejected, tool
from surefoot.testing import call
from surefoot.tools import Fallback
from tests.support.agents import QUICK, scripted
from tests.support.plans import holding, plan, post_office, step


@tool(effect="read", retry=QUICK, breaker=None)
async def look(how: str = "") -> str:
    if how in ("fail", "refuse"):
        raise OSError("down") if how == "fail" else Rejected("no")
    return await asyncio.sleep(0.3 if how == "slow" else 0, how)


def test_a_result_explains_itself_after_its_runtime_has_closed():
    child, _ = scripted([["Need it.", call("look", how="inner")], "found"], look, name="child")
    result = scripted([call("child", input="find"), "answer"], child)[0].run_sync("question")
    account = result.explain()
    assert (account.answer, account.confidence, account.next_actions) == ("answer", 0.9, [])
    assert "   1. **`m1.1`** `look`: done" in account.trace
    assert all(
        words in account.trace for words in ("Why: `Need it.`", 'In: `{"how":"inner"}`', "Out: `inner`")
    )
    with pytest.raises(NotFound, match="copy"):
        pickle.loads(pickle.dumps(result)).explain()


@pytest.mark.parametrize(
    ("calls", "fallback", "confidence"),
    [
        ([], None, 0.7),
        (["", "refuse"], None, (0.7 + 0.5) / 2),
        (["", "fail"], None, 0.45 / 2),
        (["fail"], Fallback(value="x"), 0.9 * 0.4),
    ],
)
async def test_confidence_follows_the_documented_rule(rt, calls, fallback, confidence):
    agent, _ = scripted([*(call("look", how=how) for how in calls), "done"], look.replace(fallback=fallback))
    account = await rt.explain((await rt.run(agent, "go")).run_id)
    assert account.confidence == pytest.approx(confidence)
    assert len(account.next_actions) == bool(calls)


async def test_track_record_and_latency_are_those_of_the_tenants_earlier_runs(rt):
    holding(rt, look)

    async def run(how, **options):
        return await rt.execute(plan(step("a", "look", how=how)), **options)

    first = await run("")
    for how in [""] * 4 + ["fail"] * 5:
        failed = await run(how)
    slow, apart = await run("slow"), await run("", tenant="other")
    assert [r.explain().confidence for r in (first, failed, slow, apart)] == [0.9, 0, 0.63, 0.9]
    assert slow.explain().next_actions == [
        "Check on look: it was much slower than usual.",
        "Check on look: it has often failed of late.",
    ]


async def test_next_actions_say_how_to_go_on_and_to_undo(rt):
    holding(rt, *post_office([], approval=True, compensation=tool(lambda body: None, name="unmail")))
    result = await rt.execute(plan(step("a", "mail", body="你好")))
    assert f"inbox approve {result.items[0].id}" in result.explain().next_actions[0]
    await rt.inbox.approve(result.items[0].id, by="lin")
    account = (await rt.wait(result.run_id)).explain()
    assert account.next_actions == [f"如需撤销：surefoot runs undo {result.run_id}"]
    assert "待办: 已批准, `lin`" in account.trace


async def test_what_users_and_tools_wrote_stays_text(rt):
    hostile = "` <img src=x>\n\n# h [a](http://x) ``` ![i](y) \\"
    agent, _ = scripted([[hostile, call("look", how=hostile), call(hostile)], hostile], look, name="`<b>")
    html = MarkdownIt().render((await rt.explain((await rt.run(agent, hostile)).run_id)).trace)
    assert "&lt;img" in html
    assert not any(tag in html for tag in ("<img", "<a ", "<b>", "<pre")) and html.count("<h1") == 1

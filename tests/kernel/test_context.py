import itertools
import random

import pytest

from benchmarks.working_memory import measure, trajectories_in
from surefoot import Agent, Budget, Context, Runtime, tool
from surefoot.core.messages import Message, Usage
from surefoot.memory.window import size_of
from surefoot.models import ModelError, ModelReply
from surefoot.testing import ScriptedModel, call
from tests.support.agents import Script, facts, paying, scripted
from tests.support.shared import shared_path


@tool(effect="read")
async def look(order: str, size: int = 300) -> dict:
    return {
        "ticket": f"T-{order}X",
        "note": f"colour of {order} is {'teal' if order == 'A1003' else 'grey'}",
        "pad": "lorem " * (size // 6),
    }


def looks(count, **more):
    return [call("look", order=f"A{1000 + n}", **more) for n in range(count)]


def is_well_formed(messages):
    owed, last = 0, "system"
    for message in messages:
        if (message.role == "tool") != (owed > 0) or (
            message.role == "assistant" and last in ("assistant", "system")
        ):
            return False
        owed, last = owed - 1 if owed else len(message.calls), message.role
    return not owed


def text_of(request):
    return "\n".join(message.text for message in request.messages)


@pytest.mark.parametrize("tokens", [1, 500, 900, 3000])
async def test_any_budget_keeps_whole_exchanges_and_the_request(rt, tokens):
    chance = random.Random(tokens)

    def reply(request):
        return (
            "Here you are. " * 9
            if chance.random() < 0.25
            else looks(chance.randint(1, 3), size=chance.randint(0, 900))
        )

    agent, model = scripted(reply, look, context=tokens, instructions="Help.")
    for number in range(12):
        seen = len(model.requests)
        await rt.run(agent, f"request {number}", session="s")
        assert all(
            f"request {number}" in [m.text for m in request.messages] for request in model.requests[seen:]
        )
    assert all(is_well_formed(request.messages) for request in model.requests)
    assert max(sum(map(size_of, request.messages)) for request in model.requests) <= max(tokens, 900)


async def test_exchanges_leave_in_batches_so_that_a_prompt_mostly_extends_the_last(rt):
    agent, model = scripted([*looks(300), "done"], look, context=4000, budget=Budget(turns=400))
    await rt.run(agent, "go")
    prompts = [list(request.messages) for request in model.requests]
    extending = sum(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(prompts))
    assert 0.8 < extending / 300 < 1
    memos = [request.memo for request in model.requests]
    assert sum(one is other for one, other in itertools.pairwise(memos)) == extending


async def test_a_write_and_its_identifiers_outlast_later_reads(rt):
    script = [call("pay", order="W7788"), *looks(40), "done"]
    agent, model = scripted(script, look, paying([]), context=1200)
    await rt.run(agent, "go")
    assert "W7788" in text_of(model.requests[-1])
    assert "colour of A1003" not in text_of(model.requests[-1])


async def test_old_results_are_marked_and_come_back_when_referred_to_after_a_restart(path):
    def agent():
        return scripted(
            lambda r: (
                "done" if r.turn == 20 or r.messages[-1].text.startswith("ticket") else looks(20)[r.turn]
            ),
            look,
            context=1500,
        )

    async with Runtime(path) as rt:
        await rt.run(agent()[0], "look them up", session="s")
    async with Runtime(path) as rt:
        again, model = agent()
        await rt.run(again, "ticket for A1003?", session="s")
        await rt.run(again, "ticket again", session="s")
    asked, later = model.requests
    assert all(m.text.startswith("[history] ") for m in asked.messages if m.role == "tool")
    assert "teal" in asked.messages[-2].text and "[current]" in asked.messages[-2].text
    assert "teal" not in text_of(later)


async def test_the_model_can_search_what_has_left(rt):
    agent, model = scripted([*looks(20), call("search_history", query="teal"), "done"], look, context=1500)
    await rt.run(agent, "go")
    assert [spec.name for spec in model.requests[0].tools] == ["look"]
    assert "colour of A1003 is teal" in model.told[-1]


async def test_twenty_large_results_in_one_turn_are_cut_to_fit(rt):
    agent, model = scripted([looks(20, size=30_000), "done"], look, context=8000)
    await rt.run(agent, "go")
    assert (len(model.told), sum(map(size_of, model.requests[-1].messages)) <= 8000) == (20, True)


@pytest.mark.parametrize("script", [lambda _: "They want teal.", lambda _: RuntimeError("down")])
async def test_what_leaves_is_summarised_if_the_model_can(rt, script):
    small = Script(script)
    agent, model = scripted([*looks(20), "done"], look, context=Context(1500, summarise=small))
    assert (await rt.run(agent, "go")).output == "done"
    assert "colour of" in small.requests[0].messages[1].text
    assert ("They want teal." in text_of(model.requests[-1])) == isinstance(script(None), str)


async def test_estimates_follow_what_the_server_counts(rt):
    counts = []

    def reply(request):
        counts.append(int(2.5 * sum(map(size_of, request.messages))) + 300)
        calls = () if request.turn == 40 else (looks(40)[request.turn],)
        return ModelReply(Message("assistant", "好", calls), Usage(counts[-1], 1))

    await rt.run(Agent("a", model=ScriptedModel(reply), tools=[look], context=4000), "开始")
    assert 3000 < max(counts) <= 4100


async def test_with_no_budget_a_prompt_that_the_server_finds_too_long_is_halved_for_the_session(rt):
    def reply(request):
        if sum(map(size_of, request.messages)) > 3000:
            return ModelError("refused", "too long", too_long=True)
        return "done" if request.turn == 30 else looks(30)[request.turn]

    agent, _ = scripted(reply, look)
    results = [await rt.run(agent, "go", session="s") for _ in range(2)]
    assert [(r.output, len(await facts(rt, r.run_id, "model_failed"))) for r in results] == [
        ("done", 1),
        ("done", 0),
    ]
    assert (await rt.run(agent, "x" * 20_000)).status == "failed"


async def test_a_fork_and_a_rewind_get_a_window_of_their_own(rt):
    agent, model = scripted([*looks(15), "done"], look, context=900)
    results = [await rt.run(agent, "go", session="s") for _ in range(2)]
    assert (await rt.fork(results[1].run_id, "m9")).output == "done"
    assert (await rt.rewind(results[0].run_id, "m4")).output == "done"
    assert (await rt.run(agent, "more", session="s")).output == "done"
    assert all(is_well_formed(request.messages) for request in model.requests)


async def test_recorded_conversations_lose_half_their_tokens_and_keep_the_ids_that_calls_need():
    ((tokens, ids, count),) = await measure(
        trajectories_in(shared_path("data", "tau_airline_runs", "gpt-4o.jsonl")), [1200]
    )
    assert (tokens <= 0.5, ids >= 0.95, count > 500) == (True, True, True)


async def test_a_result_that_was_superseded_is_never_shown_as_current(rt):
    answers = iter(["pending", "shipped " * 60])
    status = tool(lambda order: next(answers), name="status", effect="read")
    agent, model = scripted(
        [*[call("status", order="B200")] * 2, *looks(12), "done"], look, status, context=1200
    )
    result = await rt.run(agent, "status of B200")
    assert await facts(rt, result.run_id, "window_moved")
    assert "pending" not in model.told


async def test_a_writes_stub_outlasts_the_reads_beside_it_and_quotes_its_outcome(rt):
    many = tool(lambda n: [f"ID{n}X{m}" for m in range(60)], name="many", effect="read")
    first = [call("pay", order="1025"), *(call("many", n=n) for n in range(5))]
    agent, model = scripted([first, *looks(12), "done"], look, many, paying([], approval=True), context=2000)
    (item,) = (await rt.run(agent, "go")).items
    await rt.inbox.reject(item.id)
    await rt.wait(item.run_id)
    assert 'pay {"order":"1025"} → A person declined' in text_of(model.requests[-1])


async def test_a_message_that_steered_the_run_stays_whole(rt):
    agent, model = scripted(
        [call("pay", order="1"), *looks(9, size=1500), "done"], look, paying([], approval=True), context=900
    )
    (item,) = (await rt.run(agent, "cancel the late ones", session="s")).items
    await rt.start(
        agent, later := "I have thought about it. " * 9 + "Do NOT cancel.", session="s", if_busy="steer"
    )
    await rt.inbox.approve(item.id)
    await rt.wait(item.run_id)
    assert later in text_of(model.requests[-1])


async def test_a_window_holds_only_for_its_own_budget_and_a_halving_that_did_not_help_is_dropped(rt):
    tight, _ = scripted([*looks(12), "done"], look, context=900, name="tight")
    refused, _ = scripted(lambda _: ModelError("refused", "too long", too_long=True), name="refused")
    free, model = scripted(["done"])
    assert [(await rt.run(agent, "go", session="s")).status for agent in (tight, refused, free)][
        1
    ] == "failed"
    assert len(model.told) == 12


async def test_chinese_comes_back_from_the_middle_of_a_long_result_which_can_be_read_whole(rt):
    terms = tool(
        lambda: "甲方应按期交付。" * 200 + "违约金为五万元。" + "乙方应按期验收。" * 200,
        name="terms",
        effect="read",
    )
    await rt.run(
        scripted([call("terms"), *looks(9), "done"], look, terms, context=1500)[0], "读合同", session="s"
    )
    script = [[call("search_history", query="甲方", page=page) for page in (1, 2)], "done"]
    agent, model = scripted(script, look, terms, context=1500, name="again")
    await rt.run(agent, "违约金是多少", session="s")
    assert "违约金为五万元" in text_of(model.requests[0])
    assert [text[:19] for text in model.told[-2:]] == ["[history] Page 1 of", "[history] Page 2 of"]

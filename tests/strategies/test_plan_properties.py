"""Random plans do what a plain interpreter says, however they are interrupted."""

import asyncio
import itertools
import json
import random
from collections import Counter
from functools import partial

import pytest

from surefoot import Agent, InvalidPlan, PlanAndExecute, Runtime
from surefoot.testing import ScriptedModel
from tests.support.agents import until
from tests.support.random_plans import (
    SPOILERS,
    ancestors,
    interpreted,
    random_steps,
    repaired,
    spoilt,
    written,
)
from tests.support.worlds import World, cuts, finished, reopened, resumed


def holder(world):
    return Agent("holder", model=ScriptedModel([]), tools=world.tools)


async def nobody(rt, item):
    raise AssertionError(f"A person was asked: {item}")


def check_writes(world, surely, at_most):
    assert max(Counter(name for _, name, _ in world.written).values(), default=1) == 1
    assert [write for write in surely if write not in world.written] == []
    assert [write for write in world.written if write not in at_most] == []


def check_order(steps, world):
    """Nothing is heard of a step once one that needs it has begun."""
    for id, earlier in ancestors(steps).items():
        if id in world.log:
            assert earlier.isdisjoint(world.log[world.log.index(id) :])


def check(steps, world, result, doubted=()):
    expected = interpreted(steps, world.mended, doubted)
    check_order(steps, world)
    check_writes(world, [] if expected.failed else expected.writes, expected.writes)
    assert set(world.log) <= {*expected.results, *expected.failed}
    if expected.failed:
        assert (result.status, result.error.code) == ("failed", "step_failed")
        assert any(result.error.message.startswith(f"Step {id!r}") for id in expected.failed)
    else:
        assert (result.status, result.output) == ("completed", expected.results)


def test_the_random_plans_are_varied():
    plans = [random_steps(random.Random(seed)) for seed in range(50)]
    assert 15 <= sum(bool(interpreted(steps).failed) for steps in plans) <= 45
    assert sum(None in interpreted(steps).results.values() for steps in plans) >= 5
    assert {tool for steps in plans for tool, _, _ in interpreted(steps).writes} == {
        "write",
        "put",
        "spare_write",
    }


@pytest.mark.parametrize("seed", range(50))
async def test_a_plan_does_what_the_interpreter_says_and_so_does_resuming_it(rt, seed):
    dice, world = random.Random(seed), World(seed)
    steps = random_steps(dice)
    result = await rt.execute(written(steps, dice), agent=holder(world), run_id="run")
    check(steps, world, result)
    if result.status == "failed":
        refused = (s for s in steps if s.fate in ("refused", "doomed") and not s.optional)
        world.mended = {s.name for s in refused if "fallback_tool" not in s.constraints}
        check(steps, world, await rt.resume("run"))


@pytest.mark.parametrize("seed", range(10))
async def test_closing_the_runtime_under_a_plan_changes_nothing(path, seed):
    dice, world = random.Random(seed), World(seed)
    steps = random_steps(dice)

    async def begin(rt):
        executing = asyncio.create_task(rt.execute(written(steps, dice), run_id="run"))
        await until(rt.runs)
        executing.cancel()

    check(steps, world, await reopened(path, holder(world), begin, nobody, dice))


@pytest.mark.parametrize("seed", range(4))
async def test_a_plan_that_is_cut_at_any_event_ends_the_same(rt, tmp_path, seed):
    dice, world = random.Random(seed), World(seed)
    steps = random_steps(dice, 6)
    await rt.execute(written(steps, dice), agent=holder(world), run_id="run")
    for events, in_doubt in cuts(await rt.journal("run"), world, dice):
        result = await resumed(tmp_path / f"{len(events)}.db", holder(world), events, nobody)
        # The one difference: a write that may yet land late is never replaced by its fallback.
        fell_back = {event.step for event in events if event.kind == "fallback_used"}
        nodes = {event.step: event.data.node for event in events if event.kind == "call_planned"}
        check(steps, world, result, {nodes[step] for step in in_doubt - fell_back})


class Planning:
    """A model that repairs what failed until a plan works, writes invalid ones too, and echoes the report."""

    def __init__(self, dice, most):
        self.replies, self.at_most = [], []
        steps, done = random_steps(dice, most), set()
        falls_back = any(s.constraints.get("fallback_tool") == "spare_write" for s in steps)
        # A crash rules out a write's fallback, which the script cannot foresee.
        self.suits_cuts = bool(interpreted(steps).failed) and len(steps) > 2 and not falls_back
        while True:
            self.expected = interpreted(steps)
            self.at_most += self.expected.writes
            self.last = [s for s in steps if s.id not in done or dice.random() < 0.5]
            valid = written(self.last, dice)
            if dice.random() < 0.3:
                self.replies.append(spoilt(valid, dice.choice(["an unknown tool", "a cycle"]), dice))
            self.replies.append(valid)
            if not self.expected.failed:
                break
            # Whichever failure comes first, these are done by then, and so may be left out.
            before = set.intersection(*(ancestors(steps)[id] for id in self.expected.failed))
            done |= {id for id in before if self.expected.results[id]}
            steps = repaired(steps, self.expected.failed)

    def reply(self, request):
        return self.replies[request.turn] if request.turn < len(self.replies) else request.messages[-1].text

    def agent(self, world):
        strategy = PlanAndExecute(replans=len(self.replies))
        return Agent("planner", model=ScriptedModel(self.reply), tools=world.tools, strategy=strategy)

    def check(self, world, result):
        assert result.status == "completed", result.error
        report = json.loads(result.output.splitlines()[1])
        results = {row["step_id"]: row.get("result") for row in report}
        results = {id: value and value.get("result", value) for id, value in results.items()}
        assert results == {id: self.expected.results[id] for id in (*results, *(s.id for s in self.last))}
        check_writes(world, self.expected.writes, self.at_most)


async def allow_what_is_new(world, rt, item):
    repeats = item.arguments["name"] in (write.name for write in world.ledger)
    await (rt.inbox.reject if repeats else rt.inbox.approve)(item.id)


@pytest.mark.parametrize(("seed", "closing"), [(seed, seed % 4 == 0) for seed in range(30)])
async def test_a_planner_that_repairs_its_plans_keeps_what_is_done(path, seed, closing):
    dice, world = random.Random(seed), World(seed)
    planning, decide = Planning(dice, 10), partial(allow_what_is_new, world)
    agent = planning.agent(world)
    begin = partial(Runtime.start, agent=agent, input="go", run_id="run")
    if closing:
        return planning.check(world, await reopened(path, agent, begin, decide, dice))
    async with Runtime(path) as rt:
        await begin(rt)
        return planning.check(world, await finished(rt, decide))


@pytest.mark.parametrize("seed", range(2))
async def test_a_planner_that_is_cut_at_any_event_ends_the_same(rt, tmp_path, seed):
    dice, world = random.Random(seed), World(seed)
    planning = next(p for _ in itertools.count() if (p := Planning(dice, 4)).suits_cuts)
    await rt.start(planning.agent(world), "go", run_id="run")
    await finished(rt, partial(allow_what_is_new, world))
    for events, _ in cuts(await rt.journal("run"), world, dice):
        store = tmp_path / f"{len(events)}.db"
        planning.check(
            world, await resumed(store, planning.agent(world), events, partial(allow_what_is_new, world))
        )


@pytest.mark.parametrize("seed", range(4))
async def test_a_spoilt_plan_is_refused_and_no_step_runs(rt, seed):
    dice, world = random.Random(seed), World(seed)
    agent = holder(world)
    for how in SPOILERS:
        valid = written(random_steps(dice), dice)
        with pytest.raises(InvalidPlan):
            await rt.execute(spoilt(valid, how, dice), agent=agent)
            pytest.fail(f"A plan with {how} was taken.")
    assert await rt.runs() == []
    replies = [spoilt(valid, how, dice) for how in SPOILERS]
    strategy = PlanAndExecute(attempts=len(replies))
    result = await rt.run(
        Agent("planner", model=ScriptedModel(replies), tools=world.tools, strategy=strategy), "go"
    )
    assert (result.error.code, world.log) == ("invalid_plan", [])

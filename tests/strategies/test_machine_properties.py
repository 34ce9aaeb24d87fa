"""Random machines do what a plain interpreter says, however they are interrupted."""

import random
from collections import Counter
from functools import partial

import pytest

from surefoot import ConfigError, Runtime
from tests.support.random_machines import (
    SOUND,
    SPOILERS,
    answer_to,
    built,
    grafted,
    interpreted,
    random_machine,
)
from tests.support.worlds import World, cuts, finished, reopened, resumed


async def person(rt, item):
    """An approval is asked for after a state has failed whose write took effect."""
    if item.kind == "question":
        await rt.inbox.answer(item.id, answer_to(item.detail))
    else:
        await rt.inbox.approve(item.id)


def check(spec, seed, world, result):
    outcome = result.status, result.error.code if result.error else result.output
    assert (outcome, world.written) == interpreted(spec, {"n": seed}), result.error
    assert len({write.key for write in world.ledger}) == len(world.ledger)


def test_the_random_machines_are_varied():
    runs = [interpreted(random_machine(random.Random(seed), 2), {"n": seed}) for seed in range(60)]
    endings = Counter(detail if status == "failed" else status for (status, detail), _ in runs)
    assert min(endings[ending] for ending in ("completed", "step_failed", "budget_steps")) >= 3
    names = [[name for _, name, _ in writes] for _, writes in runs]
    assert sum(len(set(written)) < len(written) for written in names) >= 5  # in a loop
    assert sum(any(name.startswith("root_") for name in written) for written in names) >= 5  # by a child


@pytest.mark.parametrize("seed", range(60))
async def test_a_machine_does_what_the_interpreter_says(rt, seed):
    spec, world = random_machine(random.Random(seed), depth=2), World(seed)
    await rt.start(built(spec, world), {"n": seed}, run_id="run")
    check(spec, seed, world, await finished(rt, person))


@pytest.mark.parametrize("seed", range(10))
async def test_closing_the_runtime_under_a_machine_changes_nothing(path, seed):
    dice, world = random.Random(seed), World(seed)
    agent = built(spec := random_machine(dice, depth=2), world)
    begin = partial(Runtime.start, agent=agent, input={"n": seed}, run_id="run")
    check(spec, seed, world, await reopened(path, agent, begin, person, dice))


@pytest.mark.parametrize("seed", range(4))
async def test_a_machine_that_is_cut_at_any_event_ends_the_same(rt, tmp_path, seed):
    dice, world = random.Random(seed), World(seed)
    spec = random_machine(dice)  # with no children, so that one journal is the whole of it
    await rt.start(agent := built(spec, world), {"n": seed}, run_id="run")
    await finished(rt, person)
    for events, _ in cuts(await rt.journal("run"), world, dice):
        check(spec, seed, world, await resumed(tmp_path / f"{len(events)}.db", agent, events, person))


@pytest.mark.parametrize("seed", range(3))
def test_a_spoilt_machine_is_refused_at_load(seed):
    dice, world = random.Random(seed), World(seed)
    spec = random_machine(dice, depth=2)
    built(grafted(spec, SOUND, dice), world)
    with pytest.raises(ConfigError, match="unreachable"):
        built(grafted(spec, SOUND, dice, reached=False), world)
    for words, state in SPOILERS.items():
        with pytest.raises(ConfigError, match=words):
            built(grafted(spec, state, dice), world)
    assert world.log == []

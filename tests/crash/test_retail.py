"""Each τ-bench retail task, as a plan that is killed and submitted again, against applying it directly."""

import json
import random
import shutil
import signal

import pytest

from surefoot import Rejected
from tests.support.forks import exit_status
from tests.support.plans import plan, step
from tests.support.retail import WRITES, Shop
from tests.support.shared import shared_path

DATA = shared_path("data", "tau_retail")
TASKS = {
    task["id"]: [(action["name"], action["arguments"]) for action in task["evaluation_criteria"]["actions"]]
    for task in json.loads((DATA / "tasks.json").read_bytes())
}


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("retail") / "shop.db")
    shop.stock(json.loads((DATA / "db.json").read_bytes()))
    return shop


@pytest.fixture
def new_shop(stocked, tmp_path):
    yield lambda name: Shop(shutil.copy(stocked.path, tmp_path / f"{name}.db"))
    for name in ("direct", "shop"):
        (tmp_path / f"{name}.db").unlink(missing_ok=True)


def applied(shop, actions):
    """Each action's result by its step's id, or None where it is refused."""
    results = {}
    for number, (name, arguments) in enumerate(actions):
        try:
            results[f"s{number}"] = shop.do(name, arguments)
        except Rejected:
            results[f"s{number}"] = None
    return results


def as_plan(plan_id, actions, results):
    """The reads between two writes run together."""
    steps, last_write, reads = [], [], []
    for (name, arguments), (id, result) in zip(actions, results.items(), strict=True):
        after = last_write + reads if name in WRITES else last_write
        steps.append(step(id, name, *after, constraints={"optional": result is None}, **arguments))
        last_write, reads = ([id], []) if name in WRITES else (last_write, [*reads, id])
    return json.dumps(plan(*steps, plan_id=plan_id))


def moment(dice, actions, results):
    """A fault point and an occurrence that the plan is sure to reach, however its commits are grouped."""
    writes = sum(name in WRITES for name, _ in actions)
    times = {
        **dict.fromkeys(["run.started", "run.releasing", "run.released"], 1),
        **dict.fromkeys(["call.intent_appended", "call.intent_committed"], writes),
        **dict.fromkeys(["store.committing", "store.committed"], writes + 2),
        **dict.fromkeys(["call.planned", "call.returned"], len(actions)),
        "call.ended": sum(result is not None for result in results.values()),
    }
    weights = [count and (3 if point.startswith("call.") else 1) for point, count in times.items()]
    (point,) = dice.choices(list(times), weights)
    return point, max(dice.randint(1, times[point]) for _ in range(2))  # writes come late


async def submit(folder, written, *kill):
    (folder / "plan.json").write_text(written)
    assert await exit_status("tests.crash.retailer", folder, *kill) == (-signal.SIGKILL if kill else 0)
    return None if kill else json.loads((folder / "result.json").read_text())


@pytest.mark.parametrize("task", TASKS)
async def test_a_killed_plan_leaves_the_database_that_its_actions_do(tmp_path, new_shop, task):
    direct, shop, actions = new_shop("direct"), new_shop("shop"), TASKS[task]
    results = applied(direct, actions)
    written = as_plan(task, actions, results)
    await submit(tmp_path, written, *moment(random.Random(task), actions, results))
    outcome = await submit(tmp_path, written)
    assert outcome == {"status": "completed", "output": results, "runs": 1, "tampering": None}
    assert shop.ledger() == direct.ledger()
    assert shop.records() == direct.records()


def test_most_tasks_change_the_database_and_no_repeated_write_goes_unseen(stocked, new_shop):
    before, changing = stocked.records(), 0
    for actions in TASKS.values():
        shop = new_shop("direct")
        for name, arguments in actions:
            if applied(shop, [(name, arguments)])["s0"] is not None and name in WRITES:
                # Taken again, it lengthens the ledger. Refused, it fails a step that is not optional.
                length = len(shop.ledger())
                again = applied(shop, [(name, arguments)])["s0"]
                assert len(shop.ledger()) == length + (again is not None)
        changing += shop.records() != before
    assert len(TASKS) == 57
    assert changing >= 50


@pytest.mark.parametrize(
    ("name", "status", "entries"),
    [("modify_user_address", "completed", 2), ("cancel_pending_order", "failed", 1)],
)
async def test_the_check_fails_if_the_write_is_sent_again_under_another_plan_id(
    tmp_path, new_shop, name, status, entries
):
    actions = [next(action for actions in TASKS.values() for action in actions if action[0] == name)]
    direct, shop = new_shop("direct"), new_shop("shop")
    results = applied(direct, actions)
    await submit(tmp_path, as_plan("first", actions, results), "call.returned", 1)
    outcome = await submit(tmp_path, as_plan("second", actions, results))
    assert (outcome["status"], shop.ledger()) == (status, direct.ledger() * entries)

"""Kill a real process each time that it reaches each named fault point, and finish its run in this one."""

import itertools
import signal

import pytest

from surefoot import Runtime
from surefoot.testing import FAULT_POINTS
from tests.crash import claim, trip
from tests.crash.shop import Log, shop
from tests.support.forks import exit_status

SURELY_IN_FLIGHT = {"call.intent_committed"}
NEVER_IN_FLIGHT = {
    "run.started",
    "run.claimed",
    "model.replied",
    "signal.stored",
    "signal.applied",
    "run.released",
}
ONLY_IN_THE_TRIP = {"wait.ended", "undo.planned", "child.started"}
NOT_IN_THE_CLAIM = {"doubt.reconciled", "wait.ended", "undo.planned", "signal.stored"}
CASES = [
    (point, hook)
    for point in FAULT_POINTS
    for hook in (True, False)
    if point not in ONLY_IN_THE_TRIP and (hook or point != "doubt.reconciled")
]


async def kills(tmp_path, app, *arguments):
    """The folder that is left by a kill at each occurrence of a point."""
    for occurrence in itertools.count(1):
        folder = tmp_path / str(occurrence)
        folder.mkdir()
        status = await exit_status(f"tests.crash.{app}", folder, *arguments, occurrence)
        if status == 0:
            assert occurrence > 1, "the point was never reached"
            return
        assert status == -signal.SIGKILL
        yield folder


@pytest.mark.parametrize(("point", "hook"), CASES)
async def test_no_write_repeats_and_nothing_acknowledged_is_lost(tmp_path, point, hook):
    async for folder in kills(tmp_path, "shop", hook, point):
        doubted = await finish(folder, hook)
        if hook or point in NEVER_IN_FLIGHT:
            assert doubted == []
        elif point in SURELY_IN_FLIGHT:
            assert len(doubted) == 1


@pytest.mark.parametrize("point", [point for point in FAULT_POINTS if point != "doubt.reconciled"])
async def test_so_it_is_with_workflows_children_timers_and_compensations(tmp_path, point):
    async for folder in kills(tmp_path, "trip", point):
        result, tampering = await trip.main(folder)
        assert (result.status, result.items, tampering) == ("failed", (), None)
        assert result.error.message.endswith("sold out Undone: book, book, book.")
        things = ["flight", "hotel", "car"]
        expected = [["book", thing] for thing in things] + [["cancel", thing] for thing in reversed(things)]
        assert [line[:2] for line in Log(folder / "ledger").read()] == expected


@pytest.mark.parametrize("point", [point for point in FAULT_POINTS if point not in NOT_IN_THE_CLAIM])
async def test_so_it_is_with_new_plans_rules_and_a_skill_that_pauses(tmp_path, point):
    async for folder in kills(tmp_path, "claim", point):
        result, runs, journal = await claim.main(folder)
        assert (result.status, result.output, result.items) == ("completed", "settled", ())
        assert [line[:2] for line in Log(folder / "ledger").read()] == [
            ["open_case", "case"],
            ["verify", "ann"],
            ["pay", "card-ok"],
            ["reserve", "lamp"],
            ["ship", "lamp@3"],
            ["close_case", "shipped-ok"],
        ]
        agents = ["claims", "clerk", "deliver", "deliver"]  # the skill goes on in a second run
        assert sorted(runs) == [(agent, "completed", None) for agent in agents]
        errors = [event.data.error for event in journal if event.kind == "call_ended" and event.data.error]
        assert [error.code for error in errors] == ["invalid_plan", "rejected"]
        assert [event.kind for event in journal].count("plan_adopted") == 2


async def finish(folder, hook):
    """Returns the orders that a person had to look into."""
    ledger, notes = Log(folder / "ledger"), Log(folder / "notes").read()
    seen_done = {order for note in notes if note[0] == "seen" for order in note[1:]}
    doubted = []
    async with Runtime(folder / "state.db") as rt:
        stored = {run.run_id: run.status for run in await rt.runs()}
        assert stored or ["started"] not in notes
        assert stored.get("run") == "completed" or ["result", "completed"] not in notes
        journal = [["event", str(e.seq), e.kind] for e in await rt.journal("run")] if stored else []
        assert [note for note in notes if note[0] == "event" and note not in journal] == []

        result = await rt.run(shop(folder, rt, hook), "go", run_id="run")
        while result.status == "waiting":
            (item,) = result.items
            order = item.arguments["order"]
            if item.kind == "approval":
                assert ["approved"] not in notes
                assert order not in dict(ledger.read())
                await rt.inbox.approve(item.id)
            else:
                assert order not in seen_done
                doubted.append(order)
                paid = order in dict(ledger.read())
                await rt.inbox.resolve(item.id, happened=paid, result=f"refunded {order}" if paid else None)
            result = await rt.wait("run")

        assert result.output == "done"
        assert [order for order, _ in ledger.read()] == ["1", "2", "3"]
        results = [message.text for message in (await rt.state("run")).messages if message.role == "tool"]
        assert results == ["order 1", "order 2", "refunded 1", "refunded 2", "refunded 3", "order 3"]
        assert await rt.verify("run") is None
    return doubted

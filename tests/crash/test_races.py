"""Real processes race to decide, cancel, expire, wake and schedule, while some of them are killed."""

import asyncio
import contextlib
import random
import signal
import time
from collections import Counter

import pytest

from surefoot import Runtime
from tests.crash.racer import RUNS, flow
from tests.crash.shop import Log
from tests.support.agents import until
from tests.support.processes import program, python


@pytest.mark.parametrize("seed", [1, 2])
async def test_nothing_runs_twice_and_no_wake_up_is_lost(tmp_path, path, seed):
    dice, began = random.Random(seed), time.time()
    async with contextlib.AsyncExitStack() as stack:

        async def racer(number):
            process = await stack.enter_async_context(
                python("-m", "tests.crash.racer", tmp_path, f"{seed}.{number}")
            )
            await process.stdout.readline()
            return process

        racers = await asyncio.gather(*map(racer, range(3)))
        rt = await stack.enter_async_context(Runtime(path, [flow(tmp_path)], recover=False))
        for number in range(RUNS):
            await rt.start("flow", number, run_id=str(number))
            await asyncio.sleep(dice.random() * 0.02)
            if number in (RUNS // 3, RUNS // 2):
                racers.pop(0).kill()
                racers.append(await racer(number))

        async def ended():  # with no help from this process, which drives only what it waits for
            return all(
                run.status not in ("running", "waiting") for run in await rt.runs(agent="flow", limit=RUNS)
            )

        await until(ended, 60)
        states = [await rt.state(str(number)) for number in range(RUNS)]
        verdicts = [
            [event.data.verdict for event in await rt.journal(state.run_id) if event.kind == "item_closed"]
            for state in states
        ]
    landed = Counter(tuple(line[:2]) for line in Log(tmp_path / "ledger").read())
    assert max(landed.values()) == 1
    accepted = Counter(run for run, _ in Log(tmp_path / "decisions").read())
    assert max(accepted.values()) == 1
    for state, closed in zip(states, verdicts, strict=True):
        assert ("gated", state.run_id) not in landed or closed[0] == "approved"
        if state.status == "completed":
            assert (
                (state.output == "paid") == (("gated", state.run_id) in landed) == (closed[0] == "approved")
            )
            assert ("last", state.run_id) in landed
    assert {state.output or state.status for state in states} == {"paid", "declined", "expired", "cancelled"}
    assert 1 <= sum(tool == "tick" for tool, _ in landed) <= time.time() - began + 1


DRAINED = """
import asyncio, sys, time
from surefoot import Agent, Runtime, tool
from surefoot.testing import ScriptedModel, call

@tool
def pay(order: str) -> str:
    print(order, flush=True)
    time.sleep(float(sys.argv[3]))
    return "paid"

agent = Agent("a", model=ScriptedModel([call("pay", order="1"), call("pay", order="2"), "done"]), tools=[pay])

async def main():
    async with Runtime(sys.argv[1], grace=0, drain=2) as rt:
        await rt.run(agent, "go", run_id="r")

asyncio.run(main()) if sys.argv[2] == "runtime" else agent.run_sync("go", run_id="r")
print("went on")
"""


@pytest.mark.parametrize(
    ("form", "seconds", "kind"),
    [("runtime", 0.5, "call_ended"), ("sync", 0.5, "call_ended"), ("runtime", 60, "attempt_failed")],
)
async def test_sigterm_lets_a_write_end_starts_no_other_and_hands_the_run_back(rt, path, form, seconds, kind):
    async with program(DRAINED, path, form, seconds, stderr=asyncio.subprocess.STDOUT) as process:
        await process.stdout.readline()
        process.terminate()
        assert (await process.wait(), await process.stdout.read()) == (-signal.SIGTERM, b"")
    assert [event.kind for event in await rt.journal("r")][-3:] == ["call_started", kind, "run_waiting"]


async def test_a_programs_own_sigterm_handler_is_left_alone(path):
    previous = signal.signal(signal.SIGTERM, print)
    try:
        async with Runtime(path):
            assert signal.getsignal(signal.SIGTERM) is print
    finally:
        signal.signal(signal.SIGTERM, previous)
    async with Runtime(path):
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL

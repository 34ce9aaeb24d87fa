"""A worker that also decides, cancels and signals at random.

Usage: python -m tests.crash.racer FOLDER SEED
"""

import asyncio
import contextlib
import random
import sys
from pathlib import Path

from surefoot import (
    AlreadyDecided,
    Approval,
    Conflict,
    Runtime,
    Schedule,
    StepFailed,
    ToolContext,
    tool,
    workflow,
)
from tests.crash.shop import Log

RUNS = 60


def writing(folder, name, **options):
    ledger = Log(folder / "ledger")

    async def write(ctx: ToolContext) -> str:
        ledger.add(name, ctx.run_id, ctx.idempotency_key)
        return "paid"

    async def find(ctx: ToolContext):
        return "paid" if [name, ctx.run_id, ctx.idempotency_key] in ledger.read() else None

    return tool(write, name=name, timeout=2, settle=0.05, reconcile=find, **options)


def flow(folder):
    tools = [writing(folder, "gated", approval=Approval(expires=0.5)), writing(folder, "last")]

    @workflow(tools=tools)
    async def flow(wf, number: int):
        try:
            outcome = await wf.call("gated")
        except StepFailed as failure:
            outcome = failure.code
        await asyncio.gather(wf.sleep(wf.random.random() / 5), wf.wait_for("go"))
        await wf.call("last")
        return outcome

    return flow


async def meddle(rt, item, dice, decisions):
    """The run's number sets what all the racers try, and the dice set when."""
    kind = int(item.run_id) % 5
    await asyncio.sleep(dice.uniform(0.45, 0.55) if kind == 0 else 0.6 if kind == 1 else dice.random() / 50)
    with contextlib.suppress(AlreadyDecided):
        await (rt.inbox.reject if kind == 2 and dice.random() < 0.7 else rt.inbox.approve)(item.id)
        decisions.add(item.run_id, item.id)
    if kind == 3:
        await asyncio.sleep(dice.random() / 10)
        await rt.cancel(item.run_id)


async def main(folder, dice):
    @workflow(tools=[writing(folder, "tick")])
    async def tick(wf):
        await wf.call("tick")

    schedules, seen, tasks = [Schedule("tick", "* * * * * *", tick)], set(), set()
    async with Runtime(folder / "state.db", [flow(folder)], schedules=schedules) as rt:
        print("open", flush=True)
        while True:
            for item in await rt.inbox.list():
                if item.kind == "approval" and item.id not in seen:
                    seen.add(item.id)
                    tasks.add(asyncio.create_task(meddle(rt, item, dice, Log(folder / "decisions"))))
            for run in await rt.runs(agent="flow", limit=RUNS):
                if run.run_id not in seen and dice.random() < 0.2:  # once from each, so a lost one shows
                    seen.add(run.run_id)
                    with contextlib.suppress(Conflict):
                        await rt.signal(run.run_id, "go", id="go")
            await asyncio.sleep(0.02)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), random.Random(sys.argv[2])))

"""A second app to kill: a workflow with a child, timers and a signal, which fails and is compensated.

Usage: python -m tests.crash.trip FOLDER POINT OCCURRENCE
"""

import asyncio
import sys
from pathlib import Path

from surefoot import Agent, Budget, Runtime, workflow
from surefoot.testing import ScriptedModel, call, kill_at
from tests.crash.shop import Log, writing


def trip(folder):
    ledger = Log(folder / "ledger")

    book = writing(ledger, "book", key="what", compensation=writing(ledger, "cancel"))
    clerk = Agent("clerk", model=ScriptedModel([call("book", what="hotel"), "ok"]), tools=[book])

    @workflow(tools=[book, clerk], budget=Budget(turns=5))
    async def travel(wf):
        await wf.call(book, what="flight")
        await asyncio.gather(wf.sleep(0.01), wf.run(clerk, "go"))
        await wf.call(book, what=await asyncio.wait_for(wf.wait_for("extra"), 3600))
        await wf.call(book, what="moon")

    return travel


async def main(folder):
    async with Runtime(folder / "state.db") as rt:
        await rt.start(trip(folder), "go", run_id="run")
        await rt.signal("run", "extra", "car", id="once")
        return await rt.wait("run"), await rt.verify("run")


if __name__ == "__main__":
    kill_at(sys.argv[2], int(sys.argv[3]))
    asyncio.run(main(Path(sys.argv[1])))

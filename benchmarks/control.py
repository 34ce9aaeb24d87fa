"""Control over runs: many that wait, going back in a long one, and a cancel from another process."""

import asyncio
import gc
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import workload
from surefoot import Agent, Approval, Budget, Runtime, tool, workflow
from surefoot.testing import ScriptedModel, call
from surefoot.tools import sleep, wait_for

FETCH = call("fetch", order_id="A1024", page=1)
read = tool(workload.fetch, effect="read")
gated = tool(workload.fetch, name="gated", approval=Approval(expires=86400))
WAITS = [call("gated", order_id="A1024", page=1), call("sleep", seconds=86400), call("wait_for_paid")]
waiter = Agent(
    "waiter",
    model=ScriptedModel(lambda request: "done" if request.turn else WAITS[int(request.messages[0].text)]),
    tools=[gated, sleep, wait_for("paid")],
)


def memory_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


async def median_ms(work, count):
    samples = []
    for number in range(count):
        began = time.perf_counter()
        ended = await work(number)
        samples.append((ended or time.perf_counter()) - began)
    return statistics.median(samples) * 1e3


async def waiting(folder):
    print("\nRuns that wait for an approval, a timer or a signal (target: under 50 MB, and flat)")
    for count in (100, 100_000):
        async with Runtime(folder / f"{count}.db", [waiter]) as rt:
            before = memory_mb()
            for first in range(0, count, 100):
                await asyncio.gather(
                    *(rt.start(waiter, n % 3, run_id=str(n)) for n in range(first, first + 100))
                )
            await asyncio.sleep(0.5)
            added, cpu = memory_mb() - before, time.process_time()
            await asyncio.sleep(2)
            idle, tasks = (time.process_time() - cpu) / 2, len(asyncio.all_tasks()) - 1

        async def wake(number, count=count):
            run_id = str(number * (count // 90) * 3 + 2)
            await rt.signal(run_id, "paid")
            assert (await rt.wait(run_id)).output == "done"

        async with Runtime(folder / f"{count}.db", [waiter]) as rt:  # so that none is in memory
            ms = await median_ms(wake, 30)
        print(f"  {count:>7,}: {tasks} tasks, {added:.0f} MB, {idle:.1%} of a core; a wake takes {ms:.1f} ms")


async def going_back(folder):
    """From the request to the next model call or step, in a runtime that has not seen the run."""
    reached = []

    def model(request):
        reached.append(time.perf_counter())
        if request.turn == 1000:
            return call("gated", order_id="A1024", page=1)
        return FETCH if request.turn < 1000 else "done"

    agent = Agent("long", model=ScriptedModel(model), tools=[read, gated], budget=Budget(turns=2000))

    @workflow(tools=[read])
    async def flow(wf):
        for page in range(1000):
            await wf.call(read, order_id="A1024", page=page)
        await wf.ask("Go on?")
        reached.append(time.perf_counter())

    async def fail(rt, run):
        await rt.resume(run.run_id, budget=Budget(turns=2000))

    cases = {
        "resume after an approval": (agent, None, lambda rt, run: rt.inbox.approve(run.items[0].id)),
        "resume after a spent budget": (agent, Budget(turns=1000), fail),
        "rewind to its last turn": (agent, None, lambda rt, run: rt.rewind(run.run_id, "m1001")),
        "rewind to its middle": (agent, None, lambda rt, run: rt.rewind(run.run_id, "m500")),
        "replay a workflow": (flow, None, lambda rt, run: rt.inbox.answer(run.items[0].id, "yes")),
    }
    print("\nms to go on with a 1,000-turn run (target: under 50, and under LangGraph's load)")
    for name, (subject, budget, act) in cases.items():
        samples = []
        for number in range(7):
            store = folder / f"{name}{number}.db"
            async with Runtime(store) as rt:
                run = await rt.run(subject, "go", budget=budget)
            async with Runtime(store, [subject]) as rt:
                reached.clear()
                gc.collect()
                began = time.perf_counter()
                await act(rt, run)
                await rt.wait(run.run_id)
                samples.append(reached[0] - began)
        print(f"  {name:30}{statistics.median(samples) * 1e3:6.1f}")
    from benchmarks.contenders.with_langgraph import load_seconds

    for form, seconds in zip(
        ("deltas", "whole lists"), await asyncio.to_thread(load_seconds, folder / "peer", 1000), strict=True
    ):
        print(f"  {'LangGraph loads ' + form:30}{seconds * 1e3:6.1f}")


async def hang_runs(store):
    @tool(effect="read")
    async def hang() -> None:
        print("hanging", flush=True)
        try:
            await asyncio.Event().wait()
        finally:
            print(time.time(), flush=True)

    child = Agent("child", model=ScriptedModel([call("hang")]), tools=[hang])
    parent = Agent("parent", model=ScriptedModel([call("child", input="go")]), tools=[child])
    async with Runtime(store) as rt:
        for number in range(20):
            await rt.run(parent, "go", run_id=str(number))


async def cancel(folder):
    store, samples = folder / "cancel.db", []
    command = [sys.executable, "-m", "benchmarks.control", store]
    worker = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    async with Runtime(store) as rt:
        for number in range(20):
            await worker.stdout.readline()
            await asyncio.sleep(0.1 + number / 400)  # at every phase of the worker's sweep
            began = time.time()
            await rt.cancel(str(number))
            samples.append((float(await worker.stdout.readline()) - began) * 1e3)
    await worker.wait()
    print("\nms from a cancel to a child's tool being stopped in another process (target: 200)")
    print(f"  median {statistics.median(samples):.0f}, worst of 20 {max(samples):.0f}")


async def main():
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        for measure in (waiting, going_back, cancel):
            await measure(Path(folder))


if __name__ == "__main__":
    asyncio.run(hang_runs(sys.argv[1]) if sys.argv[1:] else main())

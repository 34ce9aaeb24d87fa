"""Plans and state machines: many short runs, wide plans and long ones."""

import asyncio
import contextlib
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import TypedDict

from benchmarks import workload
from surefoot import Agent, Budget, Rule, Runtime, machine, tool
from surefoot.testing import ScriptedModel, call

STATES = ("intake", "verify", "assess", "price", "issue")
RUNS, AT_ONCE, ROUNDS = 2000, 200, 3


async def work(number: int) -> dict:
    return {"number": number + 1, "risk": "low"}


def five_states(effect):
    states = [
        {"name": name, "tool": "work", "arguments": {"number": "${output.number}"}, "on_success": onward}
        for name, onward in zip(STATES, (*STATES[1:], "end"), strict=True)
    ]
    states[0]["arguments"] = {"number": "${input.number}"}
    del states[2]["on_success"]
    states[2] |= {"condition": "output.risk == 'high'", "on_true": "fail", "on_false": "price"}
    return machine({"states": states}, tools=[tool(work, effect=effect)])


@contextlib.asynccontextmanager
async def ours(path, effect):
    async with Runtime(path, [agent := five_states(effect)]) as rt:

        async def run():
            return (await rt.run(agent, {"number": 0})).output["number"]

        yield run


@contextlib.asynccontextmanager
async def langgraph(path, effect):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    class State(TypedDict):
        number: int
        risk: str

    async def node(state):
        return await work(state["number"])

    async def route(state):
        return END if state["risk"] == "high" else "price"

    graph = StateGraph(State)
    for name in STATES:
        graph.add_node(name, node)
    for before, after in zip((START, *STATES), (*STATES, END), strict=True):
        graph.add_conditional_edges(before, route) if before == "assess" else graph.add_edge(before, after)
    async with AsyncSqliteSaver.from_conn_string(str(path)) as saver:
        await saver.conn.executescript(workload.PRAGMAS)
        compiled, durability = graph.compile(checkpointer=saver), "async" if effect == "read" else "sync"

        async def run():
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return (await compiled.ainvoke({"number": 0}, config, durability=durability))["number"]

        yield run


async def rate(run, count, at_once):
    async def lane():
        for _ in range(count // at_once):
            assert await run() == len(STATES)

    await lane() if at_once > 1 else await run()
    began = time.perf_counter()
    await asyncio.gather(*(lane() for _ in range(at_once)))
    return count / (time.perf_counter() - began)


async def machines(folder):
    print("\nFive-state machine runs a second (target: 2,500, or 10x LangGraph if that is lower)")
    for effect in ("read", "write"):
        rates = {}
        for _ in range(ROUNDS):
            for contender, count in ((ours, RUNS), (langgraph, AT_ONCE)):
                for at_once in (1, AT_ONCE):
                    async with contender(folder / f"{uuid.uuid4().hex}.db", effect) as run:
                        rates.setdefault((contender, at_once), []).append(await rate(run, count, at_once))
        for at_once in (1, AT_ONCE):
            own, peer = (statistics.median(rates[who, at_once]) for who in (ours, langgraph))
            print(f"  {effect:5} {at_once:3} at once: {own:6,.0f}; LangGraph {peer:4.0f} ({own / peer:.1f}x)")


async def nap(number: int) -> int:
    return await asyncio.sleep(0.1, number)


def doze(number: int) -> None:
    time.sleep(0.1)


async def seconds(work, rounds):
    samples = []
    for _ in range(rounds):
        began = time.perf_counter()
        assert (await work()).status == "completed"
        samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def plan(name, count, chained=False):
    numbers = [f"${{s{n - 1}.number}}" if chained and n else n for n in range(count)]
    return {
        "steps": [
            {"step_id": f"s{n}", "tool_name": name, "parameters": {"number": number}}
            for n, number in enumerate(numbers)
        ]
    }


async def plans(folder):
    tools = [
        tool(f, name=f"{f.__name__}_{e}", effect=e) for f in (nap, doze, work) for e in ("read", "write")
    ]
    async with Runtime(folder / "plans.db", [Agent("a", model=ScriptedModel([]), tools=tools)]) as rt:

        def timed(plan, rounds=7):
            return seconds(lambda: rt.execute(plan), rounds)

        print("\n100 independent steps of 100 ms, over one (target: 1.3x)")
        for name in ("nap_read", "nap_write", "doze_read", "doze_write"):
            print(f"  {name:11}{await timed(plan(name, 100)) / await timed(plan(name, 1)):.2f}x")
        print("\nms a step to check and run a plan of 10, and of 1,000 (target: the same)")
        for name in ("work_read", "work_write"):
            for chained in (True, False):
                few, many = await timed(plan(name, 10, chained), 50), await timed(plan(name, 1000, chained))
                print(f"  {name:11}{'chained' if chained else 'parallel':9}{few * 100:.3f}  {many:.3f}")


async def rules(folder):
    print("\nms a turn under a rule that reads facts, and to explain a step, in runs of 100 and 1,000 turns")
    tools = [tool(work, name=name, effect="read") for name in ("check", "act")]
    rule = Rule("r", when="facts.check.risk == 'low'", require="check", before="act")
    async with Runtime(folder / "rules.db") as rt:
        for turns in (100, 1000):
            script = [call("check", number=1), *[call("act", number=1)] * turns, "done"]
            agent = Agent(str(turns), model=ScriptedModel(script), tools=tools, rules=[rule])
            taken = await seconds(lambda: rt.run(agent, "go", budget=Budget(turns=2000)), 5)  # noqa: B023
            began = time.perf_counter()
            await rt.explain((await rt.runs(limit=1))[0].run_id)
            print(f"  {taken / turns * 1e3:.3f}  {(time.perf_counter() - began) / turns * 1e3:.3f}")


async def main():
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        for measure in (machines, plans, rules):
            await measure(Path(folder))


if __name__ == "__main__":
    asyncio.run(main())

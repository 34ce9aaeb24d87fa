"""The tool bus: what it adds to a bare aiohttp call, what idle tools cost, and how soon a reload lands."""

import asyncio
import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from aiohttp import web

from surefoot import Agent, Budget, Runtime, Tool, config
from surefoot.strategies import AskModel, CallTool, Finish, ReAct
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Bearer, Breaker, Cleanup, Env, Fallback, Throttle, from_http, from_openapi

CALLS, ROUNDS = 500, 9
ORDER = {"id": "A1024", "status": "shipped", "note": random.Random(0).randbytes(480).hex()}
ARGUMENTS = {"order_id": "A1024", "page": 1}
PROPERTIES = {"order_id": {"type": "string"}, "page": {"type": "integer"}}
TAKES = {"type": "object", "properties": PROPERTIES, "required": ["order_id"]}
GIVES = {"type": "object", "properties": {name: {"type": "string"} for name in ORDER}, "required": ["id"]}


async def serve():
    async def answer(request):
        return web.json_response(ORDER)

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


@contextlib.asynccontextmanager
async def server():
    """In a process of its own, so that its CPU is not counted."""
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "benchmarks.bus", "serve", **pipes)
    try:
        yield f"http://127.0.0.1:{int(await process.stdout.readline())}"
    finally:
        await process.communicate(b"")


async def medians(contenders, units):
    """Milliseconds of CPU a unit, over interleaved rounds, after one that warms up."""
    samples = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, work in contenders.items():
            began = time.process_time()
            await work()
            samples[name].append((time.process_time() - began) * 1e3 / units)
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def document(url, count=1):
    places = {"order_id": "path", "page": "query"}
    parameters = [
        {"name": n, "in": at, "required": True, "schema": PROPERTIES[n]} for n, at in places.items()
    ]
    responses = {"200": {"description": "", "content": {"application/json": {"schema": GIVES}}}}
    paths = {
        f"/v{n}/{{order_id}}": {
            "get": {"operationId": f"get{n}", "parameters": parameters, "responses": responses}
        }
        for n in range(count)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "", "version": ""},
        "servers": [{"url": url}],
        "paths": paths,
    }


class Calls:
    """Calls one tool again and again, with no model."""

    def __init__(self, tool):
        self.tool = tool

    def decide(self, state):
        if state.open_steps:
            return []
        if state.tool_calls < CALLS:
            return [CallTool(self.tool.name, ARGUMENTS)]
        return [Finish(all(made.result == ORDER for made in state.calls.values()))]


async def overhead(rt, url, session):
    async def bare(order_id, page):
        async with session.get(f"{url}/orders/{order_id}", params={"page": page}) as response:
            return await response.json()

    def directly(function):
        async def work():
            for _ in range(CALLS):
                assert await function(**ARGUMENTS) == ORDER

        return work

    def in_a_run(tool):
        agent = Agent(os.urandom(4).hex(), model=ScriptedModel([]), tools=[tool], strategy=Calls(tool))

        async def work():
            assert (await rt.run(agent, "go")).output is True

        return work

    os.environ["BENCH_TOKEN"] = os.urandom(16).hex()
    plain = {"effect": "read", "input_schema": TAKES, "output_schema": GIVES}
    policies = {
        "auth": Bearer(Env("BENCH_TOKEN")),
        "breaker": Breaker(),
        "throttle": Throttle(calls=10**6, at_once=100),
        "cleanup": Cleanup({"order_id": [(r"\s", "")]}, enums=True),
        "fallback": Fallback(value=ORDER),
        "cost": 0.001,
    }
    http = from_http("http", url + "/orders/{order_id}", **plain)
    found = await medians(
        {
            "bare aiohttp": directly(bare),
            "an HTTP tool, called directly": directly(http),
            "the bare call as a Python tool, in a run": in_a_run(Tool("bare", run=bare, effect="read")),
            "an HTTP tool, in a run": in_a_run(http),
            "an OpenAPI tool, in a run": in_a_run(from_openapi(document(url))[0]),
            "an HTTP tool with auth and policies, in a run": in_a_run(
                from_http("all", url + "/orders/{order_id}", **plain, **policies)
            ),
        },
        CALLS,
    )
    print(
        "\nms of CPU a call; what it adds to the bare call made the same way (target: 0.15), and to the first"
    )
    for name, ms in found.items():
        like = found["the bare call as a Python tool, in a run" if "in a run" in name else "bare aiohttp"]
        print(f"  {name:48}{ms:7.3f}{ms - like:+8.3f}{ms - found['bare aiohttp']:+8.3f}")


class TenOffered(ReAct):
    names = tuple(f"tool{n}" for n in range(10))

    def decide(self, state):
        return [AskModel(self.names) if isinstance(c, AskModel) else c for c in super().decide(state)]


async def idle_tools(rt):
    async def give(order_id, page):
        return ORDER

    def runs(count):
        tools = [Tool(f"tool{n}", "Get an order.", TAKES, give, effect="read") for n in range(count)]
        model = ScriptedModel([*(call(name, **ARGUMENTS) for name in TenOffered.names), "done"])
        agent = Agent(f"of{count}", model=model, tools=tools, strategy=TenOffered(), budget=Budget(turns=11))

        async def work():
            for _ in range(100):
                assert (await rt.run(agent, "go")).output == "done"

        return work

    found = await medians({count: runs(count) for count in (10, 1000, 10_000)}, 1000)
    print("\nms of CPU a turn, by tools registered, with ten offered (target: no more at 1,000)")
    for count, ms in found.items():
        print(f"  {count:>6} {ms:.3f}  {ms / found[10]:.2f}x")


def reloads(folder):
    print("\nSeconds from saving a file to its tools being in use, at worst of 5 (target: 1)")
    for count in (10, 1000):
        for edited in ("surefoot.json", "api.json"):
            app_file, api_file = folder / "surefoot.json", folder / "api.json"

            def files(extra, count=count, edited=edited):
                more = extra if edited == "api.json" else 0
                tools = {f"own{n}": {"http": "http://127.0.0.1/{id}"} for n in range(extra - more)}
                agents = {"all": {"model": "openai:unused", "tools": "*"}}
                app = {"agents": agents, "tools": {"api": {"openapi": "api.json"}, **tools}}
                return {"surefoot.json": app, "api.json": document("http://127.0.0.1", count + more)}

            for file in (app_file, api_file):
                file.write_text(json.dumps(files(0)[file.name]))
            worst = 0
            with config.load(app_file) as app, app.watch():
                for extra in range(1, 6):
                    (folder / edited).write_text(json.dumps(files(extra)[edited]))
                    began = time.perf_counter()
                    while len(app.agents["all"].tools) != count + extra:
                        time.sleep(0.005)
                    worst = max(worst, time.perf_counter() - began)
            print(f"  {count:>6} tools, {edited:14} {worst:.2f}")


async def main():
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        async with (
            Runtime(Path(folder, "state.db")) as rt,
            server() as url,
            aiohttp.ClientSession() as session,
        ):
            await overhead(rt, url, session)
            await idle_tools(rt)
        reloads(Path(folder))


if __name__ == "__main__":
    asyncio.run(serve() if sys.argv[1:] == ["serve"] else main())

"""Small pieces that many tests build agents from."""

import asyncio
import os
import time
from types import SimpleNamespace

from surefoot import Agent, Retry, tool
from surefoot.testing import ScriptedModel, call

QUICK = Retry(attempts=3, backoff=0.001)


class Script(ScriptedModel):
    """A scripted model that keeps its requests."""

    def __init__(self, script, name="scripted"):
        super().__init__(script, name)
        self.requests = []

    async def complete(self, request):
        self.requests.append(request)
        return await super().complete(request)

    @property
    def told(self):
        """The tool results in the last request."""
        return [message.text for message in self.requests[-1].messages if message.role == "tool"]


def scripted(steps, *tools, name="agent", **options):
    model = Script(steps)
    return Agent(name, model=model, tools=tools, **options), model


def paying(ledger, **options):
    async def pay(order: str) -> str:
        ledger.append(order)
        return f"paid {order}"

    return tool(pay, **options)


def hanging(started, **options):
    async def hang() -> str:
        started.append(1)
        await asyncio.Event().wait()

    return tool(hang, **options)


async def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if asyncio.iscoroutine(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.005)


async def kinds(rt, run_id):
    return [event.kind for event in await rt.journal(run_id)]


async def facts(rt, run_id, kind):
    return [event.data for event in await rt.journal(run_id) if event.kind == kind]


async def one_call(rt, tool, arguments=None, *others, name=None, **options):
    """Have a model call a tool once. Gives the run's result, the call, and what the model was told."""
    agent, model = scripted(
        [call(tool.name, **(arguments or {})), "done"], tool, *others, name=name or os.urandom(4).hex()
    )
    result = await rt.run(agent, "go", **options)
    state = await rt.state(result.run_id, tenant=options.get("tenant", "default"))
    told = "".join(model.told) if model.requests else ""
    return SimpleNamespace(result=result, call=state.calls["m1.1"], told=told, model=model)

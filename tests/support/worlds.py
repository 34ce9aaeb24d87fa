"""Tools whose fate is an argument, and ways to interrupt a run over them, for random plans and machines."""

import asyncio
import contextlib
import itertools
import random
import zlib
from collections import Counter
from typing import NamedTuple

from typing_extensions import TypedDict

from surefoot import NotSent, Rejected, Runtime, ToolContext, tool
from surefoot.core import faults
from tests.kernel.test_resuming import stopped_after
from tests.support.agents import QUICK

READS = ("look", "spare_look")


class Result(TypedDict):
    value: int
    items: list[str]


def result_of(tool_name, name, given):
    """It depends on every argument, so a wrong one shows in all that follows."""
    value = zlib.crc32(repr([tool_name, name, given]).encode())
    return {"value": value, "items": [f"第{value}", "${input}"]}


class Write(NamedTuple):
    key: str
    attempt: int
    tool: str
    name: str
    given: list


class World:
    """Each tool takes a `fate`. The spare tools, which are fallbacks, heed only the last.

    - `busy`: its first attempt is not sent. `shy`: its first attempt is refused.
    - `lost`: a write lands, and its reply is lost. `slow`: a read never returns.
    - `refused`, `doomed`: it refuses, until its name is among the `mended`.
    """

    def __init__(self, seed):
        self._dice, self.mended = random.Random(seed), set()
        self.go_back([])
        effects = dict.fromkeys(READS, "read") | {
            "write": "write",
            "spare_write": "write",
            "put": "idempotent",
        }
        self.tools = [self._tool(*named) for named in effects.items()]

    def go_back(self, ledger):
        self.ledger, self.log, self._attempts = ledger, [], Counter()

    @property
    def written(self):
        return [(write.tool, write.name, write.given) for write in self.ledger]

    def _tool(self, tool_name, effect):
        async def find(name: str, given: list, fate: str, ctx: ToolContext):
            landed = any(write.key == ctx.idempotency_key for write in self.ledger)
            return result_of(tool_name, name, given) if landed else None

        async def act(name: str, given: list, fate: str, ctx: ToolContext) -> Result:
            self._attempts[key := ctx.idempotency_key] += 1
            hurried = fate == "slow"  # its step's short wait holds for the fallback too
            if name in self.mended or (tool_name.startswith("spare") and fate != "doomed"):
                fate = "fine"
            async with self._taking_time(name, hurried):
                await _meet(fate, ctx.attempt)
                if effect == "write" or (effect == "idempotent" and not await find(name, given, fate, ctx)):
                    self.ledger.append(Write(key, self._attempts[key], tool_name, name, given))
            if fate == "lost" and effect == "write":
                raise ConnectionResetError
            return result_of(tool_name, name, given)

        settings = {"settle": 0, "reconcile": find} if effect == "write" else {}
        return tool(act, name=tool_name, effect=effect, retry=QUICK, breaker=None, **settings)

    @contextlib.asynccontextmanager
    async def _taking_time(self, name, hurried):
        self.log.append(name)
        if not hurried:
            await asyncio.sleep(self._dice.choice([0, 0, 0.001, 0.003]))
        yield
        if not hurried:
            await asyncio.sleep(self._dice.choice([0, 0, 0.001]))
        self.log.append(name)


async def _meet(fate, attempt):
    if fate == "slow":
        await asyncio.Event().wait()
    if fate == "busy" and attempt == 1:
        raise NotSent("busy")
    if fate in ("refused", "doomed") or (fate == "shy" and attempt == 1):
        raise Rejected(fate)


async def finished(rt, decide):
    """The result of the run "run", with `decide(rt, item)` as the person."""
    async with asyncio.timeout(20):
        while (result := await rt.wait("run")).status == "waiting":
            item = result.items[0]
            if item.kind == "doubt":  # once its outcome was unknown, an idempotent call's refusal is no proof
                assert item.tool == "put" and item.arguments["fate"] in ("refused", "doomed"), item
                await rt.inbox.resolve(item.id, happened=False)
            else:
                await decide(rt, item)
    assert await rt.verify("run") is None
    return result


async def reopened(path, agent, begin, decide, dice):
    """As `finished`, while one runtime after another is closed under the run."""
    async with Runtime(path, [agent], grace=20) as rt:
        await begin(rt)
    for lives in range(1, 200):
        async with Runtime(path, [agent], grace=20) as rt:
            with _after_moves(dice.randint(1, 3) + lives // 3) as enough:
                finishing = asyncio.create_task(finished(rt, decide))
                await asyncio.wait([finishing, enough], return_when=asyncio.FIRST_COMPLETED)
            if finishing.done():
                return finishing.result()
            finishing.cancel()
            await asyncio.wait([finishing])
    raise AssertionError("The run never ends.")


@contextlib.contextmanager
def _after_moves(count):
    enough, moves = asyncio.get_running_loop().create_future(), itertools.count(1)

    def observe(point):
        if point.startswith("call.") and next(moves) == 3 * count:
            enough.set_result(None)

    faults.observers.append(observe)
    try:
        yield enough
    finally:
        faults.observers.remove(observe)


def cuts(events, world, dice):
    """Each journal that a crash could leave, and the steps left in doubt. The world is put back to match."""
    ledger = world.ledger
    for length in range(1, len(events)):
        if events[length].at == events[length - 1].at:  # they are one atomic change
            continue
        sent, in_flight = Counter(), {}
        for event in events[:length]:
            if event.kind == "call_started":
                sent[event.data.key] += 1
                in_flight[event.step] = event.data.key
            elif event.kind == "call_ended" or getattr(event.data, "outcome", "") in ("rejected", "not_sent"):
                in_flight.pop(event.step, None)
        last = {event.step: event.kind for event in events[:length]}
        sent.subtract(
            key for step, key in in_flight.items() if last[step] == "call_started" and dice.random() < 0.5
        )
        world.go_back([write for write in ledger if write.attempt <= sent[write.key]])
        yield events[:length], set(in_flight)


async def resumed(path, agent, events, decide):
    async with Runtime(path, [agent]) as rt:
        await stopped_after(rt, agent, events)
        return await finished(rt, decide)

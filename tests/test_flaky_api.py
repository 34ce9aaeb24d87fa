"""A three-step task, a thousand times, over an API that fails 6% of its calls."""

import asyncio
import functools
import json
import random
from collections import Counter

from surefoot import Agent
from surefoot.testing import ScriptedModel, call
from surefoot.tools import Lookup, from_http
from tests.support.api import RESET, api

RUNS, TIMEOUT = 1000, 1.5
STEPS = ("reserve", "charge", "ship")


@functools.cache
def doomed(*request):
    """The 6% of orders for which this request fails, with how, and whether before it takes effect."""
    dice = random.Random(str(request))
    orders = dice.sample(range(RUNS), RUNS * 6 // 100)
    return {order: (dice.choice(["reset", "503", "timeout"]), dice.random() < 0.5) for order in orders}


class Shop:
    """It ignores idempotency keys, so a write that is sent twice lands twice. Its reads fail too."""

    def __init__(self):
        self.landed, self.asked, self.faults, self.unlucky = Counter(), Counter(), Counter(), set()

    async def __call__(self, seen):
        _, step, order = seen.target.split("/")
        self.asked[seen.method, step, order] += 1
        nth = self.asked[seen.method, step, order]
        fault, early = doomed(seen.method, step, nth).get(int(order), (None, False))
        if seen.method == "POST" and not early:
            self.landed[step, order] += 1
        if not fault:
            return {"step": step, "order": order} if self.landed[step, order] else 404
        self.faults[fault, early] += 1
        if seen.method == "POST" and nth == 1:
            self.unlucky.add(order)
        await asyncio.sleep(TIMEOUT * 2 if fault == "timeout" else 0)
        return RESET if fault == "reset" else 503


def model(request):
    order = request.messages[0].text
    results = [message for message in request.messages if message.role == "tool"]
    if any(result.is_error for result in results):
        return "gave up"
    assert [json.loads(result.text) for result in results] == [
        {"step": s, "order": order} for s in STEPS[: len(results)]
    ]
    return call(STEPS[len(results)], order=order) if len(results) < len(STEPS) else "done"


async def test_reconcile_finishes_nearly_every_run_and_no_write_lands_twice(rt):
    shop = Shop()
    async with api(shop) as server:
        tools = []
        for step in STEPS:
            url = f"{server.url}/{step}/{{order}}"
            find = from_http(f"find_{step}", url, effect="read", timeout=TIMEOUT)
            tools.append(from_http(step, url, timeout=TIMEOUT, settle=0.2, reconcile=Lookup(find)))
        agent, room = Agent("shop", model=ScriptedModel(model), tools=tools), asyncio.Semaphore(100)

        async def order(number):
            async with room:
                return await rt.run(agent, str(number))

        results = await asyncio.gather(*map(order, range(RUNS)))
    done = [str(number) for number, result in enumerate(results) if result.output == "done"]
    print(f"{len(done)} runs are done; {len(shop.unlucky)} would have failed unprotected")
    assert len(shop.faults) == 6 and 0.16 < len(shop.unlucky) / RUNS < 0.18
    assert len(done) >= 0.998 * RUNS
    assert max(shop.landed.values()) == 1
    assert all(shop.landed[step, order] for order in done for step in STEPS)

import asyncio
import threading
import time

import pytest

from surefoot import Budget, NotSent, Rejected, Retry, Tool, tool
from surefoot.kernel.probes import probe
from surefoot.testing import call
from surefoot.tools import Breaker, Health, Throttle
from tests.support.agents import QUICK, one_call, scripted, until

ONCE = Retry(attempts=1)


class Service:
    def __init__(self, error=None):
        self.error, self.calls, self.hold = error, 0, None

    async def __call__(self):
        self.calls += 1
        if self.hold:
            await self.hold.wait()
        if self.error:
            raise self.error
        return "ok"

    def tool(self, **options):
        return Tool("service", run=self, **{"effect": "read", "retry": ONCE, **options})


async def codes(rt, tool, count):
    calls = [(await one_call(rt, tool)).call for _ in range(count)]
    return [call.error.code if call.error else "ok" for call in calls]


async def test_five_failures_in_a_row_open_the_breaker(rt):
    service = Service(ConnectionError())
    assert await codes(rt, service.tool(), 7) == ["tool_error"] * 5 + ["breaker_open"] * 2
    assert service.calls == 5


async def test_the_breaker_outlasts_a_runtime():
    service = Service(ConnectionError())
    agent, _ = scripted([call("service"), "done"], service.tool())
    for _ in range(7):
        await agent.run("go")
    assert service.calls == 5


@pytest.mark.parametrize("error", [Rejected("no"), KeyError("order"), ValueError()])
async def test_refusals_and_bad_input_are_no_outage(rt, error):
    assert "breaker_open" not in await codes(rt, Service(error).tool(), 7)


async def test_one_probe_goes_through_and_its_outcome_decides(rt):
    service = Service(NotSent("down"))
    guarded = service.tool(breaker=Breaker(failures=1, seconds=0.5))
    await one_call(rt, guarded)
    await asyncio.sleep(0.5)
    assert await codes(rt, guarded, 2) == ["not_sent", "breaker_open"]
    await asyncio.sleep(0.5)
    service.error, service.hold = None, asyncio.Event()
    trial = asyncio.create_task(one_call(rt, guarded))
    await until(lambda: service.calls == 3)
    assert await codes(rt, guarded, 1) == ["breaker_open"]
    service.hold.set()
    await trial
    assert await codes(rt, guarded, 2) == ["ok", "ok"]


async def test_timeouts_that_successes_overtook_are_not_in_a_row(rt):
    started = []

    @tool(effect="read", timeout=1, retry=ONCE)
    async def get(slow: bool) -> None:
        started.append(slow)
        await asyncio.sleep(9 * slow)

    slow = asyncio.gather(*(one_call(rt, get, {"slow": True}) for _ in range(6)))
    await until(lambda: len(started) == 6)
    await one_call(rt, get, {"slow": False})
    await slow
    assert (await one_call(rt, get, {"slow": False})).call.status == "done"


async def test_an_open_breaker_does_not_turn_a_possible_write_into_a_failure(rt):
    service = Service(ConnectionError())
    guarded = service.tool(effect="idempotent", retry=QUICK, breaker=Breaker(failures=1, seconds=0.2))
    made = await one_call(rt, guarded)
    assert ([item.kind for item in made.result.items], made.told) == (["doubt"], "")


async def test_a_rate_limit_spaces_out_the_calls_of_all_tools_that_share_it(rt):
    times, throttle = [], Throttle(calls=2, per=0.2)

    async def note():
        times.append(time.monotonic())

    tools = [Tool(name, run=note, effect="read", throttle=throttle) for name in "ab"]
    began = time.monotonic()
    await asyncio.gather(*(one_call(rt, tools[n % 2]) for n in range(7)))
    assert [at - began >= 0.2 * (n // 2) for n, at in enumerate(times)] == [True] * 7


async def test_a_concurrency_limit_holds_and_queueing_does_not_use_up_the_timeout(rt):
    inside, most = [], []

    async def work():
        inside.append(1)
        most.append(len(inside))
        await asyncio.sleep(0.1)
        inside.pop()

    limited = Tool("work", run=work, timeout=0.9, throttle=Throttle(at_once=2))
    made = await asyncio.gather(*(one_call(rt, limited) for _ in range(20)))
    assert (max(most), {each.call.status for each in made}) == (2, {"done"})


async def test_a_cancelled_call_gives_up_its_place_and_its_place_in_line(rt):
    service = Service()
    service.hold = asyncio.Event()
    limited = service.tool(effect="write", throttle=Throttle(at_once=1))
    agent, _ = scripted([call("service"), "done"], limited)
    first, second = [await rt.start(agent, "go") for _ in range(2)]
    await until(lambda: service.calls)
    for run_id in (second, first):
        await rt.cancel(run_id)
        await rt.wait(run_id)
    service.hold.set()
    assert (await codes(rt, limited, 1), service.calls) == (["ok"], 2)
    assert [item.run_id for item in await rt.inbox.list()] == [first]


async def test_a_thread_that_timed_out_keeps_its_place(rt):
    go = threading.Event()
    limited = Tool(
        "t",
        run=lambda: go.wait(9),
        effect="read",
        timeout=0.2,
        retry=ONCE,
        throttle=Throttle(at_once=1, wait=0.3),
    )
    assert await codes(rt, limited, 2) == ["timeout", "throttled"]
    go.set()
    assert await codes(rt, limited, 1) == ["ok"]


async def test_a_tool_is_out_after_two_failed_probes_and_back_after_one_good_one(rt):
    answers, asked = asyncio.Queue(), []

    async def ping():
        asked.append(1)
        return await answers.get()

    watched = Service().tool(health=Health(ping, every=0.01, timeout=10))
    seen = await codes(rt, watched, 1)
    for count, answer in enumerate([False, False, True], 2):
        answers.put_nowait(answer)
        await until(lambda count=count: len(asked) == count)
        seen += await codes(rt, watched, 1)
    assert seen == ["ok", "ok", "unhealthy", "ok"]


async def test_calls_cost_money_and_stop_short_of_the_budget(rt):
    service = Service()
    service.hold = asyncio.Event()
    agent, _ = scripted([[call("service")] * 4, "done"], service.tool(cost=0.1))
    asyncio.get_running_loop().call_later(0.05, service.hold.set)
    result = await rt.run(agent, "go", budget=Budget(cost=0.3))
    assert (result.error.code, service.calls, result.usage.cost) == ("budget_cost", 3, pytest.approx(0.3))
    result = await rt.resume(result.run_id)
    assert (result.status, service.calls, result.usage.cost) == ("completed", 4, pytest.approx(0.4))


async def test_a_throttled_probe_is_no_outage():
    assert await probe(Health(Service(Rejected(retry_after=1)))) == ""

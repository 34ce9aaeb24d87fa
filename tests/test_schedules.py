import asyncio
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from surefoot import ConfigError, Runtime, Schedule
from tests.support.agents import scripted, until

AGENT, _ = scripted(["done"])


def firings(cron, zone, start, count):
    schedule, at = Schedule("s", cron, AGENT, timezone=zone), datetime.fromisoformat(start).timestamp()
    times = [at := schedule.after(at) for _ in range(count)]
    assert [schedule.latest(times[0] - 10**7, at + 60) for at in times] == times
    return [datetime.fromtimestamp(at, ZoneInfo(zone)).strftime("%d %H:%M%z") for at in times]


def test_a_daily_time_fires_once_when_the_clocks_change():
    assert firings("30 2 * * *", "Europe/Berlin", "2026-10-24T12:00Z", 2) == [
        "25 02:30+0200",
        "26 02:30+0100",
    ]
    assert firings("30 2 * * *", "Europe/Berlin", "2026-03-28T12:00Z", 2) == [
        "29 03:00+0200",
        "30 02:30+0200",
    ]
    assert firings("0 9 * * MON", "Asia/Shanghai", "2026-10-24T12:00Z", 1) == ["26 09:00+0800"]


async def test_a_schedule_fires_and_owes_nothing_from_before_it_was_known(path):
    schedules = [
        Schedule("tick", "* * * * * *", AGENT, "go", user="ann"),
        Schedule("new year", "0 0 1 1 *", AGENT),
    ]
    async with Runtime(path, schedules=schedules) as rt:
        (run, *_) = await until(rt.runs)
        assert (run.run_id[:7], run.user, (await rt.wait(run.run_id)).output) == ("tick@20", "ann", "done")
        assert all(run.run_id.startswith("tick") for run in await rt.runs())


@pytest.mark.parametrize(("catch_up", "count"), [(True, 1), (False, 0)])
async def test_missed_firings_are_made_up_for_once(path, catch_up, count):
    schedule = Schedule("daily", f"0 {(time.gmtime().tm_hour + 12) % 24} * * *", AGENT, catch_up=catch_up)
    async with Runtime(path) as rt:
        await rt.store.fired("default", schedule.id, time.time() - 30 * 86400, advance=False)
    for _ in range(2):
        async with Runtime(path, schedules=[schedule]) as rt:
            await asyncio.sleep(0.05)

            async def noted(rt=rt):
                return await rt.store.fired("default", schedule.id, 0, advance=False) > time.time() - 86400

            await until(noted)
            assert len(await rt.runs()) == count


@pytest.mark.parametrize(
    ("cron", "options", "words"),
    [
        ("61 * * * *", {}, "minute"),
        ("0 0 30 2 *", {}, "cannot use"),
        ("* * * * *", {"timezone": "Asia/Shangai"}, "Asia/Shanghai"),
    ],
)
def test_a_bad_schedule_is_refused_at_once(cron, options, words):
    with pytest.raises(ConfigError, match=words):
        Schedule("s", cron, AGENT, **options)


def test_the_next_firing_is_never_past_in_an_hour_that_repeats():
    now = datetime.fromisoformat("2026-10-25T02:10+01:00").timestamp()
    assert Schedule("s", "30 2 * * *", AGENT, timezone="Europe/Berlin").after(now) == now + 86400 + 1200

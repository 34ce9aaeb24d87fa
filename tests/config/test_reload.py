import asyncio
import os
import signal

import pytest

from surefoot import ConfigError
from tests.support.agents import until
from tests.support.api import api

APP = """
agents: {{desk: {{model: {{python: "shop:model"}}, tools: "*"}}}}
tools:
  order: {{python: "shop:order"}}
  {name}: {{http: "{url}/{{number}}"}}
"""


async def test_a_changed_file_is_taken_up_and_no_call_is_dropped(load, write):
    finish = asyncio.Event()

    async def answer(seen):
        await finish.wait()
        return seen.target

    async with api(answer) as server:
        app = load(APP.format(name="old", url=server.url + "/v1"))
        kept = app.tools["order"]
        async with app.runtime() as rt:
            under_way = await rt.start("desk", "old")
            await until(lambda: server.requests)
            write(APP.format(name="new", url=server.url + "/v2"))
            await until(lambda: "new" in app.tools)
            finish.set()
            assert (await rt.wait(under_way)).output == "/v1/7"
            assert (await rt.run("desk", "new")).output == "/v2/7"
            assert "no tool named" in (await rt.run("desk", "old")).output
    assert app.tools["order"] is kept


async def test_calls_go_on_through_many_reloads(load, write):
    async with api(lambda seen: "ok") as server:
        app = load(APP.format(name="pay", url=server.url))
        async with app.runtime() as rt:

            def churn():
                for version in range(20):
                    write(APP.format(name="pay", url=f"{server.url}/v{version}"))
                    app.reload()

            churning, outputs = asyncio.create_task(asyncio.to_thread(churn)), []
            while not churning.done():
                outputs += [
                    r.output for r in await asyncio.gather(*(rt.run("desk", "pay") for _ in range(5)))
                ]
            await churning
    assert outputs == ["ok"] * len(server.requests)


@pytest.mark.parametrize(
    "bad", ["tools: [", "", "tools: {t: {python: 'shop:order', input_schema: {type: 5}}}", None]
)
async def test_a_bad_reload_keeps_the_old_set_and_a_good_one_then_works(load, write, caplog, bad):
    app = load(APP.format(name="old", url="http://127.0.0.1"))
    async with app.runtime() as rt:
        app.path.unlink() if bad is None else write(bad)
        await until(lambda: "not reloaded" in caplog.text)
        assert (list(app.tools), (await rt.run("desk", "order")).output) == (["order", "old"], "order 7")
        write(APP.format(name="new", url="http://127.0.0.1").replace("desk", "second"))
        await until(lambda: "second" in app.agents)
        assert (await rt.run("second", "order")).output == "order 7"


async def test_sighup_reads_what_no_file_shows(load, monkeypatch):
    app = load('tools: {t: {python: "shop:order", description: "${WORDS:-before}"}}')
    monkeypatch.setenv("WORDS", "after")
    before = signal.getsignal(signal.SIGHUP)
    with app.watch():
        os.kill(os.getpid(), signal.SIGHUP)
        await until(lambda: app.tools["t"].description == "after")
    assert signal.getsignal(signal.SIGHUP) is before


async def test_a_registry_file_is_watched_too(load, write):
    write("a: {python: 'shop:order'}", "tools.yaml")
    app = load("tools: tools.yaml")
    with app.watch():
        write("b: {python: 'shop:order'}", "tools.new").replace(app.path.with_name("tools.yaml"))
        await until(lambda: list(app.tools) == ["b"])


def test_a_reload_that_breaks_an_agent_changes_nothing(load, write):
    app = load("agents: {a: {model: 'openai:x', tools: [t]}}\ntools: {t: {python: 'shop:order'}}")
    write("agents: {a: {model: 'openai:x', tools: [t]}}\ntools: {u: {python: 'shop:order'}}")
    with pytest.raises(ConfigError):
        app.reload()
    assert (list(app.tools), app.agents["a"].tools[0].name) == (["t"], "t")

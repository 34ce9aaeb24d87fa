import asyncio
import contextlib
import contextvars
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from pydantic import BaseModel, field_validator

from surefoot import (
    Agent,
    Budget,
    ConfigError,
    File,
    InvalidValue,
    RunNotCompleted,
    Runtime,
    ToolContext,
)
from surefoot.testing import ScriptedModel, call
from tests.support.agents import hanging, paying, scripted, until
from tests.support.processes import program


class Trip(BaseModel):
    city: str
    day: date

    @field_validator("city")
    @classmethod
    def known(cls, city):
        assert city != "Atlantis", "no flights go there"
        return city


TRIP = Trip(city="上海", day=date(2027, 1, 2))
JSON = TRIP.model_dump(mode="json")


def test_run_sync_uses_the_default_store(tmp_path, monkeypatch):
    monkeypatch.delenv("SUREFOOT_STORE")
    monkeypatch.chdir(tmp_path)
    agent, model = scripted(["done"])
    for _ in range(2):
        assert agent.run_sync("go", session="s").output == "done"
    assert len(model.requests[-1].messages) == 3
    assert (tmp_path / ".surefoot/.gitignore").read_text() == "*\n"
    shutil.rmtree(".surefoot")
    agent.run_sync("go", session="s")
    assert (len(model.requests[-1].messages), (tmp_path / ".surefoot/state.db").exists()) == (1, True)


async def test_run_sync_works_under_a_running_loop_in_threads_and_inside_tools():
    inner, _ = scripted(["inner"], name="inner")
    variable = contextvars.ContextVar("variable")
    variable.set("kept")

    async def from_async():
        return inner.run_sync("go").output

    def from_sync():
        return inner.run_sync("go").output + " " + variable.get()

    outer, model = scripted([[call("from_async"), call("from_sync")], "done"], from_async, from_sync)
    assert outer.run_sync("go").output == "done"
    assert model.told == ["inner", "inner kept"]
    with ThreadPoolExecutor(8) as pool:
        assert {result.output for result in pool.map(inner.run_sync, "abcdefghijklmnop")} == {"inner"}


async def test_run_sync_works_in_a_forked_child():
    code = """
    import multiprocessing
    from tests.support.agents import scripted
    from surefoot.testing import call
    agent, _ = scripted([call("one"), "done"], __import__("surefoot").tool(lambda: 1, name="one"))
    def go(text):
        return agent.run_sync(text).output
    go("parent")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(*pool.map(go, "abc"), go("parent"))
    """
    async with program(code) as process:
        assert await process.stdout.read() == b"done done done done\n"


def test_a_plain_function_that_raises_gives_its_traceback_and_the_next_step():
    def lookup(order: str):
        raise KeyError(order)

    with pytest.raises(RunNotCompleted) as raised:
        scripted([call("lookup", order="7")], lookup)[0].run_sync("go")
    error = raised.value
    assert (error.result.status, type(error.__cause__)) == ("waiting", KeyError)
    assert 'effect="read"' in str(error)
    assert f"inbox resolve {error.result.items[0].id}" in str(error)
    assert pickle.loads(pickle.dumps(error)).result == error.result


async def test_run_drives_only_its_own_run(path):
    started = []
    agent, _ = scripted(
        lambda r: call("hang") if r.messages[0].text == "hang" else "done", hanging(started, effect="read")
    )
    async with Runtime(path) as rt:
        await rt.start(agent, "hang")
        await until(lambda: started)
    waiting, _ = scripted(lambda r: asyncio.sleep(0.2, "done"), hanging(started, effect="read"))
    assert ((await waiting.run("go")).output, started) == ("done", [1])


async def test_run_takes_deps():
    def who(ctx: ToolContext):
        return ctx.deps

    agent, model = scripted([call("who"), "done"], who)
    await agent.run("go", deps="mine")
    assert model.told == ["mine"]


@pytest.mark.parametrize(
    "caller", ["agent.run_sync('go', run_id='r')", "asyncio.run(agent.run('go', run_id='r'))"]
)
async def test_ctrl_c_cancels_the_run(rt, caller):
    code = f"""
    import asyncio, signal, time
    from tests.support.agents import scripted
    from surefoot.testing import call
    signal.signal(signal.SIGINT, signal.default_int_handler)
    def pay():
        print("paying", flush=True)
        time.sleep(600)
    agent, _ = scripted([call("pay")], pay)
    try:
        {caller}
    except KeyboardInterrupt:
        print("interrupted")
    """
    async with program(code) as process:
        await process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert await process.stdout.read() == b"interrupted\n"
    result = await rt.wait("r")
    assert (result.status, result.items[0].kind) == ("cancelled", "doubt")


async def test_stream_ends_with_the_result_or_raises():
    parts = [part async for part in scripted(["two words"])[0].stream("go")]
    assert ("".join(part.text for part in parts if part.kind == "token"), parts[-1].output) == (
        "two words",
    ) * 2
    with pytest.raises(RunNotCompleted, match="The script has 0 steps"):
        [part async for part in scripted([])[0].stream("go")]


async def test_closing_a_stream_cancels_its_run(rt):
    async with contextlib.aclosing(
        scripted([call("hang")], hanging([], effect="read"))[0].stream("go")
    ) as parts:
        run_id = (await anext(parts)).run_id
    assert (await rt.wait(run_id)).status == "cancelled"


@pytest.mark.parametrize(
    ("output_type", "answer", "output"),
    [
        (Trip, call("final_result", **JSON), TRIP),
        (Trip, TRIP.model_dump_json(), TRIP),
        (Trip, f"```json\n{TRIP.model_dump_json()}\n```", TRIP),
        (list[Trip], call("final_result", value=[JSON]), [TRIP]),
        (Trip | None, call("final_result", value=None), None),
        (int, "42", 42),
        (
            {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}},
            call("final_result", value=[1]),
            [1],
        ),
    ],
)
async def test_typed_output_is_the_same_live_and_from_the_store(path, output_type, answer, output):
    agent, _ = scripted([call("pay", order="1"), answer], paying([]), output_type=output_type)
    assert (await agent.run("go", run_id="r")).output == output
    async with Runtime(path, [agent]) as rt:
        assert (await rt.wait("r")).output == output


async def test_a_bad_answer_is_asked_for_again_a_bounded_number_of_times(rt):
    bad = [
        "Shanghai, I think",
        call("final_result", city="上海"),
        call("final_result", **{**JSON, "city": "Atlantis"}),
    ]
    agent, model = scripted([*bad, call("final_result", **JSON)], output_type=Trip)
    result = await rt.run(agent, "go")
    assert (result.status, result.error.code, len(model.requests)) == ("failed", "invalid_output", 3)
    assert (await rt.resume(result.run_id)).output == TRIP
    assert "day: expected a value" in model.told[0]
    assert "no flights go there" in model.told[1]


async def test_an_answer_given_with_other_calls_waits_for_their_results(rt):
    ledger, answer = [], call("final_result", **JSON)
    agent, model = scripted([[answer, call("pay", order="1")], answer], paying(ledger), output_type=Trip)
    assert ((await rt.run(agent, "go")).output, ledger) == (TRIP, ["1"])
    assert "alone" in model.told[0]


async def test_a_file_reaches_the_model_in_a_run_with_no_id_or_session():
    agent, model = scripted(["seen"])
    await agent.run(File(b"text", "text/plain"))
    assert list(model.requests[0].blobs.values()) == [b"text"]


async def test_files_are_stored_once_and_reach_the_model_after_a_restart(path, tmp_path):
    picture = tmp_path / "收据.png"
    picture.write_bytes(content := bytes(range(256)) * 500)
    agent, model = scripted(["seen"])
    for input in (
        ["What is this?", File.from_path(picture), File.from_url("https://shop.test/a.pdf?v=1")],
        "And?",
    ):
        async with Runtime(path) as rt:
            await rt.run(agent, input, session="s", user="ann")
    first = model.requests[-1].messages[0]
    assert first.text == "What is this?"
    assert [(file.media_type, file.name) for file in first.attachments] == [
        ("image/png", "收据.png"),
        ("application/pdf", ""),
    ]
    assert model.requests[-1].blobs[first.attachments[0].blob] == content
    with pytest.raises(InvalidValue, match="cannot be read"):
        File.from_path(tmp_path / "missing.png")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "gpt-4o"}, "openai:"),
        ({"model": "nobody:x"}, "nobody"),
        ({"model": []}, "no model"),
        ({"tools": paying([])}, r"tools=\["),
        ({"tools": ["pay"]}, "not a tool"),
        ({"tools": [paying([]), paying([])]}, "two tools named 'pay'"),
        ({"output_type": ThreadPoolExecutor}, "no JSON Schema"),
        ({"instructions": lambda: ""}, "not text"),
        ({"strategy": "react"}, "decide"),
        ({"hooks": print}, "Hooks"),
    ],
)
def test_a_bad_agent_is_refused_with_the_fix(options, words):
    with pytest.raises(ConfigError, match=words):
        Agent("support", **{"model": ScriptedModel([]), **options})


@pytest.mark.parametrize("limit", [-1, "5", float("nan"), True])
def test_a_bad_budget_is_refused(limit):
    with pytest.raises(ConfigError, match="turns"):
        Budget(turns=limit)


def test_an_agent_cannot_be_changed_by_assignment():
    agent, model = scripted([])
    for name in ("model", "instructions", "budget"):
        with pytest.raises(AttributeError):
            setattr(agent, name, None)
    assert agent.model is model


def test_text_files_are_utf8_or_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes("订单".encode("utf-16"))
    assert File.from_path(tmp_path / "a.csv", encoding="utf-16") == File("订单".encode(), "text/csv", "a.csv")
    with pytest.raises(InvalidValue, match="not utf-8"):
        File("订单".encode("gbk"), "text/csv")


async def test_a_caller_that_is_cancelled_in_mid_write_hears_of_the_doubt(caplog):
    started = []
    caller = asyncio.create_task(scripted([call("hang")], hanging(started))[0].run("go"))
    await until(lambda: started)
    caller.cancel()
    await asyncio.wait([caller])
    assert "inbox resolve" in caplog.text

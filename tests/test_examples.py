"""Each example runs as a user runs it, and is judged by what its local service received."""

import asyncio
import json
import os
import re
import shutil

import pytest

from surefoot import Runtime
from tests.support.processes import ROOT, python
from tests.support.provider import Provider, Say

NAMES = sorted(main.parent.name for main in (ROOT / "examples").glob("*/main.py"))
MESSAGE = {"traveller": "T-7", "text": "Booking B-1 is confirmed."}
SEARCH = ("GET /flights", {"city": "Oslo"})
BOOK = ("POST /bookings", {"flight": "SF204", "traveller": "T-7"})
MAIL, SMS = ("POST /mail", MESSAGE), ("POST /sms", MESSAGE)
BEFORE_THE_BREAKPOINT = [("GET /readings", {"区域": "一号泵房"}), ("POST /rechecks", {"设备": "二号循环泵"})]


async def launch(main, *options, cwd, status=0, **environment):
    env = {**os.environ, **environment}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    async with python(main, *options, cwd=cwd, env=env, stderr=asyncio.subprocess.PIPE) as process:
        output, errors = await process.communicate()
    assert process.returncode == status, (output + errors).decode()
    assert status or not errors
    return output.decode()


class Example:
    def __init__(self, folder):
        self.folder = folder
        self.kept = folder / "kept"

    async def run(self, name, *options, **settings):
        main = ROOT / "examples" / name / "main.py"
        return await launch(main, "--keep", "kept", *options, cwd=self.folder, **settings)

    @property
    def log(self):
        log = self.kept / "requests.jsonl"
        return [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []

    @property
    def received(self):
        return [(entry["request"], entry["data"]) for entry in self.log]


@pytest.fixture
def example(tmp_path):
    return Example(tmp_path)


def reads(applicant, *records):
    return [(f"GET /applicants/{applicant}/{record}", {}) for record in records]


def policy(applicant, risk):
    return "POST /policies", {"applicant_id": applicant, "cover": 200_000, "risk": risk}


@pytest.mark.parametrize("name", NAMES)
async def test_an_example_leaves_nothing_behind(name, tmp_path):
    copy = shutil.copytree(
        ROOT / "examples", tmp_path / "my 示例", ignore=shutil.ignore_patterns("__pycache__")
    )
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    before = set(tmp_path.rglob("*"))
    await launch(copy / name / "main.py", cwd=elsewhere, TMPDIR=str(elsewhere), HOME=str(elsewhere))
    assert set(tmp_path.rglob("*")) == before


async def test_keep_refuses_a_folder_that_is_in_use(example):
    example.kept.mkdir()
    (example.kept / "state.db").write_text("mine")
    await example.run("trip", status=2)
    assert [file.read_text() for file in example.kept.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("options", "status", "after_booking"),
    [
        ([], 0, [MAIL]),
        (["--trouble", "mail-refuses"], 0, [MAIL, MAIL, SMS]),
        (["--trouble", "mail-down"], 0, [SMS]),
        (["--trouble", "all-refuse"], 1, [MAIL, MAIL, SMS, ("DELETE /bookings/B-1", {})]),
    ],
    ids=["mailed", "mail-refuses", "mail-down", "all-refuse"],
)
async def test_the_traveller_is_told_or_the_booking_is_cancelled(example, options, status, after_booking):
    await example.run("trip", *options, status=status)
    assert example.received == [SEARCH, BOOK, *after_booking]


async def test_a_booking_whose_reply_is_lost_is_looked_up_and_not_repeated(example):
    await example.run("trip", "--trouble", "reply-lost")
    lookup = (f"GET /bookings/by-key/{example.log[1]['key']}", {})
    assert example.received == [SEARCH, BOOK, lookup, MAIL]


async def test_the_trip_follows_a_named_models_plan(example):
    step = {"step_id": "look", "tool_name": "search_flights", "parameters": {"city": "Bergen"}}
    async with Provider(json.dumps({"steps": [step]}), "Found.") as provider:
        await example.run("trip", "--model", "openai:mock", **provider.env)
    assert example.received == [("GET /flights", {"city": "Bergen"})]


async def test_only_sound_applicants_get_a_policy_and_no_step_is_repeated(example):
    output = await example.run("underwriting")
    assert example.received == [
        *reads("A-1", "identity", "risk"),
        policy("A-1", "low"),
        *reads("A-2", "identity", "risk", "exam"),
        policy("A-2", "high"),
        *reads("A-3", "identity", "risk", "exam"),
        *reads("A-4", "identity", "risk"),
    ]
    async with Runtime(example.kept / "state.db") as rt:
        decisions = [json.loads((await rt.wait(f"A-{n}")).output)["decision"] for n in range(1, 5)]
    assert decisions == ["issued", "issued", "declined", "referred"]
    assert "stateDiagram-v2" in output
    assert re.findall(r'state "(\w+)"', output) == ["assess", "exam", "issue", "decline", "refer"]


async def test_a_named_model_that_skips_the_identity_check_gets_no_policy(example):
    hasty = Say(calls=[("underwrite", {"applicant_id": "A-1", "cover": 5})])
    async with Provider(hasty, handler="No policy.") as provider:
        await example.run("underwriting", "--model", "openai:mock", **provider.env)
    assert example.received == reads("A-1", "risk")
    assert "verify-first" in provider.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("options", "measured", "after"),
    [
        ([], 7.8, [("POST /work-orders", {"设备": "二号循环泵", "振动": 7.8})]),
        (["--vibration", "3.2"], 3.2, []),
    ],
    ids=["faulty", "false-alarm"],
)
async def test_a_second_process_resumes_the_inspection_with_the_data(example, options, measured, after):
    output = await example.run("inspection", *options)
    assert example.received == [*BEFORE_THE_BREAKPOINT, *after]
    assert len(set(re.findall(r"^进程 (\d+)", output, re.MULTILINE))) == 2
    async with Runtime(example.kept / "state.db") as rt:
        trace = (await rt.explain("泵房巡检")).trace
    assert str(measured) in trace
    assert trace in output


async def test_a_named_model_is_given_the_breakpoints_data_after_the_restart(example):
    def recheck(request):
        functions = [tool["function"] for tool in request.json["tools"]]
        [alias] = [function["name"] for function in functions if "值班员" in function["description"]]
        return Say(calls=[(alias, {"设备": "补水泵"})])

    async with Provider(recheck, "巡检完毕。") as provider:
        await example.run("inspection", "--model", "openai:mock", "--vibration", "5.25", **provider.env)
    assert example.received == [("POST /rechecks", {"设备": "补水泵"})]
    assert "5.25" in provider.requests[1].json["messages"][-1]["content"]

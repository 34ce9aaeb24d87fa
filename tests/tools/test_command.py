import asyncio
import os
import signal
import sys
import textwrap
import time
from pathlib import Path

import pytest

from surefoot import BadResult, ConfigError, NotSent, Rejected, ToolContext, Unknown
from surefoot.testing import call
from surefoot.tools import Env, from_command
from surefoot.tools.command import words
from tests.support.agents import scripted, until
from tests.support.processes import program

FAMILY = """
    sleep 600 &
    echo $! > pids.tmp
    setsid sleep 600 &
    echo $! $$ $PPID >> pids.tmp
    mv pids.tmp pids
"""


@pytest.fixture
def shell(tmp_path):
    return lambda script, **options: from_command(
        "it", ["sh", "-c", textwrap.dedent(script)], cwd=tmp_path, **options
    )


def living(folder):
    """A zombie counts."""
    pids = (folder / "pids").read_text().split()
    assert len(pids) == 4
    return [pid for pid in pids if Path("/proc", pid).exists()]


async def test_an_agent_calls_a_script_with_no_python_on_the_path(rt, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("LC_ALL", "C")
    (tmp_path / "我的 tools").mkdir()
    (tmp_path / "我的 tools/track.py").write_text(
        "import json, os, sys\n"
        "number = json.load(sys.stdin)['number']\n"
        "print(json.dumps([number, len(number), os.environ['SUREFOOT_USER']], ensure_ascii=False))"
    )
    track = from_command("track", "python '我的 tools/track.py'", cwd=tmp_path)
    agent, model = scripted([call("track", number="顺丰; $(id)"), "done"], track)
    assert (await rt.run(agent, "go", user="安")).status == "completed"
    assert model.told == ['["顺丰; $(id)",9,"安"]']


@pytest.mark.parametrize(
    ("output", "value"),
    [(r"\357\273\277[1]\r\n", [1]), ("", None), (r" \n", None), ("1" * 30, int("1" * 30))],
)
async def test_output_is_read_as_programs_write_it(shell, output, value):
    assert await shell(f"printf '{output}'")() == value


@pytest.mark.parametrize(
    ("script", "outcome", "says"),
    [
        ("echo paid", BadResult, "not JSON.*paid"),
        (r"""printf '"\326\320"' """, BadResult, "UTF-8"),
        ("head -c 300000 /dev/zero", BadResult, "more than 1000 bytes"),
        ("yes", Unknown, "more than 1000 bytes, and was killed"),
        ("echo 坏了 >&2; exit 1", Unknown, "status 1.*坏了"),
        ("exit 127", Unknown, "status 127"),
        ("echo {}; kill -9 $$", Unknown, "signal"),
        ("kill -9 $PPID; exec sleep 600", Unknown, "was killed"),
        ("echo no such order >&2; exit 3", Rejected, "^no such order$"),
        ("echo no such order; exit 3", Rejected, "^no such order$"),
    ],
)
async def test_each_ending_has_its_outcome(shell, script, outcome, says):
    with pytest.raises(outcome, match=says):
        await shell(script, max_bytes=1000, rejected_exit_codes=[3])()


async def test_a_program_that_cannot_start_was_not_sent(tmp_path, shell):
    (tmp_path / "pay").write_text("#!/no/such/interpreter\n")
    (tmp_path / "pay").chmod(0o755)
    with pytest.raises(NotSent, match="pay could not be started: No such file"):
        await from_command("pay", "./pay", cwd=tmp_path)()
    for context in (ToolContext(deadline=time.time() - 1), ToolContext(user="a\0b")):
        with pytest.raises(NotSent):
            await shell("touch ran").run.call({}, context)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "options", "says"),
    [
        ("cat | sort", {}, r"'\|', which needs a shell"),
        ("true&&true", {}, "'&&'"),
        ("cat >out", {}, "'>'"),
        ('echo "$HOME"', {}, r"'\$'"),
        ("ls *.csv", {}, r"'\*'"),
        ("true\ntrue", {}, "needs a shell"),
        ("MODE=1 cat", {}, "Set it in env"),
        ("cat 'open", {}, "Close each quote"),
        (" ", {}, "empty"),
        (["cat", 1], {}, "not text"),
        ("no-such-program", {}, "no program 'no-such-program' on PATH"),
        ("plain.py", {}, r"Write \./plain.py"),
        ("./plain.py", {}, "chmod"),
        ("python plian.py", {}, "no file plian.py"),
        ("cat", {"cwd": "/no/such"}, "no folder"),
        ("cat", {"rejected_exit_codes": [0]}, "1 to 255"),
        ("cat", {"memory_mb": "1G"}, "memory_mb"),
        ("cat", {"env": {"A=B": "c"}}, "env has a name"),
    ],
)
def test_a_command_that_cannot_work_is_refused_at_once(tmp_path, command, options, says):
    (tmp_path / "plain.py").touch()
    with pytest.raises(ConfigError, match=f"(?s)Tool 'it'.*{says}"):
        from_command("it", command, **{"cwd": tmp_path, **options})


def test_text_is_split_as_a_shell_would():
    text = "jq '.a | $b' \"x; y\" a\\&b \\\n  --tag=a#b ''\n"
    assert words(text) == ["jq", ".a | $b", "x; y", "a&b", "--tag=a#b", ""]


async def test_the_environment_holds_the_call_and_none_of_our_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours-alone")
    monkeypatch.setenv("CRM", "from-our-environment")
    env = {"MODE": "production", "PORT": 80, "API_KEY": "written-out", "CRM": Env("CRM")}
    show = from_command(
        "show",
        [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"],
        env={**env, "DB": "postgresql://ann:hunter22@db/shop"},
        credentials={"BANK": "a-credential"},
    )
    deadline = int(time.time()) + 60
    seen = await show.handler.call({}, ToolContext("r1", "s", None, "ann", "acme", None, "k1", 2, deadline))
    assert "OPENAI_API_KEY" not in seen and "SUREFOOT_STORE" not in seen
    assert [seen[name] for name in (*env, "BANK")] == ["production", "80", *["[hidden]"] * 3]
    assert seen["DB"] == "postgresql://ann:[hidden]@db/shop"
    names = ("RUN_ID", "USER", "TENANT", "IDEMPOTENCY_KEY", "ATTEMPT", "DEADLINE")
    assert [seen[f"SUREFOOT_{name}"] for name in names] == ["r1", "ann", "acme", "k1", "2", f"{deadline}.000"]


async def test_an_error_has_the_end_of_stderr_and_no_part_of_a_secret(shell):
    script = "{ head -c 5000000 /dev/zero; printf $TOKEN; yes | head -c 1990; printf END; } >&2; exit 1"
    with pytest.raises(Unknown) as raised:
        await shell(script, env={"TOKEN": "Q" * 40})()
    assert raised.value.message.endswith("END") and len(raised.value.message) < 2100
    assert "Q" not in raised.value.message


async def test_large_input_never_deadlocks(shell):
    text = "中" * 1_000_000
    assert await shell("cat")(text=text) == {"text": text}
    assert await shell("echo 1")(text=text) == 1
    assert await shell("head -c 1000000 /dev/zero >&2; exec <&-; echo 2")(text=text) == 2


async def test_memory_is_capped_and_large_runtimes_start_under_the_default():
    greedy = ["python", "-c", "print(len(bytearray(200 * 2**20)))"]
    assert await from_command("it", greedy)() == 200 * 2**20
    with pytest.raises(Unknown, match=r"(?s)MemoryError.*memory_mb"):
        await from_command("it", greedy, memory_mb=100)()
    reserve = "import mmap; mmap.mmap(-1, 2**38, mmap.MAP_PRIVATE, prot=0); print(1)"  # as they do
    assert await from_command("it", ["python", "-c", reserve])() == 1


async def test_nothing_is_left_when_the_program_exits_and_its_children_hold_the_pipe(shell, tmp_path):
    assert await shell(FAMILY + "echo 1")() == 1
    assert not living(tmp_path)


async def test_nothing_is_left_after_a_cancel(shell, tmp_path):
    files = len(os.listdir("/proc/self/fd"))
    running = asyncio.create_task(shell(FAMILY + "trap '' TERM; wait")())
    await until((tmp_path / "pids").exists)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled() and not living(tmp_path)
    assert len(os.listdir("/proc/self/fd")) <= files


async def test_a_write_that_times_out_is_killed_and_in_doubt(rt, shell, tmp_path):
    agent, _ = scripted([call("it"), "done"], shell(FAMILY + "wait", timeout=1.5))
    assert (await rt.run(agent, "go")).status == "waiting"
    assert [item.kind for item in await rt.inbox.list()] == ["doubt"]
    await until(lambda: not living(tmp_path))


@pytest.mark.parametrize(("blow", "seconds"), [(signal.SIGKILL, 600), (signal.SIGSTOP, 1.5)])
async def test_a_program_does_not_outlive_our_death_or_its_deadline(tmp_path, blow, seconds):
    code = """
        import asyncio, sys, time
        from surefoot.tools import ToolContext, from_command
        tool = from_command("it", ["sh", "-c", sys.argv[1]])
        asyncio.run(tool.run.call({}, ToolContext(deadline=time.time() + float(sys.argv[2]))))
    """
    async with program(code, FAMILY + "wait", seconds, cwd=tmp_path) as ours:
        await until((tmp_path / "pids").exists)
        warden = (tmp_path / "pids").read_text().split()[-1]
        ours.send_signal(blow)
        await until(lambda: set(living(tmp_path)) <= {warden})  # it is for its parent to reap


async def test_calls_run_side_by_side(shell):
    meet = shell("touch $$; until [ $(ls | wc -l) -ge 12 ]; do sleep 0.05; done; echo $$")
    assert len(set(await asyncio.gather(*(meet() for _ in range(12))))) == 12

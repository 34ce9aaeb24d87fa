import os
import time
from typing import Annotated

import pytest
from pydantic import AfterValidator

from surefoot import ConfigError, File, NotSent, Rejected, Retry, ToolContext, tool
from surefoot.tools import isolated
from tests.support.agents import one_call
from tests.support.processes import python


@isolated(env={"MODE": "test"})
@tool(effect="read", credentials={"key": "s3cret-key"})
async def about(cents: Annotated[int, AfterValidator(lambda n: n * 100)], ctx: ToolContext) -> dict:
    print("noise")
    seen = [
        cents,
        ctx.user,
        ctx.secrets["key"][::-1],
        os.environ.get("MODE"),
        os.environ.get("OPENAI_API_KEY"),
    ]
    return {"pid": os.getpid(), "seen": seen}


def misbehave(how: str):
    match how:
        case "reject":
            raise Rejected("不行")
        case "unsent":
            raise NotSent("down")
        case "exit":
            os._exit(0)
        case "memory":
            return len(bytearray(2**31))
        case "hang":
            time.sleep(60)
        case "unstorable":
            return object()
        case "file":
            return File(b"PK", "application/zip")
    raise KeyError(how)


async def test_it_has_its_own_process_typed_arguments_and_only_its_own_secrets(rt, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "ours")
    result = (await one_call(rt, about, {"cents": 5}, user="ann")).call.result
    assert (result["pid"] != os.getpid(), result["seen"]) == (True, [500, "ann", "yek-terc3s", "test", None])


@pytest.mark.parametrize(
    ("how", "status", "words"),
    [
        ("reject", "rejected", "不行"),
        ("unsent", "failed", "down"),
        ("unstorable", "invalid", "It happened"),
        ("raise", "open", "KeyError: 'raise'"),
        ("exit", "open", "exited before it returned"),
        ("memory", "open", "MemoryError"),
    ],
)
async def test_its_outcomes_keep_their_meaning(rt, how, status, words):
    made = await one_call(
        rt, isolated(tool(misbehave, retry=Retry(attempts=1)), memory_mb=1024), {"how": how}
    )
    assert (made.call.status, words in made.call.error.message) == (status, True)


async def test_a_file_comes_back(rt):
    (file,) = (await one_call(rt, isolated(misbehave), {"how": "file"})).call.files
    assert await rt.store.blob("default", None, file.blob) == b"PK"


async def test_a_hang_is_killed_and_its_hook_is_asked(rt):
    hanging = isolated(tool(misbehave, timeout=1, reconcile=lambda how: "found"))
    assert (await one_call(rt, hanging, {"how": "hang"})).call.result == "found"


SCRIPT = """
from surefoot import Agent, Retry, tool
from surefoot.testing import ScriptedModel, call
from surefoot.tools import isolated

@isolated
@tool(retry=Retry(attempts=1))
def double(n: int) -> int:
    return 2 * n

model = ScriptedModel(lambda request: request.messages[-1].text if request.turn else call("double", n=4))
if GUARD:
    print(Agent("a", model=model, tools=[double]).run_sync("go").output)
"""


@pytest.mark.parametrize(
    ("guard", "said"), [('__name__ == "__main__"', b"8\n"), ("True", b"starts a run as it is imported")]
)
async def test_a_script_is_imported_without_running_again(rt, tmp_path, guard, said):
    (tmp_path / "app.py").write_text(SCRIPT.replace("GUARD", guard))
    async with python("app.py", cwd=tmp_path) as process:
        assert said in await process.stdout.read()
    assert (len(await rt.runs()), (tmp_path / ".surefoot").exists()) == (1, False)


def test_a_function_that_cannot_be_imported_is_refused_at_once():
    with pytest.raises(ConfigError, match="top level"):
        isolated(lambda: 1)

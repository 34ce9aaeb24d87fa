import asyncio
import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.authoring.test_generate import REX, pets, running

API = """openapi: 3.0.3
paths:
  /orders:
    post:
      operationId: placeOrder
      description: Place an order for what is in the cart.
      x-category: api
      responses: {204: {description: Placed.}}
"""
REGISTRY = """track:
  description: Maybe look up a parcel by its number.
  effect: read
  command: [cat]
"""


@pytest.fixture
def tool(tmp_path):
    (tmp_path / "api.yaml").write_text(API)

    async def run(*arguments, status=0, folder="."):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        command = [sys.executable, "-P", "-m", "surefoot", "tool", *arguments]
        process = await asyncio.create_subprocess_exec(*command, cwd=tmp_path / folder, **pipes)
        out, err = (data.decode() for data in await process.communicate())
        assert (process.returncode, "Traceback" in err) == (status, False), out + err
        return json.loads(out) if "--json" in arguments else out + err

    return run


async def test_the_exit_status_follows_the_level_and_the_profile(tool):
    line = "api.yaml:4:5: warning [reconcile-missing] POST /orders (placeOrder): "
    assert (await tool("lint", "api.yaml")).startswith(line)
    report = await tool("lint", "api.yaml", "--fail-on", "warning", "--json", status=1)
    assert (report["checked"], report["warnings"], report["items"][0]["place"]) == (1, 1, "api.yaml:4:5")
    await tool("lint", "api.yaml", "--profile", "strict", status=1)
    assert "Did you mean 'strict'" in await tool("lint", "api.yaml", "--profile", "strct", status=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [("a:\n\tb: 1", "bad.yaml:2:1"), ("info: {}\npaths: {}", "no `openapi`"), ("", "not an OpenAPI")],
)
async def test_input_that_cannot_be_read_exits_with_2(text, words, tool, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    assert words in await tool("lint", "api.yaml", "bad.yaml", status=2)


async def test_a_document_is_linted_from_a_url(tool):
    async def document(request):
        return web.Response(text=API)

    app = web.Application()
    app.router.add_get("/api", document)
    async with TestServer(app) as server:
        url = str(server.make_url("/api"))
        assert (await tool("lint", url)).startswith(f"{url}:4:5: ")


@pytest.mark.parametrize("files", [[], ["surefoot.yaml"], ["tools.yaml"]], ids=["none", "app", "registry"])
async def test_with_no_document_the_apps_tools_are_linted(files, tool, tmp_path):
    (tmp_path / "tools.yaml").write_text(REGISTRY)
    (tmp_path / "surefoot.yaml").write_text("tools: tools.yaml")
    assert "tools.yaml:1:1: warning [description-hedges] track: " in await tool("lint", *files)


async def test_a_generated_app_calls_its_own_service(tool, tmp_path):
    (tmp_path / "pets.json").write_text(json.dumps(pets("3.1.0")))
    assert (await tool("gen", "pets.json", "--out", "宠物 店", "--json"))["operations"] == 3
    app = tmp_path / "宠物 店" / "surefoot.yaml"
    async with running(app.parent) as ask:
        app.write_text(app.read_text().replace("http://127.0.0.1:8000", ask.url))
        assert json.loads(await tool("test", "getPet", "--args", '{"id": 1}', folder=app.parent)) == REX
    assert "--force" in await tool("gen", "pets.json", "--out", "宠物 店", status=2)
    assert "surefoot.yaml.bak" in await tool("gen", "pets.json", "--out", "宠物 店", "--force")

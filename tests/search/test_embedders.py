import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from huggingface_hub import hf_hub_download

from surefoot.core.errors import ConfigError, SurefootError
from surefoot.search import default_embedder, embed_query, embedders, local, reranked
from tests.search.measures import MINILM, ODD_QUERIES
from tests.support.api import api, closed_url

KEY = "sk-very-secret-key"


@pytest.fixture
def named(monkeypatch):
    def choose(name):
        monkeypatch.setenv("SUREFOOT_EMBEDDER", str(name))
        return default_embedder()

    return choose


@pytest.fixture
async def server(monkeypatch):
    """It answers out of order, as the format allows, or with `state["reply"]`."""
    state = {"calls": 0, "reply": None}

    def embeddings(seen):
        state["calls"] += 1
        assert (seen.target, seen.headers["Authorization"]) == ("/v1/embeddings", f"Bearer {KEY}")
        data = [
            {"index": at, "embedding": [len(t), 1]} for at, t in enumerate(json.loads(seen.body)["input"])
        ]
        return web.Response(**state["reply"]) if state["reply"] else {"data": data[::-1]}

    async with api(embeddings) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield state


async def test_a_local_model_gives_unit_rows_for_any_text_from_any_loop(named):
    embedder, texts = named(MINILM), ["a dog", "a puppy", "tax law", *ODD_QUERIES.values()]
    rows = await embedder.embed(texts)
    assert rows.dtype == np.float32 and np.allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    assert rows[0] @ rows[1] > 0.6 > rows[0] @ rows[2]
    alone = await asyncio.to_thread(asyncio.run, embedder.embed(["a dog"]))
    assert np.allclose(alone[0], rows[0], atol=1e-5) and len(await embedder.embed([])) == 0


async def test_a_folder_is_a_model_whose_name_follows_its_weights(named, tmp_path):
    for file in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / Path(file).name).symlink_to(hf_hub_download(MINILM, file))
    embedder = named(tmp_path)
    assert (await embedder.embed(["tea"])).shape == (1, 384)
    (tmp_path / "model.onnx").unlink()
    (tmp_path / "model.onnx").write_text("damaged")
    damaged = local.LocalEmbedder(str(tmp_path))
    assert damaged.name != embedder.name
    with pytest.raises(ConfigError, match="cannot be loaded"):
        await embed_query(damaged, "tea")


@pytest.mark.parametrize("name", ["./no/such/folder", "minilm", "openai:", "openai:without-a-key", "."])
async def test_a_misconfigured_embedder_is_refused(named, name):
    with pytest.raises(ConfigError, match="Fix: "):
        await embed_query(named(name), "tea")


def test_without_the_extra_there_is_no_default_and_a_named_model_is_refused(named, monkeypatch):
    assert named("").name == embedders.DEFAULT_MODEL and named("none") is None
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    embedders._named.cache_clear()
    assert named("") is None
    with pytest.raises(ConfigError, match=r"surefoot\[embeddings\]"):
        named(MINILM)
    embedders._named.cache_clear()


def test_offline_the_default_model_gives_way_to_text(tmp_path):
    code = (
        "import asyncio, surefoot.search as s; print(asyncio.run(s.embed_query(s.default_embedder(), 'a')))"
    )
    offline = {"SUREFOOT_EMBEDDER": "", "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | offline, capture_output=True, text=True
    )
    assert done.stdout == "None\n" and "Search goes on without" in done.stderr


async def test_a_server_gives_vectors_in_the_order_asked_and_queries_are_cached(named, server):
    embedder = named("openai:small")
    rows = await embedder.embed(["x" * size for size in range(1, 26)])
    assert np.allclose(rows[:, 0] / rows[:, 1], range(1, 26))
    before = server["calls"]
    for _ in range(2):
        assert await embed_query(embedder, "a\0\ud800") is not None
    assert server["calls"] == before + 1


@pytest.mark.parametrize(
    "reply",
    [{"status": 500, "text": KEY}, {"status": 401, "text": KEY}, {"text": "<p>"}, {"text": '{"data":[]}'}],
)
async def test_a_bad_reply_is_an_error_without_the_key(named, server, reply):
    server["reply"] = reply
    with pytest.raises(SurefootError, match="embeddings server") as raised:
        await named("openai:small").embed(["tea"])
    assert KEY not in str(raised.value)


async def test_an_outage_is_logged_once_and_waited_out(named, server, caplog, monkeypatch):
    embedder, server["reply"] = named("openai:small"), {"status": 503}
    assert [await embed_query(embedder, str(uuid.uuid4())) for _ in range(3)] == [None] * 3
    assert server["calls"] == 1 == caplog.text.count("Search goes on without")
    server["reply"] = None
    later = embedders.time.monotonic() + 20
    monkeypatch.setattr(embedders, "time", type("Clock", (), {"monotonic": lambda: later}))
    assert await embed_query(embedder, "back") is not None


async def test_a_server_that_is_down_leaves_text(named, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", await closed_url())
    assert await embed_query(named("openai:small"), "tea") is None


async def test_a_reranker_is_off_by_default_and_shares_its_say_with_the_given_order(monkeypatch):
    texts = ["short", "a bit longer", "x", "by far the longest of them all"]
    assert await reranked("tea", texts) is None
    monkeypatch.setenv("SUREFOOT_RERANKER", MINILM)
    monkeypatch.setattr(local.Model, "run", lambda self, pairs: (np.array([[len(pairs[0][1])]]), None))
    assert await reranked("tea", texts) == [0, 1, 3, 2]
    assert await reranked("喝茶", texts) is None

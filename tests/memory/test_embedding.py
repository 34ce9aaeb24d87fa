import json

import pytest

from surefoot import Runtime
from surefoot.search.embedders import outages, queries
from tests.support.api import RESET, api

NOTES = ["Drinks oolong", "Owns a beagle", "喜欢骑单车"]
QUERIES = ["beverage", "pet", "运动"]
"""Each means its note and shares no word with it, so only the right vectors find it."""

MODELS = {"one": (3, 0), "turned": (3, 1), "wide": (8, 4)}
"""A width, and the axis of the first meaning."""


def vector(model, text):
    width, first = MODELS[model]
    meaning = [*NOTES, *QUERIES].index(text) % len(NOTES)
    return [float(axis == (first + meaning) % width) for axis in range(width)]


class Embeddings:
    def __init__(self):
        self.outage, self.embedded = None, []

    def __call__(self, seen):
        if self.outage:
            return self.outage
        asked = json.loads(seen.body)
        self.embedded += [(asked["model"], text) for text in asked["input"] if text in NOTES]
        vectors = [vector(asked["model"], text) for text in asked["input"]]
        return {"data": [{"index": n, "embedding": each} for n, each in enumerate(vectors)]}


@pytest.fixture
async def server(monkeypatch):
    embeddings = Embeddings()
    async with api(embeddings) as served:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{served.url}/v1")
        monkeypatch.setenv("SUREFOOT_EMBEDDER", "openai:one")
        yield embeddings
    outages._pauses.clear()  # a later server may get the same port, and so the same name
    queries._held.clear()


async def best(memory):
    return [(await memory.search(query))[0].text for query in QUERIES]


async def remembered(rt):
    memory = rt.memory("ann")
    for text in NOTES:
        await memory.remember(text)
    return memory


@pytest.mark.parametrize("model", ["turned", "wide"])
async def test_a_changed_embedder_is_noticed_and_each_memory_is_embedded_once(
    server, path, monkeypatch, model
):
    async with Runtime(path) as rt:
        memory = await remembered(rt)
        assert await best(memory) == NOTES
        monkeypatch.setenv("SUREFOOT_EMBEDDER", f"openai:{model}")
        assert await best(memory) == NOTES
    async with Runtime(path) as rt:
        assert await best(rt.memory("ann")) == NOTES
    assert sorted(server.embedded) == sorted((name, text) for name in ("one", model) for text in NOTES)


async def test_notes_written_with_several_embedders_are_never_mixed(server, rt, monkeypatch):
    memory = rt.memory("ann")
    for model, text in zip(MODELS, NOTES, strict=True):
        monkeypatch.setenv("SUREFOOT_EMBEDDER", f"openai:{model}")
        await memory.remember(text)
    for model in MODELS:
        monkeypatch.setenv("SUREFOOT_EMBEDDER", f"openai:{model}")
        assert await best(memory) == NOTES


async def test_a_note_stays_found_by_its_words_once_there_is_no_embedder(server, rt, monkeypatch):
    memory = await remembered(rt)
    assert await best(memory) == NOTES
    monkeypatch.setenv("SUREFOOT_EMBEDDER", "none")
    assert (await memory.search("单车"))[0].text == NOTES[2]


@pytest.mark.parametrize("outage", [503, 429, RESET, {"data": []}], ids=["503", "429", "reset", "empty"])
async def test_a_memory_is_kept_while_the_embedder_is_down_and_embedded_later(server, rt, outage):
    server.outage = outage
    memory = await remembered(rt)
    assert [hit.text for hit in await memory.list()] == NOTES
    assert (await memory.search("beagle"))[0].text == NOTES[1]
    server.outage = None
    outages._pauses.clear()  # as when the pause is over
    assert await best(memory) == NOTES
    assert sorted(server.embedded) == sorted(("one", text) for text in NOTES)


async def test_reindex_stores_vectors_for_the_notes_that_stand(server, path, monkeypatch):
    async with Runtime(path) as rt:
        memory = await remembered(rt)
        await memory.forget((await memory.list())[2].id)
        monkeypatch.setenv("SUREFOOT_EMBEDDER", "openai:wide")
        server.embedded.clear()
        await memory.reindex()
        assert set(server.embedded) == {("wide", NOTES[0]), ("wide", NOTES[1])}
        server.embedded.clear()
    async with Runtime(path) as rt:
        assert (await rt.memory("ann").search("beverage"))[0].text == NOTES[0]
    assert server.embedded == []

"""Floors on samples of public data, a little under what is measured there."""

from statistics import mean

import pytest

from surefoot.search import embed_query
from surefoot.search.local import LocalEmbedder
from surefoot.tools import ToolSelector
from tests.search import measures


@pytest.fixture(scope="module")
def model():
    return LocalEmbedder(measures.MINILM)


async def test_evidence_is_recalled_from_a_long_conversation(model):
    assert mean(await measures.memory_recalls(None, 30)) > 0.78
    assert mean(await measures.memory_recalls(model, 30)) > 0.83


async def test_tools_are_found_by_their_descriptions(model):
    tools, requests = measures.tools_of("toole"), measures.lines("toole", "queries")[::40]
    assert mean(await measures.tool_recalls(ToolSelector(tools, embedder=None), requests)) > 0.73
    assert mean(await measures.tool_recalls(ToolSelector(tools, embedder=model), requests)) > 0.86


async def test_tools_are_found_by_their_parameters():
    selector = ToolSelector(measures.tools_of("bfcl"), embedder=None)
    assert mean(await measures.tool_recalls(selector, measures.lines("bfcl", "queries"))) > 0.87


@pytest.mark.parametrize("measure", [measures.nearest_domains, measures.domain_tools])
async def test_an_english_model_does_not_make_chinese_worse(model, measure):
    assert mean(await measure(model, 10)) >= mean(await measure(None, 10)) > 0.7


async def test_notes_are_found_by_meaning_and_nonsense_finds_none(model):
    notes = ["Prefers window seats", "Allergic to peanuts", "Has a dog called Rex", "Works as a nurse"]
    index = await measures.index_of(model, [(note, 0) for note in notes], chained=True)
    wanted = {"seating": [0], "food intolerance": [1], "any pets?": [2], "her job": [3], "qwzx vbnk": []}
    for query, keys in wanted.items():
        assert [key for key, _ in index.search(query, await embed_query(model, query), 1, now=0)] == keys

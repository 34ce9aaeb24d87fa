import asyncio
import threading
import uuid

import numpy as np
import pytest

from surefoot.core.errors import ConfigError, SurefootError
from surefoot.search import Entry, Precedents
from surefoot.search.embedders import outages
from surefoot.tools import Tool, ToolSelector, from_openapi
from tests.search.measures import ODD_QUERIES
from tests.support.shared import shared_path

PLACE = {"properties": {"to": {"$ref": "#/$defs/p"}}, "$defs": {"p": {"description": "postcode"}}}
TOOLS = [
    Tool("getWeather", "Tell the forecast.", run=print, tags=["outside"]),
    Tool("cancel_booking", "Call a reservation off.", run=print, tags=["travel"]),
    Tool("refund", "给订单退款", run=print, examples=["I want my money back"]),
    Tool("ship", "Send a parcel.", PLACE, print, tags=["outside"]),
]


class Topics:
    """To it, rain and forecasts are one topic, and all else is another."""

    def __init__(self):
        self.name, self.texts, self.threads, self.down = str(uuid.uuid4()), [], set(), False

    async def embed(self, texts, *, query=False):
        if self.down:
            raise SurefootError("It is down.")
        if not query:
            self.texts += texts
            self.threads.add(threading.current_thread())
        return np.eye(2, dtype=np.float32)[[int("rain" in text or "forecast" in text) for text in texts]]


async def names(selector, query, limit=1, **options):
    return [tool.name for tool in await selector.select(query, limit, **options)]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("cancel my booking", "cancel_booking"),
        ("我要退款", "refund"),
        ("money", "refund"),
        ("postcode", "ship"),
    ],
)
async def test_a_tool_is_found_by_name_description_example_or_parameter(query, name):
    assert await names(ToolSelector(TOOLS), query) == [name]


@pytest.mark.parametrize("query", ODD_QUERIES.values(), ids=ODD_QUERIES)
async def test_the_limit_is_filled_whatever_the_query(query):
    assert len(set(await names(ToolSelector(TOOLS, embedder=Topics()), query, 3))) == 3


async def test_only_allowed_and_tagged_tools_are_given():
    selector = ToolSelector(TOOLS)
    assert await names(selector, "parcel", 9, tags=["outside"]) == ["ship", "getWeather"]
    assert await names(selector, "parcel", 9, tags=["outside"], allow=lambda t: t.name != "ship") == [
        "getWeather"
    ]
    assert await ToolSelector([]).select("parcel") == []


async def test_what_served_a_like_request_comes_first():
    selector, past = ToolSelector(TOOLS), Precedents(None)
    past.add([Entry(1, "my plans changed", entities=("gone", "cancel_booking"))])
    assert await names(selector, "plans have changed", precedents=past) == ["cancel_booking"]
    assert await names(selector, "plans have changed") == ["getWeather"]
    await selector.learn("东西寄到上海", [TOOLS[3]])
    assert await names(selector, "寄到北京") == ["ship"]


async def test_tools_are_embedded_once_off_the_loop_and_a_reload_embeds_what_changed():
    embedder = Topics()
    selector = ToolSelector(TOOLS[::-1], embedder=embedder)
    assert embedder.texts == []
    cancelled, *others = [asyncio.create_task(names(selector, "rain")) for _ in range(5)]
    await asyncio.sleep(0)
    cancelled.cancel()
    assert await asyncio.gather(*others) == [["getWeather"]] * 4
    assert len(embedder.texts) == 5 and threading.current_thread() not in embedder.threads
    await ToolSelector([*TOOLS[1:], TOOLS[0].replace(description="New.")], embedder=embedder).select("rain")
    assert len(embedder.texts) == 6


async def test_text_serves_through_an_outage_and_vectors_come_after_it():
    embedder = Topics()
    embedder.down = True
    selector = ToolSelector(TOOLS[::-1], embedder=embedder)
    assert await names(selector, "cancel rain") == ["cancel_booking"]
    embedder.down = False
    outages.worked(embedder.name)
    while await names(selector, "rain") != ["getWeather"]:
        await asyncio.sleep(0.01)


async def test_imported_operations_are_found():
    [document] = shared_path("data", "openapi", "petstore").glob("*.*[ln]")
    selector = ToolSelector(from_openapi(document, base_url="http://127.0.0.1:9"))
    assert await names(selector, "upload an image of my pet") == ["uploadFile"]


async def test_bad_input_is_refused():
    with pytest.raises(ConfigError, match="list of requests"):
        Tool("a", run=print, examples="one request")
    with pytest.raises(ConfigError, match="not a Tool"):
        ToolSelector([print])
    with pytest.raises(ConfigError, match="limit is -1"):
        await ToolSelector(TOOLS).select("a", -1)

"""Scoring search on public data, for the quality floors and for benchmarks/retrieval.py."""

import json
from datetime import UTC, datetime

from surefoot.search import RERANK_CANDIDATES, Entry, RecallIndex, embed_query, reranked
from surefoot.tools import Tool, ToolSelector
from tests.support.shared import shared_path

MINILM = "Xenova/all-MiniLM-L6-v2"
ODD_QUERIES = {
    "empty": "",
    "operators": '"a" OR (b* NEAR -c) \\ \' %s {0} [',
    "nul": "a\0b",
    "surrogate": "x\ud800y",
    "words": "lorem ipsum 9 " * 80_000,
    "one word": "aB" * 500_000,
    "unspaced": "长文本" * 120_000,
}
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_DOMAINS = {
    "restaurant": "按菜品、人均消费或评分查找餐馆",
    "hotel": "按价格、类型或设施查找酒店",
    "attraction": "按门票、游玩时间或评分查找景点",
    "metro": "查询某地附近的地铁站",
    "taxi": "呼叫出租车，返回车型和车牌",
}


def lines(name, file):
    with shared_path("data", name, f"{file}.jsonl").open(encoding="utf-8") as rows:
        return [json.loads(row) for row in rows]


def _schema(part):
    if not isinstance(part, dict):
        return part
    fixed = {key: _schema(value) for key, value in part.items() if (key, value) != ("type", "any")}
    return fixed | {"type": _TYPES[part["type"]]} if str(part.get("type")) in _TYPES else fixed


def tools_of(name):
    first = {}
    for row in lines(name, "tools"):
        first.setdefault(row["name"], row)
    return [Tool(r["name"], r["description"], _schema(r.get("parameters")), print) for r in first.values()]


def _recall(wanted, found):
    return len(set(wanted) & set(found)) / len(set(wanted))


async def tool_recalls(selector, requests):
    return [_recall(r["tools"], [tool.name for tool in await selector.select(r["query"])]) for r in requests]


def conversation(number):
    """The turns' texts and times, and the questions with the places of their evidence."""
    talk = json.loads(shared_path("data", "locomo", f"conv-{number}.json").read_bytes())
    turns = [
        (
            f"{turn['speaker']}: {turn['text']}" + (f" [{turn['caption']}]" if turn["caption"] else ""),
            datetime.strptime(turn["date"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).timestamp(),
        )
        for turn in talk["turns"]
    ]
    places = {turn["id"]: at for at, turn in enumerate(talk["turns"])}
    answerable = [each for each in talk["qa"] if each["evidence"] and each["category"] != 5]
    return turns, [each | {"evidence": [places[name] for name in each["evidence"]]} for each in answerable]


async def index_of(embedder, turns, chained):
    texts = [text for text, _ in turns]
    vectors = [row.tobytes() for row in await embedder.embed(texts)] if embedder else [None] * len(texts)
    index = RecallIndex(embedder)
    index.add([Entry(key, text, at, (), vectors[key], chained) for key, (text, at) in enumerate(turns)])
    return index


async def memory_recalls(embedder, number):
    turns, questions = conversation(number)
    index = await index_of(embedder, turns, chained=True)
    recalls = []
    for each in questions:
        query = each["question"]
        hits = index.search(query, await embed_query(embedder, query), RERANK_CANDIDATES, now=1.8e9)
        order = await reranked(query, [turns[key][0] for key, _ in hits]) or range(len(hits))
        recalls.append(_recall(each["evidence"], [hits[at][0] for at in order][:10]))
    return recalls


def _openers(nth):
    return [row for row in lines("crosswoz", "val") if row["opens_topic"]][::nth]


async def nearest_domains(embedder, nth=1):
    """Whether the best match for a turn, among turns of other dialogues, is about the same domain."""
    known, asked = ([row for row in _openers(nth) if int(row["dialogue"]) % 2 == half] for half in (0, 1))
    index = await index_of(embedder, [(row["text"], 0) for row in known], chained=False)
    right = []
    for row in asked:
        hits = index.search(row["text"], await embed_query(embedder, row["text"]), 1, now=0)
        right.append([known[key]["label"] for key, _ in hits] == [row["label"]])
    return right


async def domain_tools(embedder, nth=1):
    selector = ToolSelector(
        [Tool(name, text, run=print) for name, text in _DOMAINS.items()], embedder=embedder
    )
    return [(await selector.select(row["text"], 1))[0].name == row["label"] for row in _openers(nth)]

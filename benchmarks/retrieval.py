"""Quality and speed of search: python benchmarks/retrieval.py [memory] [tools] [learning] [chinese] [speed]

SUREFOOT_EMBEDDER and SUREFOOT_RERANKER choose the models. The data is read from ../shared/data.
Settings were chosen on the development parts, and on all of BFCL.
"""

import asyncio
import random
import sys
import time
from pathlib import Path
from statistics import mean, median, quantiles

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from surefoot.search import Entry, RecallIndex, default_embedder, embed_query
from surefoot.search.vectors import Vectors
from surefoot.tools import ToolSelector
from tests.search import measures

DEVELOPMENT_TALKS, HELD_OUT_TALKS = (26, 30, 41), (42, 43)
TOOL_SETS = [("bfcl", "queries", 2), ("toole", "queries", 6), ("toole", "multi_tool_queries", 2)]
"""Every nth request is for development."""


def report(name, development, held_out):
    parts = {"development": development, "held out": held_out, "all": development + held_out}
    print(f"{name:34}", *(f"{k} {100 * mean(v):.1f} (n={len(v)})" for k, v in parts.items()), sep="  ")


def split(values, nth):
    return values[::nth], [value for at, value in enumerate(values) if at % nth]


async def memory(embedder):
    parts = [[], []]
    for part, talks in zip(parts, (DEVELOPMENT_TALKS, HELD_OUT_TALKS), strict=True):
        for talk in talks:
            part += await measures.memory_recalls(embedder, talk)
    report("LoCoMo recall@10", *parts)


async def tools(embedder):
    for name, file, nth in TOOL_SETS:
        selector = ToolSelector(measures.tools_of(name), embedder=embedder)
        recalls = await measures.tool_recalls(selector, measures.lines(name, file))
        report(f"{name} {file} recall@10", *split(recalls, nth))


async def learning(embedder):
    """Five requests for each tool are known, as examples or as precedents, and others are asked."""
    requests = measures.lines("toole", "queries")
    random.Random(0).shuffle(requests)
    asked, known = requests[:1500], {}
    for request in requests[1500:]:
        known.setdefault(request["tools"][0], []).append(request["query"])
    plain = measures.tools_of("toole")
    taught = ToolSelector(plain, embedder=embedder)
    for name, texts in known.items():
        for text in texts[:5]:
            await taught.learn(text, [name])
    shown = ToolSelector([t.replace(examples=known.get(t.name, [])[:5]) for t in plain], embedder=embedder)
    for name, selector in (("examples", shown), ("precedents", taught)):
        report(f"toole with 5 {name}", *split(await measures.tool_recalls(selector, asked), 2))


async def chinese(embedder):
    print(f"CrossWOZ, domain of the nearest turn: {100 * mean(await measures.nearest_domains(embedder)):.1f}")
    print(f"CrossWOZ, tool for the domain first: {100 * mean(await measures.domain_tools(embedder)):.1f}")


def timings(name, seconds):
    print(f"{name}: median {1e3 * median(seconds):.2f} ms, p95 {1e3 * quantiles(seconds, n=20)[-1]:.2f} ms")


async def many_memories(embedder, count):
    """Each is two real turns, with the mean of their vectors."""
    talks = [measures.conversation(talk) for talk in DEVELOPMENT_TALKS + HELD_OUT_TALKS]
    texts = [text for turns, _ in talks for text, _ in turns]
    vectors = await embedder.embed(texts) if embedder else None
    entries = []
    for key, (one, other) in enumerate(np.random.default_rng(0).integers(len(texts), size=(count, 2))):
        vector = None if vectors is None else vectors[one] + vectors[other]
        data = None if vector is None else (vector / np.linalg.norm(vector)).tobytes()
        entries.append(Entry(key, f"{texts[one]} {texts[other]}", 1.67e9 + 300 * key, (), data, True))
    return entries, [question["question"] for _, questions in talks for question in questions[:40]]


async def speed(embedder):
    entries, questions = await many_memories(embedder, 100_000)
    index, start = RecallIndex(embedder), time.perf_counter()
    index.add(entries)
    print(f"100,000 memories: built in {time.perf_counter() - start:.1f} s, {index.nbytes >> 20} MB")
    asked = [(question, await embed_query(embedder, question)) for question in questions]
    adding, searching = [], []
    for key, (question, vector) in enumerate(asked, len(entries)):
        start = time.perf_counter()
        index.add([Entry(key, "Ann: one more remark", 1.7e9, (), entries[0].vector, True)])
        adding.append(time.perf_counter() - start)
        index.search(question, vector, 10, now=1.7e9, allow=lambda key: True)
        searching.append(time.perf_counter() - start - adding[-1])
    timings("adding one", adding)
    timings("search after each addition", searching)
    if embedder:
        first_pass(entries, [vector for _, vector in asked])

    bfcl = measures.tools_of("bfcl")
    selector = ToolSelector(bfcl + measures.tools_of("toole")[: 1000 - len(bfcl)], embedder=embedder)
    requests = [request["query"] for request in measures.lines("bfcl", "queries")[:300]]
    for name in ("selection among 1,000, embedding included", "the same again, vectors cached"):
        seconds = []
        for request in requests:
            start = time.perf_counter()
            await selector.select(request)
            seconds.append(time.perf_counter() - start)
        timings(f"{name} (first {seconds[0]:.1f} s)", seconds[1:])


def first_pass(entries, queries):
    vectors, rows = Vectors(), np.arange(len(entries))
    vectors.put(list(rows), [entry.vector for entry in entries])
    exact = np.frombuffer(b"".join(entry.vector for entry in entries), np.float32).reshape(len(rows), -1)
    kept = [np.isin(np.argsort(-(exact @ query))[:10], vectors.near(query, rows)).mean() for query in queries]
    print(f"the pass by signs keeps {100 * mean(kept):.1f}% of the exact ten nearest")


async def main(embedder, names):
    for part in (memory, tools, learning, chinese, speed):
        if not names or part.__name__ in names:
            await part(embedder)


if __name__ == "__main__":
    asyncio.run(main(default_embedder(), sys.argv[1:]))

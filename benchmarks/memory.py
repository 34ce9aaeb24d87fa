"""Memory through a runtime and its store: many memories, many users, selection in a turn, and erasure."""

import asyncio
import random
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.control import median_ms
from surefoot import Agent, Budget, Runtime, Tool
from surefoot.memory.shelves import notes_of
from surefoot.search import default_embedder, embed_query
from surefoot.store.memories import Addition, Memo
from surefoot.testing import ScriptedModel, call

chance = random.Random(1)
WORDS = ["".join(chance.choices("bcdfghklmnprstaeiou", k=6)) for _ in range(20_000)]
WEIGHTS = list(np.cumsum(1 / np.arange(1, len(WORDS) + 1)))


def sentence(length):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=length))


async def fill(rt, users, each):
    """With random vectors, since embedding so many would take most of the time."""
    embedder, numbers = default_embedder(), np.random.default_rng(1)
    width = len(await embed_query(embedder, "a")) if embedder else 0
    slots = [user for user in users for _ in range(each)]
    for first in range(0, len(slots), 2000):
        additions, vectors = [], {}
        for number, user in enumerate(slots[first : first + 2000], first):
            vector = numbers.standard_normal(width, np.float32)
            memo = Memo(f"{number}", "note", sentence(20), 1.7e9 + 600 * number, user)
            additions.append(Addition(notes_of(user), memo))
            vectors.setdefault(notes_of(user), []).append(
                (memo.id, (vector / np.linalg.norm(vector)).tobytes())
            )
        await rt.store.add_memories("default", additions)
        if embedder:
            await asyncio.gather(
                *(rt.store.put_vectors("default", s, embedder.name, v) for s, v in vectors.items())
            )


async def searches(rt, user):
    queries, memory = [sentence(8) for _ in range(30)], rt.memory(user)
    for query in queries if (embedder := default_embedder()) else ():
        await embed_query(embedder, query)  # so that the cache has it

    async def search(number):
        assert await memory.search(queries[number])

    return await median_ms(search, 1), await median_ms(search, len(queries))


async def searching(folder):
    print("\nms a search, query embedding aside; and the first, which builds the index (target: under 20)")
    async with Runtime(folder / "many.db") as rt:
        for name, users, each, asking in (
            ("1,000 memories", ["ann"], 1000, "ann"),
            ("the same, among 10,000 other users", [f"u{n}" for n in range(10_000)], 10, "ann"),
            ("100,000 memories", ["bob"], 100_000, "bob"),
        ):
            await fill(rt, users, each)
            first, later = await searches(rt, asking)
            print(f"  {name:36}{later:6.2f}{first:9.0f}")

        async def remember(number):
            await rt.memory("bob").remember(sentence(20))

        print(f"  to remember a note, with its embedding: {await median_ms(remember, 30):.1f} ms")
        size, began = (folder / "many.db").stat().st_size / 1e6, time.perf_counter()
        await rt.erase(user="ann")
        print(f"  to erase a user from a store of {size:.0f} MB: {time.perf_counter() - began:.1f} s")


async def turns(folder):
    print("\nms a turn, in runs of 100 and 1,000 turns")

    async def look():
        return sentence(150)

    tools = [Tool(f"t{n}", sentence(15), run=look, effect="read") for n in range(1000)]
    model = ScriptedModel(lambda r: call("t1") if r.turn < lengths[0] else "done")
    lengths = [0]
    cases = {
        "10 tools": {"tools": tools[:10]},
        "10 tools, a budget of 8,000 tokens": {"tools": tools[:10], "context": 8000},
        "selecting among 1,000 tools": {"tools": tools},
    }
    async with Runtime(folder / "turns.db") as rt:
        for name, options in cases.items():
            agent, figures = Agent(name, model=model, budget=Budget(turns=2000), **options), []
            for length in (100, 1000):
                lengths[0] = length

                async def run(number, agent=agent, length=length):
                    assert (await rt.run(agent, f"{length} {WORDS[50]}")).output == "done"

                figures.append(await median_ms(run, 5) / length)
            print(f"  {name:36}{figures[0]:6.2f}{figures[1]:6.2f}")


async def main():
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        for measure in (searching, turns):
            await measure(Path(folder))


if __name__ == "__main__":
    asyncio.run(main())

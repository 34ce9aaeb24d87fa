"""Working memory on the tau-bench airline conversations: tokens saved, and identifiers kept."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

from surefoot import Agent, Runtime, Tool
from surefoot.memory.window import tokens_of
from surefoot.testing import ScriptedModel, call

DATA = Path(__file__).resolve().parents[2] / "shared/data/tau_airline_runs/gpt-4o.jsonl"
READS = ("get_", "search_", "list_", "think", "calculate")


def ids_in(value, name=""):
    """By the arguments' names, and so with no regard to what the runtime takes for an identifier."""
    if isinstance(value, dict):
        return [found for key, item in value.items() for found in ids_in(item, key)]
    if isinstance(value, list):
        return [found for item in value for found in ids_in(item, name)]
    return [value] if isinstance(value, str) and name.endswith(("_id", "_number")) else []


async def prompts_of(rt, name, trajectory, tokens):
    """The messages that the model was sent before each of its recorded replies, and those replies' calls."""
    replies = iter(message for message in trajectory if message["role"] == "assistant")
    results = iter(message["content"] for message in trajectory if message["role"] == "tool")
    sent = []

    def reply(request):
        if (recorded := next(replies, None)) is None:
            return "The recording ends here."
        calls = [
            (c["function"]["name"], json.loads(c["function"]["arguments"]))
            for c in recorded.get("tool_calls") or ()
        ]
        sent.append((list(request.messages), [arguments for _, arguments in calls]))
        return [recorded["content"] or "", *(call(tool, **arguments) for tool, arguments in calls)]

    async def recorded_result(**arguments):
        return next(results)

    names = {c["function"]["name"] for message in trajectory for c in message.get("tool_calls") or ()}
    tools = [
        Tool(n, run=recorded_result, effect="read" if n.startswith(READS) else "write") for n in sorted(names)
    ]
    agent = Agent(name, model=ScriptedModel(reply), tools=tools, context=tokens)
    for message in trajectory:
        if message["role"] == "user":
            assert (await rt.run(agent, message["content"], session=name)).status == "completed"
    return sent


def text_of(messages):
    return "\n".join(text for m in messages for text in (m.text, *(c.arguments for c in m.calls)))


async def measure(trajectories, budgets):
    """For each budget: the shares of history tokens and of ids that are left, and the count of ids."""
    with tempfile.TemporaryDirectory() as folder:
        async with Runtime(Path(folder, "state.db")) as rt:

            async def replay(tokens):
                runs = (prompts_of(rt, f"{tokens}-{n}", t, tokens) for n, t in enumerate(trajectories))
                return [prompt for prompts in await asyncio.gather(*runs) for prompt in prompts]

            whole, figures = await replay(None), []
            for tokens in budgets:
                fitted = await replay(tokens)
                kept = [
                    id in text_of(shown)
                    for (full, calls), (shown, _) in zip(whole, fitted, strict=True)
                    for id in set(ids_in(calls))
                    if id in text_of(full)
                ]
                before, after = (
                    sum(tokens_of(m) for messages, _ in run for m in messages) for run in (whole, fitted)
                )
                figures.append((after / before, sum(kept) / len(kept), len(kept)))
            return figures


def trajectories_in(path):
    return [json.loads(line)["traj"] for line in path.read_text("utf-8").splitlines()]


if __name__ == "__main__":
    budgets = [int(word) for word in sys.argv[1:]] or [1000, 1400, 2000]
    print("\nWorking memory (target: half the history tokens, with 95% of the ids that calls need)")
    for budget, (tokens, ids, count) in zip(
        budgets, asyncio.run(measure(trajectories_in(DATA), budgets)), strict=True
    ):
        print(f"  a budget of {budget}: {tokens:.1%} of the tokens, {ids:.1%} of {count} ids")

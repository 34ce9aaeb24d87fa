"""A bare graph over plain dicts: no chat-model classes, no ToolNode, no validation of arguments."""

import contextlib
import operator
import statistics
import timeit
import uuid
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, StateGraph

from benchmarks import workload


def _extend(messages, writes):
    return messages + [message for write in writes for message in write]


def _graph(saver, turns, model, tool, route):
    # Deltas are slower on short runs, and keep long ones from growing with the square of their length.
    channel = DeltaChannel(_extend) if turns > 10 else operator.add
    graph = StateGraph(TypedDict("State", {"messages": Annotated[list, channel]}))
    graph.add_node("model", model)
    graph.add_node("tool", tool)
    graph.add_edge(START, "model")
    graph.add_edge("tool", "model")
    graph.add_conditional_edges("model", route)
    return graph.compile(checkpointer=saver)


def _request(effect, turns):
    """A write needs the checkpoint before it to be durable. A read does not."""
    return {
        "input": {"messages": [{"from": "user", "text": "go"}]},
        "config": {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 2 * turns + 9},
        "durability": "async" if effect == "read" else "sync",
    }


def _reply(state, turns):
    return {"messages": [workload.reply(len(state["messages"]) // 2, turns)]}


def _next(state):
    return "tool" if "name" in state["messages"][-1] else END


@contextlib.asynccontextmanager
async def asynchronous(path, effect, turns):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def model(state):
        return _reply(state, turns)

    async def tool(state):
        return {
            "messages": [workload.tool_message(await workload.fetch(**state["messages"][-1]["arguments"]))]
        }

    async def route(state):
        return _next(state)

    async with AsyncSqliteSaver.from_conn_string(path) as saver:
        await saver.conn.executescript(workload.PRAGMAS)
        graph = _graph(saver, turns, model, tool, route)

        async def run():
            return (await graph.ainvoke(**_request(effect, turns)))["messages"][-1]["text"]

        yield run


@contextlib.contextmanager
def synchronous(path, effect, turns):
    from langgraph.checkpoint.sqlite import SqliteSaver

    fetch = workload.blocking_fetch()

    def tool(state):
        return {"messages": [workload.tool_message(fetch(**state["messages"][-1]["arguments"]))]}

    with contextlib.closing(workload.durable_connection(path)) as db:
        graph = _graph(SqliteSaver(db), turns, lambda state: _reply(state, turns), tool, _next)
        yield lambda: graph.invoke(**_request(effect, turns))["messages"][-1]["text"]


def load_seconds(path, turns):
    """To read the state of a long run back, with deltas and with the whole list at each step."""
    from langgraph.checkpoint.sqlite import SqliteSaver

    fetch, medians = workload.blocking_fetch(), []

    def tool(state):
        return {"messages": [workload.tool_message(fetch(**state["messages"][-1]["arguments"]))]}

    for length in (turns, 1):  # which picks the channel
        with contextlib.closing(workload.durable_connection(f"{path}{length}")) as db:
            graph = _graph(SqliteSaver(db), length, lambda state: _reply(state, turns), tool, _next)
            request = _request("read", turns)
            graph.invoke(**request)
            samples = timeit.repeat(lambda: graph.get_state(request["config"]), number=1, repeat=7)  # noqa: B023
            medians.append(statistics.median(samples))
    return medians

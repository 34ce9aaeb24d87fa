"""Which of many tools a model is offered, and what is learnt from the ones that served."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.state import Call
from surefoot.core.telling import brief
from surefoot.memory import recall
from surefoot.memory.settings import masked_request
from surefoot.memory.shelves import searching, shelf_of, uses_of
from surefoot.memory.window import tokens_in
from surefoot.store.memories import Addition, Memo
from surefoot.tools.tool import Tool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_MUST_BE_OFFERED = 3
"""While this many of the best are offered already, the offer stays, and the provider's cache holds."""
_QUERY_CHARACTERS = 1000
_USE_CHARACTERS = 300
_MOST_IN_A_USE = 8


async def choose(driver: Driver, *, planning: bool) -> tuple[str, ...]:
    state, settings = driver.state, driver.definition.selection
    assert settings
    limit = int(settings.limit) * (2 if planning else 1)  # a plan has to name all of its tools at once
    messages = driver.conversation.everything(state)
    # A follow-up such as "yes" means nothing without what came before it; nor does a next step.
    latest = (messages[at] for at in range(len(messages) - 1, max(len(messages) - 9, -1), -1))
    said = next(
        (m.text or m.reasoning for m in latest if m.role == "assistant" and (m.text or m.reasoning)), ""
    )
    counts = {state.request: limit, said: limit // 2, driver.conversation.last_request: limit // 3}
    ranked = [
        await _best(driver, query[-_QUERY_CHARACTERS:], n) for query, n in counts.items() if query and n
    ]
    wanted = tuple(name for names in ranked for name in names[:_MUST_BE_OFFERED])
    holds = state.selected is not None and (wanted == driver.wanted or {*state.selected} >= {*wanted})
    driver.wanted = wanted
    if (
        state.selected is not None
        and holds
        and all(_usable(driver, driver.definition.own(n)) for n in state.selected)
    ):
        return tuple(sorted(state.selected))
    best = [name for names in itertools.zip_longest(*ranked) for name in names if name]
    recent = [known.tool for known in driver.conversation.known[-limit // 2 :]]
    earlier = state.selected or driver.conversation.selected[: limit // 2]
    return tuple(sorted(_offer(driver, best, [*recent, *earlier], 2 * int(settings.limit))))


def _offer(driver: Driver, best: Sequence[str], earlier: Sequence[str], most: int) -> tuple[str, ...]:
    """Most wanted first. Under a token budget, the tools take up no more than half of it."""
    definition, settings, rules = driver.definition, driver.definition.selection, driver.rules
    assert settings
    fixed = [*settings.always, *(name for rule in (rules.rules if rules else ()) for name in rule.watched)]
    fixed += [tool.name for tool in definition.own_tools if tool.kind in ("wait", "undo")]
    used = [
        call.tool for call in itertools.islice(reversed(driver.state.calls.values()), int(settings.limit))
    ]
    names = [
        name for name in dict.fromkeys([*best, *used, *earlier]) if _usable(driver, definition.own(name))
    ]
    room, chosen = definition.context.tokens / 2 if definition.context else math.inf, list[str]()
    for tool in (definition.tools[name] for name in names[: max(len(best), most)]):
        size = tokens_in(codec.as_text([tool.description, tool.input_schema])) if definition.context else 0
        if size <= room or not chosen:
            chosen.append(tool.name)
            room -= size
    offer = tuple(
        dict.fromkeys([*chosen, *(name for name in fixed if _usable(driver, definition.own(name)))])
    )
    if driver.state.selected is None or {*offer} != {*driver.state.selected}:
        driver.record(ev.ToolsSelected(offer))
    return offer


def _usable(driver: Driver, tool: Tool | None) -> bool:
    if tool is None or not driver.state.start.caller.may_use(tool.name, tool.permission):
        return False
    gates = driver.scheduler.gates
    return tool.kind != "function" or bool(tool.fallback) or not gates.closed(tool, gates.circuit(tool))


async def _best(driver: Driver, query: str, limit: int) -> list[str]:
    definition, store = driver.definition, driver.journal.store
    assert definition.selection
    search = await searching()
    shelf = await shelf_of(store, driver.journal.lease.tenant, uses_of(definition.name))
    if shelf and shelf.unembedded:
        await recall.vector_for(store, shelf, query, 0.1)
    best = await definition.selector.select(
        query,
        limit,
        allow=functools.partial(_usable, driver),
        tags=definition.selection.tags,
        precedents=shelf.index if shelf and isinstance(shelf.index, search.Precedents) else None,
    )
    return [tool.name for tool in best]


async def search_tools(driver: Driver, call: Call) -> Any:
    definition = driver.definition
    if not definition.selection:
        return "You have all the tools already."
    found = await _best(driver, call.arguments["query"][:_QUERY_CHARACTERS], int(definition.selection.limit))
    offer = _offer(driver, found, driver.state.selected or (), 5 * int(definition.selection.limit))
    found = [name for name in found if name in offer]
    aliases = {tool.name: alias for alias, tool in definition.aliases.items()}
    return {"now_offered": {aliases[name]: brief(definition.tools[name].description, 100) for name in found}}


def learn(driver: Driver) -> None:
    """Keep a completed run's request with the tools that served it. It goes with the run's last append."""
    state, definition = driver.state, driver.definition
    done = (call for call in state.calls.values() if call.status == "done" and not call.fallback_used)
    names = (call.tool for call in done if definition.own(call.tool) and not call.undoes)
    # What a third party's text led to says nothing about the request.
    if (tools := tuple(dict.fromkeys(names))[:_MOST_IN_A_USE]) and not state.untrusted:
        text = masked_request(state.request, True, _USE_CHARACTERS)
        memo = Memo(
            state.run_id, "use", text, time.time(), state.start.caller.user, state.run_id, entities=tools
        )
        driver.journal.stage(memories=Addition(uses_of(definition.name), memo))

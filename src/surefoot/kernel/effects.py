"""What runs have written, or may have, as the store knows it now."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from surefoot.core import writes
from surefoot.core.errors import Conflict
from surefoot.core.events import Write, Written
from surefoot.core.state import RunState
from surefoot.kernel.journal import key_address, load
from surefoot.store.base import Store
from surefoot.tools.contract import shown


class Effect(Struct, frozen=True):
    run_id: str
    step: str
    tool: str
    arguments: Any
    status: Literal["happened", "undone", "in_doubt", "under_way"]
    write: Write
    """As the journal has it, or would."""


async def of(store: Store, state: RunState) -> list[Effect]:
    """Those of a run and its children, with what it took over from its origin."""
    return list({(effect.run_id, effect.step): effect async for effect in _walk(store, state)}.values())


async def _walk(store: Store, state: RunState) -> AsyncIterator[Effect]:
    tenant, states = state.start.caller.tenant, {state.run_id: state}
    for write in state.writes:
        if write.run not in states:
            states[write.run], _ = await load(store, tenant, write.run)
        arguments = states[write.run].calls[write.step].arguments
        undone = await is_undone(store, tenant, write)
        yield Effect(write.run, write.step, write.tool, arguments, "undone" if undone else "happened", write)
    for call in state.calls.values():
        if call.child and (call.awaits_child or state.doubted):  # else it has reported all
            async for effect in _walk(store, (await load(store, tenant, call.child))[0]):
                yield effect
        elif call.effect != "read" and (call.unknown or call.in_flight):
            write = writes.made_by(state, call, None)
            yield Effect(
                write.run,
                call.step,
                call.tool,
                call.arguments,
                "in_doubt" if call.unknown else "under_way",
                write,
            )


async def is_undone(store: Store, tenant: str, write: Write) -> bool:
    """By whichever run, since each compensation holds a key for its write."""
    holder = write.undo is not None and await store.key_holder(tenant, key_address(writes.UNDO_KEY, write.id))
    return bool(holder and holder.state == "done")


def to_undo(effects: Sequence[Effect]) -> tuple[Write, ...]:
    for effect in effects:
        if effect.status in ("in_doubt", "under_way") and not effect.write.undoes:
            message = (
                f"Nothing was undone: {effect.tool}, step {effect.write.id}, may or may not have happened."
            )
            raise Conflict(message, hint="Resolve it in the inbox first.", code="in_doubt")
    return tuple(writes.standing([effect.write for effect in effects if effect.status != "undone"]))


def written(effects: Iterable[Effect], known: Iterable[Write]) -> writes.ByTool:
    """By tool, the effects that a run with these writes in its history does not know of."""
    kept = {write.id for write in known}
    return dict(_by_tool(effect for effect in effects if effect.write.id not in kept)) or None


def _by_tool(effects: Iterable[Effect]) -> Iterator[tuple[str, Written]]:
    groups: dict[str, list[Effect]] = {}
    for effect in effects:
        for tool in filter(None, (effect.tool, effect.write.instead_of)):
            groups.setdefault(tool, []).append(effect)
    for tool, group in groups.items():
        last, more = group[-1], f", and {len(group) - 1} more" if len(group) > 1 else ""
        where = f"{last.tool} {shown(last.arguments)} ({last.status.replace('_', ' ')}), "
        where += f"step {last.write.id}{more}"
        keys = tuple(key for effect in group for key in (effect.write.keys or {}).values())
        yield tool, Written(where, keys if all(effect.write.keys for effect in group) else None)

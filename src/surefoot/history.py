"""Going back: snapshots, forks, rewinds and undo. Each is a new run, and no journal is ever changed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict

from msgspec import UNSET
from msgspec.structs import replace

from surefoot.core import codec, writes
from surefoot.core import events as ev
from surefoot.core.errors import ConfigError, Conflict, InvalidValue, NotFound
from surefoot.core.policy import Budget
from surefoot.core.state import RunState
from surefoot.core.telling import NOTICE
from surefoot.kernel import branches, effects
from surefoot.kernel.births import new_run
from surefoot.kernel.branches import UNFINISHED, Point
from surefoot.kernel.definition import Definition
from surefoot.kernel.journal import load
from surefoot.kernel.modes import in_mode
from surefoot.kernel.scheduler import Scheduler
from surefoot.request import Request, check_budget, check_name, checked_input
from surefoot.store.base import Blob, RunInfo, Store

Halt = Callable[[str], Awaitable[object]]
"""Cancels a run, and waits until it is at rest."""


class Changes(TypedDict, total=False):
    input: Any
    """Replaces the request; or, after the model's first reply, is added as a new message."""
    result: Any
    """For the step that is named."""
    model: str
    budget: Budget | None


async def root_run(scheduler: Scheduler, tenant: str, run_id: str) -> RunInfo:
    """One that may be gone back in, with all that it has done so far in the store."""
    await scheduler.flush(tenant, run_id)
    run = (await scheduler.store.standing(tenant, run_id)).run
    if not run.input_digest:
        raise NotFound(f"Run {run_id!r} has been erased.", code="erased")
    if run.parent:
        raise Conflict(f"Run {run_id!r} is a child.", hint=f"Name run {run.root!r}, which it is part of.")
    for last in await scheduler.store.records(tenant, run_id, run.seq - 1, 1) if run.session else ():
        if host := getattr(ev.decode_fact(last.kind, last.payload), "taken_up_by", ""):
            raise Conflict(f"The message of run {run_id!r} steered another run.", hint=f"Name run {host!r}.")
    return run


async def branch(
    scheduler: Scheduler,
    run: RunInfo,
    definition: Definition,
    at: str | int,
    changes: Changes,
    session: str | None,
    halt: Halt | None,
) -> Request:
    """A fork; or with `halt` a rewind, which stops the runs that it replaces."""
    store, tenant = scheduler.store, run.tenant
    if unknown := changes.keys() - Changes.__optional_keys__:
        raise ConfigError(
            f"There is no option {min(unknown)!r}.", hint="Use: input, result, model, agent, budget."
        )
    point = await branches.find(store, tenant, run.run_id, at, at_its_end="result" in changes)
    old = point.state.start
    if old.undo is not None or point.state.undoing or point.state.undone:
        raise Conflict("That is in the middle of an undo.", hint="Name a step before it.")
    if old.mode:
        definition = in_mode(scheduler.definitions, definition, old.mode, old.lent, old.ruled_by)
    if "input" in changes and (point.state.nodes or point.state.plan) and not point.state.turns:
        raise Conflict(
            "The steps before that point had the old input.", hint="Name event 1, the run's start."
        )
    input, attachments, blobs = old.input, old.attachments, list[Blob]()
    if "input" in changes:
        input, attachments, blobs = checked_input(changes["input"], old.caller.user, scheduler.limits)
        input = definition.checked_input(input)
    model = changes.get("model", "" if definition.name != old.agent else old.model)
    if model:
        definition.models_for(model)
    results = {str(at): _result(definition, point, at, changes["result"])} if "result" in changes else {}
    budget = check_budget(changes.get("budget")) or point.latest.budget
    origin = await _origin(store, run)
    context = (
        origin.context if origin else (run.session, run.position) if run.session and run.position else None
    )
    # To rewind a fork to before it began does not make its origin's writes its own.
    replaces = bool(halt) and (origin is None or origin.replaces or point.state.run_id == run.run_id)
    await (_check_standing(store, point) if halt else _check_unused(store, tenant, session))
    if halt:  # all has been checked, so only now may anything be stopped
        for other in (*await _later_in_session(store, run), run):
            if other.status in UNFINISHED:
                await halt(other.run_id)
    family = await store.family(tenant, run.family or run.run_id)
    others = {other.run_id: other for other in (*await _later_in_session(store, run), *family)}
    start = ev.RunStarted(
        definition.name,
        input,
        definition.digest,
        old.caller,
        budget,
        attachments,
        session,
        doubted=point.state.doubted,
        origin=ev.Origin(point.state.run_id, point.state.seq, context, replaces, "input" in changes, results),
        written=await branches.written(store, tenant, point, list(others.values())),
        model=model,
        mode=old.mode,
        lent=old.lent,
        ruled_by=old.ruled_by,
        variant=old.variant if old.variant in definition.variants else "",
    )
    return _request(family, start, [definition.blob, *blobs], point.state)


async def undo(scheduler: Scheduler, run: RunInfo, definition: Definition, halt: Halt) -> Request:
    store = scheduler.store
    if run.status in UNFINISHED:
        await halt(run.run_id)
    state, _ = await load(store, run.tenant, run.run_id)
    start = ev.RunStarted(
        definition.name,
        f"{NOTICE} Undo what was done for: {codec.as_text(state.input)[:200]}",
        definition.digest,
        state.start.caller,
        Budget(),
        session=run.session,
        undo=effects.to_undo(await effects.of(store, state)),
        lent=state.start.lent,
    )
    return _request(await store.family(run.tenant, run.family or run.run_id), start, [definition.blob], None)


async def check_resumable(store: Store, run: RunInfo) -> None:
    """It must not go on with work that has been undone, or that another branch has done or is doing."""
    if run.status not in ev.RESUMABLE:
        return
    state, _ = await load(store, run.tenant, run.run_id)
    if state.undone:
        raise Conflict(f"The writes of run {run.run_id!r} were undone.", hint="Start a new run.")
    known = state.written or {}
    for other in await store.family(run.tenant, run.family or run.run_id):
        if other.run_id == run.run_id or (writes.EVERY_TOOL in known and other.created_at < run.created_at):
            continue
        theirs = await effects.of(store, (await load(store, run.tenant, other.run_id))[0])
        news = (effects.written(theirs, state.writes) or {}).keys() - known.keys()
        if other.status in UNFINISHED or news:
            message = f"Run {run.run_id!r} cannot be resumed: run {other.run_id!r} has taken up its work."
            raise Conflict(message, hint="Fork it from its last step, so that any repeat needs approval.")


def _request(
    family: Sequence[RunInfo], start: ev.RunStarted, blobs: list[Blob], origin: RunState | None
) -> Request:
    # Two that are made at once get one id, so neither can be blind to the other.
    first = family[0].run_id
    run_id = check_name("The new run's id", f"{first}~{len(family)}")
    run, state = new_run(run_id, start, blobs, owned=True, origin=origin)
    context = start.origin.context if start.origin else None
    forked_from = context[0] if context and context[0] != start.session else None
    run = replace(run, family=first, forked_from=forked_from, if_busy="refuse" if origin else "queue")
    return Request((start.caller.tenant, run_id), run, state, True)


async def _origin(store: Store, run: RunInfo) -> ev.Origin | None:
    (first,) = await store.records(run.tenant, run.run_id, 0, 1)
    return getattr(ev.decode_fact(first.kind, first.payload), "origin", None)


async def _check_standing(store: Store, point: Point) -> None:
    for write in writes.standing(writes.kept(point.state)):
        if await effects.is_undone(store, point.state.start.caller.tenant, write):
            message = (
                f"From there the run would rely on {write.tool}, step {write.id}, which has been undone."
            )
            raise Conflict(message, hint="Rewind to that step, or to an earlier one.")


async def _check_unused(store: Store, tenant: str, session: str | None) -> None:
    if session and await store.runs(tenant, session=session, limit=1):
        raise Conflict(f"Session {session!r} has a history of its own.", hint="Give the fork a new one.")


async def _later_in_session(store: Store, run: RunInfo) -> list[RunInfo]:
    runs = await store.runs(run.tenant, session=run.session, limit=2**31) if run.session else ()
    return [other for other in runs if (other.position or 0) > (run.position or 0)]


def _result(definition: Definition, point: Point, at: str | int, result: Any) -> Any:
    call = point.state.calls.get(str(at))
    if call is None or result is UNSET:
        raise InvalidValue(f"{at!r} is not a call, so it has no result.", hint="Name a step such as m1.1.")
    value, tool = codec.plain(result), definition.find((call.asked or call).tool)
    if tool:
        tool.check_result(value)
    return value

"""`surefoot runs`: going back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Annotated

import typer

from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, complain, finish, json_option, say, say_json, table
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.core.telling import brief
from surefoot.history import Changes
from surefoot.result import RunResult
from surefoot.runtime import Runtime

At = Annotated[
    str, typer.Argument(help="A step such as m2 or m2.1, a snapshot's name, or an event's number.")
]
Input = Annotated[str | None, typer.Option(help="Another request, or after the first reply a new message.")]
Result = Annotated[str | None, typer.Option(help="Another result for the step, as JSON.")]
Model = Annotated[str | None, typer.Option(help="Another model, such as openai:gpt-4o.")]


def rewind(
    context: typer.Context,
    run_id: str,
    to: At,
    input: Input = None,
    result: Result = None,
    model: Model = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Go back to a step, in a new run that takes this one's place. A repeated write needs approval."""
    changes = _changes(input, result, model)
    _branch(context.obj, tenant, as_json, lambda rt: rt.rewind(run_id, _point(to), tenant=tenant, **changes))


def fork(
    context: typer.Context,
    run_id: str,
    at: At,
    input: Input = None,
    result: Result = None,
    model: Model = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Try another way from a step, and leave this run as it is. A repeated write needs approval."""
    changes = _changes(input, result, model)
    _branch(context.obj, tenant, as_json, lambda rt: rt.fork(run_id, _point(at), tenant=tenant, **changes))


def undo(context: typer.Context, run_id: str, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False) -> None:
    """Stop a run, and compensate its writes, latest first. Exits 1 if any is left."""
    app: App = context.obj
    result = app.caught_up(app.use(lambda rt: rt.undo(run_id, tenant=tenant), with_agents=True), tenant)
    finish(
        result,
        app.command,
        as_json,
        failed=result.status == "completed" and bool(result.output["not_undone"]),
    )


def snapshot(
    context: typer.Context,
    run_id: str,
    name: Annotated[str | None, typer.Argument(help="Without it, the run's snapshots are listed.")] = None,
    at: Annotated[str | None, typer.Option(help="A step or an event's number. Default: now.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Name a point of a run, to rewind to or fork from."""

    async def named(rt: Runtime) -> dict[str, int]:
        if name is None:
            return await rt.snapshots(run_id, tenant=tenant)
        return {name: await rt.snapshot(run_id, name, at=_point(at) if at else None, tenant=tenant)}

    snapshots = context.obj.use(named)
    if as_json:
        return say_json({"items": [{"name": name, "seq": seq} for name, seq in snapshots.items()]})
    return table(("SNAPSHOT", "AFTER EVENT"), [(name, str(seq)) for name, seq in snapshots.items()])


def writes(
    context: typer.Context, run_id: str, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False
) -> None:
    """List what a run and its children have written, or may have."""
    effects = context.obj.use(lambda rt: rt.writes(run_id, tenant=tenant))
    if as_json:
        return say_json(
            {"items": [{name: getattr(e, name) for name in e.__struct_fields__[:-1]} for e in effects]}
        )
    rows = [(e.run_id, e.step, e.status.replace("_", " "), f"{e.tool} {brief(e.arguments)}") for e in effects]
    return table(("RUN", "STEP", "STATUS", "WRITE"), rows) if rows else say("It has written nothing.")


def _point(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _changes(input: str | None, result: str | None, model: str | None) -> Changes:
    changes: Changes = {}
    if input is not None:
        changes["input"] = input
    if result is not None:
        changes["result"] = json_option("--result", result, """--result '"shipped"'""")
    if model is not None:
        changes["model"] = model
    return changes


def _branch(app: App, tenant: str, as_json: bool, start: Callable[[Runtime], Awaitable[RunResult]]) -> None:
    async def branch(rt: Runtime) -> RunResult:
        result = await start(rt)
        for tool, written in ((await rt.state(result.run_id, tenant=tenant)).start.written or {}).items():
            complain(
                f"{'Note' if tool == '*' else 'Already written, and not undone by this'}: {written.where}."
            )
        complain(f"The new run is {result.run_id}.")
        return result

    finish(app.use(branch, with_agents=True), app.command, as_json)

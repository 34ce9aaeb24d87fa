"""`surefoot runs`."""

from __future__ import annotations

import shlex
from typing import Annotated, Any

import typer

from surefoot.cli import branches, story
from surefoot.cli.app import App
from surefoot.cli.inbox import By
from surefoot.cli.output import Json, Tenant, clock, finish, json_option, say, say_json, table
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import DEFAULT_TENANT, Budget
from surefoot.result import RunResult
from surefoot.runtime import Runtime
from surefoot.store.base import RUN_STATUSES

commands = typer.Typer(help="List, explain, resume, cancel, rewind and undo runs.", no_args_is_help=True)


@commands.command("list")
def list_runs(
    context: typer.Context,
    status: Annotated[str | None, typer.Option(help=f"One of: {', '.join(RUN_STATUSES)}.")] = None,
    session: str | None = None,
    agent: str | None = None,
    limit: Annotated[int, typer.Option(min=1)] = 50,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """List runs, newest first."""
    app: App = context.obj
    runs = app.use(
        lambda rt: rt.runs(status=status, session=session, agent=agent, limit=limit, tenant=tenant)
    )
    if as_json:
        return say_json({"items": runs})
    rows = [(r.run_id, r.status, clock(r.created_at), r.agent, r.user or "", r.session or "") for r in runs]
    return table(("RUN", "STATUS", "STARTED", "AGENT", "USER", "SESSION"), rows)


@commands.command()
def show(context: typer.Context, run_id: str, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False) -> None:
    """Show each step of a run."""

    async def read(rt: Runtime) -> Any:
        events = await rt.journal(run_id, tenant=tenant)
        run = (await rt.store.standing(tenant, run_id)).run
        return run, events, await rt.state(run_id, tenant=tenant), await rt.verify(run_id, tenant=tenant)

    run, events, state, tampering = context.obj.use(read)
    if as_json:
        outcome = {"status": run.status, "output": state.output, "error": state.end and state.end.error}
        about = {"run_id": run_id, "agent": run.agent, "usage": state.usage, "chain_problem": tampering}
        return say_json({**about, **outcome, "events": events})
    say(f"Run {run_id} of {run.agent}: {run.status}. Started {clock(run.created_at)}.")
    rows = [(str(e.seq), f"{e.at - run.created_at:.3f}", e.step, story.line(e, state)) for e in events]
    table(("SEQ", "SECONDS", "STEP", "EVENT"), rows)
    return say(f"The hash chain does not verify: {tampering}." if tampering else "The hash chain verifies.")


@commands.command()
def explain(
    context: typer.Context, run_id: str, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False
) -> None:
    """Say in Markdown what a run did and why, how far to rely on it, and what to do next."""

    async def read(rt: Runtime) -> Any:
        return await (await rt.peek(run_id, tenant=tenant)).explained(context.obj.command)

    found = context.obj.use(read)
    return say_json(found) if as_json else say(found.trace, end="")


@commands.command()
def resume(
    context: typer.Context,
    run_id: str,
    by: By,
    budget: Annotated[
        list[str] | None, typer.Option(help="A new total, such as turns=100. May be repeated.")
    ] = None,
    breakpoint: Annotated[str | None, typer.Option(help="The breakpoint to go on from.")] = None,
    data: Annotated[str | None, typer.Option(help="For the breakpoint, as JSON.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Go on with a run that crashed, failed, spent its budget or is at a breakpoint."""
    app: App = context.obj
    if not app.config:
        hint = f"Say where it is: {app.command} runs resume {run_id}"
        raise ConfigError("A run cannot go on without its agent.", hint=hint)
    given, larger = _data(data), Budget(**dict(map(_total, budget or ())))
    result = app.use(
        lambda rt: rt.resume(run_id, budget=larger, breakpoint=breakpoint, data=given, by=by, tenant=tenant),
        with_agents=True,
    )
    finish(app.caught_up(result, tenant), app.command, as_json)


def _data(text: str | None) -> Any:
    return None if text is None else json_option("--data", text, """--data '{"paid": true}'""")


def _total(text: str) -> tuple[str, Any]:
    name, _, amount = text.partition("=")
    if name not in Budget.__struct_fields__:
        raise ConfigError(f"A budget has no {name!r}.", hint=suggestion(name, Budget.__struct_fields__))
    return name, json_option("--budget", amount, "--budget turns=100")


@commands.command()
def signal(
    context: typer.Context,
    run_id: str,
    name: str,
    data: Annotated[str | None, typer.Option(help="As JSON.")] = None,
    id: Annotated[str, typer.Option(help="A signal with the same id counts once.")] = "",
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Send a run a signal. It is kept until the run waits for it."""
    given = _data(data)
    context.obj.use(lambda rt: rt.signal(run_id, name, given, id=id, tenant=tenant))
    if as_json:
        return say_json({"run_id": run_id, "signal": name})
    return say(f"Recorded. A worker goes on; or: {context.obj.command} runs resume {shlex.quote(run_id)}")


@commands.command()
def cancel(
    context: typer.Context, run_id: str, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False
) -> None:
    """Stop a run and its children, wherever they are driven."""
    app: App = context.obj

    async def stop(rt: Runtime) -> RunResult:
        await rt.cancel(run_id, tenant=tenant)
        return await rt.wait(run_id, tenant=tenant)

    result = app.use(stop)
    if as_json:
        say_json(
            {"run_id": run_id, "status": result.status, "items": result.items, "partial": result.partial}
        )
    elif result.status == "cancelled":
        say(result.summary(app.command))
    else:
        say(f"Run {run_id} had already ended: {result.status}.")


for command in (branches.rewind, branches.fork, branches.undo, branches.snapshot, branches.writes):
    commands.command()(command)

"""`surefoot plan`, `execute`, `variants` and `mermaid`."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, finish, say, say_json, table
from surefoot.cli.talk import AgentName, Session, User, VariantName
from surefoot.core import codec
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.documents import read_document
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.strategies.machine import Machine


def plan(
    context: typer.Context,
    agent: AgentName,
    text: str,
    variant: VariantName = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Have an agent's model write a plan, and print it once it has been checked. No tool is called."""
    app: App = context.obj
    planner = app.agent(agent)
    try:
        written = app.use(
            lambda rt: rt.plan(planner, text, variant=variant, user=user, tenant=tenant),
            with_agents=True,
            creates=True,
        )
    except RunNotCompleted as stopped:
        finish(stopped.result, app.command, as_json)
    return say_json(written) if as_json else say(msgspec.json.format(codec.as_text(written)))


def execute(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The plan, as JSON or YAML.")],
    agent: Annotated[str, typer.Option(help="Use only this agent's tools.")] = "",
    session: Session = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Check a plan whole, carry it out, and print each step's result."""
    app: App = context.obj
    written, host = read_document(file, plain_integers=True).value, app.agent(agent) if agent else None

    async def carry_out(rt: Runtime) -> RunResult:
        return await rt.execute(written, agent=host, session=session, user=user, tenant=tenant)

    finish(app.caught_up(app.use(carry_out, with_agents=True, creates=True), tenant), app.command, as_json)


def variants(
    context: typer.Context,
    agent: AgentName = "",
    days: Annotated[float | None, typer.Option(min=0, help="Only the runs of the last days.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Compare an agent's planner variants."""
    app: App = context.obj
    planner, since = (
        app.agent(agent or app.only(lambda a: a.definition.variants)),
        0 if days is None else time.time() - days * 86400,
    )
    found = app.use(lambda rt: rt.variants(planner, since=since, tenant=tenant))
    if as_json:
        return say_json({"items": found})
    forms = {"success_rate": ".1%", "median_seconds": ".2f", "p95_seconds": ".2f", "mean_cost": ".4g"}
    rows = [
        (
            v.name,
            str(v.runs),
            *(format(getattr(v, key), form) if v.ended else "" for key, form in forms.items()),
        )
        for v in found
    ]
    return table(("VARIANT", "RUNS", "SUCCESS", "MEDIAN S", "P95 S", "MEAN $"), rows)


def mermaid(context: typer.Context, machine: AgentName = "", as_json: Json = False) -> None:
    """Print a state machine as a Mermaid diagram."""
    app: App = context.obj
    diagram = app.agent(machine or app.only(lambda a: isinstance(a.definition.strategy, Machine))).mermaid()
    return say_json({"mermaid": diagram}) if as_json else say(diagram, end="")

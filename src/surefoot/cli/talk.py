"""`surefoot run`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from surefoot import sync
from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, finish
from surefoot.core.policy import DEFAULT_TENANT, IfBusy
from surefoot.files import File
from surefoot.request import RunOptions
from surefoot.result import RunNotCompleted

AgentName = Annotated[str, typer.Argument(help="An agent's name, or FILE.py:NAME.")]
Session = Annotated[str | None, typer.Option(help="Go on with this conversation.")]
User = Annotated[str | None, typer.Option(help="The user to act for.")]
VariantName = Annotated[str | None, typer.Option(help="The planner variant to use.")]


def run(
    context: typer.Context,
    agent: AgentName,
    text: str,
    file: Annotated[
        list[Path] | None, typer.Option(help="An image or a file to send. May be repeated.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of the text files.")] = "utf-8",
    run_id: Annotated[str | None, typer.Option(help="Joins the run if it exists.")] = None,
    session: Session = None,
    if_busy: Annotated[IfBusy, typer.Option(help="If the session has an unfinished run.")] = "queue",
    variant: VariantName = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Run an agent once, and print its answer. Ctrl-C cancels the run."""
    app: App = context.obj
    input = [text, *(File.from_path(path, encoding=encoding) for path in file)] if file else text
    solo = app.solo(app.agent(agent))
    try:
        with app.watch():
            options: RunOptions = {"run_id": run_id, "session": session, "user": user, "tenant": tenant}
            result = sync.run(solo.complete(input, {**options, "if_busy": if_busy, "variant": variant}))
    except RunNotCompleted as stopped:
        result = stopped.result
    finish(app.caught_up(result, tenant), app.command, as_json)

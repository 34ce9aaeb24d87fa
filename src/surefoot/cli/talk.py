"""`surefoot run` and `surefoot chat`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from surefoot import sync
from surefoot.cli import inbox
from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, complain, explain, finish, say
from surefoot.core import codec
from surefoot.core.events import Event
from surefoot.core.policy import DEFAULT_TENANT, IfBusy
from surefoot.files import File
from surefoot.kernel.watches import Token
from surefoot.request import RunOptions
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.solo import Solo
from surefoot.tools import Contract

AgentName = Annotated[str, typer.Argument(help="An agent's name, or FILE.py:NAME.")]
Session = Annotated[str | None, typer.Option(help="Go on with this conversation.")]
User = Annotated[str | None, typer.Option(help="The user to act for.")]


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
            result = sync.run(solo.complete(input, {**options, "if_busy": if_busy}))
    except RunNotCompleted as stopped:
        result = stopped.result
    finish(app.caught_up(result, tenant), app.command, as_json)


def chat(
    context: typer.Context,
    agent: AgentName = "",
    session: Session = None,
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
) -> None:
    """Talk with an agent. Ctrl-C cancels a reply, and Ctrl-D ends the chat."""
    app: App = context.obj
    partner = app.agent(agent)
    session = session or f"chat-{os.urandom(4).hex()}"
    complain(f"Talking with {partner.name} in session {session}. Ctrl-D ends the chat.")
    context.with_resource(app.watch())
    while (text := _prompt("> ")) is not None:
        if not text.strip():
            continue
        try:
            streamed = sync.run(
                _reply(app.solo(partner), text, {"session": session, "user": user, "tenant": tenant})
            )
            result = app.caught_up(streamed, tenant)
            while result.status == "waiting" and (decided := _consult(app, result, tenant)):
                result = decided
            if result.status == "completed" and result is not streamed:
                say(codec.as_text(result.output))
            if result.holding_reply:
                say(result.holding_reply)
            explain(result, app.command)
        except KeyboardInterrupt:
            complain("\nInterrupted.")


def _prompt(text: str) -> str | None:
    try:
        return input(text if sys.stdin.isatty() else "")
    except EOFError:
        return None


async def _reply(solo: Solo, text: str, options: RunOptions) -> RunResult:
    shown = ""
    try:
        async for part in solo.parts(text, options):
            if isinstance(part, Token) and part.kind == "token":
                shown += part.text
                say(part.text, end="")
            elif shown and (part.kind in ("reset", "call_planned", "output_refused")):
                shown = ""
                say(" [discarded]" if part.kind == "reset" else "")
            if isinstance(part, Event) and part.kind == "call_planned":
                complain(f"  [{part.data.tool}]")
    except RunNotCompleted as stopped:
        part = stopped.result
    assert isinstance(part, RunResult)
    if shown:
        say()
    if part.status == "completed" and codec.as_text(part.output) != shown:
        say(codec.as_text(part.output))
    return part


def _consult(app: App, result: RunResult, tenant: str) -> RunResult | None:
    """Put an approval or a question to the person at the keyboard. A doubt needs looking into first."""
    theirs = (i for i in result.items if i.kind in ("approval", "question") and i.decider != "approver")
    item = next(theirs, None)
    if item is None or not sys.stdin.isatty():  # piped lines were written before the question was put
        return None
    say(inbox.describe(item))
    while (reply := _prompt("Approve? [y/N] " if item.kind == "approval" else "Answer: ")) is not None:
        if item.schema is None or not any(Contract(item.schema).errors(inbox.as_answer(item, reply))):
            break
        say("That does not fit.")
    if reply is None:
        return None

    async def decide(rt: Runtime) -> RunResult:
        by = item.user if item.decider == "user" else inbox.login()
        if item.kind == "question":
            await rt.inbox.answer(item.id, inbox.as_answer(item, reply), by=by, tenant=tenant)
        elif reply.strip().lower() in ("y", "yes", "是"):
            await rt.inbox.approve(item.id, by=by, tenant=tenant)
        else:
            await rt.inbox.reject(item.id, by=by, tenant=tenant)
        if result.behind:
            await rt.wait(result.behind, tenant=tenant)
        return await rt.wait(result.run_id, tenant=tenant)

    return app.caught_up(app.use(decide, with_agents=True), tenant)

"""`surefoot chat`."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import typer

from surefoot import sync
from surefoot.cli import inbox
from surefoot.cli.app import App
from surefoot.cli.output import Tenant, complain, explain, say
from surefoot.cli.talk import AgentName, Session, User
from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.events import Event
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.kernel.branches import UNFINISHED
from surefoot.kernel.watches import Token
from surefoot.request import RunOptions
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.solo import Solo
from surefoot.store.base import Item
from surefoot.tools import Contract

_POLL_SECONDS = 0.3
_MOST_AWAITED = 8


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
    posters = context.with_resource(ThreadPoolExecutor(_MOST_AWAITED))
    over = threading.Event()
    context.call_on_close(over.set)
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
                posters.submit(_post, app, result, over)
            explain(result, app.command)
        except InvalidValue as error:
            complain(str(error))
        except KeyboardInterrupt:
            complain("\nInterrupted.")


def _post(app: App, waiting: RunResult, over: threading.Event) -> None:
    """Print a run's outcome once it has one, wherever it was decided, unless the chat is over by then."""

    async def post(rt: Runtime) -> None:
        while not over.is_set():
            if (await rt.store.standing(waiting.tenant, waiting.run_id)).run.status not in UNFINISHED:
                ended = await rt.wait(waiting.run_id, tenant=waiting.tenant)
                say(ended.reply if ended.status == "completed" else ended.summary(app.command))
                return
            await asyncio.sleep(_POLL_SECONDS)

    app.use(post)


def _fits(item: Item, reply: str) -> bool:
    if item.kind == "approval":
        return reply.strip().lower() in ("", *inbox.YES, *inbox.NO)
    return item.schema is None or not any(Contract(item.schema).errors(inbox.as_answer(item, reply)))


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
        if _fits(item, reply):
            break
        say("That does not fit.")
    if reply is None:
        return None

    async def decide(rt: Runtime) -> RunResult:
        by = item.user if item.decider == "user" else inbox.login()
        if item.kind == "question":
            await rt.inbox.answer(item.id, inbox.as_answer(item, reply), by=by, tenant=tenant)
        elif reply.strip().lower() in inbox.YES:
            await rt.inbox.approve(item.id, by=by, tenant=tenant)
        else:
            await rt.inbox.reject(item.id, by=by, tenant=tenant)
        if result.behind:
            await rt.wait(result.behind, tenant=tenant)
        return await rt.wait(result.run_id, tenant=tenant)

    return app.caught_up(app.use(decide, with_agents=True), tenant)

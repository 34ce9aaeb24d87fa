"""`surefoot inbox`."""

from __future__ import annotations

import contextlib
import getpass
import os
import shlex
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import typer
from msgspec import UNSET

from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, clock, finish, json_option, say, say_json
from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.kernel.inbox import Inbox
from surefoot.result import RunResult
from surefoot.runtime import Runtime
from surefoot.store.base import Item
from surefoot.tools import Contract

YES = ("y", "yes", "ok", "是", "是的", "好", "好的", "同意", "确认", "可以")
NO = ("n", "no", "否", "不", "不是", "不要", "不行", "不同意", "取消")

commands = typer.Typer(
    help="See and decide what waits for a person. With -c, a decided run goes on at once.",
    no_args_is_help=True,
)


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a user id that has no name
        return f"uid {os.getuid()}"


ItemId = Annotated[str, typer.Argument(metavar="ID")]
By = Annotated[str, typer.Option(default_factory=login, help="Who decides.", show_default="your login")]


@commands.command("list")
def list_items(context: typer.Context, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False) -> None:
    """List the open items, oldest first."""
    items = context.obj.use(lambda rt: rt.inbox.list(tenant=tenant))
    if as_json:
        say_json({"items": items})
    else:
        say("\n\n".join(map(describe, items)) or "The inbox is empty.")


def describe(item: Item) -> str:
    """The arguments are shown whole, since they are what a person approves."""
    lines = (
        [f"{item.tool} {codec.as_text(item.arguments)}"]
        if item.tool and item.kind in ("approval", "doubt", "blocked")
        else []
    )
    heading = f"{item.id}  {item.kind}  run {item.run_id}  {clock(item.opened_at)}"
    terms = {
        "Part of run": item.root != item.run_id and item.root,
        "Name": item.name,
        "The answer must fit": item.schema and codec.as_text(item.schema),
        "To be approved by": {
            "approver": f"someone other than {item.user or 'its user'}",
            "user": item.user,
        }.get(item.decider),
        "Expires": item.expires_at and clock(item.expires_at),
    }
    notes = [f"{term}: {value}" for term, value in terms.items() if value]
    return "\n  ".join([heading, *lines, *item.detail.splitlines(), *notes])


def as_answer(item: Item, text: str) -> Any:
    """Text is taken for JSON only where the item's schema refuses it as text."""
    if item.schema is not None and any(Contract(item.schema).errors(text)):
        if item.schema.get("type") == "boolean" and (word := text.strip().lower()) in (*YES, *NO):
            return word in YES
        with contextlib.suppress(InvalidValue):
            return codec.parse(codec.valid_text(text))
    return text


@commands.command()
def approve(
    context: typer.Context,
    id: ItemId,
    by: By,
    args: Annotated[
        str | None, typer.Option(help="Other arguments for the call, all of them, as JSON.")
    ] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Let a call go ahead, or a blocked run try again."""
    edit = None if args is None else json_option("--args", args, """--args '{"amount": 5}'""", exact=True)
    if args is not None and not isinstance(edit, dict):
        raise InvalidValue("--args is not an object.", hint="Give all of the call's arguments.")
    _decide(
        context.obj,
        id,
        tenant,
        as_json,
        lambda inbox: inbox.approve(id, arguments=edit, by=by, tenant=tenant),
    )


@commands.command()
def reject(
    context: typer.Context,
    id: ItemId,
    by: By,
    reason: Annotated[str, typer.Option(help="The model is told this.")] = "",
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Turn a call down."""
    _decide(context.obj, id, tenant, as_json, lambda inbox: inbox.reject(id, reason, by=by, tenant=tenant))


@commands.command()
def answer(
    context: typer.Context,
    id: ItemId,
    text: str,
    by: By,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Answer a question, an escalation or a breakpoint."""

    async def give(inbox: Inbox) -> None:
        await inbox.answer(id, as_answer(await inbox.get(id, tenant=tenant), text), by=by, tenant=tenant)

    _decide(context.obj, id, tenant, as_json, give)


@commands.command()
def resolve(
    context: typer.Context,
    id: ItemId,
    by: By,
    happened: Annotated[
        bool, typer.Option("--happened/--not-happened", help="If it did not happen, it is sent again.")
    ],
    result: Annotated[str | None, typer.Option(help="What the tool would have returned, as JSON.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Say whether a write in doubt happened."""
    value = UNSET if result is None else json_option("--result", result, """--result '"paid"'""")

    def settle(inbox: Inbox) -> Awaitable[None]:
        return inbox.resolve(id, happened=happened, result=value, by=by, tenant=tenant)

    _decide(context.obj, id, tenant, as_json, settle)


def _decide(
    app: App, id: str, tenant: str, as_json: bool, decision: Callable[[Inbox], Awaitable[None]]
) -> None:
    async def decide(rt: Runtime) -> tuple[Item, bool, RunResult | None]:
        root = (await rt.store.standing(tenant, (await rt.inbox.get(id, tenant=tenant)).root)).run
        await decision(rt.inbox)
        item, live = await rt.inbox.get(id, tenant=tenant), root.status != "cancelled"
        result = await rt.wait(item.root, tenant=tenant) if app.has(root.agent) or not live else None
        await app.finish_line(rt, root)
        return item, live, result if live else None

    item, live, result = app.use(decide, with_agents=True)
    if result:
        finish(result, app.command, as_json)
    if as_json:
        return say_json(item)
    onward = f" An open runtime goes on with the run; or: {app.command} runs resume {shlex.quote(item.root)}"
    return say(f"Recorded: {item.verdict}.{onward if live else ''}")

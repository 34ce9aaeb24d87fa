"""`surefoot memory`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import typer

from surefoot.cli.inbox import By
from surefoot.cli.output import Json, Tenant, clock, say, say_json, table
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.core.telling import brief
from surefoot.memory import Hit
from surefoot.runtime import Runtime

commands = typer.Typer(help="List, search, add and forget memories, and erase a user.", no_args_is_help=True)

User = Annotated[str, typer.Option(help="Whose memory.")]
Owner = Annotated[str | None, typer.Option(help="Whose memory. Without it, the tenant's permanent memory.")]


def _show(hits: Sequence[Hit], as_json: bool) -> None:
    if as_json:
        return say_json({"items": hits})
    rows = [
        (hit.id, "superseded" if hit.superseded_by else hit.kind, clock(hit.at.timestamp()), brief(hit.text))
        for hit in hits
    ]
    return table(("ID", "KIND", "TIME", "TEXT"), rows)


@commands.command("list")
def list_memories(
    context: typer.Context,
    user: Owner = None,
    superseded: Annotated[
        bool, typer.Option("--superseded", help="With those that no longer stand.")
    ] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """List memories, the permanent ones first."""
    _show(context.obj.use(lambda rt: rt.memory(user, tenant=tenant).list(superseded=superseded)), as_json)


@commands.command()
def search(
    context: typer.Context,
    query: str,
    user: User,
    limit: Annotated[int, typer.Option(min=1)] = 10,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Search a user's notes and facts."""
    _show(context.obj.use(lambda rt: rt.memory(user, tenant=tenant).search(query, limit)), as_json)


@commands.command()
def add(
    context: typer.Context,
    text: str,
    by: By,
    user: Owner = None,
    permanent: Annotated[bool, typer.Option("--permanent", help="It enters every prompt.")] = False,
    key: Annotated[str, typer.Option(help="It supersedes the memory with this key.")] = "",
    mask: Annotated[bool | None, typer.Option(help="Personal data. Default: on, unless permanent.")] = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Add a memory, and print its id."""

    async def write(rt: Runtime) -> str:
        memory, masking = rt.memory(user, tenant=tenant), not permanent if mask is None else mask
        if permanent:
            return await memory.pin(text, key=key, by=by, mask=masking)
        return await memory.remember(text, key=key, source=by, mask=masking)

    id = context.obj.use(write, creates=True)
    return say_json({"id": id}) if as_json else say(id)


@commands.command()
def forget(
    context: typer.Context,
    id: str,
    user: Owner = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Forget one memory."""
    context.obj.use(lambda rt: rt.memory(user, tenant=tenant).forget(id))
    return say_json({"id": id}) if as_json else say("Forgotten.")


@commands.command()
def reindex(
    context: typer.Context, user: User, tenant: Tenant = DEFAULT_TENANT, as_json: Json = False
) -> None:
    """Embed all of a user's memories that the present embedder has not."""
    context.obj.use(lambda rt: rt.memory(user, tenant=tenant).reindex())
    return say_json({"user": user}) if as_json else say("Indexed.")


@commands.command()
def erase(
    context: typer.Context,
    user: User,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Cancel a user's runs, and remove their memories and the content of their runs for good."""
    if not yes:
        typer.confirm(f"Erase all data of {user!r}? It cannot be undone.", abort=True, err=True)
    erased = context.obj.use(lambda rt: rt.erase(user=user, tenant=tenant))
    return say_json(erased) if as_json else say(f"Erased {erased.runs} runs and {erased.memories} memories.")

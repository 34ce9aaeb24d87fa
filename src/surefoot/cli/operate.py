"""`surefoot worker` and `surefoot store`."""

from __future__ import annotations

import asyncio
import logging
import re
from typing import Annotated

import typer

from surefoot import sync
from surefoot.cli.app import App
from surefoot.cli.output import Json, complain, say, say_json
from surefoot.core.errors import InvalidValue

store = typer.Typer(help="Look after the store.", no_args_is_help=True)

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def worker(
    context: typer.Context,
    drain: Annotated[float, typer.Option(min=0, help="Seconds that writes get to end when it stops.")] = 25.0,
) -> None:
    """Drive the app's unfinished runs, timers and schedules, until SIGTERM or Ctrl-C."""
    app: App = context.obj
    opened = app.runtime(drain=drain, grace=drain)
    logging.getLogger("surefoot").setLevel(logging.INFO)

    async def work() -> None:
        async with opened:
            complain(f"Working on {app.store} for: {', '.join(agent.name for agent in app.agents.values())}.")
            await asyncio.Event().wait()

    with app.watch():
        sync.run(work())


@store.command()
def prune(
    context: typer.Context,
    older_than: Annotated[str, typer.Option(help="How long ago a run must have ended, such as 30d or 12h.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    as_json: Json = False,
) -> None:
    """Delete old runs that nothing needs, in every tenant. This cannot be undone."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", older_than)
    if not found:
        raise InvalidValue(
            f"--older-than is {older_than!r}.", hint="Give a number with s, m, h or d, as in 30d."
        )
    runs = context.obj.use(lambda rt: rt.prune(float(found[1]) * _SECONDS[found[2]], dry_run=dry_run))
    if as_json:
        return say_json(
            {"items": [{"tenant": tenant, "run_id": run} for tenant, run in runs], "dry_run": dry_run}
        )
    return say(f"{'Would prune' if dry_run else 'Pruned'} {len(runs)} runs.")

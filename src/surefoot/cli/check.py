"""`surefoot check`: is this app ready to run?"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer
from msgspec import Struct

from surefoot import sync
from surefoot.cli.app import App
from surefoot.cli.output import Json, say, say_json
from surefoot.core.errors import Failure, SurefootError
from surefoot.core.messages import Message
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.kernel.probes import probe
from surefoot.models import Model, ModelRequest
from surefoot.store import store_at
from surefoot.tools import Health, Tool, Toolset
from surefoot.tools.credentials import check_present
from surefoot.tools.handler import Source

_SECONDS = 30
_RUNS_VERIFIED = 20


class Finding(Struct, frozen=True):
    part: Literal["configuration", "models", "tools", "store", "runs"]
    status: Literal["ok", "warning", "failed"]
    detail: str


def check(
    context: typer.Context,
    offline: Annotated[bool, typer.Option("--offline", help="Ask no model, database or probe.")] = False,
    as_json: Json = False,
) -> None:
    """Check the configuration, models, tools, store and unfinished runs. Each model gets one message."""
    app: App = context.obj
    tools, agents = list(app.tools.values()), list(app.agents.values())
    findings = [Finding("configuration", "ok", f"{app.config}: {len(agents)} agents, {len(tools)} tools")]
    findings += _notes(app)
    models = {model.name: model for agent in agents for model in agent.definition.models}
    findings += sync.run(
        _examine([] if offline else list(models.values()), [] if offline else tools, app.store)
    )
    if findings[-1].status == "ok" and Path(app.store).expanduser().exists():
        blocked = app.use(lambda rt: rt.blocked_runs(), with_agents=True)
        findings += [
            Finding("runs", "failed", f"{run.run_id} would be blocked. {why}") for run, why in blocked
        ]
        findings += (
            [] if blocked else [Finding("runs", "ok", "every unfinished run can go on under this code")]
        )
    failed = any(finding.status == "failed" for finding in findings)
    if as_json:
        say_json({"ok": not failed, "items": findings})
    else:
        for finding in findings:
            say(f"{finding.status:8}{finding.part:15}" + finding.detail.replace("\n", "\n" + " " * 23))
    raise typer.Exit(int(failed))


def _notes(app: App) -> Iterator[Finding]:
    for name, entry in app.file.tools.entries.items() if app.file else ():
        down = isinstance(entry.built, Toolset) and entry.built.trouble
        for note in [down] if down else entry.notes:
            yield Finding("tools", "warning", f"{name}: {entry.section.with_names(note, *entry.place)}")


async def _examine(models: list[Model], tools: list[Tool], store: str) -> list[Finding]:
    return [
        *await asyncio.gather(*(_finding("models", model.name, _ask(model)) for model in models)),
        *await _tool_findings(tools),
        await _finding("store", store, _open(store)),
    ]


async def _finding(part: Literal["models", "tools", "store"], name: str, work: Awaitable[str]) -> Finding:
    try:
        async with asyncio.timeout(_SECONDS):
            return Finding(part, "ok", f"{name}: {await work}")
    except TimeoutError:
        return Finding(part, "failed", f"{name}: no answer within {_SECONDS} s")
    except Exception as error:
        return Finding(part, "failed", f"{name}: {Failure.of(error)}")


async def _ask(model: Model) -> str:
    await model.complete(ModelRequest([Message("user", "Reply with OK.")], (), 0, {}, {}))
    return "it answers"


async def _tool_findings(tools: list[Tool]) -> list[Finding]:
    async def ready(tool: Tool) -> str:
        await check_present(tool.credentials.values())
        if isinstance(tool.run, Source):
            await tool.run.check()
        return ""

    async def healthy(health: Health) -> str:
        if trouble := await probe(health):
            raise SurefootError(f"Its health probe fails: {trouble}")
        return ""

    probed = {tool.health: tool for tool in tools if tool.health}
    checks = [(tool, ready(tool)) for tool in tools] + [(t, healthy(health)) for health, t in probed.items()]
    found = await asyncio.gather(*(_finding("tools", t.group or t.name, work) for t, work in checks))
    failures = list(dict.fromkeys(finding for finding in found if finding.status == "failed"))
    passed = Finding("tools", "ok", f"credentials, databases and {len(probed)} health probes")
    return failures or ([passed] if tools else [])


async def _open(location: str) -> str:
    store = store_at(location)
    if not store.path.exists():
        folder = next(parent for parent in store.path.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise SurefootError(
                f"It cannot be created in {folder}.", hint="Choose a folder that you can write."
            )
        return "the first run will create it"
    async with store:
        runs = await store.runs(DEFAULT_TENANT, limit=_RUNS_VERIFIED)
        for run in runs:
            if problem := await store.verify(run.tenant, run.run_id):
                raise SurefootError(f"Run {run.run_id} does not verify: {problem}.")
    return f"it opens, and its last {len(runs)} runs verify"

"""`surefoot tool`."""

from __future__ import annotations

import contextlib
from typing import Annotated, Any

import typer

from surefoot import sync
from surefoot.cli import authoring
from surefoot.cli.app import App
from surefoot.cli.output import Json, Tenant, complain, json_option, say, say_json, table
from surefoot.cli.talk import User
from surefoot.cli.tester import STEP
from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.core.telling import brief
from surefoot.request import RunOptions
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.tools import Tool

commands = typer.Typer(help="List, try, lint and generate tools.", no_args_is_help=True)

_LISTED = ("name", "description", "effect", "group", "tags", "permission", "timeout", "cost")


@commands.command("list")
def list_tools(
    context: typer.Context,
    tag: Annotated[str | None, typer.Option(help="Only tools with this tag.")] = None,
    as_json: Json = False,
) -> None:
    """List the app's tools."""
    tools: list[Tool] = [tool for tool in context.obj.tools.values() if tag is None or tag in tool.tags]
    if as_json:
        fields = (*_LISTED, "input_schema", "output_schema")
        return say_json(
            {
                "items": [
                    {name: getattr(tool, name) for name in fields} | {"approval": bool(tool.rules)}
                    for tool in tools
                ]
            }
        )
    rows = [(t.name, t.effect, t.group, ",".join(t.tags), brief(t.description, 70)) for t in tools]
    return table(("TOOL", "EFFECT", "GROUP", "TAGS", "DESCRIPTION"), rows)


@commands.command()
def test(
    context: typer.Context,
    name: str,
    args: Annotated[str, typer.Option(help="The arguments, as a JSON object.")] = "{}",
    user: User = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Json = False,
) -> None:
    """Call a tool for real, as an admin, and print its result. The call is journalled as a run."""
    app: App = context.obj
    arguments = json_option("--args", args, """--args '{"number": "A1"}'""", exact=True)
    if name not in app.tools:
        raise ConfigError(f"There is no tool {name!r}.", hint=suggestion(name, app.tools, "tools"))
    request = {"tool": app.tools[name].name, "arguments": arguments}
    result = sync.run(_call(app, request, {"user": user, "tenant": tenant, "roles": ["admin"]}))
    report = app.use(lambda rt: _report(rt, result, user, tenant))
    if as_json:
        say_json(report)
    elif result.status == "completed":
        say(codec.as_text(report["result"]))
    if report["mismatch"]:
        complain(f"The result strays from the tool's schema: {report['mismatch']}")
    if result.status != "completed":
        complain(result.summary(app.command) if result.items else str(report["error"]))
        raise typer.Exit(3 if any(item.kind == "approval" for item in result.items) else 1)


async def _call(app: App, request: dict[str, Any], options: RunOptions) -> RunResult:
    try:
        async with contextlib.aclosing(app.solo(app.tester).parts(request, options)) as parts:
            async for part in parts:
                if isinstance(part, ev.Event) and (note := _progress(part.data)):
                    complain(note)
    except RunNotCompleted as stopped:
        return stopped.result
    assert isinstance(part, RunResult)
    return part


def _progress(fact: ev.Fact) -> str:
    match fact:
        case ev.CallPlanned():
            return "\n".join(f"Cleaned {c.field}: {c.before!r} to {c.after!r}." for c in fact.cleaned)
        case ev.AttemptFailed():
            return f"An attempt failed ({fact.outcome.replace('_', ' ')}): {brief(fact.error.message)}"
        case ev.FallbackUsed():
            return f"fallback_used: {fact.stand_in.replace('_', ' ')}."
        case ev.CallEnded(source="key"):
            return "It was not sent: an earlier call with its business key gave this result."
    return ""


async def _report(rt: Runtime, result: RunResult, user: str | None, tenant: str) -> dict[str, Any]:
    call = (await rt.state(result.run_id, tenant=tenant)).calls[STEP]
    facts = [event.data for event in await rt.journal(result.run_id, tenant=tenant)]
    return {
        "run_id": result.run_id,
        "status": result.status,
        "result": codec.decode(await rt.store.blob(tenant, user, call.blob)) if call.blob else call.result,
        "error": call.error or result.error,
        "fallback_used": call.fallback_used is not None,
        "mismatch": next((fact.mismatch for fact in facts if isinstance(fact, ev.CallEnded)), "") or None,
        "files": call.files,
        "items": result.items,
    }


commands.command()(authoring.lint)
commands.command()(authoring.gen)

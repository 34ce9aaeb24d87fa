"""`surefoot tool lint` and `surefoot tool gen`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from surefoot.cli.output import Json, complain, say, say_json
from surefoot.core.errors import ConfigError

if TYPE_CHECKING:
    from surefoot.authoring import Finding, Profile


def lint(
    context: typer.Context,
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE_OR_URL", help="OpenAPI documents or apps. Default: this app's tools."),
    ] = None,
    profile: Annotated[str, typer.Option(help="minimal, default, strict, or a YAML file.")] = "default",
    fail_on: Annotated[
        Literal["error", "warning", "note"],
        typer.Option(help="Exit with 1 for findings at or over this level."),
    ] = "error",
    as_json: Json = False,
) -> None:
    """Check how well tools are described, and whether their writes can be reconciled."""
    from surefoot.authoring.profiles import LEVELS, load_profile

    rules = load_profile(profile)
    results = [_lint(context, source, rules) for source in dict.fromkeys(sources or ())]
    results = results or [_lint(context, None, rules)]
    findings = [finding for _, found in results for finding in found]
    checked = sum(count for count, _ in results)
    counts = {f"{level}s": sum(finding.level == level for finding in findings) for level in LEVELS}
    if as_json:
        say_json({"items": findings, "checked": checked, **counts})
    else:
        tally = ", ".join(f"{level}: {count}" for level, count in counts.items())
        say("\n".join([*map(str, findings), f"Checked: {checked}, {tally}."]))
    raise typer.Exit(int(any(finding.reaches(fail_on) for finding in findings)))


def _lint(context: typer.Context, source: str | None, profile: Profile) -> tuple[int, list[Finding]]:
    from surefoot.authoring import lint_openapi, lint_tools
    from surefoot.tools.openapi.spec import load

    if source is not None:
        try:
            spec = load(source)
        except ConfigError:
            if not _is_app(source):
                raise
        else:
            return len(spec.operations), lint_openapi(spec, profile)
    places = dict(context.obj.located_tools(source))
    return len(places), lint_tools(places, places.__getitem__, profile)


def _is_app(source: str) -> bool:
    """An API document that has lost its version line must not be taken for a registry of tools."""
    from surefoot.documents import read_document

    if "://" in source:
        return False
    if source.lower().endswith(".py"):
        return True
    value = read_document(source, duplicates="last").value
    if not isinstance(value, dict):
        return False
    has_version = any(not isinstance(value.get(key, {}), dict) for key in ("openapi", "swagger"))
    return not (has_version or {"info", "paths"} <= value.keys())


def gen(
    document: Annotated[str, typer.Argument(metavar="DOC", help="An OpenAPI document: a file or a URL.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace files, keeping each as NAME.bak.")] = False,
    as_json: Json = False,
) -> None:
    """Write a service stub that checks requests and responses against an OpenAPI document."""
    from surefoot.authoring import generate

    stub = generate(document, out, force=force)
    for reason in stub.left_out:
        complain(f"Left out: {reason}")
    if as_json:
        return say_json(stub)
    say(f"Wrote {out}. Operations: {stub.operations}, of which {stub.with_example} answer with an example.")
    if stub.kept:
        say(f"The files that were there are kept as: {', '.join(stub.kept)}.")
    say(f"Fill in handlers.py. The health route is {stub.health}. To start it:")
    return say(f"  cd {shlex.quote(out)} && pip install -r requirements.txt && python -m service")

"""The `surefoot` command. It exits 0 if done, 1 if failed, 2 on bad usage, 3 if waiting for a person."""

from __future__ import annotations

import contextlib
import io
import logging
import sys
from typing import Annotated

import typer

from surefoot.cli import chat, check, demo, inbox, init, logic, memory, operate, runs, talk, tools
from surefoot.cli.app import App
from surefoot.cli.output import complain, say, say_json
from surefoot.core.errors import ConfigError, Failure, InvalidValue, SurefootError

cli = typer.Typer(
    help="Agents that survive any crash and never send a write twice blindly.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(demo.demo)
cli.command()(init.init)
cli.command()(check.check)
cli.command()(talk.run)
cli.command()(chat.chat)
for command in (logic.plan, logic.execute, logic.variants, logic.mermaid, operate.worker):
    cli.command()(command)
cli.add_typer(runs.commands, name="runs")
cli.add_typer(inbox.commands, name="inbox")
cli.add_typer(tools.commands, name="tool")
cli.add_typer(memory.commands, name="memory")
cli.add_typer(operate.store, name="store")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(version("surefoot"))
        raise typer.Exit


@cli.callback()
def _options(
    context: typer.Context,
    config: Annotated[
        str,
        typer.Option(
            "--config",
            "-c",
            envvar="SUREFOOT_CONFIG",
            help="Your app: a YAML file, or a Python file or module. Default: surefoot.yaml.",
        ),
    ] = "",
    store: Annotated[
        str, typer.Option(help="The store. Default: the file's, SUREFOOT_STORE, or .surefoot/state.db.")
    ] = "",
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    context.obj = App(config, store)


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record))


def _hoisted(arguments: list[str]) -> list[str]:
    """Let the options that belong before the command come after it too."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    for at in range(1, end - 1):
        if arguments[at] in ("-c", "--config", "--store"):
            arguments = [*arguments[at : at + 2], *arguments[:at], *arguments[at + 2 :]]
    return arguments


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a narrow locale must not lose a run's outcome
    logging.getLogger("surefoot").addHandler(_Complaints())
    as_json = "--json" in sys.argv
    try:
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            cli(_hoisted(sys.argv[1:]), prog_name="surefoot")
    except SurefootError as error:
        complain(f"Error [{error.code}]: {error}")
        if as_json:
            say_json({"error": Failure.of(error)})
        sys.exit(2 if isinstance(error, ConfigError | InvalidValue) else 1)

"""What commands print. Text from users, models and tools never reaches the terminal as control codes."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NoReturn

import typer

from surefoot.core import codec
from surefoot.core.errors import InvalidValue
from surefoot.result import RunResult

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Tenant = Annotated[str, typer.Option(help="The tenant.")]

EXIT = {"completed": 0, "waiting": 3}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def json_option(option: str, text: str, example: str, *, exact: bool = False) -> Any:
    try:
        return codec.parse(codec.valid_text(text), exact=exact)
    except InvalidValue as error:
        hint = f"Give JSON, with text in double quotes: {example}."
        raise InvalidValue(f"{option} cannot be read: {error.message}", hint=hint) from None


def say(text: str = "", *, end: str = "\n") -> None:
    print(_tame(text), end=end, flush=True)


def complain(text: str) -> None:
    print(_tame(text), file=sys.stderr, flush=True)


def _tame(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def say_json(value: Any) -> None:
    out = sys.__stdout__  # under --json, `sys.stdout` leads to stderr, so that a tool's prints stay out
    assert out
    out.buffer.write(_tame(codec.encode(value).decode()).encode() + b"\n")
    out.buffer.flush()


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    for row in (header, *rows):
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def clock(at: float) -> str:
    return datetime.fromtimestamp(at).strftime("%Y-%m-%d %H:%M:%S")


def explain(result: RunResult, command: str) -> None:
    """Say why a run has not completed, and what to do."""
    if result.status != "completed":
        complain(result.summary(command))


def finish(result: RunResult, command: str, as_json: bool, *, failed: bool = False) -> NoReturn:
    if as_json:
        fields = (
            "run_id",
            "status",
            "output",
            "error",
            "usage",
            "items",
            "behind",
            "reply",
            "partial",
            "signals",
        )
        say_json({name: getattr(result, name) for name in fields})
    elif result.status == "completed":
        say(codec.as_text(result.output))
    else:
        if result.holding_reply:
            say(result.holding_reply)
        explain(result, command)
    raise typer.Exit(1 if failed else EXIT.get(result.status, 1))

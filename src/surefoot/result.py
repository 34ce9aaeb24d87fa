"""How a run stands once it has ended, or waits for a person."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from surefoot.core import codec
from surefoot.core.errors import Failure, SurefootError
from surefoot.core.events import RESUMABLE
from surefoot.core.messages import Usage
from surefoot.core.state import Status
from surefoot.store.base import Item


@dataclass(frozen=True)
class RunResult:
    kind: ClassVar[Literal["result"]] = "result"
    """Tells it from the tokens and events of a stream."""

    run_id: str
    status: Status
    output: Any = None
    error: Failure | None = None
    usage: Usage = field(default_factory=Usage)
    items: tuple[Item, ...] = ()
    """The open inbox items that concern it."""
    behind: str | None = None
    """The earlier run of its session that it is queued behind."""
    cause: BaseException | None = field(default=None, repr=False, compare=False)
    """The exception that stopped it, if that was raised in this process."""

    def explanation(self, command: str = "surefoot") -> str:
        state = {"waiting": "is waiting", "cancelled": "was cancelled"}.get(
            self.status, self.status.replace("_", " ")
        )
        error = str(self.error) if self.error and self.status != "cancelled" else ""
        if self.behind:
            why = "waits for a person" if self.items else "is unfinished, and no worker is driving it"
            state = f"is queued behind run {self.behind} of its session, which {why}"
        lines = [f"Run {self.run_id} {state}.", error, *self.next_steps(command)]
        return "\n".join(filter(None, lines))

    def next_steps(self, command: str = "surefoot") -> list[str]:
        """What a person can do about it, as commands."""
        steps = [_item_step(item, command) for item in self.items]
        if self.status in RESUMABLE or (self.behind and not self.items):
            steps.append(f"To go on: {command} runs resume {shlex.quote(self.behind or self.run_id)}")
        return steps


def command_for(app: str) -> str:
    return f"surefoot -c {shlex.quote(app) if app else 'AGENTS.py'}"


def _item_step(item: Item, command: str) -> str:
    if item.kind == "doubt":
        return (
            f"{item.detail}\n"
            f"Find out, then: {command} inbox resolve {item.id} --happened (or --not-happened)\n"
            f'If {item.tool} changes nothing, declare it effect="read": its errors then go to the model.'
        )
    action = f"answer {item.id} ANSWER" if item.kind == "question" else f"approve {item.id}"
    call = f"\n{item.tool} {codec.as_text(item.arguments)}" if item.kind == "approval" else ""
    return f"{item.detail}{call}\nDecide: {command} inbox {action} (or: inbox reject {item.id})"


class RunNotCompleted(SurefootError):
    """Raised by `Agent.run` and `run_sync`. Its `__cause__` is the original exception, if there was one."""

    code = "run_not_completed"

    def __init__(self, result: RunResult, command: str = "surefoot") -> None:
        super().__init__(result.explanation(command))
        self.result = result
        self._command = command
        self.__cause__ = result.cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result, self._command)

"""How a run stands once it has ended, or waits for a person."""

from __future__ import annotations

import contextlib
import functools
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from surefoot import sync
from surefoot.core import codec
from surefoot.core.errors import Failure, InvalidValue, NotFound, SurefootError
from surefoot.core.events import RESUMABLE
from surefoot.core.messages import Usage
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.core.state import Status
from surefoot.core.telling import is_chinese
from surefoot.kernel.definition import Definition
from surefoot.kernel.watches import Rest
from surefoot.store.base import Item, Store

if TYPE_CHECKING:
    from surefoot.explanation import Explanation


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
    partial: str = ""
    """If it was stopped: what had come of its reply, or else the last thing that its model said."""
    holding_reply: str = ""
    """If it is waiting: what to tell its user meanwhile."""
    signals: tuple[str, ...] = ()
    """The outside signals that it waits for."""
    tenant: str = DEFAULT_TENANT
    undone: bool = False
    """It failed, and its writes were compensated, so it cannot be resumed."""
    memory_job: str = ""
    """The run that distils memories from it, which can be waited for."""
    _store: ClassVar[Store | None] = None
    """No field, so that it is in no copy, comparison or pickle."""

    def kept_in(self, store: Store) -> RunResult:
        self.__dict__["_store"] = store
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_store"}

    def explain(self) -> Explanation:
        """Read the run back, and say what it did and why. In async code, `await rt.explain(run_id)`."""
        return sync.run(self.explained())

    async def explained(self, command: str = "surefoot") -> Explanation:
        from surefoot.explanation import explain

        if self._store is None:
            raise NotFound("This result is a copy, and has no store.", hint="Use `await rt.explain(run_id)`.")
        undo = self._written(command, "runs", "undo", self.run_id)
        async with self._store:
            return await explain(self._store, self.tenant, self.run_id, self.next_steps(command), undo)

    @property
    def reply(self) -> str:
        """What to show its user."""
        return (
            codec.as_text(self.output) if self.status == "completed" else self.holding_reply or self.partial
        )

    def summary(self, command: str = "surefoot") -> str:
        state = {"waiting": "is waiting", "cancelled": "was cancelled"}.get(
            self.status, self.status.replace("_", " ")
        )
        error = str(self.error) if self.error and self.status != "cancelled" else ""
        if self.behind:
            why = "waits for a person" if self.items else "is asleep, waits for a signal, or has no worker"
            state = f"is queued behind run {self.behind} of its session, which {why}"
        lines = [f"Run {self.run_id} {state}.", error, *self.next_steps(command)]
        return "\n".join(filter(None, lines))

    def next_steps(self, command: str = "surefoot") -> list[str]:
        """What a person can do about it, as commands."""
        written = functools.partial(self._written, command)
        steps = [_item_step(item, written) for item in self.items]
        steps += [
            f"It waits for the signal {s}: {written('runs', 'signal', self.run_id, s)}" for s in self.signals
        ]
        if (self.status in RESUMABLE and not self.undone) or (self.behind and not self.items):
            steps.append(f"To go on: {written('runs', 'resume', self.behind or self.run_id)}")
        return steps

    def _written(self, command: str, *words: str) -> str:
        where = "" if self.tenant == DEFAULT_TENANT else f" --tenant {shlex.quote(self.tenant)}"
        return f"{command} {shlex.join(words)}{where}"


def command_for(app: str) -> str:
    return f"surefoot -c {shlex.quote(app) if app else 'AGENTS.py'}"


def _item_step(item: Item, written: Callable[..., str]) -> str:
    if item.kind == "doubt":
        return (
            f"{item.detail}\n"
            f"Find out, then: {written('inbox', 'resolve', item.id, '--happened')} (or --not-happened)\n"
            f'If {item.tool} changes nothing, declare it effect="read": its errors then go to the model.'
        )
    if item.kind == "breakpoint":
        resume = written("runs", "resume", item.root, "--breakpoint", item.name)
        return f"{item.detail}\nTo go on: {resume} [--data JSON]"
    action = (
        ("answer", item.id, "ANSWER") if item.kind in ("question", "escalation") else ("approve", item.id)
    )
    about = f"\n{item.tool} {codec.as_text(item.arguments)}" if item.kind == "approval" else ""
    about += f"\nThe answer must fit {codec.as_text(item.schema)}" if item.schema else ""
    return f"{item.detail}{about}\nDecide: {written('inbox', *action)} (or: inbox reject {item.id})"


class RunNotCompleted(SurefootError):
    """Raised by `Agent.run` and `run_sync`. Its `__cause__` is the original exception, if there was one."""

    code = "run_not_completed"

    def __init__(self, result: RunResult, command: str = "surefoot") -> None:
        super().__init__(result.summary(command))
        self.result = result
        self._command = command
        self.__cause__ = result.cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result, self._command)


@dataclass(frozen=True)
class Exchange:
    """One message of a session, and what came of it."""

    input: Any
    result: RunResult


def default_holding_reply(input: Any) -> str:
    if is_chinese(codec.as_text(input)):
        return "您的请求正在等待处理，有结果后会在这里告诉您。"
    return "Your request is on hold for now. The outcome will be posted here."


async def result_of(store: Store, definition: Definition | None, rest: Rest) -> RunResult:
    """`definition` is its agent's, where that is at hand."""
    tenant = rest.start.caller.tenant
    if rest.status == "completed":
        output = rest.output
        if definition and definition.output and not rest.start.mode:
            with contextlib.suppress(InvalidValue):  # the type has changed since, so JSON must do
                output = definition.output.contract.convert(output)
        return RunResult(
            rest.run_id, "completed", output, usage=rest.usage, tenant=tenant, memory_job=rest.job
        ).kept_in(store)
    behind, holding = rest.ahead.run_id if rest.ahead else None, ""
    items = tuple(await store.items(tenant, behind or rest.root))
    if rest.status == "waiting":
        holding = (definition and definition.holding_reply) or default_holding_reply(rest.start.input)
    outcome = (rest.status, None, rest.error, rest.usage, items, behind, rest.cause, rest.partial, holding)
    return RunResult(rest.run_id, *outcome, rest.signals, tenant, rest.undone).kept_in(store)

"""What a strategy can ask the kernel to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import UNSET, Struct

from surefoot.core.errors import Failure
from surefoot.core.policy import Terms
from surefoot.core.state import RunState


class AskModel(Struct, frozen=True):
    """Send the conversation to the model. The calls in its reply become `state.proposed`."""

    tools: tuple[str, ...] | None = None
    """Offer only these tools."""
    schema: dict[str, Any] | None = None
    """Ask instead for JSON text that fits this. The server may not heed it, so check the reply."""


class AskPlan(Struct, frozen=True):
    """Have the model write a plan. Its reply is text, whichever way the server gave it, and calls nothing."""


class CallTool(Struct, frozen=True):
    """Send a call through the pipeline: one that the model proposed, by its step, or one of your own."""

    tool: str
    arguments: Any
    step: str = ""
    """The id under which `state.calls` will hold it. One is made up if this is empty."""
    parent: str = ""
    reason: str = ""
    ordered: bool = True
    """Unless it is a read, it waits for the earlier open calls that are not reads."""
    digest: str = ""
    """Kept with the call. The steps that have one are listed in `state.completions` as they end."""
    node: str = ""
    """The plan's step or machine's state that it is for. `state.nodes` holds the last call of each."""
    terms: Terms | None = None
    approval: str = ""
    """Why a person must approve it, whatever its tool says."""
    problem: Failure | None = None
    """Its arguments could not be made, so it is journalled as refused."""


class Abandon(Struct, frozen=True):
    """Treat a call as failed though it took effect. Any repeat of its writes needs approval (rule 13)."""

    step: str


class Withdraw(Struct, frozen=True):
    """End an open call, if it has not been sent. Any other is left to end by itself."""

    step: str


class Load(Struct, frozen=True):
    """Fetch a result that is too large for the state. `into` gets it, and then `decide` is asked again."""

    step: str
    into: Callable[[Any], None]


class Block(Struct, frozen=True):
    """The run cannot go on under this code. It waits in the inbox, and says why."""

    detail: str


class Refuse(Struct, frozen=True):
    """Do not run a proposed call, and tell the model why."""

    step: str
    reason: str


class Say(Struct, frozen=True):
    """Add a user message to the conversation."""

    text: str


class Finish(Struct, frozen=True):
    """End the run. With no output, the model's last reply is the answer."""

    output: Any = UNSET
    reason: str = ""


class Fail(Struct, frozen=True):
    message: str
    hint: str = ""
    cause: BaseException | None = None
    code: str = "strategy_failed"


Command = AskModel | AskPlan | CallTool | Abandon | Withdraw | Load | Block | Refuse | Say | Finish | Fail

WAIT_TOOL = "surefoot:wait"
"""Every agent has it, and no model can call it. Its arguments are a `Wait`."""

PLAN_TOOL = "surefoot:plan"
"""Likewise. Its arguments are a plan, which is checked whole and then becomes `state.plan`."""

UNCOUNTED = (WAIT_TOOL, PLAN_TOOL)
"""By a budget of tool calls."""

STEP_FAILED = "step_failed"
"""The code of a plan or a machine that ends in failure by its own logic."""


class Wait(Struct, frozen=True, omit_defaults=True):
    """Something that a run waits for while it holds no worker. `seconds` or `until` end the wait."""

    kind: Literal["timer", "signal", "question", "escalation", "breakpoint", "need"]
    """A `need` is put to the model that called this skill, and where there is none, to a person."""
    name: str = ""
    detail: str = ""
    schema: dict[str, Any] | None = None
    """Of a person's answer."""
    seconds: float | None = None
    until: float | None = None

    def call(self, step: str = "") -> CallTool:
        """The command that begins it. The call's result is the answer, or the signal's data."""
        return CallTool(WAIT_TOOL, self, step)


class Strategy(Protocol):
    def decide(self, state: RunState) -> Sequence[Command]:
        """Say what to do next, from the state alone: no I/O, no clock, no memory between calls.

        It is asked whenever something has changed and no model call is under way. Return nothing to wait
        for the calls in `state.open`.
        """


@runtime_checkable
class Replayed(Protocol):
    """A strategy that cannot work from the state alone, as a function's code cannot."""

    def open(self) -> Replay:
        """One for a single run, which may keep what it has made of the state so far."""


class Replay(Strategy, Protocol):
    def close(self) -> None: ...

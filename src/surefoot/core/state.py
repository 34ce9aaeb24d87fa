"""A run's state: what the fold makes of its journal, and all that a strategy sees."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import UNSET, Struct, field

from surefoot.core.errors import Failure
from surefoot.core.events import (
    CallEnding,
    Ending,
    FallbackUsed,
    ItemOpened,
    RunEnded,
    RunStarted,
    RunStopping,
    Source,
)
from surefoot.core.messages import Attachment, Message, Usage
from surefoot.core.policy import Budget, Effect

Status = Literal["running", "waiting"] | Ending


class Asked(Struct, frozen=True):
    """A call as it was before a fallback stood in for it."""

    tool: str
    arguments: Any
    error: Failure


class Call(Struct, omit_defaults=True, gc=False):
    step: str
    tool: str
    arguments: Any
    parent: str = ""
    reason: str = ""
    status: Literal["proposed", "open"] | CallEnding = "proposed"
    result: Any = None
    blob: str = ""
    """Set where the result is too large to hold here, and `result` is a preview."""
    error: Failure | None = None
    files: tuple[Attachment, ...] = ()
    source: Source = "tool"
    fallback_used: FallbackUsed | None = None
    asked: Asked | None = None

    # The rest is the pipeline's.
    damage: str = ""
    """Why a call, as the model wrote it, cannot be run."""
    effect: Effect = "write"
    definition: str = ""
    member: str = ""
    ordered: bool = True
    planned_at: float = 0.0
    approval: str = ""
    approved: bool = False
    item: str = ""
    key: str = ""
    first_sent: float = 0.0
    deadline: float = 0.0
    attempts: int = 0
    failures: int = 0
    in_flight: bool = False
    unknown: bool = False
    """Some attempt may have taken effect."""
    was_unknown: bool = False
    retry_at: float | None = None
    given_up: bool = False
    business_keys: dict[str, str] | None = None
    child: str = ""
    child_status: Ending | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("proposed", "open")

    @property
    def awaits_child(self) -> bool:
        return bool(self.child) and self.child_status is None


class RunState(Struct, omit_defaults=True):
    """Strategies read it, and must not change it."""

    run_id: str
    start: RunStarted
    budget: Budget
    definition: str
    seq: int = 0
    messages: list[Message] = field(default_factory=list)
    """This run's own messages, without the session's earlier ones."""
    calls: dict[str, Call] = field(default_factory=dict)
    """Every call, by step."""
    reply_steps: list[str] = field(default_factory=list)
    """The calls of the last reply, until all of them have ended."""
    open_steps: list[str] = field(default_factory=list)
    offered: tuple[str, ...] | None = None
    items: dict[str, ItemOpened] = field(default_factory=dict)
    turns: int = 0
    tool_calls: int = 0
    usage: Usage = Usage()
    elapsed: float = 0.0
    at: float = 0.0
    paused: bool = True
    untrusted: bool = False
    """The run has read text that a third party wrote."""
    doubted: tuple[str, ...] = ()
    """Tools with an unsettled write in another run of this session or tree."""
    joined: bool = False
    noted: tuple[str, ...] = ()
    blobs: list[str] = field(default_factory=list)
    """The results that were too large to show whole."""
    refused_outputs: int = 0
    crashes: int = 0
    """Owners that have died since the run last made progress."""
    stop: RunStopping | None = None
    end: RunEnded | None = None
    closed_at: int = 0
    closing: list[Message] = field(default_factory=list)
    left_doubts: bool = False
    """It ended with a write unsettled."""

    @property
    def input(self) -> Any:
        return self.start.input

    @property
    def root(self) -> str:
        return self.start.parent.root if self.start.parent else self.run_id

    @property
    def blocked(self) -> bool:
        """The whole run waits for a person, and not just one call."""
        return bool(self.items) and any(not item.step for item in self.items.values())

    @property
    def proposed(self) -> list[Call]:
        """The calls in the last reply that the strategy has not decided on."""
        return [call for step in self.reply_steps if (call := self.calls[step]).status == "proposed"]

    @property
    def open(self) -> list[Call]:
        """The calls that were decided on and have not ended, oldest first."""
        return [self.calls[step] for step in self.open_steps]

    @property
    def status(self) -> Status:
        if self.end:
            return self.end.status
        return "waiting" if self.paused else "running"

    @property
    def output(self) -> Any:
        if self.end is None or self.end.status != "completed":
            return None
        return self.messages[-1].text if self.end.output is UNSET else self.end.output

    @property
    def transcript(self) -> list[Message]:
        """What an ended run leaves to its session: every call has a result, and it never changes."""
        return self.messages[: self.closed_at] + self.closing

    @property
    def tools_in_doubt(self) -> tuple[str, ...]:
        calls = [self.calls[item.step] for item in self.items.values() if item.kind == "doubt"]
        own = (named.tool for call in calls for named in (call, call.asked) if named)
        return tuple(sorted({*self.doubted, *own}))

    def used(self, measure: str) -> float:
        """How much has been spent, by the name of a field of `Budget`."""
        match measure:
            case "turns":
                return self.turns
            case "tool_calls":
                return self.tool_calls
            case "tokens":
                return self.usage.input + self.usage.output
            case "cost":
                return self.usage.cost
        return self.elapsed

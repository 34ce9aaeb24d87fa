"""A run's state: what the fold makes of its journal, and all that a strategy sees."""

from __future__ import annotations

import copy
from typing import Any, Literal

from msgspec import UNSET, Struct, field

from surefoot.core.errors import Failure
from surefoot.core.events import (
    CallEnding,
    Ending,
    FallbackUsed,
    ItemOpened,
    MemoryRecalled,
    Need,
    RunEnded,
    RunStarted,
    RunStopping,
    SignalReceived,
    Source,
    Spent,
    UndoStarted,
    WindowMoved,
    Write,
    Written,
)
from surefoot.core.messages import Attachment, Message, Usage
from surefoot.core.plans import Progress
from surefoot.core.policy import Budget, Effect, Terms
from surefoot.core.rules import Known

Status = Literal["running", "waiting"] | Ending


class NotLoaded(Exception):
    """The kernel fetches the blob, and asks again."""

    def __init__(self, blob: str) -> None:
        self.blob = blob


class Asked(Struct, frozen=True):
    """A call as it was before a fallback stood in for it."""

    tool: str
    member: str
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
    blank: bool = False
    """Its result is not known, and `result` only says so."""
    node: str = ""
    visit: int = 0
    """Of its node, from 1."""
    resumes: int = 0
    """How often the run had been resumed when it ended."""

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
    share: Budget | None = None
    spent: Spent | None = None
    reported: tuple[Write, ...] = ()
    """Its child's writes."""
    known: tuple[Known, ...] = ()
    starved: str = ""
    clock: float = 0.0
    """The run's seconds when its child's began."""
    edited: bool = False
    unedited: Any = None
    digest: str = ""
    undoes: Write | None = None
    terms: Terms | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("proposed", "open")

    @property
    def happened(self) -> bool:
        """It reached its tool and took effect, in this run."""
        return self.status in ("done", "invalid") and self.source not in ("key", "fallback", "fork", "need")

    @property
    def awaits_child(self) -> bool:
        return bool(self.child) and self.child_status is None


class Undoing(Struct):
    started: UndoStarted
    writes: list[Write]
    queue: list[Write]
    """Those that are yet to be compensated, oldest first."""
    steps: dict[str, str] = field(default_factory=dict)
    """The step of each write's compensation, by the write's id."""


class RunState(Struct, omit_defaults=True):
    """Strategies read it, and must not change it."""

    run_id: str
    start: RunStarted
    budget: Budget
    definition: str
    began_at: float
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
    """With that of the children that have ended."""
    elapsed: float = 0.0
    below: Spent = Spent()
    """What those children add to `turns`, `tool_calls` and `elapsed`."""
    share: Budget | None = None
    writes: list[Write] = field(default_factory=list)
    written: dict[str, Written] | None = None
    abandoned: dict[str, Written] | None = None
    """As `written`, but by this run itself, so it does not pass to its session."""
    plan: Progress | None = None
    nodes: dict[str, str] = field(default_factory=dict)
    """The step of the last call for each step of a plan, or state of a machine."""
    node: str = ""
    """The last of those to be called."""
    planning: bool = False
    """The last reply was asked for as a plan."""
    told: bool = False
    """Since that reply, the strategy has added a message."""
    news: bool = False
    """Since that reply, the user has added a message, or a rule has refused the answer."""
    done: dict[str, list[str]] = field(default_factory=dict)
    """By tool, the steps that hold a result of it, their children's included."""
    undid: set[str] = field(default_factory=set)
    """The ids of the writes that it has compensated."""
    recalled: list[MemoryRecalled] = field(default_factory=list)
    window: WindowMoved | None = None
    answered_in: WindowMoved | None = None
    """The window of the last reply. A shorter one that got none has proved nothing."""
    scale: float = 0.0
    selected: tuple[str, ...] | None = None
    needs: dict[str, Need] = field(default_factory=dict)
    """The paused skills of this run and its session, by their tools and inputs."""
    request: str = ""
    """The text of the user's messages in this run."""
    resumes: int = 0
    loaded: dict[str, Any] = field(default_factory=dict)
    """Large results that have been fetched for `whole`. It is a cache, and no fact."""
    numbered: int = 0
    """The last of the step ids that were made up, as in `#3`."""
    keyed: bool = False
    """Some call has claimed a business key."""
    undoing: Undoing | None = None
    undo_summary: str = ""
    undone: Failure | None = None
    """The failure after which its writes were compensated. It cannot go on."""
    completions: list[tuple[str, float]] = field(default_factory=list)
    """A workflow's steps in the order in which they ended, with when."""
    mailbox: dict[str, list[SignalReceived]] = field(default_factory=dict)
    awaited: tuple[str, ...] = ()
    """The signals that it waited for when it was last released."""
    signal_ids: set[str] = field(default_factory=set)
    held: list[Message] = field(default_factory=list)
    """Messages that wait for the last reply's results."""
    steered: dict[str, int] = field(default_factory=dict)
    """The runs whose messages it has taken up, each with the turns that had passed by then."""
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

    @property
    def next_step(self) -> str:
        return f"#{self.numbered + 1}"

    @property
    def spent(self) -> Spent:
        below = self.below
        return Spent(
            self.turns + below.turns,
            self.tool_calls + below.tool_calls,
            self.usage,
            self.elapsed + below.seconds,
        )

    def whole(self, call: Call | Known) -> Any:
        """A call's result, however large. Let its `NotLoaded` pass."""
        if call.blob and call.blob not in self.loaded:
            raise NotLoaded(call.blob)
        return self.loaded[call.blob] if call.blob else call.result

    def used(self, measure: str) -> float:
        """How much has been spent, by the name of a field of `Budget`."""
        return self.elapsed if measure == "agent_seconds" else self.spent.of(measure)

    def copy(self) -> RunState:
        """One that can be folded on alone. Ended calls and messages never change, so they are shared."""
        twin = copy.copy(self)
        for name in self.__struct_fields__:
            if isinstance(value := getattr(self, name), list | dict | set):
                setattr(twin, name, value.copy())
        twin.calls |= {step: copy.copy(self.calls[step]) for step in (*self.open_steps, *self.reply_steps)}
        twin.mailbox, twin.undoing = copy.deepcopy((self.mailbox, self.undoing))
        twin.done = {tool: steps.copy() for tool, steps in self.done.items()}
        twin.plan = self.plan and self.plan.copy()
        return twin

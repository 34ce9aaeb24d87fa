"""The facts that a journal holds. A class's name gives its kind: `CallEnded` is `call_ended`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.json import Decoder

from surefoot.core.errors import Failure
from surefoot.core.messages import Attachment, Message, Usage
from surefoot.core.plans import Step
from surefoot.core.policy import Budget, Caller, Decider, Effect, Terms
from surefoot.core.rules import Bound, Known

Ending = Literal["completed", "failed", "cancelled", "timed_out"]
ItemKind = Literal["approval", "doubt", "question", "escalation", "breakpoint", "blocked"]
Verdict = Literal["approved", "rejected", "happened", "not_happened", "answered", "withdrawn", "expired"]
Outcome = Literal["not_sent", "rejected", "unknown"]
"""How an attempt ended, short of being done."""
CallEnding = Literal["done", "invalid", "refused", "rejected", "failed"]
"""`invalid`: it happened, but its result cannot be used. `refused`: it never reached the tool."""
Source = Literal["tool", "reconcile", "person", "late", "fallback", "key", "fork", "need"]
"""`key`: an earlier call with the same business key gave it. `need`: it is a skill's question."""
StandIn = Literal["tool", "last_good", "value"]

RESUMABLE = ("failed", "timed_out")


class Fact(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Lineage(Struct, frozen=True):
    """Where a child run comes from."""

    run: str
    step: str
    root: str
    depth: int


class Cleaned(Struct, frozen=True):
    """A change that a tool's clean-up made to an argument."""

    field: str
    before: str
    after: str


class Write(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call that took effect, in a run or among its children."""

    run: str
    step: str
    agent: str
    tool: str
    keys: dict[str, str] | None = None
    undo: dict[str, Any] | None = None
    """The arguments for its compensation, if it has one."""
    undoes: str = ""
    """The id of the write that this one compensates."""
    instead_of: str = ""
    """The tool that it was a fallback for."""
    member: str = ""
    borrowed: bool = False
    """A fork has it in its history, but it is its origin's to undo."""

    @property
    def id(self) -> str:
        return f"{self.step} of run {self.run}"


class Written(Struct, frozen=True, omit_defaults=True):
    """What a tool wrote, or may have, in a branch that was abandoned."""

    where: str
    keys: tuple[str, ...] | None = None
    """The business keys of all those writes, if each had one."""


class Origin(Struct, frozen=True, omit_defaults=True):
    """The point from which a run branches. Its state begins as that run's was after event `seq`."""

    run: str
    seq: int
    context: tuple[str, int] | None = None
    """The session, and the place in it, whose earlier history it has."""
    replaces: bool = False
    """It is a rewind, and takes over the earlier writes as its own."""
    new_input: bool = False
    results: dict[str, Any] = {}
    """By step, results that take the place of the real ones."""


class Spent(Struct, frozen=True, omit_defaults=True):
    """By a run and all its children."""

    turns: int = 0
    tool_calls: int = 0
    usage: Usage = Usage()
    seconds: float = 0.0

    def of(self, measure: str) -> float:
        if measure == "tokens":
            return self.usage.input + self.usage.output
        amount: float = getattr(self.usage if measure == "cost" else self, measure)
        return amount


class Need(Struct, frozen=True, omit_defaults=True):
    """Where a skill stopped for want of information. It goes on as a new child, branching from there."""

    run: str
    """Empty once it has been answered, until it ends. It then only guards its writes."""
    seq: int
    step: str
    question: str
    schema: dict[str, Any] | None = None
    writes: tuple[Write, ...] = ()
    tool: str = ""
    input: Any = None


class Distilled(Struct, frozen=True):
    """The run that a job makes memories of."""

    run: str
    at: float
    mask: bool | Sequence[str]


class RunStarted(Fact, frozen=True):
    agent: str
    input: Any
    definition: str
    """The hash of the instructions, models and contracts, which is also the address of their text."""
    caller: Caller
    budget: Budget
    attachments: tuple[Attachment, ...] = ()
    session: str | None = None
    parent: Lineage | None = None
    untrusted: bool = False
    doubted: tuple[str, ...] = ()
    share: Budget | None = None
    """The part of its parent's budget that is reserved for it."""
    origin: Origin | None = None
    written: dict[str, Written] | None = None
    """By tool; `*` stands for every tool. A call to one of them needs approval."""
    model: str = ""
    """Takes the place of the agent's models."""
    undo: tuple[Write, ...] | None = None
    """Set where the run's only work is to compensate these."""
    mode: Literal["", "plan", "execute"] = ""
    """Whatever its agent's strategy, it only writes a plan, or carries out the one that is its input."""
    lent: dict[str, str] | None = None
    """That plan's tools from other agents, each with its agent."""
    variant: str = ""
    bound: Bound | None = None
    supplied: bool = False
    """A model called it, and can supply what it needs."""
    needs: dict[str, Need] = {}
    """Its parent's paused skills, which it may go on with."""
    ruled_by: tuple[str, ...] = ()
    """Other agents that have tools of its plan, and whose rules on calls bind it."""
    distils: Distilled | None = None


class SessionJoined(Fact, frozen=True):
    """The run's turn in its session has come, and this is what it inherits."""

    untrusted: bool = False
    doubted: tuple[str, ...] = ()
    notes: dict[str, str] = {}
    """How doubts that outlived earlier runs were settled. The keys keep a note from being repeated."""
    written: dict[str, Written] | None = None
    needs: dict[str, Need] = {}


class DefinitionChanged(Fact, frozen=True):
    definition: str


class WorkBegan(Fact, frozen=True):
    """A run that has a deadline was taken up after a pause, so its clock runs again."""


class RunRecovered(Fact, frozen=True):
    """The run's owner died, and another took over."""


class ModelReplied(Fact, frozen=True):
    step: str
    model: str
    message: Message
    ms: int = 0
    usage: Usage | None = None
    truncated: bool = False
    offered: tuple[str, ...] | None = None
    """The tools that the strategy limited this turn to, if it did."""
    planning: bool = False
    scale: float = 0.0
    """Under a token budget: the prompt's tokens as the server counted them, over our estimate."""


class ModelFailed(Fact, frozen=True):
    step: str
    model: str
    error: Failure
    usage: Usage | None = None


class MemoryRecalled(Fact, frozen=True):
    """For the request's first `heard` characters. Only this run shows it, before its message `at`."""

    heard: int
    at: int
    permanent: tuple[str, ...] = ()
    memories: tuple[str, ...] = ()
    history: tuple[str, ...] = ()
    cards: tuple[str, ...] = ()


class WindowMoved(Fact, frozen=True):
    """Of the session's messages before `upto`, a prompt now has only these spans, and stubs of others."""

    upto: int
    kept: tuple[tuple[int, int], ...]
    stubs: tuple[tuple[int, str], ...] = ()
    stale: tuple[int, ...] = ()
    """Results of calls that were made again."""
    clip: int = 0
    """The most characters that are shown of a kept result."""
    summary: str = ""
    room: int = 0
    limit: int = 0
    """A budget that was learnt from a server which found a prompt too long."""
    usage: Usage | None = None
    terms: str = ""
    """The model and the budget that it was made for. It holds for no other."""


class ToolsSelected(Fact, frozen=True):
    tools: tuple[str, ...]


class MessageAdded(Fact, frozen=True):
    message: Message


class MessageSteered(Fact, frozen=True):
    """A later message of the session, which this run takes up. `run` is the one that brought it."""

    run: str
    message: Message


class SignalReceived(Fact, frozen=True):
    name: str
    sent_at: float
    data: Any = None
    id: str = ""


class SignalTaken(Fact, frozen=True):
    step: str
    name: str


class OutputRefused(Fact, frozen=True):
    problem: str


class CallPlanned(Fact, frozen=True):
    """The decision to make a call, with its final arguments. For a read it is also the intent."""

    step: str
    tool: str
    effect: Effect
    arguments: Any = UNSET
    """Left out where they are just what the model wrote."""
    parent: str = ""
    reason: str = ""
    repairs: tuple[str, ...] = ()
    """The fields that came as JSON text and were decoded."""
    approval: str = ""
    """Why a person must approve it."""
    ordered: bool = True
    cleaned: tuple[Cleaned, ...] = ()
    member: str = ""
    """For a tool of a group, its full name. Its plain one may pass to another group's."""
    digest: str = ""
    """Of the call as a workflow asked for it."""
    undoes: Write | None = None
    node: str = ""
    terms: Terms | None = None


class PlanCheapened(Fact, frozen=True):
    """A plan would cost too much, so these of its steps, by id, take their tools' substitutes."""

    step: str
    swaps: dict[str, str]


class PlanAdopted(Fact, frozen=True):
    step: str
    digest: str
    steps: tuple[Step, ...]
    kept: tuple[str, ...] = ()
    """The steps that an earlier plan has done already."""


class WritesAbandoned(Fact, frozen=True):
    """The run takes another course, so another call to one of these tools needs approval."""

    written: dict[str, Written]


class RuleApplied(Fact, frozen=True):
    """To a call, or with no step to the answer."""

    rule: str
    outcome: Literal["met", "missing", "forbidden"]
    step: str = ""


class SkillPaused(Fact, frozen=True):
    """With no need, the skill that was paused under this key goes on or is given up."""

    step: str
    key: str
    need: Need | None = None


class CallEdited(Fact, frozen=True):
    """A person changed the arguments. The approval stands unless the new ones need another's."""

    step: str
    arguments: Any
    approved: bool = True


class KeysClaimed(Fact, frozen=True):
    """The call asks for these business keys, by tool. It gets those that no other call holds."""

    step: str
    keys: dict[str, str]


class CallStarted(Fact, frozen=True):
    """The intent: durable before a call that is not a read is sent."""

    step: str
    key: str
    deadline: float


class AttemptFailed(Fact, frozen=True):
    step: str
    outcome: Outcome
    error: Failure
    retry_at: float | None = None
    counted: bool = True
    """Whether it uses up a retry. An attempt that was throttled, or that we cut short, does not."""
    last: bool = False
    """The tool is given up, and its fallbacks come next."""


class FallbackUsed(Fact, frozen=True):
    """Something stands in for the call. Where that is a tool, the same step is planned again for it."""

    step: str
    stand_in: StandIn
    cause: Failure
    age: float = 0.0
    """Of the last good result, in seconds."""
    untrusted: bool = False


class DoubtCleared(Fact, frozen=True):
    """The write did not happen, so it may be sent again."""

    step: str
    source: Source


class CallEnded(Fact, frozen=True):
    step: str
    status: CallEnding
    result: Any = None
    """The result, or a preview where `blob` holds it."""
    blob: str = ""
    error: Failure | None = None
    source: Source = "tool"
    untrusted: bool = False
    files: tuple[Attachment, ...] = ()
    cost: float = 0.0
    mismatch: str = ""
    """How the result strays from an output contract that is not enforced."""
    undo: dict[str, Any] | None = None
    """The arguments for its compensation."""
    blank: bool = False
    """It happened, but its result is not known: `result` only says so."""


class UndoStarted(Fact, frozen=True):
    """Writes are compensated, latest first: for the call `step`, or before the run fails with `error`."""

    step: str = ""
    error: Failure | None = None
    writes: tuple[Write, ...] | None = None
    """Left out where they are the run's own."""


class UndoEnded(Fact, frozen=True):
    summary: str = ""
    """For the session, where the run fails."""


class LateResult(Fact, frozen=True):
    """An abandoned attempt turned out to have happened, after its call was settled another way."""

    step: str
    preview: str


class ItemOpened(Fact, frozen=True):
    item: str
    kind: ItemKind
    detail: str
    step: str = ""
    name: str = ""
    schema: dict[str, Any] | None = None
    decider: Decider = "anyone"
    expires_at: float | None = None


class ItemClosed(Fact, frozen=True):
    item: str
    verdict: Verdict
    by: str | None = None


class ChildStarted(Fact, frozen=True):
    step: str
    run: str
    share: Budget | None = None


class ChildEnded(Fact, frozen=True):
    step: str
    status: Ending
    untrusted: bool = False
    doubted: tuple[str, ...] = ()
    spent: Spent = Spent()
    writes: tuple[Write, ...] = ()
    starved: str = ""
    """The measure in which its share ran out."""
    known: tuple[Known, ...] = ()
    """Those of its results that its parent's rules read."""
    needs: dict[str, Need | None] = {}
    """The changes that it made to the paused skills."""


class RunStopping(Fact, frozen=True):
    status: Ending
    error: Failure


class RunWaiting(Fact, frozen=True):
    """The run holds no worker. It names what it waits for; with nothing named, that is a worker."""

    items: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    until: float | None = None


class RunResumed(Fact, frozen=True):
    budget: Budget
    share: Budget | None = None


class RunEnded(Fact, frozen=True):
    status: Ending
    output: Any = UNSET
    """Left out where it is the text of the last message, or where there is none."""
    error: Failure | None = None
    partial: str = ""
    """What had been streamed of a reply that was cut short."""
    taken_up_by: str = ""
    """The run that its message steered, and whose outcome this is."""
    reason: str = ""
    job: str = ""
    """The run that distils memories from this one."""


class Erased(Fact, frozen=True):
    """Stands in for a payload that was erased."""


KINDS: dict[type[Fact], str] = {
    cls: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower() for cls in Fact.__subclasses__()
}
DECODERS = {kind: Decoder(cls).decode for cls, kind in KINDS.items()}


def decode_fact(kind: str, payload: bytes | None) -> Fact:
    return Erased() if payload is None else DECODERS[kind](payload)


class Event(Struct, frozen=True):
    """A fact at its place in a run's journal."""

    run_id: str
    seq: int
    kind: str
    at: float
    """Seconds since the Unix epoch."""
    data: Any
    """The fact: an instance of the class that `kind` names."""

    @property
    def step(self) -> str:
        return getattr(self.data, "step", "")

"""What reaches a run from outside. A signal waits in the store until the run's owner journals it."""

from __future__ import annotations

from typing import Any

from msgspec import UNSET, Struct

from surefoot.core.errors import Failure
from surefoot.core.events import ChildEnded, Ending, MessageSteered, Need, SignalReceived, Source, Verdict
from surefoot.core.policy import Budget


class _Signal(Struct, frozen=True, omit_defaults=True, tag=True):
    pass


class Decision(_Signal, frozen=True):
    item: str
    verdict: Verdict
    by: str | None = None
    value: Any = UNSET
    """The answer, the result of a write that happened, edited arguments, or the reason for a rejection."""
    source: Source = "person"


class Stop(_Signal, frozen=True):
    status: Ending
    error: Failure


class Resume(_Signal, frozen=True):
    budget: Budget | None = None
    share: Budget | None = None


class Steer(_Signal, frozen=True):
    agent: str
    steered: MessageSteered


class Outside(_Signal, frozen=True):
    received: SignalReceived


class Late(_Signal, frozen=True):
    """An abandoned attempt came back."""

    step: str
    happened: bool
    result: Any = None
    error: Failure | None = None


class ChildReport(_Signal, frozen=True):
    ended: ChildEnded
    output: Any = None
    error: Failure | None = None
    need: Need | None = None


Signal = Decision | Stop | Resume | Steer | Outside | Late | ChildReport

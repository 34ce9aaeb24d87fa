"""Strategies decide what a run does next. They are pure, and import `core` only."""

from surefoot.core.commands import (
    AskModel,
    CallTool,
    Command,
    Fail,
    Finish,
    Refuse,
    Say,
    Strategy,
    Wait,
    Withdraw,
)
from surefoot.core.state import Call, RunState
from surefoot.strategies.react import ReAct

__all__ = [
    "AskModel",
    "Call",
    "CallTool",
    "Command",
    "Fail",
    "Finish",
    "ReAct",
    "Refuse",
    "RunState",
    "Say",
    "Strategy",
    "Wait",
    "Withdraw",
]

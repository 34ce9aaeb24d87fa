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
from surefoot.core.policy import Terms
from surefoot.core.state import Call, RunState
from surefoot.strategies.planner import PlanAndExecute, Variant
from surefoot.strategies.react import ReAct

__all__ = [
    "AskModel",
    "Call",
    "CallTool",
    "Command",
    "Fail",
    "Finish",
    "PlanAndExecute",
    "ReAct",
    "Refuse",
    "RunState",
    "Say",
    "Strategy",
    "Terms",
    "Variant",
    "Wait",
    "Withdraw",
]

"""Agents that survive any crash, never send a write twice blindly, and can explain every step."""

from surefoot.agent import Agent
from surefoot.core.commands import Strategy
from surefoot.core.errors import (
    AlreadyDecided,
    BadResult,
    ConfigError,
    Conflict,
    Failure,
    Fatal,
    InvalidValue,
    NotFound,
    NotSent,
    Rejected,
    StepFailed,
    StoreError,
    SurefootError,
    Unauthorized,
    Unknown,
)
from surefoot.core.events import Event
from surefoot.core.policy import Budget, Retry
from surefoot.files import File
from surefoot.kernel.hooks import Hooks
from surefoot.kernel.limits import Limits
from surefoot.kernel.watches import Token
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.schedules import Schedule
from surefoot.store.base import Item
from surefoot.strategies import ReAct
from surefoot.tools import Approval, Compensation, Tool, ToolContext, ask_person, tool
from surefoot.workflows import Workflow, workflow

__all__ = [
    "Agent",
    "AlreadyDecided",
    "Approval",
    "BadResult",
    "Budget",
    "Compensation",
    "ConfigError",
    "Conflict",
    "Event",
    "Failure",
    "Fatal",
    "File",
    "Hooks",
    "InvalidValue",
    "Item",
    "Limits",
    "NotFound",
    "NotSent",
    "ReAct",
    "Rejected",
    "Retry",
    "RunNotCompleted",
    "RunResult",
    "Runtime",
    "Schedule",
    "StepFailed",
    "StoreError",
    "Strategy",
    "SurefootError",
    "Token",
    "Tool",
    "ToolContext",
    "Unauthorized",
    "Unknown",
    "Workflow",
    "ask_person",
    "tool",
    "workflow",
]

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
from surefoot.store.base import Item
from surefoot.strategies import ReAct
from surefoot.tools import Tool, ToolContext, ask_person, tool

__all__ = [
    "Agent",
    "AlreadyDecided",
    "BadResult",
    "Budget",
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
    "StoreError",
    "Strategy",
    "SurefootError",
    "Token",
    "Tool",
    "ToolContext",
    "Unauthorized",
    "Unknown",
    "ask_person",
    "tool",
]

"""Agents that survive any crash, never send a write twice blindly, and can explain every step."""

from typing import TYPE_CHECKING, Any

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
from surefoot.core.plans import InvalidPlan
from surefoot.core.policy import Budget, Retry
from surefoot.core.rules import Rule
from surefoot.files import File
from surefoot.kernel.hooks import Hooks
from surefoot.kernel.limits import Limits
from surefoot.kernel.watches import Token
from surefoot.memory import Context, Memory, Selection
from surefoot.result import RunNotCompleted, RunResult
from surefoot.runtime import Runtime
from surefoot.schedules import Schedule
from surefoot.skills import fixed_plan
from surefoot.store.base import Item
from surefoot.strategies import PlanAndExecute, ReAct, Variant
from surefoot.tools import Approval, Compensation, Tool, ToolContext, ask_person, tool
from surefoot.workflows import Workflow, workflow

if TYPE_CHECKING:
    from surefoot.config.logic import machine

__all__ = [
    "Agent",
    "AlreadyDecided",
    "Approval",
    "BadResult",
    "Budget",
    "Compensation",
    "ConfigError",
    "Conflict",
    "Context",
    "Event",
    "Failure",
    "Fatal",
    "File",
    "Hooks",
    "InvalidPlan",
    "InvalidValue",
    "Item",
    "Limits",
    "Memory",
    "NotFound",
    "NotSent",
    "PlanAndExecute",
    "ReAct",
    "Rejected",
    "Retry",
    "Rule",
    "RunNotCompleted",
    "RunResult",
    "Runtime",
    "Schedule",
    "Selection",
    "StepFailed",
    "StoreError",
    "Strategy",
    "SurefootError",
    "Token",
    "Tool",
    "ToolContext",
    "Unauthorized",
    "Unknown",
    "Variant",
    "Workflow",
    "ask_person",
    "fixed_plan",
    "machine",
    "tool",
    "workflow",
]


def __getattr__(name: str) -> Any:
    if name != "machine":
        raise AttributeError(f"module 'surefoot' has no attribute {name!r}")
    from surefoot.config.logic import machine  # it brings in the YAML reader

    return machine

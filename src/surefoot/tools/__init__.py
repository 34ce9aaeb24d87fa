"""Tools, their contracts and policies, and the sources that they come from."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.tools.approval import Approval
from surefoot.tools.builtin import undo
from surefoot.tools.cleanup import Cleanup
from surefoot.tools.compensation import Compensation
from surefoot.tools.context import ToolContext
from surefoot.tools.contract import Contract
from surefoot.tools.credentials import Env, SecretFile
from surefoot.tools.function import tool
from surefoot.tools.lookup import Lookup
from surefoot.tools.policy import Breaker, Fallback, Health, Throttle
from surefoot.tools.result import ToolResult
from surefoot.tools.tool import Tool
from surefoot.tools.toolset import Toolset
from surefoot.tools.waits import ask_person, escalate, question, sleep, wait_for

if TYPE_CHECKING:
    from surefoot.tools.command import from_command
    from surefoot.tools.http.auth import ApiKey, Basic, Bearer
    from surefoot.tools.http.oauth import OAuth2
    from surefoot.tools.http.template import from_http
    from surefoot.tools.isolation import isolated
    from surefoot.tools.mcp import from_mcp
    from surefoot.tools.openapi import from_openapi
    from surefoot.tools.selection import ToolSelector
    from surefoot.tools.sql import from_sql

_LAZY = {
    "ApiKey": "http.auth",
    "Basic": "http.auth",
    "Bearer": "http.auth",
    "OAuth2": "http.oauth",
    "ToolSelector": "selection",
    "from_command": "command",
    "from_http": "http.template",
    "from_mcp": "mcp",
    "from_openapi": "openapi",
    "from_sql": "sql",
    "isolated": "isolation",
}

__all__ = [
    "ApiKey",
    "Approval",
    "Basic",
    "Bearer",
    "Breaker",
    "Cleanup",
    "Compensation",
    "Contract",
    "Env",
    "Fallback",
    "Health",
    "Lookup",
    "OAuth2",
    "SecretFile",
    "Throttle",
    "Tool",
    "ToolContext",
    "ToolResult",
    "ToolSelector",
    "Toolset",
    "ask_person",
    "escalate",
    "from_command",
    "from_http",
    "from_mcp",
    "from_openapi",
    "from_sql",
    "isolated",
    "question",
    "sleep",
    "tool",
    "undo",
    "wait_for",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)

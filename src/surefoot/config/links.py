"""Settings that name another tool. They hold a stand-in until every tool has been built."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from surefoot.core.errors import ConfigError, NotSent
from surefoot.core.policy import Effect
from surefoot.tools import Compensation, Health, Tool, ToolContext
from surefoot.tools.lookup import Lookup, read_directly

Find = Callable[[str], Tool | None]
"""It gives None for a name that may belong to a server which is down."""


class Named(Tool):
    def __init__(self, name: str, effect: Effect = "read") -> None:
        super().__init__(name, run=_unlinked, effect=effect)


def _unlinked(**arguments: Any) -> None:
    raise NotSent("The tool that this stands for is not available.")


@dataclasses.dataclass
class ToolProbe:
    tool: Tool
    arguments: dict[str, Any]

    async def __call__(self) -> None:
        await read_directly(self.tool, self.arguments, ToolContext())


def with_lookups(tool: Tool, find: Find, healths: dict[Health, Health | None]) -> Tool:
    """`healths` keeps a group's one probe as one."""
    changes: dict[str, Any] = {}
    if isinstance(hook := tool.hook, Lookup) and isinstance(hook.tool, Named):
        found = find(hook.tool.name)
        changes["reconcile"] = found and Lookup(found, hook.arguments, hook.result)
    if (health := tool.health) and isinstance(probe := health.probe, ToolProbe):
        if health not in healths:
            healths[health] = _probing(health, find(probe.tool.name), probe.arguments)
        changes["health"] = healths[health]
    return tool.replace(**changes) if changes else tool


def _probing(health: Health, tool: Tool | None, arguments: dict[str, Any]) -> Health | None:
    if tool is None:
        return None
    if tool.effect != "read":
        raise ConfigError(f"The health probe {tool.name!r} is not a read.", hint="Name a read.")
    tool.input.check(arguments)
    return dataclasses.replace(health, probe=ToolProbe(tool, arguments))


def with_compensation(tool: Tool, find: Find) -> Tool:
    if not (tool.compensation and isinstance(tool.compensation.tool, Named)):
        return tool
    found = find(tool.compensation.tool.name)
    return tool.replace(
        compensation=found and Compensation(with_stand_in(found, find), tool.compensation.arguments)
    )


def with_stand_in(tool: Tool, find: Find) -> Tool:
    if not (tool.fallback and isinstance(tool.fallback.tool, Named)):
        return tool
    found = find(tool.fallback.tool.name)
    if found and found.name == tool.name and not tool.group:
        raise ConfigError(f"Tool {tool.name!r} falls back to itself.", hint="Use retry_policy for that.")
    if found and found.name != tool.name:
        return tool.replace(fallback=dataclasses.replace(tool.fallback, tool=found))
    try:
        return tool.replace(fallback=dataclasses.replace(tool.fallback, tool=None))
    except ConfigError:  # it had nothing else
        return tool.replace(fallback=None)

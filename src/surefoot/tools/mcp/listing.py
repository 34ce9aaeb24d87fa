"""The tools that a server says it has."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.shared.inbound import find_invalid_x_mcp_header
from mcp_types.methods import validate_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError


@dataclass
class Listing:
    tools: dict[str, types.Tool] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """Why each of these cannot be used."""
    writes: set[str] = field(default_factory=set)

    def screened(self, page: dict[str, Any], version: str) -> dict[str, Any]:
        """A page without the tools that break the protocol's rules."""
        if not isinstance(page.get("tools"), list):
            return page
        kept = []
        for entry in page["tools"]:
            if isinstance(entry, dict) and isinstance(schema := entry.get("inputSchema", {}), dict):
                entry = {**entry, "inputSchema": {"type": "object", **schema}}
            try:
                validate_server_result("tools/list", version, {**page, "tools": [entry]})
            except ValidationError as error:
                first = error.errors()[0]
                if first["loc"][0] != "tools":
                    raise
                name = entry.get("name") if isinstance(entry, dict) else entry
                self.broken[str(name)] = f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg']}."
                continue
            if version in MODERN_PROTOCOL_VERSIONS and (
                why := find_invalid_x_mcp_header(entry["inputSchema"])
            ):
                self.broken[entry["name"]] = f"{why}."
            else:
                kept.append(entry)
        return {**page, "tools": kept}

    def add(self, tools: Iterable[types.Tool]) -> None:
        for tool in tools:
            self.tools.setdefault(tool.name, tool)
            if not (tool.annotations and tool.annotations.read_only_hint):
                self.writes.add(tool.name)

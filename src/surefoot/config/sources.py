"""One entry under `tools`, as a tool or a group of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from surefoot import tools
from surefoot.config import modules
from surefoot.config.settings import Translation
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError
from surefoot.tools import Tool, Toolset
from surefoot.tools.credentials import SENSITIVE

Built = Tool | Toolset

_GROUP = ("include", "exclude", "prefix", "overrides")
_WEB = ("headers", "auth", "response", "idempotency_header", "max_bytes")
_PROCESS = ("cwd", "env", "memory_mb", "max_bytes")
_OWN_SETTINGS = {
    "command": (*_PROCESS, "rejected_exit_codes"),
    "python": (*_PROCESS, "isolated", "credentials"),
    "http": (*_WEB, "method", "query", "body"),
    "sql": ("database", "parameters", "max_rows"),
    "openapi": (*_GROUP, *_WEB, "base_url", "security"),
    "mcp": (
        *_GROUP,
        "cwd",
        "env",
        "headers",
        "auth",
        "optional",
        "connect_timeout_ms",
        "errors",
        "list_as",
        "max_bytes",
    ),
}
_TARGETS = {"http": ("url",), "sql": ("query",), "mcp": ("command", "url")}
"""Where a source is written as a mapping, the keys that say what it is. Its others are settings."""


def build(name: str, entry: dict[str, Any], translation: Translation) -> Built:
    kinds = [kind for kind in _OWN_SETTINGS if kind in entry]
    if len(kinds) != 1:
        found = " and ".join(kinds) or "no source"
        raise ConfigError(f"Tool {name!r} has {found}.", hint=f"Give one of: {', '.join(_OWN_SETTINGS)}.")
    (kind,) = kinds
    written = dict(entry)
    target, inner = written.pop(kind), {}
    if isinstance(target, dict):
        inner = {key: value for key, value in target.items() if key not in _TARGETS[kind]}
        target = {key: value for key, value in target.items() if key in _TARGETS[kind]}
    for key in written:
        owners = [owner for owner, keys in _OWN_SETTINGS.items() if key in keys]
        if key in inner or (owners and kind not in owners):
            hint = "Keep one." if key in inner else f"It is for {' and '.join(owners)} tools."
            problem = "twice" if key in inner else f"and a {kind} tool has no such setting"
            with translation.section.at(*translation.place, key):
                raise ConfigError(f"Tool {name!r} has {key}, {problem}.", hint=hint)
    keywords = translation.keywords(written) | translation.keywords(inner, kind)
    if variables := translation.section.variables(*translation.place):
        # Any of them may be a secret. But an account's id or a region also turns up in honest results.
        keywords["hide"] = [value for name, value in variables.items() if SENSITIVE.search(name)]
        keywords["hide_in_errors"] = list(variables.values())
    if kind in ("openapi", "mcp"):
        keywords.pop("description", None)  # the group's, which is for the reader of the file
    return _BUILDERS[kind](name, target, keywords, translation.section)


def _command(name: str, command: Any, keywords: dict[str, Any], section: Section) -> Tool:
    return tools.from_command(name, command, **{"cwd": section.folder, **keywords})


def _python(name: str, reference: str, keywords: dict[str, Any], section: Section) -> Tool:
    isolate = keywords.pop("isolated", False)
    process = {key: keywords.pop(key) for key in _PROCESS if key in keywords}
    if process and not isolate:
        raise ConfigError(f"Tool {name!r} has {min(process)}, but no process.", hint="Add isolated: true.")
    found = modules.resolve(reference, section.folder)
    if isinstance(found, Tool):
        tool = found.replace(name=name, **keywords)
    elif "input_schema" in keywords:
        tool = Tool(name, run=found, **{"description": getattr(found, "__doc__", None) or "", **keywords})
    else:
        tool = tools.tool(found, name=name, **keywords)
    return tools.isolated(tool, **{"cwd": section.folder, **process}) if isolate else tool


def _http(name: str, target: Any, keywords: dict[str, Any], section: Section) -> Tool:
    url = target["url"] if isinstance(target, dict) else target
    if found := re.fullmatch(r"([A-Za-z]+) +(.*)", url):
        keywords, url = {**keywords, "method": found[1]}, found[2]
    return tools.from_http(name, url, **keywords)


def _sql(name: str, target: Any, keywords: dict[str, Any], section: Section) -> Tool:
    if "database" not in keywords:
        raise ConfigError(
            f"Tool {name!r} has no database.", hint="Give a SQLite file or a postgresql:// URL."
        )
    return tools.from_sql(name, target["query"] if isinstance(target, dict) else target, **keywords)


def _openapi(name: str, document: str, keywords: dict[str, Any], section: Section) -> Toolset:
    source = document if is_url(document) else section.path(document)
    return Toolset(tools.from_openapi(source, **keywords), name=name)


def _mcp(name: str, target: Mapping[str, Any], keywords: dict[str, Any], section: Section) -> Toolset:
    folder: dict[str, Any] = {"cwd": section.folder} if "command" in target else {}
    return tools.from_mcp(name=name, **target, **(folder | keywords))


def is_registry(value: Any) -> bool:
    """Whether a file is a mapping of tools, and not a whole app."""
    if not isinstance(value, dict) or value.keys() & {"agents", "tools", "contracts", "machines", "plans"}:
        return False
    return any(isinstance(entry, dict) and entry.keys() & _OWN_SETTINGS.keys() for entry in value.values())


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


_BUILDERS: dict[str, Callable[[str, Any, dict[str, Any], Section], Built]] = {
    "command": _command,
    "python": _python,
    "http": _http,
    "sql": _sql,
    "openapi": _openapi,
    "mcp": _mcp,
}

"""A server's tools as a group, which follows the server's changes."""

from __future__ import annotations

import asyncio
import logging
import time
import weakref
from collections.abc import Mapping
from typing import Any

from mcp import types

from surefoot.core.errors import ConfigError, NotSent, Rejected, SurefootError, suggestion
from surefoot.tools.context import ToolContext
from surefoot.tools.contract import Contract
from surefoot.tools.credentials import with_secrets
from surefoot.tools.handler import Source
from surefoot.tools.mcp import loop, outcomes
from surefoot.tools.mcp.connection import Connection
from surefoot.tools.mcp.endpoint import Endpoint
from surefoot.tools.mcp.listing import Listing
from surefoot.tools.mcp.server import Server
from surefoot.tools.settings import Settings, ToolOptions
from surefoot.tools.tool import Tool
from surefoot.tools.toolset import Selection, Toolset, labels_of

log = logging.getLogger("surefoot")

IDEMPOTENCY_KEY = "surefoot/idempotencyKey"

_SETTINGS = ("errors", "name", "description", "input_schema", *ToolOptions.__annotations__)


class Catalog(Toolset):
    def __init__(
        self, endpoint: Endpoint, selection: Selection, name: str, list_as: str | None, timeout: float
    ) -> None:
        super().__init__(name=name)
        for chosen in (selection.options, *selection.overrides.values()):
            _check(chosen)
        self._selection = selection
        self._made: dict[str, tuple[tuple[types.Tool, bool], Tool]] = {}
        self._accepted = False
        """The operator's settings have been found to fit the server's tools."""
        self._mistake: ConfigError | None = None
        self._complaints: list[str] = []
        self._started = False
        self.writes: set[str] = set()
        """Each tool that the server has ever listed, to anyone, as other than read-only."""
        self._offered = Listing()
        ours = weakref.ref(self)  # a group that is dropped with all its tools lets its server go

        def listed(connection: Connection, offered: bool) -> None:
            if (catalog := ours()) is not None:
                catalog._take(connection, offered)

        self.server = Server(endpoint, list_as, timeout, listed)
        weakref.finalize(self, self.server.close).atexit = False

    def start(self, optional: bool) -> list[str]:
        """List the tools. Returns why any were left out."""
        loop.silence_libraries()
        return loop.submit(self._start(optional)).result()

    def close(self) -> None:
        self.server.close()

    async def _start(self, optional: bool) -> list[str]:
        if failure := await self._connect():
            if not optional:
                hint = failure.hint or "Check its command or url."
                if self.server.endpoint.credentials and failure.code != "connection_failed":
                    hint = f"{failure.hint} If each user has their own, name one in list_as.".strip()
                raise ConfigError(failure.message, hint=hint)
            log.warning(
                "MCP server %r is down, so its tools are not offered. %s", self._label, failure.message
            )
            loop.spawn(_keep_trying(weakref.ref(self)))
        if self._mistake:
            raise self._mistake
        self._started = True
        return self._complaints.copy()

    async def _connect(self) -> SurefootError | None:
        try:
            await self.server.list_tools()
        except SurefootError as error:
            self.trouble = error.message
            return error.with_traceback(None)
        return None

    @property
    def _label(self) -> str:
        return self.name or self.server.endpoint.label

    def _take(self, connection: Connection, offered: bool) -> None:
        self.writes |= connection.listing.writes
        if offered:
            self._offered = connection.listing
            self.name = self.name or connection.name or self._label
        elif not self._accepted:
            return
        try:
            tools = self._tools(self._offered)
        except ConfigError as mistake:
            self._mistake, self.trouble = mistake, str(mistake)
            if self._started:
                self._complain(f"MCP server {self.name!r} cannot be used. {mistake}")
            return
        self._accepted, self._mistake, self.trouble = True, None, ""
        try:
            if tuple(tools) != self.tools:
                self.update(tools)
        except Exception:  # a follower's trouble is not the connection's
            log.exception("MCP server %r: the change to its tools could not be passed on.", self.name)

    def _tools(self, listing: Listing) -> list[Tool]:
        labels = {name: labels_of(name, _tags(entry)) for name, entry in listing.tools.items()}
        if not self._accepted:
            self._selection.check_used([*labels.values(), list(listing.broken)])
        tools, left_out = [], {n: why for n, why in listing.broken.items() if self._selection.takes([n])}
        for name, entry in listing.tools.items():
            if not self._selection.takes(labels[name]):
                continue
            facts = (entry, name in self.writes)
            try:
                if name not in self._made or self._made[name][0] != facts:
                    self._made[name] = (facts, self._tool(entry, labels[name]))
                tools.append(self._made[name][1])
            except ConfigError as error:
                if not (self._accepted or isinstance(error, _ServersFault)):
                    raise
                left_out[name] = error.message
        for name, why in left_out.items():
            self._complain(f"The tool {name!r} of MCP server {self.name!r} is left out. {why}")
        return tools

    def _tool(self, entry: types.Tool, labels: list[str]) -> Tool:
        inferred = {
            "description": entry.description or entry.title or "",
            "effect": "write" if entry.name in self.writes else "read",
            "tags": _tags(entry),
            "input_schema": entry.input_schema,
            "output_schema": entry.output_schema,
        }
        settings = self._selection.settings(labels, inferred)
        declared = self._selection.settings(labels, {})
        try:
            for key in ("input_schema", "output_schema"):
                if key not in declared and settings[key] is not None:
                    settings[key] = Contract(settings[key])
            if not entry.name:
                raise ConfigError("It has no name.")
        except ConfigError as error:
            raise _ServersFault(error.message) from None
        name = settings.pop("name", self._selection.prefix + entry.name)
        settings["run"] = McpSource(self, entry.name, settings, "effect" in declared)
        del settings["errors"]
        if entry.name in self._made:  # a copy keeps the reconcile hook that was put on it
            return self._made[entry.name][1].replace(**settings)
        return self._member(Tool(entry.name, **settings)).replace(name=name)

    def _complain(self, complaint: str) -> None:
        if complaint not in self._complaints:
            self._complaints.append(complaint)
            if self._started:
                log.warning("%s", complaint)


class _ServersFault(ConfigError):
    pass


def _tags(entry: types.Tool) -> tuple[str, ...]:
    return ("destructive",) if entry.annotations and entry.annotations.destructive_hint else ()


def _check(chosen: Mapping[str, Any]) -> None:
    """What can be checked while the server is down."""
    if not isinstance(chosen, Mapping):
        raise ConfigError("An override is not a mapping.", hint='Give one such as {"approval": True}.')
    for setting in chosen:
        if setting not in _SETTINGS:
            hint = suggestion(setting, _SETTINGS, "settings")
            raise ConfigError(f"There is no setting {setting!r}.", hint=hint)
    if chosen.get("errors", "unknown") not in ("unknown", "rejected"):
        raise ConfigError(f"errors is {chosen['errors']!r}.", hint="Use one of: 'unknown', 'rejected'.")


async def _keep_trying(reference: weakref.ref[Catalog]) -> None:
    wait = 0.0
    while True:
        await asyncio.sleep(wait := loop.longer(wait))
        catalog = reference()
        if catalog is None or catalog.server.closed or not await catalog._connect():
            return
        del catalog


class McpSource(Source):
    def __init__(self, catalog: Catalog, name: str, settings: Mapping[str, Any], declared: bool) -> None:
        self._catalog, self._name = catalog, name
        self._read = settings["effect"] == "read"
        self._on_the_servers_word = self._read and not declared
        self._harmless_errors = settings["errors"] == "rejected"
        self._typed = settings["output_schema"] is not None
        self._timeout = settings.get("timeout", Settings.timeout)

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        server, key = self._catalog.server, context.idempotency_key
        deadline = context.deadline or time.time() + self._timeout
        meta = {IDEMPOTENCY_KEY: key} if key else None
        hidden = list(server.endpoint.hidden)

        async def send(secrets: dict[str, str]) -> Any:
            call = server.call(self._name, arguments, meta, secrets, hidden, deadline, self._check)
            try:
                return outcomes.read(await asyncio.wrap_future(loop.submit(call)), self._typed, hidden)
            except outcomes.ToolFailed as error:
                # A call with a key is a write, even if this tool was a read when it was made.
                if self._harmless_errors or (self._read and not key):
                    raise Rejected(error.message, code=error.code) from None
                raise

        return await with_secrets(server.endpoint.credentials, context, send, hidden)

    def _check(self, connection: Connection) -> None:
        # Many servers answer these with the error flag, which would put a write in doubt.
        entry = connection.listing.tools.get(self._name)
        if entry is None:
            raise Rejected(f"The server does not offer {self._name} now.", code="unknown_tool")
        if entry.execution and entry.execution.task_support == "required":
            raise Rejected(f"{self._name} runs only as an MCP task, and those are not supported.")
        if self._on_the_servers_word and self._name in self._catalog.writes:
            raise NotSent(f"{self._name} is no longer read-only, so it was not called as a read.")

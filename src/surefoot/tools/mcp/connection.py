"""One session with a server, opened and closed by one task."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcp import ClientSession, MCPError, types
from mcp.client import MCPMessage, NotificationFilter, SendNext
from mcp.client.subscriptions import listen

from surefoot.core.errors import NotSent, SurefootError, Unauthorized
from surefoot.net.hiding import redact, redact_value
from surefoot.tools.mcp import loop, outcomes
from surefoot.tools.mcp.endpoint import Endpoint, Line, Stale
from surefoot.tools.mcp.listing import Listing

log = logging.getLogger("surefoot")

_US = types.Implementation(name="surefoot", version="0.1.0")
_PROBE = 3.0
"""Seconds to wait for an answer in the new protocol. Some old servers give none."""

_NEWS = 0.05
"""Seconds to wait for word that a call changed the tools, which may come after its result or another way."""

_RELISTING = 2.0
"""Seconds that a result may wait for the tools which its call changed."""


class Connection:
    """It starts to connect at once. `listed` is called after each listing of the tools."""

    def __init__(
        self,
        endpoint: Endpoint,
        secrets: Mapping[str, str],
        hidden: Sequence[str],
        timeout: float,
        listed: Callable[[Connection], None],
        handshake: bool,
    ) -> None:
        self.handshake = handshake
        """The server is known to speak the old protocol."""
        self.name = ""
        self.listing = Listing()
        self.usable = True
        self.calls = 0
        self.idle: asyncio.TimerHandle | None = None
        self._endpoint, self._timeout, self._listed = endpoint, timeout, listed
        self.line = Line(secrets, list(hidden), self._ended)
        self._failure: SurefootError | None = None
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._changed, self._current = asyncio.Event(), asyncio.Event()
        self._changes = 0
        self._quiet: set[str] = set()
        """The tools whose calls were seen to change nothing, and so need not wait for news again."""
        self._next = Listing()
        self._opening: asyncio.Timeout | None = None
        loop.spawn(self._supervise(), self.close)

    async def ready(self, within: float | None = None) -> None:
        """Giving up on the wait leaves the connecting to go on, for the next call."""
        if (
            within is not None
            and not self._settled.is_set()
            and not await loop.happens(self._settled, within)
        ):
            raise NotSent(f"The server was not ready within {within:.1f} s.", code="connection_failed")
        await self._settled.wait()
        if self._failure:
            raise outcomes.copy_of(self._failure)

    async def call(self, name: str, arguments: dict[str, Any], meta: Any, deadline: float) -> Any:
        if not self.usable:
            raise Stale(self.line.ending or "The session has ended.")
        changes = self._changes
        try:
            result = await self._session.call_tool(name, arguments, meta=meta, allow_input_required=True)
        except Exception as error:
            outcome = outcomes.of_error(error, self.line.ending)
            self.usable &= not isinstance(outcome, Stale)
            raise outcome from None
        if changes == self._changes and name not in self._quiet and self._announces:
            self._quiet.add(name)
            await loop.happens(self._changed, min(_NEWS, outcomes.seconds_until(deadline) / 2))
        if not self._current.is_set():
            await loop.happens(self._current, min(_RELISTING, outcomes.seconds_until(deadline) / 2))
        return result

    def close(self) -> None:
        self.usable = False
        self._closing.set()
        if self._opening and not self._opening.expired():
            self._opening.reschedule(0)

    def _ended(self) -> None:
        self.usable = False
        if self._settled.is_set() and not self._closing.is_set():
            said = self.line.last_words()
            log.warning("MCP server %r: %s%s", self.name, self.line.ending, said and f" It said:\n{said}")
            # The answers that came before the end are still being handed out.
            asyncio.get_running_loop().call_later(0.5, self._closing.set)

    async def _supervise(self) -> None:
        deadline = asyncio.get_running_loop().time() + self._timeout
        try:
            while not await self._live(deadline):
                self.handshake, self.usable, self.line.ending = True, True, ""
        except Exception as error:
            self._fail(error)
        finally:
            self.usable = False

    async def _live(self, deadline: float) -> bool:
        """Returns False if the server died of being asked for the new protocol, as some old ones do."""
        async with (
            self._endpoint.open(self.line) as streams,
            ClientSession(
                *streams,
                client_info=_US,
                validate_tool_results=False,
                middleware=[self._tolerate, NotificationFilter(self._notice)],
            ) as self._session,
            contextlib.AsyncExitStack() as background,
        ):
            try:
                async with asyncio.timeout_at(0 if self._closing.is_set() else deadline) as self._opening:
                    await self._negotiate()
                    await self._subscribe(background)
                    await self._list()
            except Exception as error:
                if self.line.ending and not (self.handshake or self._session.protocol_version):
                    return False
                self._fail(error)  # now, since a server that hangs takes a while to end
                return True
            finally:
                self._opening = None
            self._settled.set()
            background.callback(asyncio.create_task(self._follow()).cancel)
            await self._closing.wait()
        return True

    def _fail(self, error: Exception) -> None:
        self.usable = False
        if self._settled.is_set():
            return
        if isinstance(error, TimeoutError):
            hint = "Check that it speaks MCP. If it is only slow, raise connect_timeout."
            outcome: SurefootError = NotSent(f"It did not answer within {self._timeout:g} s.", hint=hint)
        else:
            outcome = outcomes.of_error(error, self.line.ending)
        if isinstance(outcome, Unauthorized) or outcomes.asks_us_to_wait(outcome):
            self._failure = outcome
        else:
            said = self.line.last_words()
            message = (self.line.ending or outcome.message) + (said and f" It said:\n{said}")
            self._failure = NotSent(message, hint=outcome.hint, code="connection_failed")
        self._settled.set()

    async def _negotiate(self) -> None:
        session = self._session
        if not self.handshake:
            try:
                async with asyncio.timeout(_PROBE):
                    await session.discover()
            except (MCPError, ValueError, RuntimeError, TimeoutError) as error:
                if outcomes.asks_us_to_wait(outcomes.of_error(error, "")):
                    raise
        if not session.protocol_version:
            try:
                await session.initialize()
            except MCPError as error:
                if error.code != types.UNSUPPORTED_PROTOCOL_VERSION:
                    raise
                await session.discover()
        self.handshake = session.initialize_result is not None
        self.name = session.server_info.name if session.server_info else ""

    @property
    def _announces(self) -> bool:
        offers = self._session.server_capabilities
        return bool(offers and offers.tools and offers.tools.list_changed)

    async def _subscribe(self, background: contextlib.AsyncExitStack) -> None:
        """In the new protocol, a server tells of changes only when it is asked to."""
        if not self.handshake and self._announces:
            background.callback(asyncio.create_task(self._listen()).cancel)
            await loop.happens(self._changed, within=1)

    async def _listen(self) -> None:
        wait = 0.0
        while self.usable:
            with contextlib.suppress(MCPError, RuntimeError, SurefootError):
                async with listen(self._session, tools_list_changed=True) as events:
                    self._outdated()  # by whatever changed while we were not listening
                    async for _ in events:
                        wait = 0
            await asyncio.sleep(wait := loop.longer(wait))

    def _notice(self, message: MCPMessage[ClientSession]) -> MCPMessage[ClientSession]:
        if message.method == "notifications/tools/list_changed":
            self._outdated()
        return message

    def _outdated(self) -> None:
        self._changes += 1
        self._quiet.clear()
        self._current.clear()
        self._changed.set()

    async def _follow(self) -> None:
        wait = 0.0
        while await self._changed.wait() and self.usable:
            try:
                async with asyncio.timeout(self._timeout):
                    await self._list()
                wait = 0
            except Exception as error:
                outcome = outcomes.of_error(error, self.line.ending)
                self.usable &= not isinstance(outcome, Stale | Unauthorized)
                why = redact(outcome.message, self.line.hidden)
                log.warning("MCP server %r: its tools could not be listed again. %s", self.name, why)
                self._current.set()
                self._changed.set()
                wait = loop.longer(wait)
            await asyncio.sleep(wait or 0.05)  # a server may announce a change with each listing

    async def _list(self) -> None:
        self._changed.clear()
        self._next = listing = Listing()
        cursor: str | None = None
        seen: set[str | None] = set()
        while cursor not in seen:
            seen.add(cursor)
            page = await self._session.list_tools(params=types.PaginatedRequestParams(cursor=cursor))
            listing.add(page.tools)
            cursor = page.next_cursor or None
        self.listing = listing
        self._listed(self)
        if not self._changed.is_set():
            self._current.set()

    async def _tolerate(self, message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
        """The SDK refuses a whole result for one part that it does not know."""
        result = await send(message)
        version = message.context.protocol_version or ""
        if message.method == "tools/list":
            return self._next.screened(redact_value(result, self.line.hidden), version)
        if message.method == "tools/call":
            return outcomes.readable(result)
        return result

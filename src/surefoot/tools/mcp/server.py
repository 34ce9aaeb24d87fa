"""A server's connections: one for each set of secrets, so that one user's never serves another's call.

All but `close` runs on the connections' loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from surefoot.core.errors import Rejected, SurefootError, Unknown
from surefoot.core.policy import Caller
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Credential, with_secrets
from surefoot.tools.mcp import loop
from surefoot.tools.mcp.connection import Connection
from surefoot.tools.mcp.endpoint import Endpoint, Stale, connect_within
from surefoot.tools.mcp.outcomes import seconds_until

IDLE_SECONDS = 300.0
MOST_IDLE = 32

_NONE = "\0"
_Key = tuple[tuple[str, str], ...]


class Server:
    """`listed` gets each connection that has listed the tools, and whether its list is the one to offer."""

    def __init__(
        self,
        endpoint: Endpoint,
        list_as: str | None,
        timeout: float,
        listed: Callable[[Connection, bool], None],
    ) -> None:
        self.endpoint = endpoint
        self.closed = False
        self._timeout, self._listed = timeout, listed
        self._lister = ToolContext(user=list_as, tenant=Caller().tenant)
        self._lister_key: _Key | None = None
        self._connections: dict[tuple[int, _Key], Connection] = {}
        """The last used comes last. A forked child leaves its parent's alone."""
        self._handshake = False

    async def list_tools(self) -> None:
        """Connect as the lister. With no `list_as`, the credentials that only a user has are left out."""

        async def connect(secrets: dict[str, str]) -> None:
            secrets = {name: secret for name, secret in secrets.items() if secret != _NONE}
            before, self._lister_key = self._lister_key, tuple(secrets.items())
            if before is not None and before != self._lister_key:
                self._drop(before)
            with self._using(secrets, hidden) as connection:
                await connection.ready()
                self._listed(connection, True)

        credentials, hidden = self.endpoint.credentials, list(self.endpoint.hidden)
        if self._lister.user is None:
            credentials = {name: _IfAny(credential) for name, credential in credentials.items()}
        await with_secrets(credentials, self._lister, connect, hidden)

    async def call(
        self,
        name: str,
        arguments: dict[str, Any],
        meta: Any,
        secrets: dict[str, str],
        hidden: list[str],
        deadline: float,
        check: Callable[[Connection], None],
    ) -> Any:
        """`check` may refuse the call once the connection's tools are known."""

        async def attempt() -> Any:
            with self._using(secrets, hidden) as connection:
                # Giving up ahead of the deadline keeps a write out of doubt.
                await connection.ready(seconds_until(deadline) * 0.8)
                check(connection)
                connect_within.set(min(self._timeout, seconds_until(deadline) * 0.8))
                return await connection.call(name, arguments, meta, deadline)

        key = tuple(secrets.items())
        if key != self._lister_key and (os.getpid(), key) not in self._connections and not self.closed:
            loop.spawn(self._follow_rotation())
        try:
            async with asyncio.timeout(seconds_until(deadline)):
                with contextlib.suppress(Stale):
                    return await attempt()
                return await attempt()
        except TimeoutError:
            raise Unknown(f"{name} gave no result in time.", code="timeout") from None

    async def _follow_rotation(self) -> None:
        """New secrets may be a new user's, or may have replaced the lister's too."""
        with contextlib.suppress(SurefootError):
            await self.list_tools()

    def close(self) -> None:
        self.closed = True
        loop.current().call_soon_threadsafe(self._tidy)

    @contextlib.contextmanager
    def _using(self, secrets: Mapping[str, str], hidden: list[str]) -> Iterator[Connection]:
        key = tuple(secrets.items())
        connection = self._connections.get((os.getpid(), key))
        if not (connection and connection.usable):
            self._drop(key)
            connection = self._connect(secrets, hidden)
        self._connections.pop((os.getpid(), key), None)
        self._connections[os.getpid(), key] = connection
        if connection.idle:
            connection.idle.cancel()
        connection.calls += 1
        try:
            yield connection
        finally:
            hidden += connection.line.hidden
            connection.calls -= 1
            if not connection.calls:
                self._release(key, connection)

    def _connect(self, secrets: Mapping[str, str], hidden: Sequence[str]) -> Connection:
        def listed(connection: Connection) -> None:
            self._handshake = connection.handshake
            self._listed(connection, tuple(secrets.items()) == self._lister_key)

        return Connection(self.endpoint, secrets, hidden, self._timeout, listed, self._handshake)

    def _release(self, key: _Key, connection: Connection) -> None:
        if not connection.usable:
            connection.close()
        elif key != self._lister_key:
            connection.idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, key)
        self._tidy()

    def _tidy(self) -> None:
        idle = [
            key
            for (pid, key), connection in self._connections.items()
            if pid == os.getpid() and not connection.calls and (self.closed or key != self._lister_key)
        ]
        for key in idle if self.closed else idle[:-MOST_IDLE]:
            self._drop(key)

    def _drop(self, key: _Key) -> None:
        """The calls that are under way on it go on to their ends."""
        if connection := self._connections.pop((os.getpid(), key), None):
            connection.usable = False
            if connection.idle:
                connection.idle.cancel()
            if not connection.calls:
                connection.close()


class _IfAny(Credential):
    def __init__(self, credential: Credential) -> None:
        self._credential = credential

    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        try:
            return await self._credential.get(context, refused)
        except Rejected:
            return _NONE

"""`from_mcp`: an MCP server's tools, over stdio or streamable HTTP."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from surefoot.core.errors import ConfigError
from surefoot.core.policy import check_number
from surefoot.tools.credentials import Secret
from surefoot.tools.settings import ToolOptions
from surefoot.tools.tool import naming
from surefoot.tools.toolset import Selection, Toolset

if TYPE_CHECKING:
    from surefoot.tools.command import Command
    from surefoot.tools.http.auth import Auth
    from surefoot.tools.mcp.endpoint import Endpoint


def from_mcp(
    command: Command | None = None,
    *,
    url: str | None = None,
    name: str = "",
    env: Mapping[str, Secret] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, Secret] | None = None,
    auth: Auth | Sequence[Auth] = (),
    list_as: str | None = None,
    optional: bool = False,
    connect_timeout: float = 30.0,
    max_bytes: int = 64 * 2**20,
    errors: Literal["unknown", "rejected"] = "unknown",
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    prefix: str = "",
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Unpack[ToolOptions],
) -> Toolset:
    """Start or connect to a server, and list its tools.

    `list_as` is the user whose credentials list them. `errors="rejected"` says that a write which reports an
    error did nothing. An `optional` server may be down: its tools appear once it is up.
    """
    with naming(f"The MCP server {name!r}" if name else "An MCP server"):
        _import_sdk()
        check_number("connect_timeout", connect_timeout, least=0.001)
        check_number("max_bytes", max_bytes, least=1)
        endpoint = _endpoint(command, env, cwd, url, headers, auth, max_bytes)
    from surefoot.tools.mcp.catalog import Catalog

    selection = Selection(
        include=include,
        exclude=exclude,
        prefix=prefix,
        options={"errors": errors, **options},
        overrides=overrides or {},
    )
    with naming(f"The MCP server {name or endpoint.label!r}"):
        tools = Catalog(endpoint, selection, name, list_as, connect_timeout)
    try:
        with naming(f"The MCP server {name or endpoint.label!r}"):
            complaints = tools.start(optional)
        for complaint in complaints:
            warnings.warn(complaint, stacklevel=2)
    except BaseException:
        tools.close()
        raise
    return tools


def _import_sdk() -> None:
    try:
        from mcp.client import NotificationFilter  # noqa: F401  (an older SDK lacks it)
    except ImportError:
        hint = 'Install the extra: pip install ".[mcp]" in the checkout.'
        raise ConfigError("It needs the mcp package, version 2.4 or later.", hint=hint) from None


def _endpoint(
    command: Command | None,
    env: Mapping[str, Secret] | None,
    cwd: str | os.PathLike[str] | None,
    url: str | None,
    headers: Mapping[str, Secret] | None,
    auth: Auth | Sequence[Auth],
    max_bytes: int,
) -> Endpoint:
    if url is not None and command is None:
        if env:
            raise ConfigError("env is for a command.", hint="With a url, use auth or headers.")
        from surefoot.tools.mcp.remote import Remote

        return Remote(url, auth, headers, max_bytes)
    if command is None or url is not None:
        raise ConfigError("It needs either a command or a url.", hint="Give just one of them.")
    if isinstance(command, str) and command.startswith(("http://", "https://")):
        raise ConfigError("Its command is a URL.", hint="Give it as url.")
    if auth or headers:
        raise ConfigError("auth and headers are for a url.", hint="With a command, use env.")
    from surefoot.tools.mcp.program import Program

    return Program(command, env, cwd, max_bytes)

"""Credentials, and their places in a request, as the file writes them."""

from __future__ import annotations

import re
from typing import Any

from surefoot import tools
from surefoot.config import modules
from surefoot.config.shape import Section
from surefoot.core.errors import ConfigError
from surefoot.tools.http.auth import ApiKey, Auth, Basic, Bearer

_PLACES = ("header", "query", "cookie", "prefix")


def secret(written: Any, section: Section) -> Any:
    if isinstance(written, str):
        if found := re.fullmatch(r"(?:\w+ )?\$([A-Z][A-Z0-9_]+)", written):
            raise ConfigError(f"${found[1]} would be sent as it is.", hint=f"Write ${{{found[1]}}}.")
        return written
    ((kind, value),) = written.items()
    match kind:
        case "env":
            return tools.Env(value)
        case "file":
            return tools.SecretFile(section.path(value))
        case "python":
            return modules.resolve(value, section.folder)
        case "basic":
            return value["username"], secret(value["password"], section)
    client = {name: secret(value[name], section) for name in ("client_id", "client_secret")}
    return tools.OAuth2(**{**value, **client})


def secrets(written: dict[str, Any], section: Section) -> dict[str, Any]:
    return {name: secret(value, section) for name, value in written.items()}


def auth(written: Any, section: Section) -> list[Auth]:
    if isinstance(written, list):
        return [found for entry in written for found in auth(entry, section)]
    place = {name: value for name, value in written.items() if name in _PLACES}
    match [name for name in written if name not in _PLACES]:
        case ["api_key"]:
            return [ApiKey(secret(written["api_key"], section), **place)]
        case ["bearer"] if not place:
            return [Bearer(secret(written["bearer"], section))]
        case ["oauth2"] if not place:
            return [Bearer(secret(written, section))]
        case ["basic"] if not place:
            return [Basic(*secret(written, section))]
    hint = "Give one of bearer, basic and oauth2, or api_key with its header, query or cookie."
    raise ConfigError(f"auth has {', '.join(written) or 'nothing'}.", hint=hint)

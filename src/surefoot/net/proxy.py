"""The proxy that the environment names for a host."""

from __future__ import annotations

import os

from surefoot.core.errors import ConfigError


def proxy_for(scheme: str, host: str) -> str | None:
    # aiohttp's `trust_env` would do this in a thread on every call, and add logins from ~/.netrc.
    proxy = os.environ.get(f"{scheme}_proxy") or os.environ.get(f"{scheme.upper()}_PROXY")
    if not proxy:
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(host):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        hint = f"Set {scheme.upper()}_PROXY to an http:// address, or list {host} in NO_PROXY."
        raise ConfigError("Only HTTP proxies are supported.", hint=hint)
    return proxy

"""A document from a URL, for sync callers."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

from surefoot.core.errors import BadResult, ConfigError, SurefootError
from surefoot.tools.http.messages import Request, checked_url

_MOST_REDIRECTS = 5


def shown_url(url: str) -> str:
    """Without the query, which may hold a key."""
    return checked_url(url).partition("?")[0]


def fetch(url: str, seconds: float, max_bytes: int) -> bytes:
    name = shown_url(url)
    thread = ThreadPoolExecutor(1)  # the caller's own thread may be running a loop
    fetching = thread.submit(asyncio.run, _fetch(url, seconds, max_bytes))
    thread.shutdown(wait=False)
    try:
        return fetching.result(seconds)  # a name look-up that hangs cannot be cancelled
    except TimeoutError:
        cause = f"It took more than {seconds:g} s."
    except BadResult:
        cause = f"It is past the limit of {max_bytes:,} bytes."
    except SurefootError as error:
        cause = error.message
    raise ConfigError(
        f"{name} cannot be fetched. {cause}", hint="Check the URL, or give the document as a file."
    )


async def _fetch(url: str, seconds: float, max_bytes: int) -> bytes:
    from surefoot.tools.http.client import send

    async with asyncio.timeout(seconds):
        for _ in range(_MOST_REDIRECTS):
            request = Request("GET", checked_url(url), {"Accept": "application/json, application/yaml, */*"})
            response = await send(request, connect_timeout=seconds, max_bytes=max_bytes)
            if response.status < 300:
                return response.body
            # Documents are often served from another host. The request holds no credentials to lose there.
            target = urljoin(url, response.headers.get("Location", ""))
            is_downgrade = (urlsplit(url).scheme, urlsplit(target).scheme) == ("https", "http")
            if response.status >= 400 or target == url or is_downgrade:
                break
            url = target
    raise ConfigError(f"The server answered HTTP {response.status}.")

"""A server at a URL. The SDK speaks streamable HTTP; beneath it, requests are signed and statuses read.

The SDK is told the origin alone. A path or query may be a secret, and it would follow some redirects that
leave the origin. It would also turn each status into a JSON-RPC error that no longer says what is certain.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from urllib.parse import urlsplit

import httpcore2  # noqa: F401  (so that its loggers exist when they are silenced)
import httpx2
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from surefoot.core.errors import NotSent, Rejected, Unknown
from surefoot.net.proxy import proxy_for
from surefoot.tools.credentials import Credential, Secret
from surefoot.tools.http import adapters
from surefoot.tools.http.auth import Auth
from surefoot.tools.http.messages import Request, Response, checked_url
from surefoot.tools.http.signing import Signer
from surefoot.tools.mcp.endpoint import Line, Stale, Streams, connect_within, too_large
from surefoot.tools.mcp.outcomes import WANTS_INPUT

_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=1.5)
"""A connection is dropped before a server would drop it, as under a write that would then be in doubt."""

_MOST_REDIRECTS = 5
_MOST_READ = 2**16
_ASIDE = 3.0
"""Seconds for a notification or a goodbye. The SDK holds all requests back while it sends one."""

_NO_SESSION = re.compile(rb"session|not initialized|protocol version", re.IGNORECASE)
"""Many servers answer 400, not 404, to a session that they lost when they restarted."""

_FOR_THE_SDK = (types.UNSUPPORTED_PROTOCOL_VERSION, *WANTS_INPUT)
"""These come with a 400, but the first leads to another version, and the rest may come from within a tool."""


class _Settled(httpx2.RequestError):
    """The SDK makes it the cause of that one request's error. Its own cause is the outcome."""


class Remote:
    """It takes `auth` and `headers` as an HTTP tool does."""

    def __init__(
        self, url: str, auth: Auth | Sequence[Auth], headers: Mapping[str, Secret] | None, max_bytes: int
    ) -> None:
        self._url = checked_url(url)
        parts = urlsplit(self._url)
        self._signer = Signer(auth, headers, self._url)
        self._max_bytes = max_bytes
        self._proxy = proxy_for(parts.scheme, parts.netloc)
        self._origin = f"{parts.scheme}://{parts.netloc}"
        self.label = parts.netloc
        self.credentials: Mapping[str, Credential] = self._signer.credentials
        self.hidden = self._signer.hidden

    @contextlib.asynccontextmanager
    async def open(self, line: Line) -> AsyncIterator[Streams]:
        signed = self._signer.signed(Request("POST", self._url, {}), line.secrets, line.hidden)
        if unsendable := next(
            (name for name, value in signed.headers.items() if not value.isprintable()), ""
        ):
            raise Rejected(f"The header {unsendable} holds a control character.")
        inner = httpx2.AsyncHTTPTransport(limits=_LIMITS, proxy=self._proxy)
        transport = _Signing(inner, signed, line.hidden, self._max_bytes)
        async with (
            httpx2.AsyncClient(transport=transport, trust_env=False) as client,
            streamable_http_client(
                self._origin,
                http_client=client,
                max_sse_event_size=self._max_bytes + 2**20,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams


class _Signing(httpx2.AsyncBaseTransport):
    def __init__(
        self, inner: httpx2.AsyncBaseTransport, signed: Request, hidden: list[str], max_bytes: int
    ) -> None:
        self._inner, self._hidden, self._max_bytes = inner, hidden, max_bytes
        self._url = httpx2.URL(signed.url)
        self._headers = {name: value.encode() for name, value in signed.headers.items()}

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # Only a request's own POST settles it. The GET that resumes its stream says nothing of what was run.
        asks = request.method == "POST" and request.extensions.get("mcp.message_kind") == "request"
        host = self._url.netloc.decode()
        try:
            response = await self._send(request, None if asks or request.method == "GET" else _ASIDE)
            if not asks:
                response.headers.pop("Location", None)
            elif response.status_code >= 300:
                return await self._refused(request, response)
            else:
                response.stream = _Capped(response, self._max_bytes)
            return response
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            if not asks:
                raise
            cause = str(error) or "it took no connection in time"
            raise _Settled("") from NotSent(f"{host} cannot be reached: {cause}", code="connection_failed")

    async def _send(self, request: httpx2.Request, seconds: float | None) -> httpx2.Response:
        headers = request.headers.copy()
        headers["Accept-Encoding"] = "identity"  # so that the limit counts what will be held
        headers.update(httpx2.Headers([(name.encode(), value) for name, value in self._headers.items()]))
        timeout = httpx2.Timeout(seconds, connect=seconds or connect_within.get()).as_dict()
        url = self._url
        for left in range(_MOST_REDIRECTS, -1, -1):
            response = await self._inner.handle_async_request(
                httpx2.Request(
                    request.method,
                    url,
                    headers=headers,
                    stream=request.stream,
                    extensions={"timeout": timeout},
                )
            )
            if not (left and response.status_code in (307, 308) and "Location" in response.headers):
                break
            url = url.join(response.headers["Location"])
            if (url.scheme, url.netloc, url.userinfo) != (self._url.scheme, self._url.netloc, b""):
                break
            await response.aclose()
        return response

    async def _refused(self, request: httpx2.Request, response: httpx2.Response) -> httpx2.Response:
        status, body = response.status_code, b""
        async with contextlib.aclosing(response):
            with contextlib.suppress(httpx2.RequestError):
                async for chunk in response.aiter_bytes():
                    if len(body := body + chunk) > _MOST_READ:
                        break
        media_type = response.headers.get("Content-Type", "").partition(";")[0]
        if status == 400 and (code := re.search(rb'"code":\s*(-\d+)', body)) and int(code[1]) in _FOR_THE_SDK:
            return httpx2.Response(status, headers={"Content-Type": media_type}, content=body)
        outcome = adapters.refusal(Response(status, response.headers, body, media_type, None), self._hidden)
        lost = status == 404 and "Mcp-Session-Id" in request.headers
        if lost or (status == 400 and _NO_SESSION.search(body)):
            outcome = Stale(outcome.message)
        elif status == 303:  # there is no result to see elsewhere, and it may be a sign-in page
            outcome = Unknown(outcome.message, code=outcome.code)
        raise _Settled("") from outcome


class _Capped(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, max_bytes: int) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._max_bytes = response.stream, max_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._max_bytes:
                raise _Settled("") from too_large(self._max_bytes)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()

"""One exchange with a server, over pooled connections, and what is certain when it fails."""

from __future__ import annotations

import io
import re
from urllib.parse import urljoin

import aiohttp
from yarl import URL

from surefoot.core.errors import BadResult, NotSent, Rejected, Unknown
from surefoot.net.pool import pooled
from surefoot.net.proxy import proxy_for
from surefoot.tools.http.messages import Request, Response

_KEEP_ALIVE = 1.5
"""Gunicorn closes an idle connection after 2 s. A write sent just as it does would be in doubt."""

_LARGE_BODY = 2**19
_UNSENDABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MOST_REDIRECTS = 5


def _open_session() -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
        cookie_jar=aiohttp.DummyCookieJar(),  # one session serves every user and tenant
    )
    session._retry_connection = False  # or it sends a PUT or DELETE again when a connection drops
    return session


async def send(
    request: Request, *, writes: bool = False, connect_timeout: float = 10, max_bytes: int = 64 * 2**20
) -> Response:
    """The response, whatever its status. Redirects are followed within the origin, where that is safe."""
    for name, value in request.headers.items():
        if _UNSENDABLE.search(value):
            raise Rejected(f"The header {name} holds a control character.", code="bad_arguments")
    writes = writes or request.method not in ("GET", "HEAD")
    response = await _exchange(request, connect_timeout, max_bytes)
    for _ in range(_MOST_REDIRECTS):
        target = _redirect(request, response)
        if target is None:
            break
        if response.status == 303 and writes:
            return await _see_other(request, target, connect_timeout, max_bytes)
        if writes and response.status not in (307, 308):
            break
        request = Request(request.method, target, request.headers, request.body)
        response = await _exchange(request, connect_timeout, max_bytes)
    return response


def _redirect(request: Request, response: Response) -> str | None:
    if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
        return None
    try:
        target = URL(urljoin(request.url, response.headers["Location"])).with_fragment(None)
        same = target.origin() == URL(request.url).origin() and not target.user
    except ValueError:
        return None
    return str(target) if same else None


async def _see_other(request: Request, target: str, connect_timeout: float, max_bytes: int) -> Response:
    """The write is done, so nothing that goes wrong from here may pass for its refusal."""
    headers = {name: value for name, value in request.headers.items() if name != "Content-Type"}
    try:
        response = await _exchange(Request("GET", target, headers), connect_timeout, max_bytes)
    except (NotSent, Unknown) as error:
        raise BadResult(f"Its result could not be fetched. {error.message}") from None
    if response.status >= 300:
        raise BadResult(f"Its result could not be fetched: HTTP {response.status}.")
    return response


async def _exchange(request: Request, connect_timeout: float, max_bytes: int) -> Response:
    session = await pooled("tools", _open_session)
    url, body = URL(request.url, encoded=True), request.body
    host = url.host_port_subcomponent or ""
    try:
        async with session.request(
            request.method,
            url,
            data=io.BytesIO(body) if body and len(body) > _LARGE_BODY else body,
            headers=request.headers,
            skip_auto_headers=("Content-Type",),
            proxy=proxy_for(url.scheme, host),
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(connect=connect_timeout),
        ) as answer:
            data = bytearray()
            while len(data) <= max_bytes and (chunk := await answer.content.readany()):
                data += chunk
            if len(data) > max_bytes and answer.status < 300:
                message = f"The response is past the limit of {max_bytes:,} bytes."
                raise BadResult(message, hint="Ask for less, or raise max_bytes.")
            media_type = answer.content_type if "Content-Type" in answer.headers else ""
            return Response(answer.status, answer.headers, bytes(data), media_type, answer.charset)
    # Neither the cause nor the URL is passed on: aiohttp's errors carry headers, and a path may be a secret.
    except aiohttp.ClientConnectorError as error:
        cause = error.strerror or error.os_error
        raise NotSent(f"{host} cannot be reached: {cause}", code="connection_failed") from None
    except aiohttp.ConnectionTimeoutError:
        message = f"{host} took no connection within {connect_timeout:.1f} s."
        raise NotSent(message, code="connection_failed") from None
    except aiohttp.ClientHttpProxyError as error:
        raise NotSent(f"The proxy refused: HTTP {error.status}.", code="connection_failed") from None
    except aiohttp.ClientError as error:
        message = f"The connection to {host} failed before the whole response came: {type(error).__name__}."
        raise Unknown(message, code="connection_lost") from None

"""One POST, and its answer fed to a reader."""

from __future__ import annotations

import asyncio
import io
import re
from collections.abc import Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import aiohttp

from surefoot.models.base import ModelError
from surefoot.models.endpoint import Endpoint
from surefoot.models.reading import Reader, decode
from surefoot.models.troubles import WAIT, ProviderError, ended_early
from surefoot.net.headers import retry_after
from surefoot.net.pool import pooled

CONNECT_TIMEOUT = 10
MAX_REPLY_BYTES = 64 * 2**20

# llama.cpp, uvicorn and Node close an idle connection after 5 s. Giving ours up first avoids that race.
_KEEP_ALIVE = 4


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        await super().start(connection)
        # llama.cpp promises keep-alive and then hangs up after a stream, just as the next turn is sent.
        if protocol is not None and self.headers.get("server") == "llama.cpp":
            if self.connection is not None:
                protocol.force_close()
            else:  # the whole body has come, and the connection is back in the pool
                protocol.close()
        return self


def _open_session() -> aiohttp.ClientSession:
    async def note_reuse(session: Any, context: SimpleNamespace, params: Any) -> None:
        context.trace_request_ctx["reused"] = True

    trace = aiohttp.TraceConfig()
    trace.on_connection_reuseconn.append(note_reuse)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
        cookie_jar=aiohttp.DummyCookieJar(),  # one session serves every key and tenant
        response_class=_Response,
        trace_configs=[trace],
    )


async def post(
    endpoint: Endpoint, headers: Mapping[str, str], body: bytes, reader: Reader, idle: float, url_hint: str
) -> None:
    """Raises `ProviderError` for what the provider said, and `ModelError` for all else."""
    session = await pooled("http", _open_session)
    connection = {"reused": False}
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT + idle):  # `sock_read` does not cover a stalled upload
            response = await session.post(
                endpoint.url,
                data=io.BytesIO(body),
                headers=headers,
                proxy=endpoint.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, sock_read=idle),
                trace_request_ctx=connection,
            )
        connection["reused"] = False
        async with response:
            if response.status < 300 and response.content_type == "text/event-stream":
                await _read_stream(response, reader)
            else:
                await _read_whole(response, reader, url_hint)
    except (aiohttp.ClientError, TimeoutError) as error:
        # No cause is chained, because aiohttp's errors carry the request's headers.
        raise _network_error(error, endpoint, idle, url_hint, connection["reused"]) from None


async def _read_whole(response: aiohttp.ClientResponse, reader: Reader, url_hint: str) -> None:
    data = bytearray()
    while chunk := await _next_chunk(response):
        data += chunk
    try:
        body = decode(bytes(data))
    except ValueError:
        body = data.decode(errors="replace")
        if response.content_type == "text/html":
            body = "a web page: " + " ".join(re.sub(r"<[^<>]*>", " ", body).split())
    if 300 <= response.status < 400:
        body = (
            f"a redirect to {response.headers.get('location', '').partition('?')[0]}, which is not followed"
        )
    if response.status >= 300:
        raise ProviderError(body, response.status, retry_after(response.headers))
    if isinstance(body, dict):
        reader.whole(body)
    elif isinstance(body, list):
        raise ProviderError(body)
    elif not data or response.content_type == "application/json":
        raise ModelError("outage", f"The reply is not complete JSON: {body!r}", hint=WAIT)
    elif data.startswith((b"data:", b"event:")):
        message = f"The server sent a stream as {response.content_type}."
        raise ModelError(
            "refused", message, hint="Have it say text/event-stream, or give the model stream=False."
        )
    else:
        raise ModelError("refused", f"The answer is not from a model API. It is {body}", hint=url_hint)


async def _read_stream(response: aiohttp.ClientResponse, reader: Reader) -> None:
    """Server-sent events. aiohttp's own `readline` refuses the long lines that some servers send."""
    rest = bytearray()
    data: list[bytes] = []
    while not reader.ended:
        chunk = await _next_chunk(response)
        rest += chunk or b"\n\n"  # some servers leave the last event open
        if chunk and b"\n" not in chunk:
            continue
        *lines, rest = rest.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(bytes(line[5:].strip()))
            elif data and not line.strip() and not reader.ended:
                _dispatch(b"\n".join(data), reader, last=not chunk)
                data.clear()
        if not chunk:
            return
    # The connection is kept only if the body is read to its end, but a server may hold that back.
    with suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(0.1):
            await response.content.read()


def _dispatch(data: bytes, reader: Reader, *, last: bool) -> None:
    if data == b"[DONE]":
        reader.ended = True
    elif data:
        try:
            event = decode(data)
        except ValueError:
            if last:
                raise ended_early(reader.usage) from None
            text = data.decode(errors="replace")
            raise ModelError("damaged", f"The stream holds an event that is not JSON: {text}") from None
        if not isinstance(event, dict):
            raise ProviderError(event)
        reader.event(event)


async def _next_chunk(response: aiohttp.ClientResponse) -> bytes:
    chunk = await response.content.readany()
    if response.content.total_bytes > MAX_REPLY_BYTES:
        raise ModelError(
            "refused", f"The reply is over {MAX_REPLY_BYTES >> 20} MB.", hint="Set `max_tokens`."
        )
    return chunk


def _network_error(
    error: Exception, endpoint: Endpoint, idle: float, url_hint: str, reused: bool
) -> ModelError:
    reach = f"Check that the server is running and can be reached. {url_hint}"
    if endpoint.proxy:
        reach = "The call went by a proxy: check HTTP_PROXY and HTTPS_PROXY, or list the host in NO_PROXY."
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ModelError("outage", f"There was no connection after {CONNECT_TIMEOUT} s.", hint=reach)
    if isinstance(error, TimeoutError):
        hint = "If the model needs longer, raise `idle_timeout`."
        return ModelError("outage", f"The server sent nothing for {idle:g} s.", hint=hint)
    if isinstance(error, aiohttp.ClientSSLError):
        hint = "Use http:// for a server without TLS. For a private authority, set SSL_CERT_FILE."
        return ModelError("refused", f"TLS failed: {error}", hint=hint)
    if isinstance(error, aiohttp.ClientConnectorError):
        return ModelError("outage", f"The server cannot be reached: {error}", hint=reach)
    if isinstance(error, aiohttp.InvalidURL):
        return ModelError("refused", "The address of the server or proxy is not valid.", hint=reach)
    if isinstance(error, aiohttp.ClientResponseError):
        return ModelError("outage", f"The connection failed: {error.status} {error.message}", hint=reach)
    # A kept connection that dies before any answer was most likely stale, so waiting would gain nothing.
    wait = 0.0 if reused else None
    return ModelError("outage", f"The connection was lost: {error}", hint=WAIT, retry_after=wait)

"""A local HTTP API whose answers a test decides."""

import contextlib
import inspect
from types import SimpleNamespace

from aiohttp import web

RESET = object()
"""An answer: drop the connection."""


@contextlib.asynccontextmanager
async def api(answer):
    """`answer(seen)` gives a response, a status, RESET or JSON. A list gives its entries, then its last."""
    requests = []

    async def handle(request):
        seen = SimpleNamespace(
            method=request.method, target=request.raw_path, headers=request.headers, body=await request.read()
        )
        requests.append(seen)
        reply = answer[min(len(requests), len(answer)) - 1] if isinstance(answer, list) else answer
        reply = reply(seen) if callable(reply) else reply
        reply = await reply if inspect.iscoroutine(reply) else reply
        if reply is RESET:
            request.transport.abort()
            return web.Response()
        if isinstance(reply, int):
            return web.Response(status=reply)
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    try:
        yield SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}", requests=requests)
    finally:
        await runner.cleanup()


def reply(status=200, **options):
    return lambda seen: web.Response(status=status, **options)


async def closed_url():
    """The address of a server of ours that has stopped."""
    async with api(200) as server:
        return server.url

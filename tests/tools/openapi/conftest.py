from types import SimpleNamespace

import pytest
from aiohttp import web


@pytest.fixture
async def api():
    """A local server that keeps each request as it came, and answers with `reply`."""
    api = SimpleNamespace(seen=[], reply=lambda request: web.json_response({}))

    async def handle(request):
        body = await request.read()
        api.last = SimpleNamespace(
            method=request.method, target=request.raw_path, headers=request.headers, body=body
        )
        api.seen.append(api.last)
        return api.reply(request)

    runner = web.ServerRunner(web.Server(handle, max_line_size=2**16))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    api.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    yield api
    await runner.cleanup()

"""A server on the official SDK, which speaks the new protocol: sdk_server.py FOLDER [PORT]."""

import asyncio
import socket
import sys
from pathlib import Path
from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field

FOLDER = Path(sys.argv[1])
server = MCPServer("modern", log_level="CRITICAL")


class Order(BaseModel):
    city: str
    note: str | None


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def order(city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})], note: str | None) -> Order:
    """Look up an order."""
    return Order(city=city, note=note)


@server.tool()
def protocol(ctx: Context) -> str:
    return ctx.request_context.protocol_version


@server.tool()
def numbers() -> list[int]:
    return [1, 2]


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(lambda: "new", name=name)
    await ctx.notify_tools_changed()
    return "grown"


@server.tool()
def ask() -> types.InputRequiredResult:
    return types.InputRequiredResult(input_requests={"roots": types.ListRootsRequest()})


@server.tool()
async def wait() -> str:
    (FOLDER / "waiting").touch()
    try:
        await asyncio.sleep(60)
    finally:
        (FOLDER / "cancelled").touch()
    return "waited"


if len(sys.argv) == 2:
    server.run()
else:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])

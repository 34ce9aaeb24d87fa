"""Run the service: python -m service [--host HOST] [--port PORT]."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import importlib
import json
import logging
import signal
from pathlib import Path

from aiohttp import web

from .calls import HANDLERS
from .server import Server


async def serve(server: Server, host: str, port: int, max_body: int) -> None:
    app = web.Application(client_max_size=max_body)
    app.router.add_route("*", r"/{path:[\s\S]*}", server.answer)
    runner = web.AppRunner(app, access_log=None)  # a URL may hold a key
    await runner.setup()
    stop = asyncio.Event()
    with contextlib.suppress(NotImplementedError):  # Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    try:
        await web.TCPSite(runner, host, port).start()
        print("Listening on http://{}:{}".format(*runner.addresses[0]), flush=True)
        await stop.wait()
    except OSError as error:
        raise SystemExit(f"Cannot listen on {host}:{port}: {error.strerror}. Give another --port.") from None
    finally:
        await runner.cleanup()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m service")
    parser.add_argument("--host", default="127.0.0.1", help="default: this machine only")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 picks a free one")
    parser.add_argument("--max-body", type=int, default=16 * 2**20, help="in bytes; default: 16 MB")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO)
    contract = json.loads(Path(__file__).with_name("contract.json").read_bytes())
    importlib.import_module("handlers")
    if strays := HANDLERS.keys() - {operation["label"] for operation in contract["operations"]}:
        raise SystemExit(f"The document has no {sorted(strays)}. Correct or remove these in handlers.py.")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(Server(contract), options.host, options.port, options.max_body))


if __name__ == "__main__":
    main()

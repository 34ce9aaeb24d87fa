"""What the examples share: two options, a scratch folder, and local services that log what they receive."""

import argparse
import json
import os
import socket
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", metavar="NAME", help="a real model, such as openai:gpt-4o")
    parser.add_argument(
        "--keep", metavar="FOLDER", type=new_folder, help="keep the store and request log here"
    )
    return parser


def new_folder(text: str) -> Path:
    folder = Path(text).resolve()
    if folder.is_file() or any(folder.glob("*")):
        raise argparse.ArgumentTypeError(f"{text} is in use: name a new or empty folder")
    return folder


@contextmanager
def workspace(options: argparse.Namespace) -> Iterator[Path]:
    """Yields the folder for the store and the log, and passes the options on in the environment."""
    with tempfile.TemporaryDirectory(prefix="surefoot-example-") as scratch:
        folder: Path = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["SUREFOOT_STORE"] = str(folder / "state.db")
        os.environ["EXAMPLE_MODEL"] = options.model or ""
        # A proxy in the environment could not reach these services.
        os.environ["no_proxy"] = f"127.0.0.1,{os.getenv('no_proxy', os.getenv('NO_PROXY', ''))}"
        yield folder


@asynccontextmanager
async def serve(routes: Iterable[web.AbstractRouteDef], folder: Path) -> AsyncIterator[str]:
    """Yields the URL of a service on a free port. Its requests are printed, and added to requests.jsonl."""

    @web.middleware
    async def record(request: web.Request, handler: Handler) -> web.StreamResponse:
        body = await request.json() if request.can_read_body else dict(request.query)
        key = request.headers.get("Idempotency-Key")
        with (folder / "requests.jsonl").open("a", encoding="utf-8") as log:
            entry = {"request": f"{request.method} {request.path}", "data": body, "key": key}
            print(json.dumps(entry, ensure_ascii=False), file=log)
        shown = f" {json.dumps(body, ensure_ascii=False)}" if body else ""
        print(f"  -> {entry['request']}{shown}", flush=True)
        return await handler(request)

    app = web.Application(middlewares=[record])
    app.add_routes(routes)
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@contextmanager
def closed_port() -> Iterator[str]:
    """Yields the URL of a service that is down. The port is held, so that no other program can answer."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"

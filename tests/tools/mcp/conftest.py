import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from surefoot.tools import from_mcp

HERE = Path(__file__).parent


class Servers:
    """Real servers that share a folder. All that a test opens through it is closed after the test."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack

    def command(self, *flags):
        return [sys.executable, "-S", HERE / "plain_server.py", self.folder, *flags]

    def open(self, *command, **options):
        return self.stack.enter_context(from_mcp(*command, **options))

    def stdio(self, *flags, **options):
        return self.open(self.command(*flags), **options)

    def serve(self, *flags, port=0, command=None):
        """Start an HTTP server, and return its URL."""
        command = command or self.command(f"http={port}", *flags)
        self.process = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.stack.callback(self.process.kill)
        self.port = int(self.process.stdout.readline())
        return f"http://127.0.0.1:{self.port}/mcp"

    def stop(self):
        self.process.kill()
        self.process.wait()

    def http(self, *flags, **options):
        return self.open(url=self.serve(*flags), **options)

    def offer(self, *tools):
        listed = [{"inputSchema": {"type": "object"}, **tool} for tool in tools]
        (self.folder / "tools.json").write_text(json.dumps(listed))

    def got(self, method):
        log = self.folder / "log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    def calls(self, name):
        return [entry for entry in self.got("tools/call") if entry["params"]["name"] == name]

    def running(self, zombies=True):
        """The processes that were started and are still there."""
        pids = ",".join(str(entry["pid"]) for entry in self.got("start"))
        rows = subprocess.run(["ps", "-o", "pid=,stat=", "-p", pids], capture_output=True, text=True).stdout
        return [int(pid) for pid, state in map(str.split, rows.splitlines()) if zombies or state[0] != "Z"]


@pytest.fixture
def servers(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Servers(tmp_path, stack)


@pytest.fixture(params=["stdio", "http"])
def connect(request, servers):
    return getattr(servers, request.param)

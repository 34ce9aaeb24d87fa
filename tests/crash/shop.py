"""An app to kill: reads, writes and an approval, over a ledger in a file.

Usage: python -m tests.crash.shop FOLDER HOOK POINT OCCURRENCE
"""

import asyncio
import sys
from pathlib import Path

from surefoot import Agent, Rejected, Runtime, ToolContext, tool
from surefoot.testing import ScriptedModel, call, kill_at

STEPS = [
    [call("look", order="1"), call("look", order="2")],
    call("refund", order="1"),
    call("large_refund", order="2"),
    [call("refund", order="3"), call("look", order="3")],
    "done",
]


class Log:
    """Lines that survive a kill."""

    def __init__(self, path):
        self.path = Path(path)

    def add(self, *words):
        with self.path.open("a") as file:
            print(*words, file=file)

    def read(self):
        return [line.split() for line in self.path.read_text().splitlines()] if self.path.exists() else []


def writing(ledger, name, **options):
    """A write that can be reconciled, and that refuses the moon."""

    async def write(what: str, ctx: ToolContext) -> str:
        if what == "moon":
            raise Rejected("sold out")
        ledger.add(name, what, ctx.idempotency_key)
        return "ok"

    async def find(what: str, ctx: ToolContext):
        return "ok" if [name, what, ctx.idempotency_key] in ledger.read() else None

    return tool(write, name=name, timeout=0.4, settle=0.02, reconcile=find, **options)


def shop(folder, rt, hook):
    ledger, notes = Log(folder / "ledger"), Log(folder / "notes")

    @tool(effect="read")
    async def look(order: str) -> str:
        return f"order {order}"

    async def refund(order: str, ctx: ToolContext) -> str:
        ledger.add(order, ctx.idempotency_key)
        if hook and order == "3":
            raise ConnectionResetError  # so that even an undisturbed run reconciles
        return f"refunded {order}"

    def find(order: str, ctx: ToolContext):
        return f"refunded {order}" if [order, ctx.idempotency_key] in ledger.read() else None

    async def model(request):
        # A real model takes longer than a commit does. Nobody asks for this one: the writer makes it unasked.
        while len((await rt.state("run")).messages) < len(request.messages):
            await asyncio.sleep(0.001)
        notes.add("seen", *(m.text.split()[1] for m in request.messages if m.text.startswith("refunded")))
        return STEPS[request.turn]

    writes = [
        tool(refund, timeout=0.5, settle=0.05, name=n, approval=n != "refund")
        for n in ("refund", "large_refund")
    ]
    for write in writes if hook else ():
        write.reconcile(find)
    return Agent("shop", model=ScriptedModel(model), tools=[look, *writes])


async def main(folder, hook):
    notes = Log(folder / "notes")
    async with Runtime(folder / "state.db") as rt:
        await rt.start(shop(folder, rt, hook), "go", run_id="run")
        notes.add("started")
        while True:
            async for event in rt.events("run"):
                notes.add("event", event.seq, event.kind)
            result = await rt.wait("run")
            notes.add("result", result.status)
            if result.status != "waiting":
                return
            await rt.inbox.approve(result.items[0].id)
            notes.add("approved")


if __name__ == "__main__":
    kill_at(sys.argv[3], int(sys.argv[4]))
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2] == "True"))

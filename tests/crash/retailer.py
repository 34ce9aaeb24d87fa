"""Submits FOLDER/plan.json over the shop in FOLDER/shop.db, and leaves the outcome in FOLDER/result.json.

Usage: python -m tests.crash.retailer FOLDER [POINT OCCURRENCE]
"""

import asyncio
import inspect
import json
import sys
from pathlib import Path

from surefoot import Agent, Runtime, Tool, ToolContext
from surefoot.testing import ScriptedModel, kill_at
from tests.support.retail import READS, WRITES, Shop

_TYPES = {str: {"type": "string"}, list[str]: {"type": "array", "items": {"type": "string"}}}


def as_tool(shop, name, action):
    async def run(ctx: ToolContext, **arguments):
        return shop.do(name, arguments, ctx.idempotency_key)

    async def find(ctx: ToolContext, **arguments):
        return shop.result_of(ctx.idempotency_key)

    fields = {field: _TYPES[kind] for field, kind in inspect.get_annotations(action).items()}
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    settings = {"timeout": 0.5, "settle": 0, "reconcile": find} if name in WRITES else {"effect": "read"}
    return Tool(name=name, description=name, input_schema=schema, run=run, **settings)


async def main(folder):
    tools = [as_tool(Shop(folder / "shop.db"), *named) for named in (READS | WRITES).items()]
    async with Runtime(folder / "state.db", [Agent("retail", model=ScriptedModel([]), tools=tools)]) as rt:
        result = await rt.execute(json.loads((folder / "plan.json").read_text()))
        outcome = {"status": result.status, "output": result.output, "runs": len(await rt.runs())}
        outcome["tampering"] = await rt.verify(result.run_id)
    (folder / "result.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    if sys.argv[2:]:
        kill_at(sys.argv[2], int(sys.argv[3]))
    asyncio.run(main(Path(sys.argv[1])))

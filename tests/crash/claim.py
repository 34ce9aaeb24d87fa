"""A third app to kill: a planner that re-plans under a rule, and a machine skill that pauses and goes on.

Only a model's own call can pause a skill, so the skill belongs to a clerk, who is a step of the plan.

Usage: python -m tests.crash.claim FOLDER POINT OCCURRENCE
"""

import asyncio
import sys
from pathlib import Path

from surefoot import Agent, PlanAndExecute, Rule, Runtime, machine
from surefoot.testing import ScriptedModel, call, kill_at
from tests.crash.shop import Log, writing
from tests.support.plans import plan, step

STATES = [
    {"name": "hold", "tool": "reserve", "arguments": {"what": "${input.part}"}, "on_success": "floor"},
    {"name": "floor", "need": "Which floor?", "schema": {"type": "integer"}, "on_success": "high"},
    {"name": "high", "condition": "floor > 2", "on_true": "send", "on_false": "fail"},
    {"name": "send", "tool": "ship", "arguments": {"what": "${input.part}@${floor}"}, "end": True},
]
OPEN, REPLACE = step("open", "open_case", what="case"), step("replace", "clerk", "pay", input="go")
REPLIES = [
    plan(OPEN, step("pay", "pay", "open", what="card")),  # it breaks the rule, and goes back
    # Only the rule puts `check` before `pay`, which is refused.
    plan(OPEN, step("pay", "pay", "open", what="moon"), step("check", "verify", "open", what="ann"), REPLACE),
    plan(
        OPEN,
        step("pay", "pay", what="card-${check}"),
        REPLACE,
        step("close", "close_case", what="${replace}"),
    ),
    "settled",
]


def clerk_reply(request):
    last = request.messages[-1].text
    if request.turn == 0:
        return call("deliver", part="lamp")
    return call("deliver", part="lamp", more_information=3) if "Which floor?" in last else f"shipped-{last}"


def claims(folder):
    ledger = Log(folder / "ledger")
    deliver = machine(
        {"name": "deliver", "states": STATES}, tools=[writing(ledger, "reserve"), writing(ledger, "ship")]
    )
    clerk = Agent("clerk", model=ScriptedModel(clerk_reply), tools=[deliver])
    return Agent(
        "claims",
        model=ScriptedModel(REPLIES),
        tools=[clerk, *(writing(ledger, name) for name in ("open_case", "verify", "pay", "close_case"))],
        strategy=PlanAndExecute(),
        rules=[Rule("verify-first", require="verify", before=["pay"])],
    )


async def main(folder):
    async with Runtime(folder / "state.db") as rt:
        result = await rt.run(claims(folder), "My lamp came broken.", run_id="run")
        runs = [(run.agent, run.status, await rt.verify(run.run_id)) for run in await rt.runs()]
        return result, runs, await rt.journal("run")


if __name__ == "__main__":
    kill_at(sys.argv[2], int(sys.argv[3]))
    asyncio.run(main(Path(sys.argv[1])))

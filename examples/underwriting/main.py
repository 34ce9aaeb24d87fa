"""Underwriting: a state machine decides, business rules bind it, and an agent uses it as a skill."""

# ruff: noqa: E402
import asyncio
import os
import sys
from pathlib import Path

from surefoot import config

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).resolve().parents[1]))  # for harness.py

import harness
import service


async def underwrite(applicants: list[str]) -> int:
    with config.load(Path(__file__).with_name("surefoot.yaml")) as app:
        print(f"\n{app.agents['underwrite'].mermaid()}")
        async with app.runtime() as rt:
            for applicant_id in applicants:
                print(f"\n{applicant_id}")
                application = {"applicant_id": applicant_id, "cover": 200_000}
                result = await rt.run("broker", application, run_id=applicant_id)
                print(f"  {result.status}: {result.error or result.reply}")
                if result.status != "completed":
                    return 1
    return 0


async def main() -> int:
    options = harness.arguments(__doc__).parse_args()
    print("Model:", options.model or "scripted, not real (use --model NAME for a real one)")

    with harness.workspace(options) as folder:
        async with harness.serve(service.routes, folder) as url:
            os.environ["INSURER_URL"] = url
            return await underwrite(list(service.APPLICANTS))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))

"""Plan and execute: search for a flight, book it, and mail the traveller."""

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


async def book_trip() -> int:
    with config.load(Path(__file__).with_name("surefoot.yaml")) as app:
        async with app.runtime() as rt:
            result = await rt.run("travel", "Book traveller T-7 the cheapest flight to Oslo.")
            print(f"\n{(await rt.explain(result.run_id)).trace}")
            return 0 if result.status == "completed" else 1


async def main() -> int:
    parser = harness.arguments(__doc__)
    parser.add_argument("--trouble", choices=["mail-refuses", "mail-down", "reply-lost", "all-refuse"])
    options = parser.parse_args()
    print("Model:", options.model or "scripted, not real (use --model NAME for a real one)")

    with harness.workspace(options) as folder, harness.closed_port() as down:
        async with harness.serve(service.routes(options.trouble), folder) as url:
            os.environ["TRAVEL_URL"] = url
            os.environ["MAIL_URL"] = down if options.trouble == "mail-down" else url
            return await book_trip()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))

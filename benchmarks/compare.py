"""Measures Surefoot beside its peers, and prints each figure with the ratio to the best peer."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PEERS = ("langgraph", "dbos", "burr")
NO_TELEMETRY = {
    "BURR_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}


class Load(NamedTuple):
    effect: str
    turns: int
    runs: int
    at_once: int = 1
    warm_ups: int = 0


class Figures(NamedTuple):
    turn_ms: float
    process_ms: float
    disk_mb: float


def measure(name, form, load):
    # Beside the checkout, since a temporary folder may be in memory, where syncing is free.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
        store = str(Path(folder, "state.db").resolve())
        command = [sys.executable, "-m", "benchmarks.measure", name, form, store, *map(str, load)]
        environment = {**os.environ, **NO_TELEMETRY, "SUREFOOT_STORE": store}
        began = time.perf_counter()
        seconds = float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
        elapsed = time.perf_counter() - began
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    return Figures(seconds * 1e3, elapsed * 1e3, size / 1e6)


def compete(load, rounds, peers=PEERS, ours=("runtime",)):
    """Median figures by contender. Rounds are interleaved, so that a noisy minute hits all alike."""
    forms = ("asynchronous", "synchronous") if load.at_once == 1 else ("asynchronous",)
    entrants = [("surefoot", form) for form in ours] + [(peer, form) for peer in peers for form in forms]
    if "burr" in peers and load.at_once == 1:
        entrants.append(("burr", "as_shipped"))
    samples = [{entrant: measure(*entrant, load) for entrant in entrants} for _ in range(rounds)]
    return {
        entrant: Figures(*map(statistics.median, zip(*(sample[entrant] for sample in samples), strict=True)))
        for entrant in entrants
    }


def report(title, results, field, unit, target, against=PEERS):
    print(f"\n{title}")
    figures = {entrant: getattr(result, field) for entrant, result in results.items()}
    ours = figures["surefoot", "runtime"]
    for (name, form), figure in figures.items():
        shown = f"{1e3 / figure:,.0f}" if unit == "turns/s" else f"{figure:.3f}"
        print(f"  {name:10} {form:13} {shown:>10} {unit}  {figure / ours:5.1f}x")
    best = min(figure for (name, _), figure in figures.items() if name in against)
    verdict = "met" if best / ours >= target else "MISSED"
    print(
        f"  Against the best of {', '.join(against)}: {best / ours:.1f}x. Target {target}x: {verdict}.",
        flush=True,
    )


def sequential(rounds):
    for effect, target in (("read", 10), ("write", 4)):
        results = compete(
            Load(effect, 10, 100, warm_ups=20), rounds, ours=("runtime", "agent_run", "run_sync")
        )
        report(f"Time a turn, sequential 10-turn runs, {effect} tool", results, "turn_ms", "ms", target)


def concurrent(rounds):
    results = compete(Load("write", 10, 400, at_once=200, warm_ups=20), rounds)
    report("200 concurrent 10-turn runs, write tool", results, "turn_ms", "turns/s", 4)


def long(rounds):
    for effect in ("read", "write"):
        times = {
            turns: compete(Load(effect, turns, 10_000 // turns, warm_ups=1), rounds, ())[
                "surefoot", "runtime"
            ].turn_ms
            for turns in (100, 1000, 10_000)
        }
        print(f"\nTime a turn by the length of the run, {effect} tool (target for 1,000: at most 1.3x)")
        for turns, turn_ms in times.items():
            print(f"  {turns:>6} turns {turn_ms:.3f} ms   {turn_ms / times[100]:.2f}x")
        # Burr is left out: it stores the whole history again at each step.
        results = compete(Load(effect, 1000, 1), 1, ("langgraph", "dbos"))
        report(f"Disk after one 1,000-turn run, {effect} tool", results, "disk_mb", "MB", 1, ["dbos"])


def cold(rounds):
    results = compete(Load("write", 1, 1), 2 * rounds + 1, ours=("runtime", "run_sync"))
    report("Cold start to the end of a one-turn run", results, "process_ms", "ms", 3, ["langgraph"])


def recovery(rounds):
    """The demo's worker is killed in mid-refund, and a new process finishes its run."""
    seconds = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
            worker = [sys.executable, "-m", "surefoot.demo.worker", folder, ""]
            with subprocess.Popen([*worker, "2"], stdout=subprocess.PIPE) as doomed:
                doomed.stdout.readline()
                doomed.kill()
            began = time.perf_counter()
            subprocess.run([*worker, "0"], check=True)
            seconds.append(time.perf_counter() - began)
    print(f"\nFrom kill -9 to the end of the run\n  {max(seconds):.2f} s at worst; target 2")


def by_itself(module):
    command = [sys.executable, "-m", f"benchmarks.{module}"]
    return lambda rounds: subprocess.run(command, env=os.environ | NO_TELEMETRY, check=True)


MEASURES = {function.__name__: function for function in (sequential, concurrent, long, cold, recovery)}
MEASURES |= {
    module: by_itself(module)
    for module in ("features", "bus", "control", "logic", "memory", "working_memory")
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=MEASURES, action="append")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for chosen in options.only or MEASURES:
        MEASURES[chosen](options.rounds)

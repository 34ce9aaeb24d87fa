"""Real processes that start in milliseconds: each is a fork of a server that has done the imports."""

import asyncio
import multiprocessing
import runpy
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "tests.support.warm"])  # a fork imports the main script again


def _as_main(module, arguments):
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


async def exit_status(module, *arguments):
    """As `python -m MODULE ARGUMENTS` would give it."""
    process = _CONTEXT.Process(target=_as_main, args=(module, [*map(str, arguments)]))
    process.start()
    try:
        await asyncio.to_thread(process.join)
    finally:
        if process.exitcode is None:
            process.kill()
    return process.exitcode

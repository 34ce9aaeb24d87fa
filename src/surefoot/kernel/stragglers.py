"""Attempts that we gave up on, but that are still running. Their results come back as signals.

A straggler can outlive its driver, its runtime and its event loop, so this depends on none of them.
"""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import time
from concurrent.futures import Future
from typing import Any

from surefoot import threads
from surefoot.core import codec
from surefoot.core.errors import BadResult, Failure, Fatal, InvalidValue, NotSent, Rejected, SurefootError
from surefoot.core.signals import Late
from surefoot.store.base import Lease, Store
from surefoot.tools.result import value_of

log = logging.getLogger("surefoot")

_PAUSES = (0, 1, 2, 4, 8, 16)

_running: list[str] = []
"""Their idempotency keys, which are unique across all stores."""


class Unwinding(Future[Any]):
    """The end of an async tool that was cancelled, and that may yet finish its work."""


def is_running(key: str) -> bool:
    return key in _running


def conclude(ending: Future[Any] | None, value: Any, error: BaseException | None) -> None:
    if isinstance(ending, Unwinding):
        ending.set_exception(error) if error else ending.set_result(value)


def watch(ending: Future[Any], key: str, store: Store, lease: Lease, step: str) -> None:
    async def deliver(late: Late) -> None:
        async with store:
            await store.signal(lease.tenant, lease.run, late)

    def report(late: Late) -> None:
        try:
            for pause in _PAUSES:
                time.sleep(pause)
                # A RuntimeError means that the interpreter is shutting down.
                with contextlib.suppress(SurefootError, RuntimeError):
                    return asyncio.run(deliver(late))
            return log.error("The late result of step %s of run %s could not be stored.", step, lease.run)
        finally:
            _running.remove(key)  # only now, so that nobody concludes "it did not happen" in between

    def ended(_: object) -> None:
        if late := _finding(step, ending):
            threads.start(lambda: report(late))
        else:
            _running.remove(key)

    _running.append(key)
    ending.add_done_callback(ended)


def _finding(step: str, ending: Future[Any]) -> Late | None:
    if isinstance(error := ending.exception(), BadResult):
        return Late(step, happened=True, error=Failure.of(error))
    if error:
        certain = isinstance(error, Rejected | NotSent | Fatal)
        return Late(step, happened=False, error=Failure.of(error)) if certain else None
    if inspect.isawaitable(ending.result()):
        return None  # the work itself was never awaited
    try:
        return Late(step, happened=True, result=codec.plain(value_of(ending.result())))
    except InvalidValue as unusable:
        return Late(step, happened=True, error=Failure.of(unusable))

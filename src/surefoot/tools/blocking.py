"""Blocking work that can be told to stop, off the event loop."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from surefoot.core.errors import NotSent

T = TypeVar("T")


async def stoppable(work: Callable[[], T], stop: Callable[[], None]) -> T:
    """A cancel calls `stop` and waits for the work's end, since the kernel takes ours for the attempt's.

    It has a thread of its own: in the loop's few, slow calls would hold others up past their deadlines.
    """
    outcome: Future[T] = Future()

    def job() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=job, name="surefoot-source", daemon=True).start()
    except RuntimeError as error:
        raise NotSent(f"The call could not be started: {error}.") from None
    ended = asyncio.wrap_future(outcome)
    ended.add_done_callback(lambda _: ended.exception())  # after a cancel, nobody else will look at it
    try:
        await asyncio.wait([ended])
    except asyncio.CancelledError:
        stop()
        await asyncio.wait([ended])
        raise
    return ended.result()

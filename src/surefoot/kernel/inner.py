"""Calls that read or change the runtime's own memory."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from surefoot.core.errors import ConfigError, Failure
from surefoot.core.state import Call
from surefoot.kernel import context, distilling, offering, results
from surefoot.strategies.distil import KEEP, RELATED
from surefoot.tools.builtin import search_history, search_tools

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_WORK: dict[str, Callable[[Driver, Call], Awaitable[Any]]] = {
    search_tools.name: offering.search_tools,
    search_history.name: context.search_history,
    RELATED: distilling.related,
    KEEP: distilling.keep,
}


async def carry_out(driver: Driver, call: Call) -> None:
    try:
        value = await _WORK[call.tool](driver, call)
    except ConfigError as error:  # such as an embedder that is named wrongly
        return driver.stop("failed", Failure.of(error), error)
    return driver.record(results.ended(driver, call, value))

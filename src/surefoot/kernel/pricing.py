"""What a model's reply used, and what that cost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from surefoot.core.errors import Failure
from surefoot.core.messages import Message, Usage
from surefoot.kernel import budgets
from surefoot.memory.window import tokens_of
from surefoot.models.base import Model, ModelReply, ModelRequest

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def usage_of(driver: Driver, model: Model, request: ModelRequest, reply: ModelReply) -> Usage | None:
    usage = reply.usage
    if usage is None and budgets.needs_usage(driver.state):  # an estimate, so that the budget still binds
        usage = Usage(_estimate(request.messages), _estimate([reply.message]))
    return usage and priced(driver, model, usage)


def _estimate(messages: Sequence[Message]) -> int:
    return int(sum(map(tokens_of, messages))) + len(messages)


def priced(driver: Driver, model: Model, usage: Usage) -> Usage:
    if usage.cost or getattr(model, "price", None) is not None:
        return usage
    from surefoot.models import cost_of

    cost = cost_of(model.name, usage)
    if cost is None and budgets.binds(driver.state, "cost"):
        hint = "Give the model a price=, or take cost out of the budget; then resume the run."
        driver.stop("failed", Failure("price_unknown", f"No price is known for {model.name}.", hint))
    return replace(usage, cost=cost or 0.0)

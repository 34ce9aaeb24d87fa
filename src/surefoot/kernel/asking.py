"""A model turn: the one place that builds a request, and the one layer that retries it."""

from __future__ import annotations

import asyncio
import random
import time
from asyncio import CancelledError
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from surefoot import threads
from surefoot.core import events as ev
from surefoot.core import faults
from surefoot.core.errors import Failure
from surefoot.core.messages import Message, Usage
from surefoot.models.base import Model, ModelError, ModelReply, ModelRequest

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

MODEL_JOB = ""
"""The key of a model turn among a driver's jobs. A call's key is its step."""

LONGEST_RETRY_AFTER = 120.0


async def take_turn(driver: Driver, only: tuple[str, ...] | None) -> None:
    state, definition, conversation = driver.state, driver.definition, driver.conversation
    caller = state.start.caller
    prompt = conversation.prompt(definition.instructions, state)
    if conversation.unloaded and state.calls:
        await driver.journal.commit()  # a tool's files may still be on their way to the store
    while conversation.unloaded:
        digest = conversation.unloaded[-1]
        conversation.files[digest] = await driver.journal.store.blob(caller.tenant, caller.user, digest)
        conversation.unloaded.pop()
    request = ModelRequest(
        prompt,
        definition.offer(caller.roles, caller.grants, only, bool(state.blobs or conversation.results)),
        state.turns,
        conversation.files,
        conversation.memo,
        driver.scheduler.watches.token_sink(caller.tenant, state),
    )
    errors: list[Exception] = []
    for model in definition.models:
        error = await _ask(driver, model, request, only)
        if error is None:
            return
        errors.append(error)
    failure = _failure(errors[0])
    if len(errors) > 1:
        causes = (f"{m.name}: {_failure(e).message}" for m, e in zip(definition.models, errors, strict=True))
        failure = replace(failure, message="Every model failed.\n" + "\n".join(causes))
    driver.stop("failed", failure, errors[0])


def _failure(error: Exception) -> Failure:
    return Failure.of(error, "model_error", "Fix the cause, then resume the run.")


async def _ask(
    driver: Driver, model: Model, request: ModelRequest, only: tuple[str, ...] | None
) -> Exception | None:
    """Journal the model's reply, or return the error that made us give it up."""
    step, attempts = f"m{request.turn + 1}", 0
    while True:
        attempts += 1
        began = time.monotonic()
        faults.reach("model.asked")
        try:
            reply = await model.complete(request)
            _check(reply)
        except (Exception, CancelledError) as raised:
            error = threads.as_failure(raised)
            if not driver.owns(MODEL_JOB):
                return None
            usage = error.usage if isinstance(error, ModelError) else None
            driver.scheduler.watches.reset_tokens(driver.journal.lease.tenant, driver.state)
            driver.record(
                ev.ModelFailed(step, model.name, _failure(error), usage and _priced(driver, model, usage))
            )
            delay = _delay(driver, error, attempts)
            if delay is None:
                return error
            await asyncio.sleep(delay)
        else:
            if driver.owns(MODEL_JOB):
                usage = _usage(driver, model, request, reply)
                took = round((time.monotonic() - began) * 1000)
                driver.record(
                    ev.ModelReplied(step, model.name, reply.message, took, usage, reply.truncated, only)
                )
                faults.reach("model.replied")
            return None


def _check(reply: ModelReply) -> None:
    if reply.message.calls:
        return  # if they were cut short, the model is told so call by call
    if reply.truncated:
        hint = "Raise the model's max_tokens or ask for a shorter answer, then resume the run."
        raise ModelError(
            "refused", "The token limit cut the model's reply short.", hint=hint, usage=reply.usage
        )
    if not reply.message.text.strip():
        hint = "Resume the run, or use another model."
        raise ModelError(
            "damaged", "The model's reply has no text and no calls.", hint=hint, usage=reply.usage
        )


def _delay(driver: Driver, error: Exception, attempts: int) -> float | None:
    """How long to wait before asking the same model again, or None to give it up."""
    retry = driver.definition.model_retry
    if not isinstance(error, ModelError) or attempts >= retry.attempts:
        return None
    if error.trouble == "damaged":
        return 0
    if error.trouble not in ("throttled", "outage"):
        return None
    if error.retry_after is None:
        return retry.delay(attempts, random.random() / 2)
    return error.retry_after if error.retry_after <= LONGEST_RETRY_AFTER else None


def _usage(driver: Driver, model: Model, request: ModelRequest, reply: ModelReply) -> Usage | None:
    budget, usage = driver.state.budget, reply.usage
    if usage is None and (budget.tokens is not None or budget.cost is not None):
        usage = Usage(
            _estimate(request.messages), _estimate([reply.message])
        )  # so that the budget still binds
    return usage and _priced(driver, model, usage)


def _estimate(messages: Sequence[Message]) -> int:
    texts = (text for m in messages for text in (m.text, m.reasoning, *(call.arguments for call in m.calls)))
    return sum(len(text.encode(errors="replace")) for text in texts) // 3 + len(messages)


def _priced(driver: Driver, model: Model, usage: Usage) -> Usage:
    if usage.cost or driver.state.budget.cost is None or getattr(model, "price", None) is not None:
        return usage
    from surefoot.models import cost_of

    cost = cost_of(model.name, usage)
    if cost is None:
        hint = "Give the model a price=, or take cost out of the budget; then resume the run."
        driver.stop("failed", Failure("price_unknown", f"No price is known for {model.name}.", hint))
    return replace(usage, cost=cost or 0.0)

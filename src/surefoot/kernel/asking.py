"""A model turn: the one place that builds a request, and the one layer that retries it."""

from __future__ import annotations

import asyncio
import math
import random
import time
from asyncio import CancelledError
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from surefoot import threads
from surefoot.core import codec, faults
from surefoot.core import events as ev
from surefoot.core.errors import Failure
from surefoot.core.messages import Message, Usage
from surefoot.core.policy import DEFAULT_MODEL_SECONDS
from surefoot.kernel import budgets
from surefoot.kernel.plans.prompt import brief
from surefoot.models.base import Form, Model, ModelError, ModelReply, ModelRequest, OnToken, ToolSpec, Way

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

MODEL_JOB = ""
"""The key of a model turn among a driver's jobs. A call's key is its step."""

LONGEST_RETRY_AFTER = 120.0


async def take_turn(driver: Driver, only: tuple[str, ...] | None, *, planning: bool = False) -> None:
    state, definition, conversation = driver.state, driver.definition, driver.conversation
    caller = state.start.caller
    driver.reply_due_at = math.inf
    task = brief(definition, caller, state.start.variant) if planning else None
    prompt = conversation.prompt(task.instructions if task else definition.instructions, state)
    if conversation.unloaded and state.calls:
        await driver.journal.commit()  # a tool's files may still be on their way to the store
    while conversation.unloaded:
        digest = conversation.unloaded[-1]
        conversation.files[digest] = await driver.journal.store.blob(caller.tenant, caller.user, digest)
        conversation.unloaded.pop()
    sink = driver.scheduler.watches.token_sink(caller.tenant, state)
    request = ModelRequest(
        prompt,
        definition.offer(caller.roles, caller.grants, only, bool(state.blobs or conversation.results)),
        state.turns,
        conversation.files,
        conversation.memo,
        partial(_note, driver.streamed, sink),
        sink is not None,
    )
    errors: list[Exception] = []
    models = definition.models_for(state.start.model) if state.start.model else definition.models
    if task and not state.start.model:
        models = definition.variant_models.get(state.start.variant, models)
    for model in models:
        error = await (
            _ask_in_form(driver, model, request, task.form) if task else _ask(driver, model, request, only)
        )
        if error is None:
            return
        errors.append(error)
    failure = _failure(errors[0])
    if len(errors) > 1:
        causes = (f"{m.name}: {_failure(e).message}" for m, e in zip(models, errors, strict=True))
        failure = replace(failure, message="Every model failed.\n" + "\n".join(causes))
    driver.reply_due_at = None
    driver.stop("failed", failure, errors[0])


def _note(streamed: list[str], sink: OnToken | None, kind: Literal["token", "reasoning"], text: str) -> None:
    if kind == "token":
        streamed.append(text)
    if sink:
        sink(kind, text)


def _failure(error: Exception) -> Failure:
    return Failure.of(error, "model_error", "Fix the cause, then resume the run.")


async def _ask_in_form(
    driver: Driver, model: Model, request: ModelRequest, spec: ToolSpec
) -> Exception | None:
    """Go down the model's ways while its server refuses them, and remember the one that works."""
    ways: Sequence[Way] = getattr(model, "ways", ("prompt",))
    refused, error = driver.definition.ways, None
    for index in range(min(refused.get(model.name, 0), len(ways) - 1), len(ways)):
        tools = (spec,) if ways[index] == "tool" else ()
        formed = replace(request, tools=tools, on_token=None, watched=False, form=Form(ways[index], spec))
        error = await _ask(driver, model, formed, ())
        if error is None and driver.owns(MODEL_JOB):
            refused[model.name] = index
        if not (isinstance(error, ModelError) and error.trouble in ("refused", "damaged")):
            break
    return error


def _as_text(reply: ModelReply, spec: ToolSpec) -> ModelReply:
    """So that it calls nothing, and reads the same to any model later. Cut short, it will not parse."""
    message = reply.message
    given = [call.arguments for call in message.calls if call.name == spec.name]
    strays = [codec.as_text({"call": call.name, "arguments": call.arguments}) for call in message.calls]
    text = given[-1] if given else message.text if "{" in message.text else "\n".join(strays) or message.text
    return ModelReply(Message("assistant", text, reasoning=message.reasoning), reply.usage)


async def _ask(
    driver: Driver, model: Model, request: ModelRequest, only: tuple[str, ...] | None
) -> Exception | None:
    """Journal the model's reply, or return the error that made us give it up."""
    step, attempts = f"m{request.turn + 1}", 0
    while True:
        attempts += 1
        began = time.monotonic()
        faults.reach("model.asked")
        driver.reply_due_at = time.time() + (driver.state.budget.model_seconds or DEFAULT_MODEL_SECONDS)
        driver.alarm.set(driver.reply_due_at)
        try:
            reply = await model.complete(request)
            reply = _as_text(reply, request.form.spec) if request.form else reply
            _check(reply)
        except (Exception, CancelledError) as raised:
            error = _overdue(driver, time.monotonic() - began) or threads.as_failure(raised)
            if not driver.owns(MODEL_JOB):
                return None
            driver.reply_due_at = math.inf
            usage = error.usage if isinstance(error, ModelError) else None
            driver.reset_tokens()
            driver.record(
                ev.ModelFailed(step, model.name, _failure(error), usage and _priced(driver, model, usage))
            )
            delay = _delay(driver, error, attempts)
            if delay is None:
                return error
            await asyncio.sleep(delay)
        else:
            if driver.owns(MODEL_JOB):
                if not driver.reply_due_at:  # it swallowed the cancel, and answered after all
                    _overdue(driver, 0)
                driver.reply_due_at = None
                driver.streamed.clear()
                usage = _usage(driver, model, request, reply)
                took = round((time.monotonic() - began) * 1000)
                driver.record(
                    ev.ModelReplied(
                        step,
                        model.name,
                        reply.message,
                        took,
                        usage,
                        reply.truncated,
                        only,
                        bool(request.form),
                    )
                )
                faults.reach("model.replied")
            return None


def time_out(driver: Driver, now: float) -> None:
    if driver.reply_due_at and driver.reply_due_at > now:
        driver.alarm.set(driver.reply_due_at)
    elif driver.reply_due_at and (task := driver.jobs.get(MODEL_JOB)):
        driver.reply_due_at = 0
        task.cancel()


def _overdue(driver: Driver, seconds: float) -> ModelError | None:
    if driver.reply_due_at != 0 or not driver.owns(MODEL_JOB):
        return None
    driver.jobs[MODEL_JOB].uncancel()
    hint = "If the model needs longer, raise Budget(model_seconds=…)."
    return ModelError("outage", f"The model's reply was not complete after {seconds:.1f} s.", hint=hint)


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
    usage = reply.usage
    if usage is None and budgets.needs_usage(driver.state):
        usage = Usage(
            _estimate(request.messages), _estimate([reply.message])
        )  # so that the budget still binds
    return usage and _priced(driver, model, usage)


def _estimate(messages: Sequence[Message]) -> int:
    texts = (text for m in messages for text in (m.text, m.reasoning, *(call.arguments for call in m.calls)))
    return sum(len(text.encode(errors="replace")) for text in texts) // 3 + len(messages)


def _priced(driver: Driver, model: Model, usage: Usage) -> Usage:
    if usage.cost or getattr(model, "price", None) is not None:
        return usage
    from surefoot.models import cost_of

    cost = cost_of(model.name, usage)
    if cost is None and budgets.binds(driver.state, "cost"):
        hint = "Give the model a price=, or take cost out of the budget; then resume the run."
        driver.stop("failed", Failure("price_unknown", f"No price is known for {model.name}.", hint))
    return replace(usage, cost=cost or 0.0)

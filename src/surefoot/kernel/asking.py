"""A model turn: the one place that builds a request, and the one layer that retries it."""

from __future__ import annotations

import asyncio
import math
import random
import time
from asyncio import CancelledError
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from surefoot import threads
from surefoot.core import codec, faults
from surefoot.core import events as ev
from surefoot.core.commands import AskModel, AskPlan
from surefoot.core.errors import Failure, StoreError
from surefoot.core.messages import Message
from surefoot.core.policy import DEFAULT_MODEL_SECONDS
from surefoot.core.telling import CUT_SHORT
from surefoot.kernel import context, offering
from surefoot.kernel.plans.prompt import brief
from surefoot.kernel.pricing import priced, usage_of
from surefoot.models.base import Form, Model, ModelError, ModelReply, ModelRequest, OnToken, ToolSpec, Way
from surefoot.tools.builtin import read_result, search_history, search_tools

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

MODEL_JOB = ""
"""The key of a model turn among a driver's jobs. A call's key is its step."""

LONGEST_RETRY_AFTER = 120.0
_WAY_SECONDS = 600
"""A refusal may have been for another cause, so a better way is tried again after this."""


class _Task(NamedTuple):
    instructions: str
    tools: tuple[ToolSpec, ...]
    form: ToolSpec | None

    @property
    def fixed(self) -> tuple[str, object]:
        """What a prompt has besides its messages."""
        return self.instructions, self.form or self.tools


async def _task(driver: Driver, command: AskModel | AskPlan) -> _Task:
    """Recall, select tools and make room, and say what is to be asked."""
    state, definition, conversation = driver.state, driver.definition, driver.conversation
    caller, planning = state.start.caller, type(command) is AskPlan
    conversation.terms = state.start.model or definition.prompt_terms
    if driver.heard != len(state.request):
        await context.recall_for_request(driver, planning=planning)
    only = command.tools if isinstance(command, AskModel) else None
    choosing = only is None and definition.selection is not None
    if choosing:
        only = await offering.choose(driver, planning=planning)
    if isinstance(command, AskPlan):
        cards = [card for fact in state.recalled for card in fact.cards]
        instructions, form = brief(definition, caller, state.start.variant, only)
        task = _Task("\n".join([instructions, *dict.fromkeys(cards)]), (), form)
    elif command.schema:
        task = _Task(definition.instructions, (), ToolSpec("submit", "Give your reply.", command.schema))
    else:
        extras = (read_result,) * bool(state.blobs or conversation.results) + (search_tools,) * choosing
        extras += (search_history,) * bool(conversation.window_of(state))
        task = _Task(
            definition.instructions, definition.offer(caller.roles, caller.grants, only, extras), None
        )
    budgeted = definition.context or conversation.window_of(state)
    return await _task(driver, command) if budgeted and await context.fit(driver, *task.fixed) else task


async def take_turn(driver: Driver, command: AskModel | AskPlan) -> None:
    state, definition, conversation = driver.state, driver.definition, driver.conversation
    caller = state.start.caller
    driver.reply_due_at = math.inf
    try:
        task = await _task(driver, command)
    except StoreError:
        raise
    except Exception as misfit:  # such as an embedder that is named wrongly
        driver.reply_due_at = None
        return driver.stop("failed", Failure.of(misfit, hint="Fix the cause, then resume the run."), misfit)
    prompt = conversation.prompt(task.instructions, state, marked=definition.context is not None)
    conversation.estimate = context.estimate(driver, *task.fixed) if definition.context else 0
    if conversation.unloaded and state.calls:
        await driver.journal.commit()  # a tool's files may still be on their way to the store
    while conversation.unloaded:
        digest = conversation.unloaded[-1]
        conversation.files[digest] = await driver.journal.store.blob(caller.tenant, caller.user, digest)
        conversation.unloaded.pop()
    sink = driver.scheduler.watches.token_sink(caller.tenant, state)
    request = ModelRequest(
        prompt,
        task.tools,
        state.turns,
        conversation.files,
        conversation.memo,
        partial(_note, driver.streamed, sink),
        sink is not None,
    )
    errors: list[Exception] = []
    models = definition.models_for(state.start.model) if state.start.model else definition.models
    only = command.tools if isinstance(command, AskModel) else ()
    if type(command) is AskPlan and not state.start.model:
        models = definition.variant_models.get(state.start.variant, models)
    for model in models:
        error = await (
            _ask_in_form(driver, model, request, task.form)
            if task.form
            else _ask(driver, model, request, only)
        )
        if error is None:
            return None
        errors.append(error)
    if getattr(errors[0], "too_long", False) and await context.fit(driver, *task[:2], overflowed=True):
        driver.reply_due_at = None
        return None  # the strategy asks again
    failure = _failure(errors[0])
    if len(errors) > 1:
        causes = (f"{m.name}: {_failure(e).message}" for m, e in zip(models, errors, strict=True))
        failure = replace(failure, message="Every model failed.\n" + "\n".join(causes))
    driver.reply_due_at = None
    return driver.stop("failed", failure, errors[0])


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
    first, until = refused.get(model.name, (0, 0))
    first = min(first, len(ways) - 1) if time.monotonic() < until else 0
    for index in range(first, len(ways)):
        tools = (spec,) if ways[index] == "tool" else ()
        formed = replace(request, tools=tools, on_token=None, watched=False, form=Form(ways[index], spec))
        error = await _ask(driver, model, formed, ())
        if error is None and index > first and driver.owns(MODEL_JOB):
            refused[model.name] = index, time.monotonic() + _WAY_SECONDS
        if not (
            isinstance(error, ModelError) and error.trouble in ("refused", "damaged") and not error.too_long
        ):
            break
    return error


def _as_text(reply: ModelReply, spec: ToolSpec) -> ModelReply:
    """So that it calls nothing, and reads the same to any model later."""
    message = reply.message
    given = [call.arguments for call in message.calls if call.name == spec.name]
    strays = [codec.as_text({"call": call.name, "arguments": call.arguments}) for call in message.calls]
    text = given[-1] if given else message.text if "{" in message.text else "\n".join(strays) or message.text
    text += f"\n{CUT_SHORT}" if reply.truncated else ""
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
                ev.ModelFailed(step, model.name, _failure(error), usage and priced(driver, model, usage))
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
                estimate, counted = driver.conversation.estimate, reply.usage.input if reply.usage else 0
                scale = round(min(max(counted / estimate, 0.5), 4), 2) if estimate and counted else 0
                usage = usage_of(driver, model, request, reply)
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
                        scale,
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

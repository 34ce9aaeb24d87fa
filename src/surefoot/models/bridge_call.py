"""One call to a Pydantic AI model, and what its failures mean."""

from __future__ import annotations

import os
import sys
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from typing import Any, cast
from urllib.parse import urlsplit

from pydantic_ai import direct, exceptions
from pydantic_ai import messages as ai
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from surefoot.core import codec
from surefoot.models.base import ModelError, ModelReply, ModelRequest, OnToken, ToolSpec
from surefoot.models.bridge_messages import BridgeHistory, read_message, read_usage
from surefoot.models.endpoint import public_host
from surefoot.models.history import encoded_tools, remembered
from surefoot.models.schemas import adapt_schema
from surefoot.models.troubles import WAIT, ProviderError, classify, ended_early, filtered, unfinished
from surefoot.net.pool import pooled

_KEY_HINT = "Set the provider's key variable to a valid key for this model."
_URL_HINT = "Check the model's name and the provider's base URL."


@asynccontextmanager
async def opened(model: str | Model) -> AsyncIterator[Model]:
    if not isinstance(model, str):
        async with model:
            yield model
        return
    # A provider reads the environment once, when it is built, so a changed one needs a new provider.
    key = (model, hash(frozenset(os.environ.items())))
    try:
        built = await pooled(key, lambda: infer_model(model))
    except Exception as error:  # each SDK has its own error for missing credentials
        raise ModelError("auth", f"The provider cannot be set up: {error}", hint=_KEY_HINT) from None
    if built.system == "bedrock" and built.provider and hasattr(built.provider.client, "meta"):
        # boto3 has no setting for one request, and by default it tries five times.
        events = built.provider.client.meta.events
        events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
    yield built


def host_of(model: Model) -> str:
    return public_host(urlsplit(model.base_url or ""))


def keys_of(model: Model) -> list[str]:
    client = model.provider.client if model.provider else None
    holders = (client, getattr(client, "_api_client", None))  # Google's keeps its key one level down
    return [key for holder in holders if isinstance(key := getattr(holder, "api_key", None), str)]


async def ask(
    model: Model, request: ModelRequest, settings: dict[str, Any], origin: str, *, key: Hashable, stream: bool
) -> ModelReply:
    history = remembered(request.memo, key, origin, lambda: BridgeHistory(origin, model.base_url))
    history.catch_up(request)
    options: dict[str, Any] = {
        "model_settings": cast(ModelSettings, settings),
        "model_request_parameters": encoded_tools(request, key, _parameters),
    }
    if request.form and request.form.way == "tool":
        forced = options["model_request_parameters"].function_tools
        options["model_request_parameters"] = ModelRequestParameters(
            output_mode="tool", output_tools=forced, allow_text_output=False
        )
    try:
        if stream:
            async with direct.model_request_stream(model, history.messages, **options) as events:
                async for event in events:
                    _show(event, request.on_token)
                response = events.get()
        else:
            response = await direct.model_request(model, history.messages, **options)
    except Exception as error:  # the SDKs raise errors of every kind at a reply that they do not expect
        raise _classify(error) from None
    _check_complete(response, model, stream)
    return ModelReply(
        read_message(response, origin), read_usage(response), response.finish_reason == "length"
    )


def _parameters(tools: tuple[ToolSpec, ...]) -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=adapt_schema(tool.schema)
            )
            for tool in tools
        ]
    )


def _show(event: ai.ModelResponseStreamEvent, on_token: OnToken | None) -> None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text) | ai.ThinkingPart(content=text) as part):
            thinking = isinstance(part, ai.ThinkingPart)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            thinking = False
        case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(text))):
            thinking = True
        case _:
            return
    if text and on_token:
        on_token("reasoning" if thinking else "token", codec.valid_text(text))


def _check_complete(response: ai.ModelResponse, model: Model, streamed: bool) -> None:
    reason = str((response.provider_details or {}).get("finish_reason") or response.finish_reason)
    if response.finish_reason == "content_filter":
        raise filtered(reason, read_usage(response))
    if response.finish_reason == "error":
        raise unfinished(
            "damaged" if "malformed" in reason.lower() else "outage", reason, read_usage(response)
        )
    finished = bool(response.finish_reason)
    if (openai := sys.modules.get("pydantic_ai.models.openai")) and isinstance(model, openai.OpenAIChatModel):
        # This one says `stop` for a stream that simply ended, so only the provider's own word counts.
        finished = "finish_reason" in (response.provider_details or {})
    # Whatever is behind a URL gives a finish reason, though a local or scripted model need not.
    suspect = bool(model.base_url) and (streamed or not response.parts)
    if response.state != "complete" or (suspect and not finished):
        raise ended_early(read_usage(response))


def _classify(error: Exception) -> ModelError:
    if isinstance(error, exceptions.ContentFilterError):
        return filtered(str(error), None)
    if isinstance(error, exceptions.ModelConnectionError | exceptions.ModelRequestTimeout):
        hint = "Check that the server can be reached, or raise `idle_timeout` if it is slow."
        return ModelError("outage", f"The connection failed: {error}", hint=hint)
    if isinstance(error, exceptions.UnexpectedModelBehavior):
        return ModelError("damaged", str(error), hint=WAIT)
    if not isinstance(error, exceptions.ModelAPIError):
        if isinstance(error, exceptions.UserError | NotImplementedError):
            return ModelError("refused", str(error), hint="Change the model's settings, tools or input.")
        return ModelError("damaged", f"{type(error).__name__}: {error}", hint=_URL_HINT)
    # Pydantic AI knows each provider's own codes, so its category outranks the status.
    statuses = {
        exceptions.ModelQuotaExceededError: 402,
        exceptions.ModelRateLimitError: 429,
        exceptions.ModelAuthenticationError: 401,
        exceptions.ModelContextWindowExceededError: 413,
    }
    status = getattr(
        error, "status_code", 400 if isinstance(error, exceptions.ModelRequestRejectedError) else 200
    )
    meaning = next((found for kind, found in statuses.items() if isinstance(error, kind)), None)
    said = ProviderError(error.body or error.message, status, error.retry_after, meaning=meaning)
    return classify(said, key_hint=_KEY_HINT, url_hint=_URL_HINT)

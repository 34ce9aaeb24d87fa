"""What a provider's error means, and what the user can do about it."""

from __future__ import annotations

import re
from typing import Any

from surefoot.core import codec
from surefoot.core.messages import Usage
from surefoot.models.base import ModelError, Trouble

WAIT = "Try again later, or add a fallback model."

_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing_(error|hard_limit|not_active)|spend[_ ]limit|arrearage"
    r"|credit[_ ]balance|exceeded_current_quota|api usage limits|quotaid\W+\w*perday"
)
_SHORTEN = "Shorten the input, lower `max_tokens`, or use a model with more context."
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|(prompt|input) is too long|request[_ ]too[_ ]large"
    r"|range of input length|input token count.*exceeds"
)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such)[_ ]model|not a valid model|\"model: "
    r"|\bmodels?\b.{0,120}(not found|not exist)"
)
_BAD_OUTPUT = re.compile(r"tool_use_failed|output_parse_failed|(error parsing|failed to parse) tool call")
_BAD_KEY = re.compile(r"api_key_invalid|invalid_api_key|api key not valid")

# An error inside a 200 has no status of its own, so its type stands in.
_STATUS_BY_TYPE = {
    "rate_limit|resource_exhausted|too_many_requests": 429,
    "authentication_error|permission_error": 401,
    "not_found_error": 404,
    "invalid_request_error|content_filter|data_inspection_failed": 400,
}


class ProviderError(Exception):
    """An error as the provider sent it: a JSON value or text, under any status."""

    def __init__(
        self, body: Any, status: int = 200, retry_after: float | None = None, *, meaning: int | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self.meaning = meaning or (status if status >= 300 else None)
        """The status to judge it by, where one is known."""
        self.retry_after = retry_after
        if isinstance(body, list) and body:  # Gemini wraps its error in a list
            body = body[0]
        if isinstance(body, dict) and body.get("error"):
            body = body["error"]
        self.fields: dict[str, Any] = body if isinstance(body, dict) else {"message": body}

    @property
    def words(self) -> str:
        said = self.fields.get("message") or self.fields.get("detail")
        text = codec.as_text(said or {key: value for key, value in self.fields.items() if value} or "")
        metadata = self.fields.get("metadata")
        if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's upstream
            text += f" ({codec.as_text(metadata['raw'])})"
        return text.strip() or "(no message)"


def classify(
    error: ProviderError, *, key_hint: str, url_hint: str, quota_is_throttling: bool = False
) -> ModelError:
    # What the model wrote must not sway the verdict.
    fields = {key: value for key, value in error.fields.items() if key != "failed_generation"}
    text = codec.as_text(fields).lower()
    status = error.meaning or _inner_status(fields, text)
    trouble: Trouble
    if _BAD_OUTPUT.search(text):
        trouble, hint = "damaged", "Use a model that is better at calling tools, or simplify the tools."
    elif status == 402 or (_QUOTA.search(text) and not (quota_is_throttling and status == 429)):
        trouble, hint = "quota", "Add credit or raise the account's limit, or add a fallback model."
    elif status == 413 or _TOO_LONG.search(text):
        trouble, hint = "refused", _SHORTEN
    elif status == 429:
        trouble, hint = "throttled", "Run fewer calls at once, raise the rate limit, or add a fallback model."
    elif status in (401, 403) or _BAD_KEY.search(text):
        trouble, hint = "auth", key_hint
    elif status in (408, 409, 425, 498) or (status >= 500 and status != 501):
        trouble, hint = "outage", WAIT
    elif _NO_MODEL.search(text):
        trouble, hint = "refused", "Check the model's name, and that this server and key can use it."
    elif status < 400 or status in (404, 405, 501):
        trouble, hint = "refused", url_hint
    else:
        trouble, hint = "refused", "Change what the message names: the model's settings, tools or input."
    wait = error.retry_after
    if wait is None and (delay := re.search(r'"retrydelay":"(\d+(?:\.\d+)?)s"', text)):  # Gemini
        wait = float(delay[1])
    lead = f"HTTP {error.status}" if error.status >= 300 else "The reply holds an error"
    return ModelError(
        trouble, f"{lead}: {error.words}", hint=hint, retry_after=wait, too_long=hint == _SHORTEN
    )


def _inner_status(fields: dict[str, Any], text: str) -> int:
    for key in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(fields.get(key))):
            return int(fields[key])
    return next((status for types, status in _STATUS_BY_TYPE.items() if re.search(types, text)), 500)


def ended_early(usage: Usage | None) -> ModelError:
    hint = f"{WAIT} If this server's streams always end so, give the model stream=False."
    return ModelError("outage", "The stream ended before the reply was complete.", hint=hint, usage=usage)


def filtered(detail: str, usage: Usage | None) -> ModelError:
    message = f"The provider's content filter stopped the reply: {detail}"
    return ModelError("refused", message, hint="Reword the input, or add a fallback model.", usage=usage)


def unfinished(trouble: Trouble, reason: str, usage: Usage | None) -> ModelError:
    return ModelError(trouble, f"The reply stopped unfinished: {reason}.", hint=WAIT, usage=usage)

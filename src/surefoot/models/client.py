"""What every model client takes and does, and the attempt that the two HTTP clients share."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.core.messages import Usage
from surefoot.models.base import ModelError, ModelReply, ModelRequest, Way
from surefoot.models.endpoint import Endpoint, Service, split_url
from surefoot.models.prices import Price, load_prices
from surefoot.models.reading import Reader
from surefoot.models.troubles import ProviderError, classify
from surefoot.net.hiding import redact

_MAX_ERROR_LENGTH = 2000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Client(ABC):
    temperature: float | None = None
    max_tokens: int | None = None
    idle_timeout: float = 300
    """Seconds without a byte. A model may think for minutes before it sends its first."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    price: Price | None = None
    structured: Way | None = None
    """How to ask for a plan. By default each way is tried in turn, until the server takes one."""

    _ways: ClassVar[tuple[Way, ...]] = ("tool", "prompt")

    def __post_init__(self) -> None:
        warm, limit, idle = self.temperature, self.max_tokens, self.idle_timeout
        require("temperature", warm is None or _is_number(warm), "a number, 0 or more")
        require("max_tokens", limit is None or (type(limit) is int and limit > 0), "a whole number above 0")
        require("idle_timeout", _is_number(idle) and idle > 0, "a number of seconds above 0")
        require("extra_body", _is_json_object(self.extra_body), "a dict of JSON values")
        require("headers", _are_headers(self.headers), "a dict of header names and one-line strings")
        require("price", isinstance(self.price, Price | None), "Price(input, output), per million tokens")
        require("structured", self.structured in (None, *self._ways), f"one of: {', '.join(self._ways)}")

    @property
    def ways(self) -> tuple[Way, ...]:
        return (self.structured,) if self.structured else self._ways

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @property
    @abstractmethod
    def name(self) -> str: ...

    def _settle(self, reply: ModelReply, limit: int | None) -> ModelReply:
        """Some servers report a normal stop at the token limit, so the count is checked too."""
        at_limit = bool(limit and reply.usage and reply.usage.output >= limit)
        return ModelReply(reply.message, self._charge(reply.usage), reply.truncated or at_limit)

    def _charge(self, usage: Usage | None) -> Usage | None:
        return self.price.charge(usage) if self.price and usage else usage

    def _report(self, error: ModelError, address: str, secrets: Iterable[str]) -> ModelError:
        """The error as the journal may keep it: with the model and the address, and without secrets."""
        private = [
            value.split()[-1]
            for name, value in self.headers.items()
            if value.strip() and re.search("auth|key|token|secret|cookie", name, re.IGNORECASE)
        ]
        where = f"{self.name} at {address}" if address else self.name
        message = redact(f"{where}: {error.message}", [*secrets, *private])
        return ModelError(
            error.trouble,
            codec.valid_text(message[:_MAX_ERROR_LENGTH]),
            hint=error.hint,
            retry_after=error.retry_after,
            usage=self._charge(error.usage),
            too_long=error.too_long,
        )


@dataclass(frozen=True, eq=False, repr=False)
class HttpClient(Client):
    service: ClassVar[Service]

    model: str
    _: KW_ONLY
    base_url: str | None = None
    api_key: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key, in place of the provider's usual one."""
    stream: bool = True
    """A stream tells a slow model from a dead one, and some servers reason only in a stream."""
    effort: str | None = None
    """How hard the model reasons, in the provider's own words, such as `low` or `high`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require("model", isinstance(self.model, str) and bool(self.model.strip()), "the model's name")
        for name in ("base_url", "api_key", "api_key_env", "effort"):
            require(name, isinstance(getattr(self, name), str | None), "a string")
        require("stream", isinstance(self.stream, bool), "True or False")
        require("extra_body", "messages" not in self.extra_body, "a dict without `messages`")
        if self.base_url is not None:
            split_url(self.base_url, self.service)

    @property
    def name(self) -> str:
        return f"{self.service.provider}:{self.model}"

    async def complete(self, request: ModelRequest) -> ModelReply:
        if self.price is None:
            load_prices()
        try:
            endpoint = Endpoint(self.service, self.base_url, self.api_key, self.api_key_env)
        except ModelError as error:
            raise self._report(error, "", ()) from None
        try:
            return await self._attempt(request, endpoint, f"{self.name}@{endpoint.origin}")
        except ModelError as error:
            raise self._report(error, endpoint.address, endpoint.secrets) from None

    @abstractmethod
    async def _attempt(self, request: ModelRequest, endpoint: Endpoint, origin: str) -> ModelReply: ...

    def _body(self, settings: dict[str, Any], encoded: Mapping[str, Sequence[bytes | bytearray]]) -> bytes:
        """Settings beside lists that are encoded already, in pieces so that a long history is copied once."""
        common = {"model": self.model, "stream": self.stream, "temperature": self.temperature}
        fields = common | settings | dict(self.extra_body)
        given = {key: value for key, value in fields.items() if value is not None}
        parts: list[bytes | bytearray] = [codec.encode(given)[:-1]]
        for key, pieces in encoded.items():
            if any(pieces) and key not in fields:
                parts += (b',"%b":[' % key.encode(), *pieces, b"]")
        return b"".join([*parts, b"}"])

    async def _exchange(
        self,
        endpoint: Endpoint,
        headers: dict[str, str],
        body: bytes,
        reader: Reader,
        *,
        quota_is_throttling: bool = False,
    ) -> ModelReply:
        from surefoot.models.transport import post

        own = {name.lower(): value for name, value in self.headers.items()}
        headers = {"content-type": "application/json"} | headers | own
        url_hint = self.service.url_hint
        try:
            await post(endpoint, headers, body, reader, self.idle_timeout, url_hint)
            reply = reader.reply()
        except ProviderError as error:
            if message := reader.salvage(error):
                return ModelReply(message, reader.usage)
            failure = classify(
                error, key_hint=endpoint.key_hint, url_hint=url_hint, quota_is_throttling=quota_is_throttling
            )
        except ModelError as error:
            failure = error
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            # The readers take the documented shapes for granted, and any other shape ends here.
            message_text = f"The reply has an unexpected shape ({type(error).__name__}: {error})."
            failure = ModelError("damaged", message_text, hint=url_hint)
        else:
            return reply
        failure.usage = reader.usage
        raise failure


def require(setting: str, holds: bool, expected: str) -> None:
    if not holds:
        raise ConfigError(f"The model setting `{setting}` is not valid.", hint=f"Pass {expected}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _is_json_object(value: object) -> bool:
    try:
        return isinstance(value, Mapping) and bool(codec.encode(value))
    except InvalidValue:
        return False


def _are_headers(headers: object) -> bool:
    return isinstance(headers, Mapping) and all(
        re.fullmatch(r"[\w-]+", str(name)) and isinstance(value, str) and value.isprintable()
        for name, value in headers.items()
    )

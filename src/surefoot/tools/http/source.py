"""A call as a request: its credentials, its idempotency key, and the reading of its response."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from surefoot.core.errors import (
    BadResult,
    ConfigError,
    Failure,
    Fatal,
    NotSent,
    Rejected,
    SurefootError,
    Unknown,
    suggestion,
)
from surefoot.core.policy import check_number
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Secret, check_present, patience, with_secrets
from surefoot.tools.handler import Source
from surefoot.tools.http import adapters
from surefoot.tools.http.auth import Auth, set_header
from surefoot.tools.http.messages import Request, Response
from surefoot.tools.http.signing import Signer


class HttpOptions(TypedDict, total=False):
    auth: Auth | Sequence[Auth]
    headers: Mapping[str, Secret]
    response: adapters.Adapter
    idempotency_header: str | None
    max_bytes: int


class HttpSource(Source):
    """`build` makes a request of checked arguments, or raises `Rejected`. `url` may hold secrets."""

    def __init__(
        self,
        build: Callable[[dict[str, Any]], Request],
        *,
        auth: Auth | Sequence[Auth] = (),
        headers: Mapping[str, Secret] | None = None,
        response: adapters.Adapter = "auto",
        idempotency_header: str | None = "Idempotency-Key",
        max_bytes: int = 64 * 2**20,
        url: str = "",
    ) -> None:
        self._build = build
        self._signer = Signer(auth, headers, url)
        if not callable(response) and response not in adapters.READERS:
            hint = suggestion(response, adapters.READERS, "adapters")
            raise ConfigError(f"There is no response adapter {response!r}.", hint=hint)
        check_number("max_bytes", max_bytes, least=1)
        self._adapter = response
        self._idempotency_header = idempotency_header
        self._max_bytes = max_bytes

    async def check(self) -> None:
        await check_present(self._signer.credentials.values())

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        from surefoot.tools.http import client

        try:
            plain = self._build(arguments)
        except SurefootError as error:
            raise Rejected(error.message, code="bad_arguments") from None
        except Exception as error:
            raise NotSent(f"The request could not be made: {Failure.of(error).message}") from error
        hidden, writes = self._signer.hidden.copy(), context.effect in ("write", "idempotent")

        async def send(secrets: dict[str, str]) -> Any:
            request = self._signer.signed(plain, secrets, hidden)
            if writes and self._idempotency_header:
                set_header(request, self._idempotency_header, context.idempotency_key)
            response = await client.send(
                request, writes=writes, connect_timeout=patience(context), max_bytes=self._max_bytes
            )
            if response.status >= 300:
                raise adapters.refusal(response, hidden)
            if isinstance(self._adapter, str):
                return adapters.read(response, self._adapter)
            return await _adapted(response, self._adapter)

        return await with_secrets(self._signer.credentials, context, send, hidden)


async def _adapted(response: Response, adapter: Callable[[Response], Any]) -> Any:
    """The user's adapter may raise an outcome, as for an API that answers 200 to all. A bug in it is none."""
    try:
        value = adapter(response)
        return await value if inspect.isawaitable(value) else value
    except (Rejected, NotSent, Fatal, Unknown, BadResult):
        raise
    except Exception as error:
        raise BadResult(f"The response adapter raised {Failure.of(error).message}") from None

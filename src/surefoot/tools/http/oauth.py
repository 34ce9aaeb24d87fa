"""Access tokens by OAuth2's client credentials grant."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from typing import Literal
from urllib.parse import quote_plus, urlencode

from surefoot.core.errors import Fatal, NotSent, SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Credential, Secret, as_credential, patience
from surefoot.tools.http.auth import Basic
from surefoot.tools.http.messages import Request, Response, checked_url

_Client = tuple[str, str]
_ERRORS = ("invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "invalid_scope")


class OAuth2(Credential):
    """A token is kept until shortly before it expires, apart for each client id and secret.

    `send` is how the client proves itself: by basic auth, or in the form. `fields` are added to the form.
    """

    def __init__(
        self,
        token_url: str,
        client_id: Secret,
        client_secret: Secret,
        *,
        scopes: Sequence[str] = (),
        send: Literal["basic", "form"] = "basic",
        fields: Mapping[str, str] | None = None,
    ) -> None:
        self._url = checked_url(token_url)
        self._id, self._secret = as_credential(client_id), as_credential(client_secret)
        scope = scopes if isinstance(scopes, str) else " ".join(scopes)
        self._form = {
            "grant_type": "client_credentials",
            **({"scope": scope} if scope else {}),
            **(fields or {}),
        }
        self._send = send
        self._tokens: dict[_Client, tuple[str, float]] = {}
        self._fetching: dict[tuple[_Client, asyncio.AbstractEventLoop], asyncio.Task[str]] = {}

    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        client = (await self._id.get(context), await self._secret.get(context))
        token, good_until = self._tokens.get(client, ("", 0.0))
        if token != refused and time.time() < good_until:
            return token
        key = (client, asyncio.get_running_loop())
        if key not in self._fetching:  # calls that come together share one request
            self._fetching[key] = asyncio.create_task(self._fetch(client, patience(context)))
            self._fetching[key].add_done_callback(lambda _: self._fetching.pop(key))
        return await asyncio.shield(self._fetching[key])

    async def _fetch(self, client: _Client, seconds: float) -> str:
        from surefoot.tools.http.client import send

        form = dict(self._form)
        headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        request = Request("POST", self._url, headers)
        if self._send == "form":
            form["client_id"], form["client_secret"] = client
        else:
            Basic(quote_plus(client[0]), "").apply(request, quote_plus(client[1]))
        request.body = urlencode(form).encode()
        try:
            async with asyncio.timeout(seconds):
                response = await send(request, max_bytes=2**20)
        except (SurefootError, TimeoutError) as error:
            cause = error.message if isinstance(error, SurefootError) else "It took too long."
            raise NotSent(f"No access token could be fetched. {cause}", code="no_token") from None
        token, lifetime = _read(response)
        self._tokens[client] = (token, time.time() + lifetime - min(30, lifetime / 10))
        return token


def _read(response: Response) -> tuple[str, float]:
    status = response.status
    if status >= 500 or status in (408, 429):
        raise NotSent(f"No access token could be fetched: HTTP {status}.", code="no_token")
    try:
        answer = response.json()
        if isinstance(token := answer["access_token"], str) and token and status < 300:
            return token, float(answer.get("expires_in") or math.inf)
    except (ValueError, LookupError, TypeError):
        pass
    # Only the standard's own words are quoted, since the rest may repeat the secret.
    cause = next((f", {word}" for word in _ERRORS if word.encode() in response.body), "")
    hint = "Check the token URL, the client's id and secret, the scopes, and `send`."
    raise Fatal(f"The token server gave no access token (HTTP {status}{cause}).", hint=hint, code="no_token")

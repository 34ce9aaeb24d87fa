"""Secrets that are looked up for each call, and kept out of all that the call leaves behind."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from surefoot import threads
from surefoot.core.errors import (
    ConfigError,
    Fatal,
    InvalidValue,
    NotSent,
    Rejected,
    SurefootError,
    Unauthorized,
    Unknown,
)
from surefoot.core.messages import is_text_type
from surefoot.files import File
from surefoot.net.hiding import forms, redact, redact_value
from surefoot.tools.context import ToolContext
from surefoot.tools.result import NOTHING, ToolResult

SENSITIVE = re.compile(
    r"^(?!.*(sort|order|group|page|next|cache|partition).?(key|token)$).*(key|token|pwd|auth|sig|signature)$"
    r"|secret|passw|api.?key|token[_-]|authorization|cookie|credential",
    re.IGNORECASE,
)
"""Names whose values are taken for secrets, though the user did not say so."""


class Credential:
    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        """The secret for this caller. `refused` is the one that the receiver has just turned down."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


Secret = str | Credential | Callable[..., Any]
"""The secret itself, where to find it, or the user's function from a `ToolContext` to it."""


class Fixed(Credential):
    def __init__(self, secret: str) -> None:
        self._secret = secret

    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        return self._secret


class _Named(Credential):
    """`{user}` and `{tenant}` in the name stand for the caller's, with symbols percent-encoded."""

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        self.personal = "{user}" in self.name or "{tenant}" in self.name
        self._pair = re.search(r"\{(user|tenant)\}(.*?)\{(?:user|tenant)\}", self.name)

    def read(self, name: str) -> str:
        raise NotImplementedError

    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        name = self.name
        # With `{tenant}-{user}`, ann of acme-eu and eu-ann of acme would be one.
        if self._pair and self._pair[2] in _as_name(getattr(context, self._pair[1]) or ""):
            raise _not_signed_in()
        for field, value in (("{user}", context.user), ("{tenant}", context.tenant)):
            if field in name:
                if not value or not value.strip("."):
                    raise _not_signed_in()
                name = name.replace(field, _as_name(value))
        if secret := self.read(name).strip():
            return secret
        if self.personal:
            raise _not_signed_in()
        raise Fatal(f"The credential {name} is missing or empty.", hint="Set it.", code="no_credential")


class Env(_Named):
    """An environment variable."""

    def read(self, name: str) -> str:
        return os.environ.get(name, "")


class SecretFile(_Named):
    """A file that holds just the secret. It is read for each call, so it can be rotated."""

    def read(self, name: str) -> str:
        try:
            return Path(name).expanduser().read_text("utf-8-sig")
        except (OSError, ValueError):
            return ""


class Provider(Credential):
    """The user's function. If it has a parameter `refresh`, that is True after a refusal."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._refreshes = "refresh" in inspect.signature(function).parameters

    async def get(self, context: ToolContext, refused: str | None = None) -> str:
        extra = {"refresh": refused is not None} if self._refreshes else {}
        try:
            async with asyncio.timeout(patience(context)):
                ask = partial(self._function, context, **extra)
                secret = await threads.call(ask, inspect.iscoroutinefunction(self._function))
        except (Rejected, NotSent, Fatal):
            raise
        except Exception as error:  # its text may hold a secret that we do not know
            raise NotSent(f"The credential provider raised {type(error).__name__}.") from None
        if not (isinstance(secret, str) and secret):
            raise _not_signed_in()
        return secret


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.@~-]", lambda found: quote(found[0], safe=""), text)


def _not_signed_in() -> Rejected:
    return Rejected("This user has no credentials for this tool.", code="no_credential")


def patience(context: ToolContext) -> float:
    """How long to spend before sending. Giving up ahead of the deadline keeps a write out of doubt."""
    return min(10.0, max(context.deadline - time.time(), 0.001) * 0.8) if context.deadline else 10.0


def as_credential(secret: Secret) -> Credential:
    if isinstance(secret, Credential):
        return secret
    if isinstance(secret, str):
        return Fixed(secret)
    if callable(secret):
        return Provider(secret)
    hint = "Give text, Env(…), SecretFile(…), OAuth2(…), or a function that takes the ToolContext."
    raise ConfigError(f"A value of type {type(secret).__name__} is not a credential.", hint=hint)


async def check_present(secrets: Iterable[Secret]) -> None:
    """Raise for a missing credential, among those that do not depend on the caller."""
    for credential in map(as_credential, secrets):
        if not isinstance(credential, Provider):
            with contextlib.suppress(Rejected):
                await credential.get(ToolContext())


async def with_secrets(
    credentials: Mapping[str, Credential],
    context: ToolContext,
    work: Callable[[dict[str, str]], Awaitable[Any]],
    hidden: list[str] | None = None,
    hidden_in_errors: Sequence[str] = (),
) -> Any:
    """Do the work with the credentials' values, and once more with fresh ones if it raises `Unauthorized`.

    Its result and its error come back without them, and without `hidden`, to which the work may add.
    """
    hidden = [] if hidden is None else hidden
    secrets: dict[str, str] = {}
    try:
        while True:
            refused = secrets
            secrets = {name: await c.get(context, refused.get(name)) for name, c in credentials.items()}
            for secret in secrets.values():
                hidden += forms(secret)
            try:
                return _without(await work(secrets), hidden)
            except Unauthorized:
                if refused or not secrets:
                    raise
    except (Exception, SystemExit) as error:
        raise _safe(error, [*hidden, *hidden_in_errors]) from None


def _without(value: Any, hidden: Sequence[str]) -> Any:
    if not hidden or value is NOTHING:
        return value
    if isinstance(value, ToolResult):
        return ToolResult(_without(value.value, hidden), [_without(file, hidden) for file in value.files])
    if isinstance(value, File):
        data = redact(value.data.decode(), hidden).encode() if is_text_type(value.media_type) else value.data
        return File(data, value.media_type, redact(value.name, hidden), redact(value.url, hidden))
    try:
        return redact_value(value, hidden)
    except InvalidValue:
        return value  # the pipeline will refuse it too


def _safe(error: BaseException, hidden: Sequence[str]) -> BaseException:
    error.__context__ = None
    if isinstance(error, SurefootError):
        error.message, error.hint = redact(error.message, hidden), redact(error.hint, hidden)
        error.args = (error.message,)
        return error
    whole = "".join(traceback.format_exception(error))
    if redact(whole, hidden) == whole:
        return error
    return Unknown(redact("".join(traceback.format_exception_only(error)).strip(), hidden))

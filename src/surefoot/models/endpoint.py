"""Where a call goes and with which key, read from the environment when the call is made."""

from __future__ import annotations

import os
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct

from surefoot.core.errors import ConfigError
from surefoot.models.base import ModelError
from surefoot.net.proxy import proxy_for


class Service(Struct, frozen=True):
    """A wire format's home."""

    provider: str
    base_url: str
    path: str
    url_hint: str


class Endpoint:
    """One call's destination. Only `origin` and `address` are free of secrets."""

    def __init__(self, service: Service, base_url: str | None, key: str | None, key_variable: str | None):
        prefix = service.provider.upper()
        usual = os.environ.get(f"{prefix}_BASE_URL", "").strip() or service.base_url
        try:
            base = split_url(base_url or usual, service)
            self.proxy = proxy_for(base.scheme, public_host(base))
        except ConfigError as error:
            raise ModelError("refused", error.message, hint=error.hint) from None
        path = base.path.rstrip("/") + service.path
        self.host = base.hostname or ""
        self.origin = public_host(base)
        self.address = f"{base.scheme}://{self.origin}{path}"
        self.url = base._replace(path=path, fragment="").geturl()

        # The provider's own key must not reach another company because someone passed `base_url=`.
        official = self.origin == urlsplit(service.base_url).netloc
        trusted = official or not base_url or base_url.rstrip("/") == usual.rstrip("/")
        variable = key_variable or (f"{prefix}_API_KEY" if trusted else "")
        self.key = (key or os.environ.get(variable, "")).strip()
        self.key_hint = (
            f"Set {variable} to a valid key for this model."
            if variable and not key
            else "Pass a valid key for this model as `api_key=`, or name its variable with `api_key_env=`."
        )
        if not self.key and (official or key_variable):
            raise ModelError("auth", f"There is no API key: {variable} is not set.", hint=self.key_hint)
        if not (self.key.isascii() and self.key.isprintable()):
            raise ModelError("auth", "The API key holds characters that no key has.", hint=self.key_hint)
        if self.key and base.username:
            raise ModelError("auth", "The base URL holds a login, and there is a key too.", hint="Keep one.")
        self.secrets = [self.key, base.query, unquote(base.password or ""), self.proxy or ""]


def split_url(url: str, service: Service) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    # The value is left out, because a key pasted into the wrong variable would show.
    raise ConfigError("The base URL is not a valid http:// or https:// address.", hint=service.url_hint)


def public_host(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2].lower()

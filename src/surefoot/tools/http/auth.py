"""Where a secret goes in a request."""

from __future__ import annotations

from base64 import b64encode
from urllib.parse import quote

from surefoot.core.errors import ConfigError
from surefoot.tools.credentials import Secret, as_credential
from surefoot.tools.http.messages import Request


class Auth:
    def __init__(self, secret: Secret) -> None:
        if secret == "" and not isinstance(self, Basic):
            raise ConfigError("The secret is empty.", hint="Set it, or leave the auth out.")
        self.credential = as_credential(secret)

    def apply(self, request: Request, secret: str) -> str:
        """Put the secret into the request, and return it in the form that it has there."""
        raise NotImplementedError


class Bearer(Auth):
    def apply(self, request: Request, secret: str) -> str:
        set_header(request, "Authorization", f"Bearer {secret}")
        return secret


class Basic(Auth):
    def __init__(self, username: str, password: Secret) -> None:
        super().__init__(password)
        self._username = username

    def apply(self, request: Request, secret: str) -> str:
        token = b64encode(f"{self._username}:{secret}".encode()).decode()
        set_header(request, "Authorization", f"Basic {token}")
        return token


class ApiKey(Auth):
    """In the header, the query parameter or the cookie of this name, after `prefix`."""

    def __init__(
        self, secret: Secret, *, header: str = "", query: str = "", cookie: str = "", prefix: str = ""
    ) -> None:
        super().__init__(secret)
        if sum(map(bool, (header, query, cookie))) != 1:
            raise ConfigError("An API key needs one place.", hint="Name a header, a query or a cookie.")
        self._header, self._query, self._cookie, self._prefix = header, query, cookie, prefix

    def apply(self, request: Request, secret: str) -> str:
        value = self._prefix + secret
        if self._query:
            mark = "&" if "?" in request.url else "?"
            request.url += f"{mark}{quote(self._query, '')}={quote(value, '')}"
        elif self._cookie:
            set_header(request, "Cookie", f"{self._cookie}={value}")
        else:
            set_header(request, self._header, value)
        return secret


def set_header(request: Request, name: str, value: str) -> None:
    name = name.title()  # one spelling, so that no header is sent twice
    others = request.headers.get(name) if name == "Cookie" else None
    request.headers[name] = f"{others}; {value}" if others else value

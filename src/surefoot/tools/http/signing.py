"""The headers and credentials that go on each request to a server."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlsplit

from surefoot.core.errors import ConfigError
from surefoot.tools.credentials import SENSITIVE, Secret
from surefoot.tools.http.auth import ApiKey, Auth, set_header
from surefoot.tools.http.messages import Request, escaped


class Signer:
    """`hidden` are the secrets that are written out in `headers` and in the query of `url`."""

    def __init__(
        self, auth: Auth | Sequence[Auth], headers: Mapping[str, Secret] | None, url: str = ""
    ) -> None:
        entries = list(auth) if isinstance(auth, list | tuple) else [auth]
        self._auth = [entry for entry in entries if isinstance(entry, Auth)]
        if len(self._auth) < len(entries):
            raise ConfigError("auth does not say where the secret goes.", hint="Use Bearer, Basic or ApiKey.")
        self._headers: dict[str, str] = {}
        query = [value for name, value in parse_qsl(urlsplit(url).query) if SENSITIVE.search(name)]
        self.hidden = [*query, *map(escaped, query)]
        for name, value in (headers or {}).items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
                raise ConfigError(f"{name!r} is not a header's name.", hint="Use letters, digits and `-`.")
            if not isinstance(value, str):
                self._auth.append(ApiKey(value, header=name))
                continue
            self._headers[name] = value.strip()
            if SENSITIVE.search(name):
                self.hidden += [value.strip(), *re.findall(r"[ =]([^ ;]+)", value)]
        self.credentials = {str(index): entry.credential for index, entry in enumerate(self._auth)}

    def signed(self, plain: Request, secrets: Mapping[str, str], hidden: list[str]) -> Request:
        """A copy of the request. The forms that the secrets take in it are added to `hidden`."""
        request = Request(plain.method, plain.url, {}, plain.body)
        for headers in (plain.headers, self._headers):
            for name, value in headers.items():
                set_header(request, name, value)
        for index, secret in secrets.items():
            hidden.append(self._auth[int(index)].apply(request, secret))
        return request

"""The user's secrets, placed as the document's security schemes say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, urljoin, urlsplit

from surefoot.core.errors import ConfigError, suggestion
from surefoot.tools.credentials import Secret, as_credential
from surefoot.tools.http.auth import ApiKey, Auth, Basic, Bearer
from surefoot.tools.http.messages import Request
from surefoot.tools.http.oauth import OAuth2
from surefoot.tools.openapi.operation import Operation
from surefoot.tools.openapi.references import mapping, text
from surefoot.tools.openapi.request import Place, place_of
from surefoot.tools.openapi.spec import Spec
from surefoot.tools.tool import naming

Given = Secret | tuple[Secret, Secret] | Auth
"""A secret; a user and password, or a client's id and secret; or an `Auth`, which has its own place."""


class Security:
    def __init__(self, spec: Spec, given: Mapping[str, Given]) -> None:
        self._spec, self._given = spec, given
        self._made: dict[tuple[str, str, tuple[str, ...]], Auth] = {}
        self._named = {name for o in spec.operations for option in o.security or () for name in option}
        known = dict.fromkeys([*spec.security_schemes, *sorted(self._named)])
        if not isinstance(given, Mapping):
            raise ConfigError("security is not a mapping.", hint="Give each scheme's name with its secret.")
        for name in given:
            if name not in known:
                hint = suggestion(name, known, "schemes") + ("" if known else " Use auth= instead.")
                raise ConfigError(f"{spec.name} has no security scheme {name!r}.", hint=hint)

    def of(self, operation: Operation, server: str) -> list[Auth]:
        """For the first alternative that the user's secrets meet in full, else the one they meet best."""
        options = operation.security
        if options is None:  # some documents define a scheme, and never say where it applies
            options = [{name: []} for name in self._given if name not in self._named]
        usable = [option for option in options if option.keys() & self._given.keys()]
        if not usable:
            return []
        best = min(usable, key=lambda option: len(option.keys() - self._given.keys()))
        return [
            self._auth(name, server, tuple(scopes)) for name, scopes in best.items() if name in self._given
        ]

    def _auth(self, name: str, server: str, scopes: tuple[str, ...]) -> Auth:
        if (name, server, scopes) not in self._made:  # so that tools share their tokens
            with naming(f"The security scheme {name!r}"):
                scheme = mapping(self._spec.resolve(self._spec.security_schemes.get(name))[0])
                self._made[name, server, scopes] = _placed(self._given[name], scheme, server, scopes)
        return self._made[name, server, scopes]


def _placed(given: Any, scheme: dict[str, Any], server: str, scopes: Sequence[str]) -> Auth:
    if isinstance(given, Auth):
        return given
    kind, word = text(scheme.get("type")).lower(), text(scheme.get("scheme"))
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    if kind == "basic" or (kind == "http" and word.lower() == "basic"):
        if not (is_pair and isinstance(given[0], str)):
            raise ConfigError(
                "It needs a user and a password.", hint='Give a pair: ("ann", Env("PASSWORD")).'
            )
        return Basic(*given)
    if kind == "oauth2" and is_pair:
        return Bearer(OAuth2(_token_url(scheme, server), given[0], given[1], scopes=scopes))
    secret = as_credential(given)
    if kind in ("oauth2", "openidconnect", "bearer") or (kind == "http" and word.lower() in ("bearer", "")):
        return Bearer(secret)
    if kind == "http" and word.lower() not in ("digest", "negotiate", "ntlm", "oauth", "hoba", "mutual"):
        return ApiKey(secret, header="Authorization", prefix=f"{word} ")
    location, name = text(scheme.get("in")).lower(), text(scheme.get("name"))
    if kind == "apikey" and name and location in ("header", "query", "cookie"):
        return ApiKey(secret, **{location: name})
    hint = "Give Bearer(…), Basic(…) or ApiKey(…) for it, if the server takes one of those."
    raise ConfigError(
        f"It does not say where a secret goes ({f'{kind} {word}'.strip() or 'no type'}).", hint=hint
    )


def _token_url(scheme: dict[str, Any], server: str) -> str:
    """Only on the server that gets the calls. A test server's secret must not go to the real one's issuer."""
    flow = (
        scheme
        if scheme.get("flow") == "application"
        else mapping(scheme.get("flows")).get("clientCredentials")
    )
    hint = "Give OAuth2(token_url, client_id, client_secret), or the token itself."
    if not (written := text(mapping(flow).get("tokenUrl"))):
        raise ConfigError("It has no token URL for client credentials.", hint=hint)
    try:
        url = urljoin(server + "/", written)
        if urlsplit(url)[:2] == urlsplit(server)[:2]:
            return url
    except ValueError:
        pass
    raise ConfigError(
        f"Its token URL {written} is not on the API's own server, so you must name it.", hint=hint
    )


def places_filled(auth: Sequence[Any], headers: Mapping[str, Any]) -> set[Place]:
    """Found by trying each `Auth` on a blank request, so that the user's own kinds count too."""
    blank = Request(
        "GET", "/", {name.title(): v if isinstance(v, str) else "" for name, v in headers.items()}
    )
    for entry in auth:
        if isinstance(entry, Auth):
            entry.apply(blank, "x")
    cookies = [cookie.partition("=")[0].strip() for cookie in blank.headers.get("Cookie", "").split(";")]
    return {
        *(place_of("header", name) for name in blank.headers),
        *(("query", name) for name, _ in parse_qsl(urlsplit(blank.url).query)),
        *(("cookie", name) for name in cookies),
    }

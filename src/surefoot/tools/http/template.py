"""`from_http`: a tool from a method and a URL with places for its arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal, Unpack
from urllib.parse import parse_qsl, urlsplit

from surefoot.core import codec
from surefoot.core.errors import ConfigError, Rejected
from surefoot.tools.arguments import check_fields
from surefoot.tools.http.messages import Request, check_path, checked_url, escaped
from surefoot.tools.http.source import HttpOptions, HttpSource
from surefoot.tools.settings import ToolOptions
from surefoot.tools.tool import Tool, naming

_PLACE = re.compile(r"\{([^{}]+)\}")
_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


class HttpToolOptions(ToolOptions, HttpOptions, total=False):
    pass


def from_http(
    name: str,
    url: str,
    *,
    method: str | None = None,
    description: str = "",
    input_schema: dict[str, Any] | None = None,
    query: Sequence[str] = (),
    body: Literal["json", "form"] = "json",
    **options: Unpack[HttpToolOptions],
) -> Tool:
    """Arguments fill the `{places}` of the URL. The rest go in the body, but for those named in `query`.

    A GET, HEAD or DELETE has no body. The method is GET for a read, and otherwise POST.
    """
    settings: dict[str, Any] = dict(options)
    http = {key: settings.pop(key) for key in HttpOptions.__annotations__ if key in settings}
    with naming(f"Tool {name!r}"):
        method = (method or ("GET" if settings.get("effect") == "read" else "POST")).upper()
        template = _Template(method, url, query, body)
        if input_schema is None:
            properties = {place: {"type": ["string", "integer"]} for place in template.places}
            closed = {"additionalProperties": False} if method in ("GET", "HEAD", "DELETE") else {}
            input_schema = {"type": "object", "properties": properties, "required": template.places, **closed}
        source = HttpSource(template.request, url=url, **http)
    tool = Tool(name, description, input_schema, source, **settings)
    with naming(f"Tool {name!r}"):
        check_fields("URL or query", [*template.places, *query], tool.input_schema)
    return tool


class _Template:
    def __init__(self, method: str, url: str, query: Sequence[str], body: str) -> None:
        if method not in _METHODS:
            raise ConfigError(f"There is no method {method!r}.", hint=f"Use one of: {', '.join(_METHODS)}.")
        if body not in ("json", "form"):
            raise ConfigError(f"body is {body!r}.", hint="Use json or form.")
        self.places: list[str] = _PLACE.findall(url)
        parts = urlsplit(checked_url(_PLACE.sub("{}", url)))
        if "{" in parts.netloc:
            raise ConfigError("An argument would choose the host.", hint="Keep places to the path and query.")
        self._origin, self._path, self._query = f"{parts.scheme}://{parts.netloc}", parts.path, parts.query
        self._in_path = parts.path.count("{}")
        self._method, self._named, self._body = method, query, body
        self._fixed = {name for name, _ in parse_qsl(parts.query, keep_blank_values=True)}

    def request(self, arguments: dict[str, Any]) -> Request:
        values = [self._filling(name, arguments) for name in self.places]
        path = check_path(_fill(self._path, values[: self._in_path]))
        rest = {name: value for name, value in arguments.items() if name not in self.places}
        has_body = self._method in ("POST", "PUT", "PATCH")
        asked = {name: rest.pop(name) for name in list(rest) if not has_body or name in self._named}
        if clash := self._fixed & asked.keys():
            raise Rejected(f"{min(clash)} is set by the tool, and is not an argument.")
        query = "&".join(filter(None, [_fill(self._query, values[self._in_path :]), _form(asked)]))
        request = Request(self._method, f"{self._origin}{path}{'?' if query else ''}{query}", {})
        if has_body and self._body == "json":
            request.headers["Content-Type"], request.body = "application/json", codec.encode(rest)
        elif has_body:
            request.headers["Content-Type"] = "application/x-www-form-urlencoded"
            request.body = _form(rest).encode()
        return request

    def _filling(self, name: str, arguments: dict[str, Any]) -> str:
        if arguments.get(name) in (None, ""):  # `DELETE /orders/` is another request altogether
            raise Rejected(f"{name} is part of the URL, and may not be empty.")
        return escaped(arguments[name])


def _fill(text: str, values: Sequence[str]) -> str:
    first, *rest = text.split("{}")
    return first + "".join(value + after for value, after in zip(values, rest, strict=False))


def _form(fields: dict[str, Any]) -> str:
    return "&".join(
        f"{escaped(name)}={escaped(item)}"
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )

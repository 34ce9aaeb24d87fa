"""`from_openapi`: a tool for each operation of a document."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Unpack
from urllib.parse import urljoin

from surefoot.core.errors import ConfigError
from surefoot.tools.contract import Contract
from surefoot.tools.http.messages import checked_url
from surefoot.tools.http.source import HttpOptions, HttpSource
from surefoot.tools.http.template import HttpToolOptions
from surefoot.tools.openapi.operation import Operation
from surefoot.tools.openapi.references import Unusable
from surefoot.tools.openapi.request import Template
from surefoot.tools.openapi.results import output_contract
from surefoot.tools.openapi.security import Given, Security, places_filled
from surefoot.tools.openapi.spec import Source, Spec, load
from surefoot.tools.tool import Tool, naming
from surefoot.tools.toolset import Selection, labels_of

_KEY_HEADER = re.compile(r"(x-)?idempotency[-_]?key", re.IGNORECASE)


class OpenApiWarning(UserWarning):
    """Part of a document was passed over."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(f"{message} {hint}")
        self.message, self.hint = message, hint


class RefusedOperation(OpenApiWarning):
    """An operation was left out. `label` is its method and path."""

    def __init__(self, spec: Spec, operation: Operation, problem: Unusable) -> None:
        self.name, self.label, self.reason = operation.name, operation.label, problem.message
        super().__init__(f"{spec.name}: {self.name} ({self.label}) is left out. {self.reason}", problem.hint)
        self._spec, self._at = spec, operation.at

    @property
    def place(self) -> str:
        """`file:line:column`. Finding it reads the file's text again."""
        return self._spec.place(self._at)


class _NoServer(Unusable):
    pass


def from_openapi(
    source: Source | Spec,
    *,
    base_url: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    prefix: str = "",
    overrides: Mapping[str, Mapping[str, Any]] | None = None,
    security: Mapping[str, Given] | None = None,
    **options: Unpack[HttpToolOptions],
) -> list[Tool]:
    """A tool for each operation of an OpenAPI 3 or Swagger 2 document: a file, a URL or a dict.

    `base_url` replaces the document's server URL whole. A pattern in `include`, `exclude` or `overrides`
    matches a name, `tag:pets` or `GET /pets/{id}`. `security` gives the document's schemes their secrets.
    An operation that cannot be sent as the document says is left out, with a `RefusedOperation` warning.
    """
    with naming("base_url"):
        base_url = None if base_url is None else _checked_server(base_url)
    spec = source if isinstance(source, Spec) else load(source)
    if not spec.operations:
        raise ConfigError(f"{spec.name} has no operations.", hint="Give the document that holds the `paths`.")
    if spec.duplicate:
        warnings.warn(OpenApiWarning(spec.duplicate.message, "The last is used."), stacklevel=2)
    selection = Selection(
        include=include, exclude=exclude, prefix=prefix, options=options, overrides=overrides or {}
    )
    labels = [_labels(operation, prefix) for operation in spec.operations]
    selection.check_used(labels)
    secrets = Security(spec, security or {})
    tools, refusals = [], []
    for operation, own in zip(spec.operations, labels, strict=True):
        if selection.takes(own):
            settings = selection.settings(own, _inferred(operation, prefix))
            try:
                tools.append(_tool(operation, spec, base_url, secrets, settings))
            except Unusable as problem:
                refusals.append((operation, problem))
    for _, refusal in refusals:
        if isinstance(refusal, _NoServer) and not tools:
            raise ConfigError(f"{spec.name} cannot be used. {refusal.message}", hint=refusal.hint)
    for operation, refusal in refusals:
        warnings.warn(RefusedOperation(spec, operation, refusal), stacklevel=2)
    return tools


def _tags(operation: Operation) -> list[str]:
    return list(dict.fromkeys([*operation.tags, *["destructive"] * (operation.method == "DELETE")]))


def _labels(operation: Operation, prefix: str) -> list[str]:
    others = filter(None, [operation.label, prefix + operation.name, operation.id])
    return labels_of(operation.name, _tags(operation), *others)


def _inferred(operation: Operation, prefix: str) -> dict[str, Any]:
    summary = "" if operation.description.startswith(operation.summary) else operation.summary
    description = "\n\n".join(filter(None, [summary, operation.description])) or operation.label
    keys = (p.name for p in operation.parameters if p.location == "header" and _KEY_HEADER.fullmatch(p.name))
    return {
        "name": prefix + operation.name,
        "description": "Deprecated. " * operation.deprecated + description,
        "effect": "read" if operation.method in ("GET", "HEAD") else "write",
        "tags": tuple(_tags(operation)),
        "enforce_output": False,
        "idempotency_header": next(keys, "Idempotency-Key"),
    }


def _tool(
    operation: Operation, spec: Spec, base_url: str | None, security: Security, settings: dict[str, Any]
) -> Tool:
    if operation.problem:
        raise operation.problem
    server = base_url or _own_server(operation, spec)
    http = {key: settings.pop(key) for key in HttpOptions.__annotations__ if key in settings}
    own = http.get("auth") or ()
    http["auth"] = [*security.of(operation, server), *(own if isinstance(own, list | tuple) else [own])]
    filled = places_filled(http["auth"], http.get("headers") or {})
    template = Template(operation, spec, server, filled, http["idempotency_header"])
    contracts: dict[str, Any] = {"input_schema": template.contract()}
    if "output_schema" not in settings and http.get("response", "auto") in ("auto", "json"):
        contracts["output_schema"] = _output(operation, spec, settings["enforce_output"])
    with naming(f"Tool {settings['name']!r}"):
        source = HttpSource(template.request, **http)
    return Tool(run=source, **contracts | settings)


def _output(operation: Operation, spec: Spec, enforced: bool) -> Contract | None:
    try:
        return output_contract(operation, spec.schemas("response"), enforced)
    except Unusable as problem:
        if enforced:
            message = f"{spec.name}: {operation.name} has no output contract to enforce. {problem.message}"
            warnings.warn(OpenApiWarning(message, problem.hint), stacklevel=4)
        return None


def _own_server(operation: Operation, spec: Spec) -> str:
    url = operation.server
    try:
        if url.startswith("//") and not spec.url:
            url = "https:" + url
        if "{" not in url:
            return _checked_server(urljoin(spec.url, url))
    except ValueError:
        pass
    found = "It names no server." if url == "/" else f"Its server {url!r} is not a whole http(s) URL."
    raise _NoServer(found, hint="Give base_url, with any path that comes before the operations' own.")


def _checked_server(url: str) -> str:
    if "?" in (url := checked_url(url)):
        raise ConfigError("It has a query.", hint="Give a key there as ApiKey(…, query=…) instead.")
    return url.rstrip("/")

"""An OpenAPI 3 or Swagger 2 document, read into one form."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from surefoot import documents
from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools.openapi.fetch import fetch, shown_url
from surefoot.tools.openapi.operation import Body, Media, Operation, Parameter, Response, is_json
from surefoot.tools.openapi.reader import Reader
from surefoot.tools.openapi.references import Path, References, Unusable, mapping, text
from surefoot.tools.openapi.schemas import Schemas, Use

__all__ = [
    "Body",
    "Media",
    "Operation",
    "Parameter",
    "Path",
    "Response",
    "Spec",
    "Unusable",
    "is_json",
    "load",
]

Source = str | os.PathLike[str] | Mapping[str, Any]


class Spec:
    """`value` is the document as written, and `url` where it was fetched from, if it was."""

    def __init__(
        self, value: Any, name: str, place: Callable[[Path], str] | None = None, url: str = ""
    ) -> None:
        self.value: dict[str, Any] = mapping(value)
        self.name, self.url, self._place = name, url, place
        self.version = text(self.value.get("openapi") or self.value.get("swagger"))
        if not re.match(r"[23](\.|$)", self.version):
            found = (
                f"Its version is {self.version}." if self.version else "It has no `openapi` or `swagger` key."
            )
            hint = "Give an OpenAPI 3 or Swagger 2 document, and not the page that shows it."
            raise ConfigError(f"{name} is not an OpenAPI document that can be read. {found}", hint=hint)
        self.title = text(mapping(self.value.get("info")).get("title"))
        self.duplicate: ConfigError | None = None
        """About the first key that is given twice. The last value of each was kept."""
        self.references = References(self.value)
        self.operations = Reader(self.value, self.references, self.version.startswith("2")).operations()
        components = mapping(self.value.get("components"))
        self.security_schemes = mapping(
            components.get("securitySchemes") or self.value.get("securityDefinitions")
        )
        """As written, by name."""
        self._schemas: dict[Use, Schemas] = {}

    def place(self, path: Sequence[str | int]) -> str:
        """`file:line:column`, or a JSON pointer for a document that was given as a dict."""
        if self._place:
            return self._place(tuple(path))
        return "#/" + "/".join(str(key).replace("~", "~0").replace("/", "~1") for key in path)

    def resolve(self, node: Any, at: Path = ()) -> tuple[Any, Path]:
        """What a node stands for if it is a `$ref`, and its path. Raises `Unusable`."""
        return self.references.follow(node, at)

    def schemas(self, use: Use) -> Schemas:
        if use not in self._schemas:
            siblings_apply = not re.match(r"2|3(\.0|$)", self.version)
            self._schemas[use] = Schemas(self.references, use, siblings_apply)
        return self._schemas[use]

    def json_schema(self, schema: Any, use: Use = "request") -> dict[str, Any]:
        """A schema as written, as self-contained JSON Schema 2020-12. Raises `Unusable`.

        A request has no read-only properties, and a response no write-only ones. Copy it before changing it.
        """
        schemas = self.schemas(use)
        needs: dict[str, None] = {}
        return schemas.bundle(schemas.convert(schema, needs), needs)


def load(source: Source, *, timeout: float = 30.0, max_bytes: int = documents.MAX_BYTES) -> Spec:
    """Read a file, an http(s) URL or a dict. `timeout` is for the whole of a URL's fetching, in seconds."""
    if isinstance(source, Mapping):
        try:
            return Spec(codec.plain(source), "The document")
        except InvalidValue as error:
            raise ConfigError(f"The document cannot be read. {error.message}", hint=error.hint) from None
    if not isinstance(source, str | os.PathLike) or "\n" in os.fspath(source):
        raise ConfigError("The document is not a path, a URL or a dict.", hint="Give one of these.")
    url = ""
    if isinstance(source, str) and source.lower().startswith(("http://", "https://")):
        url = shown_url(source)
        read = functools.partial(documents.parse_document, fetch(source, timeout, max_bytes), url)
    else:
        read = functools.partial(documents.read_document, source)
    try:
        document, duplicate = read(max_bytes=max_bytes), None
    except ConfigError as error:  # published documents do repeat keys, and their users cannot mend them
        document, duplicate = read(max_bytes=max_bytes, duplicates="last"), error
    spec = Spec(document.value, document.name, document.place, url)
    spec.duplicate = duplicate
    return spec

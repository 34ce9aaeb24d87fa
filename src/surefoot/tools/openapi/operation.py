"""An operation in one form, whichever version its document has.

`at` is a part's path in the document, past any `$ref`, and `node` is what was written there. A `schema` is
as written too: `Document.json_schema` converts it.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from surefoot.core.messages import bare_type
from surefoot.tools.openapi.references import Path, Unusable

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
JSON = "application/json"


def is_json(media_type: str) -> bool:
    return bare_type(media_type).endswith(("/json", "+json"))


@dataclass(kw_only=True)
class Media:
    type: str
    schema: Any
    """None if there is none."""
    schema_at: Path
    encoding: dict[str, Any] = field(default_factory=dict)
    at: Path
    node: dict[str, Any]


@dataclass(kw_only=True)
class Parameter:
    name: str
    location: str
    """path, query, header or cookie."""
    required: bool
    description: str
    schema: Any
    schema_at: Path
    style: str
    """OpenAPI 3's, or `tabDelimited` for Swagger 2's `tsv`."""
    explode: bool
    allow_reserved: bool = False
    media_type: str = ""
    """Set if it is written as `content`, in place of a style."""
    at: Path
    node: dict[str, Any]


@dataclass(kw_only=True)
class Body:
    required: bool
    description: str
    content: list[Media]
    at: Path
    node: dict[str, Any]


@dataclass(kw_only=True)
class Response:
    status: str
    """Such as `200`, `2XX` or `default`."""
    description: str = ""
    content: list[Media] = field(default_factory=list)
    at: Path
    node: dict[str, Any] = field(default_factory=dict)
    problem: Unusable | None = None

    @property
    def is_success(self) -> bool:
        return self.status.startswith("2")


@dataclass(kw_only=True)
class Operation:
    method: str
    """In capitals."""
    path: str
    id: str
    """Its `operationId`, or empty."""
    name: str = ""
    """Unique in the document: the id, or where that is missing or shared, one made of method and path."""
    summary: str
    description: str
    tags: list[str]
    deprecated: bool
    parameters: list[Parameter] = field(default_factory=list)
    body: Body | None = None
    responses: list[Response] = field(default_factory=list)
    security: list[dict[str, list[str]]] | None
    """Alternatives, each from schemes to scopes. None where neither it nor the document says."""
    server: str = ""
    """The first that applies, with its variables' defaults. It may be relative."""
    extensions: dict[str, Any]
    at: Path
    node: dict[str, Any]
    problem: Unusable | None = None
    """Why its parameters or body could not all be read."""

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

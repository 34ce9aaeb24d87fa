"""The specification's table of styles: how a value is written in a path, a query, a header or a form."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from surefoot.core.errors import Rejected
from surefoot.tools.http.messages import scalar
from surefoot.tools.openapi.references import Unusable

Escape = Callable[[str], str]
Pair = tuple[str, str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_COMMAS = ("simple", "form", "cookie")
_ONLY_IN = {"label": "path", "matrix": "path", "deepObject": "query"}


def strictly(text: str) -> str:
    return quote(text, safe="")


def keeping_reserved(text: str) -> str:
    """`allowReserved`, but for what would end the value or change it: `&`, `#`, `+` and brackets."""
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe=":/?@!$'()*,;=%")


def for_cookie(text: str) -> str:
    return quote(text, safe="!#$&'()*+/:<=>?@[]^`{|}")


def checked_style(style: str, location: str, name: str, types: set[str]) -> str:
    """A style that does not belong here makes no difference to a scalar, and leaves a list in doubt."""
    if style in _COMMAS or style in _DELIMITERS or _ONLY_IN.get(style) == location:
        return style
    if types.isdisjoint(("array", "object")):
        return "simple"
    raise Unusable(f"{name!r} has the style {style!r}, which a {location} cannot have.", hint="Correct it.")


@dataclass(frozen=True)
class Style:
    """Null and an empty list are not written. What the table has no form for, being nested, is JSON."""

    name: str
    style: str
    explode: bool
    escape: Escape = strictly
    escape_key: Escape = strictly

    def pairs(self, value: Any) -> list[Pair]:
        """For a query, a cookie or a form."""
        if self.style == "deepObject":
            found = list(_deep(self.name, value))
        elif self.explode or not isinstance(value, dict | list):
            fields = value if isinstance(value, dict) else {self.name: value}
            found = [(key, item) for key, entry in fields.items() for item in each(entry)]
        else:
            return [(self.escape_key(self.name), self._joined(value))] if value else []
        return [(self.escape_key(key), self.escape(scalar(item))) for key, item in found]

    def text(self, value: Any) -> str:
        """For a path or a header."""
        if self.style == "matrix":
            return "".join(f";{key}={item}".removesuffix("=") for key, item in self.pairs(value))
        lead = "." if self.style == "label" else ""
        if not isinstance(value, dict | list):
            return lead + self.escape(scalar(value))
        return lead + self._joined(value, lead if self.explode else "")

    def _joined(self, value: dict[str, Any] | list[Any], delimiter: str = "") -> str:
        delimiter = delimiter or _DELIMITERS.get(self.style, ",")
        written = delimiter if delimiter in ",." else self.escape(delimiter)
        if isinstance(value, list):
            items = [self.escape(scalar(item)) for item in each(value)]
        else:
            fields = [(self.escape(k), self.escape(scalar(v))) for k, v in value.items() if v is not None]
            items = ["=".join(f) for f in fields] if self.explode else [part for f in fields for part in f]
        if any(written in item for item in items):
            raise Rejected(f"An item of {self.name} may not hold {delimiter!r}, which parts the items.")
        return written.join(items)


def each(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _deep(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The table stops at flat objects. Past that, brackets nest as servers with this style read them."""
    if isinstance(value, dict):
        for key, item in value.items():
            if "[" in key or "]" in key:
                raise Rejected(f"A key of {name} may not hold a bracket.")
            yield from _deep(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _deep(
                f"{name.removesuffix('[]')}[{index if isinstance(item, dict | list) else ''}]", item
            )
    elif value is not None:
        yield name, value

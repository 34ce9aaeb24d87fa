"""A YAML or JSON file as plain values, with the place of each on request."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from json import JSONDecodeError
from typing import Any, Literal

from surefoot.core.codec import MAX_DEPTH
from surefoot.core.errors import ConfigError
from surefoot.documents import json_text
from surefoot.documents.source import Source, Spot, end_of, size_text

MAX_BYTES = 32 * 2**20

Duplicates = Literal["error", "last"]


class Document:
    """`value` holds JSON values only, with text for keys, and no part of it is shared with another."""

    def __init__(self, source: Source, value: Any, outline: Callable[[Source], Spot]) -> None:
        self.name = source.name
        self.value = value
        self._source = source
        self._outline = outline

    @cached_property
    def _root(self) -> Spot:
        return self._outline(self._source)

    def place(self, path: Sequence[str | int]) -> str:
        """`file:line:column` of the key or item at this path, else of its nearest ancestor."""
        spot = self._root
        for step in path:
            # A JSON pointer spells a list's index as text, and a caller may give a status as a number.
            index = int(step) if isinstance(step, str) and step.isdecimal() else step
            found = spot.inside.get(str(step)) or spot.inside.get(index)
            if found is None:
                break
            spot = found
        return self._source.place(spot.position)


def read_document(
    path: str | os.PathLike[str],
    *,
    max_bytes: int = MAX_BYTES,
    max_depth: int = MAX_DEPTH,
    duplicates: Duplicates = "error",
    plain_integers: bool = False,
) -> Document:
    """Read a file. With `duplicates="last"`, a key given twice keeps its last value."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            _check_size(name, os.fstat(file.fileno()).st_size, max_bytes)
            data = file.read(max_bytes + 1)  # a pipe has no size
    except OSError as error:
        cause = f"{name}: cannot be read: {error.strerror}."
        raise ConfigError(cause, hint="Give the path of a YAML or JSON file that you may read.") from None
    return parse_document(
        data,
        name,
        max_bytes=max_bytes,
        max_depth=max_depth,
        duplicates=duplicates,
        plain_integers=plain_integers,
    )


def parse_document(
    data: bytes,
    name: str,
    *,
    max_bytes: int = MAX_BYTES,
    max_depth: int = MAX_DEPTH,
    duplicates: Duplicates = "error",
    plain_integers: bool = False,
) -> Document:
    """Read bytes that came from `name`, a file or a URL."""
    _check_size(name, len(data), max_bytes)
    source = Source(name, _text(data, name), max_bytes, max_depth, duplicates == "last", plain_integers)
    must_be_json = name.lower().endswith(".json") and not source.text.isspace() and source.text != ""
    if must_be_json or re.match(r"\s*[\[{]", source.text):
        try:
            return Document(source, json_text.read(source), json_text.outline)
        except JSONDecodeError as error:
            if must_be_json:
                raise json_text.syntax_error(source, error) from None
    from surefoot.documents import yaml_text

    return Document(source, yaml_text.read(source), yaml_text.outline)


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        cause = f"{name}: larger than the limit of {size_text(limit)}."
        raise ConfigError(cause, hint="Split it, or leave out what you do not use.")


def _text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line, column = end_of(error.object[: error.start].decode())
        cause = f"{name}:{line}:{column}: this is not UTF-8 text (byte 0x{error.object[error.start]:02X})."
        raise ConfigError(cause, hint="Save the file as UTF-8, and not as UTF-16, GBK or ANSI.") from None

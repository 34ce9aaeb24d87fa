"""Values against the contract's schemas, which are JSON Schema 2020-12."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jsonschema_rs

_MOST_ERRORS = 10


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def parse_json(data: str | bytes) -> Any:
    try:
        value = json.loads(data, parse_float=_finite, parse_constant=_finite)
        json.dumps(value, ensure_ascii=False).encode()  # half of a surrogate pair is no text
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


class Schemas:
    """Each is compiled when first used, so that a large API starts at once."""

    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        self._validators: dict[int, jsonschema_rs.Validator] = {}

    def _failures(self, holder: dict[str, Any], value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        if id(holder) not in self._validators:
            schema = {
                **holder["schema"],
                "$defs": {name: self._definitions[name] for name in holder["needs"]},
            }
            self._validators[id(holder)] = jsonschema_rs.validator_for(
                schema, validate_formats=True, offline=True
            )
        return iter(self._validators[id(holder)].iter_errors(value))

    def errors(self, holder: dict[str, Any], value: Any, where: str) -> list[str]:
        try:
            failures = list(itertools.islice(self._failures(holder, value), _MOST_ERRORS))
        except ValueError as error:  # nested past the validator's limit
            return [f"{where}: {error}"]
        return [f"{'.'.join(map(str, [where, *e.instance_path]))}: {e.message[:300]}" for e in failures]

    def typed(self, holder: dict[str, Any], value: Any) -> Any:
        """A URL or a form holds only text. Read as JSON each piece that the schema refuses as text."""
        box = [value]
        for *outer, last in {(0, *path) for path in _refused_text(self._failures(holder, value))}:
            parent: Any = box
            for key in outer:
                parent = parent[key]
            with contextlib.suppress(ValueError):
                if not isinstance(read := parse_json(parent[last]), str):
                    parent[last] = read
        return box[0]


def _refused_text(failures: Iterable[jsonschema_rs.ValidationError]) -> Iterator[list[str | int]]:
    for failure in failures:
        if isinstance(failure.instance, str) and failure.kind.name in ("type", "enum", "const"):
            yield failure.instance_path
        for branch in getattr(failure.kind, "context", None) or ():
            yield from _refused_text(branch)

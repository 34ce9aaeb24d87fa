"""A value's errors, with those inside `anyOf` and `oneOf` found only on request.

The validator gathers the errors of every choice at every level. Where the choices hold one another, as a
tree's kinds of node do, a fault five levels down then takes more memory than the machine has.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jsonschema_rs

from surefoot.core import codec

Path = Sequence[str | int]

_CHOICES = ("anyOf", "oneOf")
_MOST_OPENED = 200
_NOT_BY_POINTER = re.compile(rb'"\$ref":"[^#]|"\$(id|dynamicRef|recursiveRef)":"|"unevaluated|/draft-04/')


def has_nested_choices(schema: dict[str, Any]) -> bool:
    """Whether it may have them, and each of its parts means the same when it is checked alone."""
    text = codec.encode({key: value for key, value in schema.items() if key != "$id"})
    return b'"$ref"' in text and b'Of"' in text and not _NOT_BY_POINTER.search(text)


class Choices:
    def __init__(self, schema: dict[str, Any], options: dict[str, Any]) -> None:
        whole = jsonschema_rs.validator_map_for(schema, **options)

        class Choice:
            def __init__(self, parent: Any, branches: list[Any], at: list[str | int]) -> None:
                self.pointers = list(itertools.islice(_pointers(at), len(branches)))
                self.looked_for = 2 if at[-1] == "oneOf" else 1

            def validate(self, instance: Any) -> None:
                fitting = (pointer for pointer in self.pointers if whole[pointer].is_valid(instance))
                if len(list(itertools.islice(fitting, self.looked_for))) != 1:
                    raise ValueError("It does not fit.")

        keywords = {**(options["keywords"] or {}), **dict.fromkeys(_CHOICES, Choice)}
        shallow: dict[str, Any] = options | {"keywords": keywords}
        self._shallow = jsonschema_rs.validator_map_for(schema, **shallow)

    def errors(self, value: Any) -> Iterator[Any]:
        """They have the attributes of the validator's own."""
        return _errors(self._shallow, "#", value, [], itertools.count())


def _pointers(at: Path) -> Iterator[str]:
    pointer = "#/" + "/".join(str(key).replace("~", "~0").replace("/", "~1") for key in at)
    return (f"{pointer}/{index}" for index in itertools.count())


@dataclass
class _Error:
    kind: Any
    instance: Any
    instance_path: list[str | int]


def _errors(
    validators: jsonschema_rs.ValidatorMap, pointer: str, value: Any, path: Path, opened: Iterator[int]
) -> Iterator[_Error]:
    for error in validators[pointer].iter_errors(value):
        found = _Error(error.kind, error.instance, [*path, *error.instance_path])
        if error.kind.name in _CHOICES:
            found.kind = _Unopened(error.kind.name, validators, error.schema_path, found, opened)
        yield found


@dataclass
class _Unopened:
    name: str
    validators: jsonschema_rs.ValidatorMap
    at: Path
    error: _Error
    opened: Iterator[int]

    @cached_property
    def context(self) -> list[list[_Error]]:
        if next(self.opened) >= _MOST_OPENED:
            return []
        pointers = itertools.takewhile(self.validators.__contains__, _pointers(self.at))
        value, path = self.error.instance, self.error.instance_path
        return [list(_errors(self.validators, pointer, value, path, self.opened)) for pointer in pointers]

    def as_dict(self) -> dict[str, Any]:
        return {}

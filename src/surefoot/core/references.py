"""References such as `${find.items[0].id}`, by which a step's arguments take values from other steps.

Alone in a string, one becomes the value itself; within longer text, its text. `$${` stands for `${`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from surefoot.core import codec
from surefoot.core.errors import InvalidValue

Path = tuple[str, ...]
Place = tuple[str | int, ...]

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}")
_KEY = re.compile(r"""\[\s*'([^']*)'\s*\]|\[\s*"([^"]*)"\s*\]|([^.\[\]]+)""")


class Reference(NamedTuple):
    path: Path
    place: Place
    """Where it stands in the arguments."""
    whole: bool


@functools.lru_cache(4096)
def parse_path(text: str) -> Path:
    return tuple(single or double or bare.strip() for single, double, bare in _KEY.findall(text)) or ("",)


def spelt(path: Path) -> str:
    return "${" + ".".join(path) + "}"


def references(template: Any, place: Place = ()) -> Iterator[Reference]:
    if type(template) is str:
        for found in _REFERENCE.finditer(template) if "${" in template else ():
            if found[1] is not None:
                yield Reference(parse_path(found[1]), place, found[0] == template)
    elif type(template) in (dict, list):
        for key, item in template.items() if type(template) is dict else enumerate(template):
            yield from references(item, (*place, key))


def resolved(template: Any, value_of: Callable[[str], Any]) -> Any:
    """What is put in is never searched for references itself. One that leads nowhere raises."""
    if type(template) is dict:
        return {key: resolved(item, value_of) for key, item in template.items()}
    if type(template) is list:
        return [resolved(item, value_of) for item in template]
    if type(template) is not str or "${" not in template:
        return template
    if (whole := _REFERENCE.fullmatch(template)) and whole[1] is not None:
        return _follow(whole[1], value_of)
    return _REFERENCE.sub(lambda found: "${" if found[1] is None else _as_text(found[1], value_of), template)


def _as_text(text: str, value_of: Callable[[str], Any]) -> str:
    if (value := _follow(text, value_of)) is None:
        raise missing(f"${{{text}}} is null, and so has no text.")
    return codec.as_text(value)


def _follow(text: str, value_of: Callable[[str], Any]) -> Any:
    path = parse_path(text)
    value = value_of(path[0])
    for depth, key in enumerate(path[1:], 1):
        if type(value) is dict and key in value:
            value = value[key]
        elif type(value) is list and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            has = f"its fields are {', '.join(list(value)[:20])}" if value and type(value) is dict else ""
            found = has or f"it is {codec.as_text(value)[:80]}"
            raise missing(f"${{{text}}} leads nowhere: {'.'.join(path[:depth])} has no {key!r} ({found}).")
    return value


def missing(message: str) -> InvalidValue:
    return InvalidValue(message, code="bad_reference")

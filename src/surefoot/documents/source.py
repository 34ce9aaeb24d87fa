"""A document's text and limits, and the errors that both formats raise about it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from surefoot.core.errors import ConfigError

Position = tuple[int, int]  # line and column, from 1

NOT_FINITE = "Write a finite number, or put it in quotes to make it text."


class Spot(NamedTuple):
    """Where a key or a list item starts, and the same for all that it holds."""

    position: Position
    inside: dict[str | int, Spot]


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    max_bytes: int
    max_depth: int
    last_wins: bool
    plain_integers: bool = False
    """`007`, `+86138` and `0x1F` stay text, since as numbers they would lose what was written."""

    def place(self, position: Position) -> str:
        return f"{self.name}:{position[0]}:{position[1]}"

    def error(self, position: Position, cause: str, hint: str) -> ConfigError:
        return ConfigError(f"{self.place(position)}: {cause}", hint=hint)

    def duplicate(self, key: str, first: Position, second: Position) -> ConfigError:
        cause = f"the key {key!r} is given twice; the first is at {self.place(first)}."
        return self.error(
            second, cause, "Rename or remove one of them, or join what they hold under one key."
        )

    def too_deep(self, position: Position) -> ConfigError:
        cause = f"nested deeper than the limit of {self.max_depth} levels."
        return self.error(position, cause, "Flatten it, or look for a bracket that is never closed.")


def end_of(text: str) -> Position:
    """The position of whatever follows this text."""
    return text.count("\n") + 1, len(text) - text.rfind("\n")


def depth_of(value: Any) -> int:
    depth, level = 0, [value] if type(value) in (dict, list) else []
    while level:
        depth += 1
        held = (item.values() if type(item) is dict else item for item in level)
        level = [child for children in held for child in children if type(child) in (dict, list)]
    return depth


def size_text(size: int) -> str:
    return f"{size // 2**20} MB" if size % 2**20 == 0 else f"{size:,} bytes"

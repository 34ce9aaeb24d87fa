"""Cleaning a call's arguments before they are checked and approved."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError
from surefoot.core.events import Cleaned
from surefoot.tools.contract import Contract, Path

_SHORTEST_MISSPELT = 5


class Cleanup:
    """`replace` gives fields their pairs of regex and replacement; `*` in `items.*.sku` is every entry.

    `enums` corrects a value that nearly matches exactly one choice of its enum.
    """

    def __init__(
        self, replace: Mapping[str, Sequence[tuple[str, str]]] | None = None, *, enums: bool = False
    ) -> None:
        self.enums = enums
        self.rules: list[tuple[list[str], re.Pattern[str], str]] = []
        for field, pairs in (replace or {}).items():
            try:
                for pattern, replacement in pairs:
                    self.rules.append((field.split("."), re.compile(pattern), replacement))
                    re.sub(pattern, replacement, "")  # a bad group in the replacement shows now
            except (re.error, LookupError, TypeError, ValueError) as error:
                hint = "Give a list of (regular expression, replacement) pairs."
                raise ConfigError(f"The clean-up of {field!r} is not valid: {error}.", hint=hint) from None

    def apply(self, arguments: Any, contract: Contract) -> tuple[Any, tuple[str, ...], tuple[Cleaned, ...]]:
        """As `Contract.repair`, with the changes too. Decoding comes first, or JSON text would slip by."""
        arguments, repairs = contract.decoded(arguments)
        copy, changes = codec.plain(arguments), []

        def change(path: Path, before: str, after: str) -> None:
            if path and after != before:
                parent = copy
                for key in path[:-1]:
                    parent = parent[key]
                parent[path[-1]] = after
                changes.append(Cleaned(".".join(map(str, path)), before, after))

        for field, pattern, replacement in self.rules:
            for path, text in list(_texts(copy, field, ())):
                change(path, text, pattern.sub(replacement, text))
        if self.enums:
            for path, (text, choices) in _missed_enums(contract.errors(copy), {}).items():
                change(path, text, _nearest(text, choices))
        contract.check(copy)
        return copy if changes else arguments, repairs, tuple(changes)


def _texts(value: Any, field: Sequence[str], path: Path) -> Iterator[tuple[Path, str]]:
    if not field:
        if isinstance(value, str):
            yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if field[0] in ("*", str(key)):
                yield from _texts(item, field[1:], (*path, key))


def _missed_enums(errors: Any, found: dict[Path, tuple[str, set[str]]]) -> dict[Path, tuple[str, set[str]]]:
    """Each text that an enum refuses, with the choices of all the schema's branches."""
    for error in errors:
        if error.kind.name in ("enum", "const") and isinstance(error.instance, str):
            (offered,) = error.kind.as_dict().values()
            _, choices = found.setdefault(tuple(error.instance_path), (error.instance, set()))
            choices.update(c for c in (offered if error.kind.name == "enum" else [offered]) if type(c) is str)
        for branch in getattr(error.kind, "context", ()):
            _missed_enums(branch, found)
    return found


def _nearest(text: str, choices: set[str]) -> str:
    written = _folded(text)
    fits = [choice for choice in choices if _folded(choice) == written] or [
        choice for choice in choices if _is_slip(written, _folded(choice))
    ]
    return fits[0] if len(fits) == 1 else text


def _folded(text: str) -> str:
    """Without case, width, or what parts words. A sign, as in `-date` or `A-`, stays."""
    return re.sub(r"(?<=\w)[\s_-]+(?=[^\W\d])", "", unicodedata.normalize("NFKC", text).casefold().strip())


def _is_slip(a: str, b: str) -> bool:
    """One letter added, dropped or swapped with the next, inside a word.

    Anything more may be another word: `unpaid` is not `paid`, `size_l` not `size_xl`, `tier4` not `tier1`.
    """
    short, long = sorted((a, b), key=len)
    at = next((i for i, (x, y) in enumerate(zip(short, long, strict=False)) if x != y), len(short))
    if len(long) < _SHORTEST_MISSPELT or at < 2 or not re.fullmatch("[a-z]{2}", long[at : at + 2]):
        return False
    if len(short) == len(long):
        return short == long[:at] + long[at + 1] + long[at] + long[at + 2 :]
    return short == long[:at] + long[at + 1 :] and (at < len(long) - 2 or long[at] in "aeiou")

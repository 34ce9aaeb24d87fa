"""Profiles: which rules apply, and at what level."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from surefoot.authoring.rules import RULES, Level
from surefoot.core.errors import ConfigError, suggestion
from surefoot.documents import Document, read_document

LEVELS: tuple[Level, ...] = get_args(Level)
DUPLICATE_KEY = "key-duplicate"  # about a file, where the other rules are about a subject


@dataclass(frozen=True)
class Profile:
    levels: Mapping[str, Level]
    """A rule that is not here is off."""
    min_description: int = 20
    max_description: int = 200
    categories: Sequence[str] = ("data", "api", "file", "system")
    hedges: Sequence[str] = ()


_DEFAULT: dict[str, Level] = {DUPLICATE_KEY: "error", **{name: rule.level for name, rule in RULES.items()}}
_MINIMAL = (DUPLICATE_KEY, "not-importable", "ref-broken", "id-duplicate", "reconcile-invalid")

PROFILES = {
    "minimal": Profile({name: _DEFAULT[name] for name in _MINIMAL}),
    "default": Profile(_DEFAULT),
    "strict": Profile(dict.fromkeys(_DEFAULT, "error")),
}

_NUMBERS = ("min_description", "max_description")
_WORD_LISTS = ("categories", "hedges")


def load_profile(profile: str | os.PathLike[str] | Profile) -> Profile:
    """One of `PROFILES` by its name, or a YAML file that changes one."""
    if isinstance(profile, Profile):
        return profile
    name = os.fspath(profile)
    if name in PROFILES:
        return PROFILES[name]
    if not os.path.exists(name):
        hint = f"{suggestion(name, PROFILES, 'profiles')} Or give the path of a YAML file."
        raise ConfigError(f"There is no profile {name!r}.", hint=hint)
    return _from_file(read_document(name))


def _from_file(document: Document) -> Profile:
    def require(holds: bool, path: list[str], cause: str, hint: str) -> None:
        if not holds:
            raise ConfigError(f"{document.place(path)}: {cause}", hint=hint)

    def one_of(value: Any, choices: Sequence[str], path: list[str], what: str) -> None:
        require(
            value in choices, path, f"there is no {what} {value!r}.", suggestion(value, choices, f"{what}s")
        )

    written = document.value
    require(isinstance(written, dict), [], "a profile is a mapping.", "Write, say, rules: {category: off}")
    for key, value in written.items():
        one_of(key, ("extends", "rules", *_NUMBERS, *_WORD_LISTS), [key], "key")
        if key in _NUMBERS:
            require(type(value) is int and value >= 0, [key], f"{key} is {value!r}.", "Give a whole number.")
        if key in _WORD_LISTS:
            are_words = isinstance(value, list) and all(isinstance(v, str) and v.strip() for v in value)
            require(are_words, [key], f"{key} is {value!r}.", "Give a list of words, such as [one, two].")
    base, rules = written.pop("extends", "default"), written.pop("rules", None) or {}
    one_of(base, list(PROFILES), ["extends"], "profile")
    require(isinstance(rules, dict), ["rules"], "rules is not a mapping.", "Write, say, {category: off}")
    for rule, level in rules.items():
        one_of(rule, list(_DEFAULT), ["rules", rule], "rule")
        one_of(level, (*LEVELS, "off"), ["rules", rule], "level")
    levels = {rule: level for rule, level in {**PROFILES[base].levels, **rules}.items() if level != "off"}
    profile = replace(PROFILES[base], levels=levels, **written)
    cause = f"min_description, {profile.min_description}, is over max_description, {profile.max_description}."
    require(profile.min_description <= profile.max_description, ["min_description"], cause, "Change one.")
    return profile

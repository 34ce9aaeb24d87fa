"""An agent's settings for what goes into its prompts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from surefoot.core.errors import ConfigError
from surefoot.core.policy import check_number

Masking = bool | Sequence[str]
"""All kinds of personal data, none, or those named."""


def masked(text: str, kinds: Masking) -> str:
    if not isinstance(kinds, bool | str | list | tuple):
        raise ConfigError(f"mask is {kinds!r}.", hint="Give True, False, or a list of kinds of data.")
    if not (kinds and text):
        return text
    from surefoot.guards.masking import KINDS, mask  # its patterns take a while to compile

    return mask(text, KINDS if isinstance(kinds, bool) else [kinds] if isinstance(kinds, str) else kinds)


def masked_request(request: str, kinds: Masking, most: int) -> str:
    """Input that is not text comes as JSON, where an escape such as \\n would hide what follows it."""
    return masked(re.sub(r"\\[nrt]", " ", request[: 2 * most]), kinds)[:most]


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Up to `recall` of the user's memories go with each request. The model `distil` writes new ones."""

    recall: int = 5
    distil: Any = None
    mask: Masking = True

    def __post_init__(self) -> None:
        check_number("Memory(recall=)", self.recall)
        if not isinstance(self.mask, bool):
            masked("Refuse an unknown kind now.", self.mask)


@dataclass(frozen=True)
class Context:
    """A prompt is kept within `tokens`. The model `summarise` sums up what leaves it."""

    tokens: int
    _: KW_ONLY
    summarise: Any = None

    def __post_init__(self) -> None:
        check_number("Context(tokens=)", self.tokens, least=1)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Of more than `above` tools, a model gets the best `limit` with one of `tags`, and `always`."""

    above: int = 30
    limit: int = 10
    tags: Sequence[str] = ()
    always: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_number("Selection(above=)", self.above)
        check_number("Selection(limit=)", self.limit, least=1)
        for name in ("tags", "always"):
            given = getattr(self, name)
            entries = given if isinstance(given, list | tuple) else [given]
            object.__setattr__(self, name, tuple(getattr(entry, "name", entry) for entry in entries))

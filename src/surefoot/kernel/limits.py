"""Limits. Past one comes a quick refusal that names it."""

from __future__ import annotations

from msgspec import Struct

from surefoot.core import codec
from surefoot.core.policy import check_number


class Limits(Struct, frozen=True, kw_only=True):
    input_bytes: int = 16 * 1024 * 1024
    """A run's input with its files."""
    result_bytes: int = 64 * 1024 * 1024
    inline_result_bytes: int = 32 * 1024
    """A larger result is stored as a blob, and the model gets a preview."""
    nesting: int = codec.MAX_DEPTH
    child_depth: int = 16
    plan_steps: int = 1000
    crashes: int = 5
    """A run is parked once this many owners in a row have died before it made progress."""
    active_runs: int = 1000
    """A runtime that drives this many takes no more from the store."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            check_number(f"Limits({name}=)", getattr(self, name), least=1)


DEFAULT_LIMITS = Limits()

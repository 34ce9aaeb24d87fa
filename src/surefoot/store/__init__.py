"""Where journals are kept."""

from __future__ import annotations

import os
from pathlib import Path

from surefoot.core.errors import ConfigError
from surefoot.store.base import Store
from surefoot.store.sqlite import SqliteStore

__all__ = ["DEFAULT_STORE", "SqliteStore", "Store", "default_location", "store_at"]

DEFAULT_STORE = ".surefoot/state.db"


def default_location() -> str:
    return os.environ.get("SUREFOOT_STORE") or DEFAULT_STORE


def store_at(location: str | os.PathLike[str]) -> SqliteStore:
    """The process's one store for a location, not yet opened."""
    text = os.fspath(location)
    if "://" in text:
        raise ConfigError(
            f"This version has no store for {text.partition('://')[0]}:// URLs.",
            hint="Give the path of a SQLite file.",
        )
    if text in ("", ":memory:"):
        raise ConfigError(
            "A store must be a file, or no run could survive a crash.",
            hint="Give a path. In a test, use one in a temporary folder.",
        )
    return SqliteStore.shared(Path(text).expanduser().resolve())

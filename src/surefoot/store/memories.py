"""The store's side of memory. A space is one shelf of it, such as a user's notes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

Kind = Literal["note", "fact", "permanent", "use"]
"""A `fact` was distilled from a run. A `use` is a request, with the tools that served it as its entities."""

MOST_USES = 5000
"""That are kept for each agent."""


class Memo(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    kind: Kind
    text: str
    at: float
    user: str | None = None
    source: str = ""
    """Who gave it, or the run that it comes from."""
    confidence: float = 1.0
    entities: tuple[str, ...] = ()
    relation: tuple[str, str, str] | None = None
    key: str = ""
    """Of those with one key, only the latest stands."""


class Shelved(Struct, frozen=True, gc=False):
    seq: int
    """Rises in the order of adding."""
    version: int
    """Of its space, when it last changed."""
    memo: Memo | None
    """None once it is forgotten."""
    superseded_by: str | None
    vector: bytes | None


class Version(Struct, frozen=True, gc=False):
    epoch: int
    """It is new whenever rows have gone without trace, so that what was read before must be dropped."""
    number: int


class Addition(Struct, frozen=True):
    space: str
    memo: Memo
    replaces: Sequence[str] = ()
    """The ids of those that it contradicts. It supersedes the older ones, and a newer one supersedes it."""
    outright: bool = False
    """It supersedes those that it replaces even if they are newer."""


class Erasure(Struct, frozen=True):
    runs: int
    memories: int


class MemoryStore(Protocol):
    async def memory_versions(self, tenant: str, spaces: Sequence[str]) -> Sequence[Version | None]:
        """Asked by every run that asks a model, so it must be cheap."""

    async def memories(
        self, tenant: str, space: str, after: int, embedder: str, limit: int
    ) -> Sequence[Shelved]:
        """Those that changed after a version, in that order. Another embedder's vectors are left out."""

    async def add_memories(
        self, tenant: str, additions: Sequence[Addition], expected: int | None = None
    ) -> bool:
        """All or none; and none if their space's version is not `expected`. An id that exists is skipped."""

    async def forget_memory(self, tenant: str, spaces: Sequence[str], id: str) -> bool: ...

    async def put_vectors(
        self, tenant: str, space: str, embedder: str, vectors: Sequence[tuple[str, bytes]]
    ) -> None:
        """By id. It changes no version, so processes with different embedders leave each other alone."""

    async def unsettled(self, tenant: str, user: str) -> tuple[Sequence[str], Sequence[str]]:
        """The ids of a user's open doubts, and of their runs that are not at an end."""

    async def erase(self, tenant: str, user: str) -> Erasure | None:
        """None, with nothing changed, while anything of theirs is unsettled."""

    async def scrub(self) -> None:
        """Leave nothing that was deleted in the store's files."""

"""What an index holds."""

from msgspec import Struct


class Entry(Struct, frozen=True, gc=False):
    key: int
    text: str
    at: float = 0
    """Seconds since the epoch."""
    entities: tuple[str, ...] = ()
    vector: bytes | None = None
    """float32, from the index's embedder. An entry without one is found by its text."""
    chained: bool = False
    """Chained entries that follow one another in key order are neighbours."""

"""The hash chain.

Each link is a keyed hash of the link before it, the event's place and a salted digest of its payload. To
erase a payload, a store drops it and keeps the digest in place of the salt, and the chain still verifies.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import struct
from collections.abc import Iterable, Iterator

from surefoot.store.base import Record

SALT_BYTES = 16

_place = struct.Struct("<qd").pack
payload_digest = hashlib.sha256


def salts() -> Iterator[bytes]:
    while True:
        supply = os.urandom(SALT_BYTES * 256)
        yield from (supply[at : at + SALT_BYTES] for at in range(0, len(supply), SALT_BYTES))


class Chain:
    def __init__(self, secret: bytes) -> None:
        self._keyed = hashlib.blake2b(key=hashlib.sha256(secret).digest(), digest_size=16)
        self.key_id = self.sign(b"key id")[:4].hex()

    def sign(self, data: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(data)
        return mac.digest()

    def origin(self, tenant: str, run: str) -> bytes:
        """What a run's first event links to, so that a journal cannot be moved to another run."""
        return self.sign(f"run\0{tenant}\0{run}".encode())

    def link(self, head: bytes, record: Record, salt: bytes) -> bytes:
        """The new head. An erased record's "salt" is its salted digest."""
        digest = salt if record.payload is None else payload_digest(salt + record.payload).digest()
        return self.sign(b"".join((head, _place(record.seq, record.at), digest, record.kind.encode())))

    def sign_head(self, tenant: str, run: str, seq: int, link: bytes, pruned_at: float) -> bytes:
        return self.sign(b"pruned" + self.origin(tenant, run) + _place(seq, pruned_at) + link)

    def verify(
        self, tenant: str, run: str, rows: Iterable[tuple[Record, bytes, bytes]], last: int
    ) -> str | None:
        """Check records with their salts and links, which must reach at least event `last`."""
        head, seq = self.origin(tenant, run), 0
        for record, salt, link in rows:
            seq += 1
            if record.seq != seq:
                return f"event {seq} is missing"
            # Without the length, bytes could be moved from the payload to the salt unnoticed.
            salted = record.payload is None or len(salt) == SALT_BYTES
            if not (salted and hmac.compare_digest(link, self.link(head, record, salt))):
                return f"event {seq} was altered"
            head = link
        return f"event {seq + 1} is missing" if seq < last else None

"""One user's long-term and permanent memory, as an application reads and writes it."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime

from msgspec import Struct

from surefoot.core import codec
from surefoot.core.errors import Conflict, InvalidValue, NotFound
from surefoot.core.policy import check_number
from surefoot.memory import recall
from surefoot.memory.settings import Masking, masked
from surefoot.memory.shelves import notes_of, permanent_of, shelf_of
from surefoot.store.base import Store
from surefoot.store.memories import Addition, Kind, Memo

inside_run: ContextVar[bool] = ContextVar("inside_run", default=False)

MOST_CHARACTERS = 32_000
MOST_PERMANENT_CHARACTERS = 8_000
"""For a user, and again for a tenant, since all of it is in every prompt."""


class Hit(Struct, frozen=True):
    id: str
    text: str
    kind: Kind
    at: datetime
    source: str
    confidence: float
    entities: tuple[str, ...]
    relation: tuple[str, str, str] | None
    superseded_by: str | None = None
    score: float | None = None
    """It orders the hits of one search, and means nothing beyond that."""


def _hit(memo: Memo, superseded_by: str | None = None, score: float | None = None) -> Hit:
    about = (memo.source, memo.confidence, memo.entities, memo.relation, superseded_by, score)
    return Hit(memo.id, memo.text, memo.kind, datetime.fromtimestamp(memo.at, UTC), *about)


class Memories:
    """With no user, it holds only the permanent memory that is for everyone in the tenant."""

    def __init__(self, store: Callable[[], Store], tenant: str, user: str | None) -> None:
        self._store, self.tenant, self.user = store, tenant, user

    async def remember(
        self,
        text: str,
        *,
        at: datetime | None = None,
        key: str = "",
        replaces: str | Sequence[str] = (),
        entities: Sequence[str] = (),
        source: str = "",
        confidence: float = 1.0,
        mask: Masking = True,
    ) -> str:
        """Add a note, and return its id. It supersedes any with its `key`, and those that it `replaces`."""
        if self.user is None:
            raise InvalidValue("A memory belongs to a user.", hint="Write rt.memory(user=…).")
        if not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
            raise InvalidValue(f"confidence is {confidence!r}.", hint="Give a number from 0 to 1.")
        names = tuple(masked(_text("An entity", name), mask) for name in _listed(entities))
        text, key = masked(_text("A memory", text), mask), key and codec.fingerprint(_text("key", key))
        memo = Memo(
            _new_id(), "note", text, _moment(at), self.user, str(source), confidence, names, None, key
        )
        space, store = notes_of(self.user), self._store()
        if replaced := _listed(replaces):
            known = {hit.id for hit in await self.list(superseded=True)}
            if missing := [id for id in replaced if id not in known]:
                raise _unknown(missing[0])
        await store.add_memories(self.tenant, await recall.embedded([Addition(space, memo, replaced)]))
        return memo.id

    async def pin(self, text: str, *, key: str = "", by: str | None = None, mask: Masking = False) -> str:
        """Add a preference or a rule that enters every prompt first. No tool or hook can."""
        _check_outside_run()
        text, key = masked(_text("A memory", text), mask), key and codec.fingerprint(_text("key", key))
        memo = Memo(_new_id(), "permanent", text, time.time(), self.user, str(by or ""), key=key)
        space, store = permanent_of(self.user), self._store()
        while True:
            shelf = await shelf_of(store, self.tenant, space)
            others = [
                other for other in (shelf.memos.values() if shelf else ()) if not key or other.key != key
            ]
            if same := next((other for other in others if other.text == text and not key), None):
                return same.id
            if sum(len(other.text) for other in (*others, memo)) > MOST_PERMANENT_CHARACTERS:
                message = f"Permanent memory would pass {MOST_PERMANENT_CHARACTERS:,} characters."
                raise InvalidValue(message, hint="Forget some of it, or use `remember`.")
            if await store.add_memories(self.tenant, [Addition(space, memo)], shelf.version if shelf else 0):
                return memo.id

    async def search(self, query: str, limit: int = 10) -> list[Hit]:
        """Notes and facts, best first."""
        check_number("limit", limit)
        if not isinstance(query, str):
            raise InvalidValue(f"The query is {query!r:.80}.", hint="Give text.")
        store = self._store()
        shelf = await shelf_of(store, self.tenant, notes_of(self.user)) if self.user else None
        found = await recall.search(store, shelf, query, int(limit)) if shelf else []
        return [_hit(memo, score=score) for memo, score in found]

    async def list(self, *, superseded: bool = False) -> list[Hit]:
        """Permanent memory first, then the rest in the order of adding."""
        hits = []
        for space in self._spaces():
            if shelf := await shelf_of(self._store(), self.tenant, space):
                rows = {seq: (memo, None) for seq, memo in shelf.memos.items()}
                every = {**rows, **shelf.superseded} if superseded else rows
                hits += [_hit(*every[seq]) for seq in sorted(every)]
        return hits

    async def forget(self, id: str) -> None:
        """What it had superseded stays superseded."""
        spaces = self._spaces()[1:] if inside_run.get() else self._spaces()
        if not await self._store().forget_memory(self.tenant, spaces, codec.valid_text(str(id))):
            raise _unknown(id)

    async def reindex(self) -> None:
        """Embed all that the present embedder has not. Searches do this too, a little at a time."""
        if self.user and (shelf := await shelf_of(self._store(), self.tenant, notes_of(self.user))):
            await shelf.embed(self._store(), math.inf)

    def _spaces(self) -> Sequence[str]:
        return [permanent_of(self.user), *([notes_of(self.user)] if self.user else ())]


def _check_outside_run() -> None:
    if inside_run.get():
        hint = "Have the user or an admin give it to your application, outside any tool or hook."
        raise Conflict("A run cannot write permanent memory.", hint=hint, code="not_permitted")


def _unknown(id: str) -> NotFound:
    return NotFound(f"This user has no memory {id!r}.", hint="`surefoot memory list` shows their ids.")


def _new_id() -> str:
    return os.urandom(8).hex()


def _listed(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else [*given]


def _text(what: str, text: object) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InvalidValue(f"{what} is {text!r:.80}.", hint="Give some text.")
    if len(text) > MOST_CHARACTERS:
        message = f"{what} has {len(text):,} characters, past {MOST_CHARACTERS:,}."
        raise InvalidValue(message, hint="Remember it in parts.")
    return codec.valid_text(text)


def _moment(at: object) -> float:
    if at is None:
        return time.time()
    if not isinstance(at, datetime) or at.utcoffset() is None:
        raise InvalidValue(f"at is {at!r}.", hint="Give an aware datetime, such as datetime.now(UTC).")
    return at.timestamp()

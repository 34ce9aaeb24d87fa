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
from surefoot.core.errors import Conflict, InvalidValue, NotFound, SurefootError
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
            raise InvalidValue("A memory belongs to a user.", hint="Name one; or make it permanent, for all.")
        if type(confidence) not in (int, float) or not 0 <= confidence <= 1:
            raise InvalidValue(f"confidence is {confidence!r}.", hint="Give a number from 0 to 1.")
        names = tuple(masked(name, mask) for name in _listed("entities", entities))
        text, source = masked(_text("A memory", text), mask), masked(_optional("source", source), mask)
        memo = Memo(
            _new_id(), "note", text, _moment(at), self.user, source, confidence, names, None, _key(key)
        )
        space, store = notes_of(self.user), self._store()
        if replaced := _listed("replaces", replaces):
            known = {hit.id for hit in await self.list(superseded=True)}
            if missing := [id for id in replaced if id not in known]:
                raise _unknown(missing[0])
        await recall.add(store, self.tenant, [Addition(space, memo, replaced, outright=True)])
        return memo.id

    async def pin(self, text: str, *, key: str = "", by: str | None = None, mask: Masking = False) -> str:
        """Add a preference or a rule that enters every prompt first. No tool or hook can."""
        _check_outside_run()
        text, key = masked(_text("A memory", text), mask), _key(key)
        memo = Memo(_new_id(), "permanent", text, time.time(), self.user, _optional("by", by), key=key)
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
            probe = next((memo.text for memo in shelf.memos.values()), "")
            reached = await recall.vector_for(self._store(), shelf, probe, math.inf) is not None
            if probe and shelf.embedder and (shelf.unembedded or not reached):
                raise SurefootError(
                    "The embedder is not answering.", hint="Try again once it does.", code="embedder_down"
                )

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


def _listed(what: str, given: object) -> Sequence[str]:
    entries = () if given is None else given if isinstance(given, list | tuple | set) else [given]
    return [_text(f"An entry of {what}", entry) for entry in entries]


def _optional(what: str, text: object) -> str:
    return "" if text in (None, "") else _text(what, text)


def _key(key: object) -> str:
    return codec.fingerprint(given) if (given := _optional("key", key)) else ""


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
    if not isinstance(at, datetime) or at.utcoffset() is None or not 1 < at.year < 9999:
        raise InvalidValue(f"at is {at!r}.", hint="Give an aware datetime, such as datetime.now(UTC).")
    return at.timestamp()

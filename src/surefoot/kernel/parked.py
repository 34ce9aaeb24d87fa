"""The last few runs that were parked here. One that waits often would otherwise be read again each time."""

from __future__ import annotations

from collections import OrderedDict
from typing import NamedTuple

from surefoot.core.commands import Replay
from surefoot.kernel.conversation import Conversation
from surefoot.kernel.journal import Journal, load
from surefoot.kernel.watches import Key
from surefoot.store.base import Claim, Store

_KEPT = 64


class Kept(NamedTuple):
    journal: Journal
    conversation: Conversation
    replay: Replay | None = None


class Parked:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: OrderedDict[Key, Kept] = OrderedDict()

    def keep(self, journal: Journal, conversation: Conversation, replay: Replay | None) -> Replay | None:
        """Only once its release is durable. Returns a workflow's execution that is no longer wanted."""
        if journal.state.end:
            return replay
        if conversation.owner or conversation.files:  # a session's is kept with its session
            conversation = Conversation()
        self._recent[journal.lease.tenant, journal.lease.run] = Kept(journal, conversation, replay)
        return self._recent.popitem(last=False)[1].replay if len(self._recent) > _KEPT else None

    async def reopen(self, claim: Claim) -> Kept:
        lease = claim.lease
        kept = self._recent.pop((lease.tenant, lease.run), None)
        if (
            kept and not claim.orphaned and kept.journal.state.seq == claim.run.seq
        ):  # nobody has added to it since
            return kept._replace(
                journal=Journal(self._store, lease, kept.journal.state, kept.journal.snapshot_seq)
            )
        if kept and kept.replay:
            kept.replay.close()
        return Kept(
            Journal(self._store, lease, *await load(self._store, lease.tenant, lease.run)), Conversation()
        )

    def close(self) -> None:
        while self._recent:
            if replay := self._recent.popitem()[1].replay:
                replay.close()

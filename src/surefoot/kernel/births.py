"""What a new run is stored as."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from surefoot.core import codec, fold
from surefoot.core.events import RunStarted
from surefoot.core.state import RunState
from surefoot.kernel.journal import to_record
from surefoot.store.base import Blob, Lease, NewRun, new_token


def new_run_id() -> str:
    """Ordered by time, so that a store's indexes grow at one end."""
    return f"{time.time_ns() // 1000:x}{os.urandom(4).hex()}"


def new_run(
    run_id: str, start: RunStarted, blobs: Sequence[Blob], *, owned: bool, origin: RunState | None = None
) -> tuple[NewRun, RunState]:
    first, start = to_record(start, 1, time.time())
    state = fold.begin(run_id, start, first.at, origin)
    run = NewRun(
        Lease(start.caller.tenant, run_id, new_token() if owned else 0),
        start.agent,
        start.caller.user,
        start.session,
        start.parent.run if start.parent else None,
        state.root,
        codec.fingerprint(
            (start.input, start.attachments, *filter(None, (start.origin, start.model, start.mode)))
        ),
        first,
        blobs,
        start.variant,
    )
    return run, state

"""Inbox items that a run opens, and those that it closes itself."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

from surefoot.core.errors import AlreadyDecided
from surefoot.core.events import ItemKind, ItemOpened
from surefoot.core.signals import Decision

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver


def new_item(kind: ItemKind, detail: str, step: str = "", **about: Any) -> ItemOpened:
    return ItemOpened(os.urandom(8).hex(), kind, detail, step, **about)


async def close(driver: Driver, decision: Decision) -> None:
    """Close an item through the store, as a person would, since one may be closing it too."""
    store, lease = driver.journal.store, driver.journal.lease
    await driver.journal.commit()  # the item may still be on its way there
    with contextlib.suppress(AlreadyDecided):
        await store.signal(lease.tenant, lease.run, decision)
    driver.deliver(await store.deliveries(lease))

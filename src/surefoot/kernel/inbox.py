"""The inbox: all that waits for a person, in every run and its children."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from surefoot.core import codec
from surefoot.core.commands import PLAN_TOOL
from surefoot.core.errors import Conflict, InvalidValue
from surefoot.core.events import ItemKind, Verdict
from surefoot.core.policy import DEFAULT_TENANT, may_approve
from surefoot.core.signals import Decision
from surefoot.kernel.approvals import checked_edit
from surefoot.kernel.journal import load
from surefoot.kernel.modes import definition_for
from surefoot.kernel.plans import adoption
from surefoot.kernel.scheduler import Scheduler
from surefoot.store.base import Item
from surefoot.tools.contract import Contract

_VERDICTS: dict[ItemKind, tuple[tuple[Verdict, ...], str]] = {
    "approval": (("approved", "rejected"), "Approve or reject it."),
    "blocked": (("approved", "rejected"), "Approve it to try again, or reject it."),
    "question": (("answered", "rejected"), "Answer or reject it."),
    "escalation": (("answered", "rejected"), "Answer or reject it."),
    "breakpoint": (("answered", "rejected"), "Answer it, or resume its run by its name; or reject it."),
    "doubt": (("happened", "not_happened"), "Find out whether the write happened, then resolve it."),
}


class Inbox:
    """A decision is durable when its method returns. `by` names who made it, for the journal."""

    def __init__(self, scheduler: Callable[[], Scheduler]) -> None:
        self._scheduler = scheduler

    async def list(self, *, tenant: str = DEFAULT_TENANT) -> list[Item]:
        """The open items, oldest first."""
        return [*await self._scheduler().store.items(tenant)]

    async def get(self, id: str, *, tenant: str = DEFAULT_TENANT) -> Item:
        return await self._scheduler().store.item(tenant, codec.valid_text(str(id)))

    async def approve(
        self,
        id: str,
        *,
        arguments: dict[str, Any] | None = None,
        by: str | None = None,
        tenant: str = DEFAULT_TENANT,
    ) -> None:
        """`arguments` take the place of the call's own, and are checked as those were."""
        await self._decide(tenant, id, "approved", by, UNSET if arguments is None else arguments)

    async def reject(
        self, id: str, reason: str = "", *, by: str | None = None, tenant: str = DEFAULT_TENANT
    ) -> None:
        """The call is not run, and the model is told the reason."""
        await self._decide(tenant, id, "rejected", by, reason)

    async def answer(
        self, id: str, value: Any, *, by: str | None = None, tenant: str = DEFAULT_TENANT
    ) -> None:
        await self._decide(tenant, id, "answered", by, value)

    async def resolve(
        self,
        id: str,
        *,
        happened: bool,
        result: Any = UNSET,
        by: str | None = None,
        tenant: str = DEFAULT_TENANT,
    ) -> None:
        """Settle a doubt. If the write did not happen, and its run goes on, it is sent again."""
        if not isinstance(happened, bool):
            raise InvalidValue(f"happened is {happened!r}.", hint="Give True or False.")
        result = UNSET if result is None else result
        if not happened and result is not UNSET:
            raise InvalidValue("A write that did not happen has no result.", hint="Leave the result out.")
        await self._decide(tenant, id, "happened" if happened else "not_happened", by, result)

    async def _decide(
        self, tenant: str, id: str, verdict: Verdict, by: str | None, value: Any = UNSET
    ) -> None:
        scheduler = self._scheduler()
        item = await self.get(id, tenant=tenant)
        item.check_open(time.time())  # for a clear error; it is the store that lets only one decision through
        verdicts, advice = _VERDICTS[item.kind]
        if verdict not in verdicts:
            raise Conflict(f"Inbox item {id!r} is of kind {item.kind}.", hint=advice, code="wrong_decision")
        if verdict == "approved" and not may_approve(item.decider, by, item.user):
            who = f"the user {item.user!r}" if item.decider == "user" else "someone other than the run's user"
            raise Conflict(
                f"Only {who} may approve this.", hint="Say who decides, with `by`.", code="not_permitted"
            )
        if value is not UNSET:
            value = codec.plain(value, scheduler.limits.nesting)
            _check_value(scheduler, item, verdict, value)
            if item.tool == PLAN_TOOL and verdict == "approved" and item.agent in scheduler.definitions:
                state, _ = await load(scheduler.store, tenant, item.run_id)
                definition = definition_for(scheduler.definitions, state.start)
                adoption.checked_edit(state, definition, scheduler.limits, item.step, value, None)
        await scheduler.signal(
            tenant, item.run_id, Decision(item.id, verdict, by and codec.valid_text(str(by)), value)
        )


def _check_value(scheduler: Scheduler, item: Item, verdict: Verdict, value: Any) -> None:
    definition = scheduler.definitions.get(item.agent)
    tool = definition.latest.tools.get(item.tool) if definition else None
    if verdict == "approved" and item.kind != "approval":
        raise Conflict(
            "Only an approval has arguments to edit.", hint="Leave them out.", code="wrong_decision"
        )
    if tool and verdict == "approved":
        checked_edit(tool, value)
    elif tool and verdict == "happened":
        tool.check_result(value)
    elif verdict == "answered" and item.schema is not None:
        try:
            Contract(item.schema).check(value)
        except InvalidValue as error:
            hint = f"Give one that fits {codec.as_text(item.schema)}."
            raise InvalidValue(f"That answer does not fit: {error.message}.", hint=hint) from None

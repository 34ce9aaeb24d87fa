"""The inbox: all that waits for a person, in every run and its children."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from surefoot.core import codec
from surefoot.core.errors import Conflict, InvalidValue
from surefoot.core.events import ItemKind, Verdict
from surefoot.core.policy import DEFAULT_TENANT
from surefoot.core.signals import Decision
from surefoot.kernel.scheduler import Scheduler
from surefoot.store.base import Item

_VERDICTS: dict[ItemKind, tuple[tuple[Verdict, ...], str]] = {
    "approval": (("approved", "rejected"), "Approve or reject it."),
    "blocked": (("approved", "rejected"), "Approve it to try again, or reject it."),
    "question": (("answered", "rejected"), "Answer or reject it."),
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

    async def approve(self, id: str, *, by: str | None = None, tenant: str = DEFAULT_TENANT) -> None:
        await self._decide(tenant, id, "approved", by)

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
        verdicts, advice = _VERDICTS[item.kind]
        if verdict not in verdicts and not item.verdict:  # the store refuses a second decision
            raise Conflict(f"Inbox item {id!r} is of kind {item.kind}.", hint=advice, code="wrong_decision")
        if value is not UNSET:
            value = codec.plain(value, scheduler.limits.nesting)
        if verdict == "happened" and value is not UNSET:
            _check_result(scheduler, item, value)
        await scheduler.signal(
            tenant, item.run_id, Decision(item.id, verdict, by and codec.valid_text(str(by)), value)
        )


def _check_result(scheduler: Scheduler, item: Item, result: Any) -> None:
    definition = scheduler.definitions.get(item.agent)
    tool = definition.latest.tools.get(item.tool) if definition else None
    try:
        if tool and tool.output and tool.enforce_output:
            tool.output.check(result)
    except InvalidValue as error:
        message = f"That result breaks the output contract of {item.tool}: {error.message}."
        raise InvalidValue(message, hint="Correct it, or leave it out.") from None

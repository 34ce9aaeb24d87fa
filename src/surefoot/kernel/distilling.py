"""The job that distils a finished run into memories. It is a run too, made as that one ends."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from surefoot.core import codec
from surefoot.core import events as ev
from surefoot.core.policy import Budget, Retry
from surefoot.core.state import Call
from surefoot.core.telling import brief
from surefoot.kernel.births import new_run, new_run_id
from surefoot.kernel.definition import Definition
from surefoot.memory import recall
from surefoot.memory.settings import Masking, masked, masked_request
from surefoot.memory.shelves import notes_of, shelf_of
from surefoot.models.base import Model
from surefoot.store.base import JOB_SESSIONS
from surefoot.store.memories import Addition, Memo
from surefoot.strategies.distil import FORM, INSTRUCTIONS, KEEP, RELATED, Distil
from surefoot.tools.builtin import InnerTool

if TYPE_CHECKING:
    from surefoot.kernel.driver import Driver

_RELATED = 12
_MOST_CHARACTERS = 8000
_FACT_CHARACTERS = 500


def enqueue(driver: Driver, answer: Any) -> str:
    """Returns the job's id. It sees no tool's result, nor an answer that a third party may have steered."""
    state, job, settings = driver.state, driver.definition.distiller, driver.definition.memory
    assert job and settings
    exchange = {
        "date": datetime.fromtimestamp(state.began_at, UTC).date().isoformat(),
        "user": masked_request(state.request, settings.mask, _MOST_CHARACTERS),
        "assistant": "" if state.untrusted else masked_request(codec.as_text(answer), settings.mask, 2000),
    }
    about = ev.Distilled(state.run_id, state.began_at, settings.mask)
    # A session puts one user's jobs in line. It is new each day, so that old ones can be pruned.
    line = JOB_SESSIONS + codec.fingerprint([job.name, state.start.caller.user, exchange["date"]])
    start = ev.RunStarted(
        job.name, exchange, job.digest, state.start.caller, job.budget, (), line, distils=about
    )
    driver.scheduler.definitions[job.name] = job
    run, _ = new_run(new_run_id(), start, [job.blob], owned=False)
    driver.journal.stage(children=run)
    return run.lease.run


async def _related(driver: Driver) -> tuple[list[Memo], int]:
    state, store = driver.state, driver.journal.store
    shelf = await shelf_of(store, state.start.caller.tenant, notes_of(state.start.caller.user or ""))
    if shelf is None:
        return [], 0
    version, memos = shelf.version, list(shelf.memos.values()) if len(shelf.memos) <= _RELATED else None
    found = memos or [memo for memo, _ in await recall.search(store, shelf, state.input["user"], _RELATED)]
    return found, version


async def related(driver: Driver, call: Call) -> Any:
    memos, _ = await _related(driver)
    about = driver.state.start.distils
    assert about
    return {"facts": [{"id": memo.id, "text": _clean(memo.text, about.mask)} for memo in memos]}


async def keep(driver: Driver, call: Call) -> Any:
    """After a crash it can be repeated, since the facts' ids follow from the step."""
    state, store, given = driver.state, driver.journal.store, call.arguments
    await driver.journal.commit()  # or a crash would have the model asked again, for other facts
    tenant, about, user = state.start.caller.tenant, state.start.distils, state.start.caller.user
    assert about and user
    facts = given["facts"]
    additions = [
        _addition(f"{state.run_id}/{call.step}/{n}", fact, given["known"], about, user)
        for n, fact in enumerate(facts)
    ]
    while True:
        memos, version = await _related(driver)
        own = {addition.memo.id for addition in additions}
        unseen = any(memo.id not in given["known"] for memo in memos) and own.isdisjoint(m.id for m in memos)
        if additions and unseen:
            return {"changed": "Other memories were written meanwhile."}
        known = {_plain(memo.text) for memo in memos if memo.kind == "note"}
        new = [
            addition for addition in additions if addition.replaces or _plain(addition.memo.text) not in known
        ]
        if await recall.add(store, tenant, new, version):
            return {"stored": [addition.memo.id for addition in new]}


def _addition(seed: str, fact: dict[str, Any], known: list[str], about: ev.Distilled, user: str) -> Addition:
    def clean(name: str) -> str:
        return _clean(fact.get(name, ""), about.mask)

    subject, verb, target = clean("subject"), clean("relation"), clean("object")
    relation = (subject, verb, target) if subject and verb and target else None
    memo = Memo(
        codec.digest(seed.encode())[:16],
        "fact",
        clean("text"),
        about.at,
        user,
        about.run,
        fact.get("confidence", 0.7),
        tuple(name for name in (subject, target) if name and name.lower() not in ("user", "用户")),
        relation,
        # A repeat takes the place of the first, so it stands once, with its latest source.
        codec.fingerprint([*map(_plain, relation or [clean("text")]), *re.findall(r"\d+", clean("text"))]),
    )
    replaces = [known[int(number) - 1] for number in fact.get("replaces", ()) if 1 <= number <= len(known)]
    return Addition(notes_of(user), memo, replaces)


def _clean(text: str, mask: Masking) -> str:
    return brief(masked(text, mask), _FACT_CHARACTERS)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(" .!。")


def job_for(agent: str, models: Sequence[Model], retry: Retry) -> Definition:
    keeping = FORM | {"required": ["facts", "known"]}
    tools = [InnerTool(RELATED), InnerTool(KEEP, schema=keeping)]
    return Definition(
        f"{agent}:memory", INSTRUCTIONS, models, tools, Distil(), Budget(), None, False, retry, (), None
    )

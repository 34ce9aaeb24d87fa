"""What every store must do. A new one adds itself to `connect`, and passes unchanged."""

import asyncio
import contextlib
import time

import pytest
from msgspec.structs import replace

from surefoot import AlreadyDecided, Conflict, Failure, NotFound
from surefoot.core import codec
from surefoot.core.errors import LeaseLost
from surefoot.core.signals import Decision, Resume, Stop
from surefoot.store import SqliteStore
from surefoot.store.base import (
    Append,
    Blob,
    CallInfo,
    Item,
    KeyHolder,
    Lease,
    NewRun,
    Record,
    Release,
    Wanted,
)

ANY = Wanted(["agent"])
STOP = Stop("cancelled", Failure("cancelled", "nul \0 and 文"))


@pytest.fixture(params=["sqlite"])
def connect(request, path):
    """Makes a new worker's connection to the same data."""
    return {"sqlite": lambda: SqliteStore(path)}[request.param]


@pytest.fixture
async def store(connect):
    async with connect() as opened:
        yield opened


@pytest.fixture
async def other(connect):
    async with connect() as opened:
        yield opened


def record(seq, payload=b"{}"):
    return Record(seq, "kind", 1.5 * seq, payload)


def new(run="r", tenant="t", token=7, user=None, session=None, parent=None, agent="agent", blobs=()):
    return NewRun(
        Lease(tenant, run, token), agent, user, session, parent, parent or run, "input", record(1), blobs
    )


def item(id="i", kind="approval", session=None):
    return Item(
        id, kind, "r", "m1.1", "pay", {"text": "\0文", "n": 10**30}, "why\0", "agent", None, session, "r", 1.0
    )


async def started(store, **options):
    run = new(**options)
    await store.create(run)
    return run.lease


async def released(store, lease, status, **changes):
    await store.commit(Append(lease, 1, release=Release(status), **changes))


async def status(store, run="r"):
    standing = await store.standing("t", run)
    return standing.run.status, standing.at_rest


async def test_records_read_back_as_written_by_any_worker(store, other):
    lease = await started(store)
    written = [record(2, codec.encode("\0文😀")), record(3, codec.encode("x" * 1_000_000)), record(4)]
    store.append(Append(lease, 1, written[:2]))
    await store.commit(Append(lease, 3, written[2:]))
    assert list((await other.load("t", "r")).records) == [record(1), *written]
    assert list(await other.records("t", "r", 2, 1)) == [written[1]]
    assert await other.verify("t", "r") is None


@pytest.mark.parametrize("count", [1, 16, 17, 255, 1000])
async def test_an_append_of_any_size_is_whole(store, count):
    written = [record(seq) for seq in range(2, count + 2)]
    await store.commit(Append(await started(store), 1, written))
    assert list(await store.records("t", "r", 1, 9999)) == written


async def test_an_id_is_created_once(store, other):
    admissions = await asyncio.gather(store.create(new(user="ann")), other.create(new(user="bob")))
    assert sorted(admission.created for admission in admissions) == [False, True]
    assert admissions[0].run == admissions[1].run


async def test_a_run_can_be_created_by_its_first_append(store):
    run = new()
    await store.commit(Append(run.lease, 1, [record(2)], create=run))
    assert len((await store.load("t", "r")).records) == 2


async def test_tenants_share_nothing(store):
    blob = Blob("ann", codec.digest(b"x"), b"x")
    await store.commit(Append(await started(store, user="ann", blobs=[blob]), 1, opened=[item()]))
    assert await store.blob("t", "ann", blob.digest) == b"x"
    for read in (
        store.load("u", "r"),
        store.standing("u", "r"),
        store.item("u", "i"),
        store.signal("u", "r", STOP),
        store.blob("u", "ann", blob.digest),
        store.blob("t", "bob", blob.digest),
    ):
        with pytest.raises(NotFound):
            await read
    assert [*await store.runs("u"), *await store.items("u"), *await store.records("u", "r", 0, 9)] == []
    assert (await store.create(new(tenant="u"))).created


async def test_a_stale_token_is_refused_without_failing_its_batch(store):
    good, stale = await started(store, run="good"), await started(store)
    outcomes = await asyncio.gather(
        store.commit(Append(Lease("t", "r", stale.token + 1), 1, [record(2)], opened=[item()])),
        store.commit(Append(good, 1, [record(2)])),
        return_exceptions=True,
    )
    assert [type(outcome) for outcome in outcomes] == [LeaseLost, type(None)]
    assert (len((await store.load("t", "r")).records), list(await store.items("t"))) == (1, [])


async def test_a_faulty_append_fails_alone_and_whole(store):
    good, bad = await started(store, run="good"), await started(store)
    outcomes = await asyncio.gather(
        store.commit(Append(bad, 1, [record(2)], opened=[item(), item()])),
        store.commit(Append(good, 1, [record(2)])),
        return_exceptions=True,
    )
    assert [outcome is None for outcome in outcomes] == [False, True]
    assert (len((await store.load("t", "r")).records), list(await store.items("t"))) == (1, [])


async def test_after_a_failed_append_nothing_more_is_taken_until_the_run_is_claimed_again(store):
    lease = await started(store)
    store.append(Append(lease, 5, [record(6)]))
    with pytest.raises(LeaseLost):
        await store.commit(Append(lease, 1, [record(2)]))
    with pytest.raises(LeaseLost):
        store.append(Append(lease, 1, [record(2)]))
    store.surrender(lease, 0)
    (claim,) = await store.claim(ANY)
    assert claim.orphaned
    await store.commit(Append(claim.lease, 1, [record(2)]))


async def test_a_live_owner_keeps_its_run_and_a_gone_one_loses_it(connect, store):
    async with connect() as owner:
        lease = await started(owner)
        assert not await store.claim(ANY)
    (claim,) = await store.claim(ANY)
    assert claim.orphaned
    assert claim.lease.token != lease.token
    with pytest.raises(LeaseLost):
        await store.commit(Append(lease, 1, [record(2)]))


async def test_a_ready_run_goes_to_one_worker_that_has_its_agent(connect, store):
    for number in range(20):
        await started(store, run=str(number), token=0)
    assert not await store.claim(Wanted(["another"]))
    assert [c.run.run_id for c in await store.claim(Wanted(["agent"], False, [("t", "3")]))] == ["3"]
    async with contextlib.AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(connect()) for _ in range(4)]
        claims = await asyncio.gather(*(worker.claim(Wanted(["agent"], limit=7)) for worker in workers))
    assert sorted(int(claim.run.run_id) for some in claims for claim in some) == [
        n for n in range(20) if n != 3
    ]
    assert max(map(len, claims)) == 7


async def test_a_released_lease_is_spent(store):
    lease = await started(store)
    await released(store, lease, "waiting")
    assert (await status(store), list(await store.claim(ANY))) == (("waiting", True), [])
    with pytest.raises(LeaseLost):
        await store.commit(Append(lease, 1, [record(2)]))


@pytest.mark.parametrize("signal_first", [True, False])
async def test_a_signal_wakes_a_run_whether_it_comes_before_or_after_parking(store, other, signal_first):
    lease = await started(store)
    if signal_first:
        await other.signal("t", "r", STOP)
        assert (len(await store.deliveries()), len(await other.deliveries())) == (1, 0)
    await released(store, lease, "waiting")
    if not signal_first:
        await other.signal("t", "r", STOP)
    assert await status(store) == ("running", False)
    (claim,) = await store.claim(Wanted([], False, [("t", "r")]))
    (delivery,) = await store.deliveries(claim.lease)
    assert (delivery.signal, claim.orphaned) == (STOP, False)
    await released(store, claim.lease, "cancelled", consumed=[delivery.id])
    assert await status(store) == ("cancelled", True)


async def test_an_item_is_decided_once(store, other):
    await released(store, await started(store), "waiting", opened=[item()])
    assert list(await other.items("t")) == list(await other.items("t", "r")) == [item()]
    await other.signal("t", "r", Decision("i", "approved", "ann"))
    with pytest.raises(AlreadyDecided):
        await store.signal("t", "r", Decision("i", "rejected"))
    decided = await store.item("t", "i")
    assert (decided.verdict, decided.decided_by, list(await store.items("t"))) == ("approved", "ann", [])
    assert len(await store.deliveries(Lease("t", "r", 0))) == 1


async def test_a_session_runs_one_at_a_time_in_order(store):
    first = await started(store, session="s")
    later = [(await store.create(new(run=run, session="s"))).run for run in ("r2", "r3")]
    assert [(run.status, run.position) for run in later] == [("queued", 2), ("queued", 3)]
    assert ((await store.standing("t", "r3")).ahead.run_id, list(await store.claim(ANY))) == ("r", [])
    with pytest.raises(Conflict):
        await store.create(new(run="r4", session="s", user="bob"))
    await released(store, first, "failed", opened=[item(kind="doubt", session="s")])
    assert [claim.run.run_id for claim in await store.claim(ANY)] == ["r2"]
    assert [(run, list(records)) for run, records in await store.history("t", "s", 0, 2)] == [
        ("r", [record(1)])
    ]
    assert [doubt.id for doubt in await store.session_doubts("t", "s")] == ["i"]
    assert [run.run_id for run in await store.runs("t", session="s", status="queued")] == ["r3"]
    with pytest.raises(Conflict):
        await store.signal("t", "r", Resume())


@pytest.mark.parametrize(
    ("ending", "after"), [("failed", ("running", False)), ("completed", ("completed", True))]
)
async def test_only_a_resumable_run_is_reopened(store, ending, after):
    await released(store, await started(store), ending)
    await store.signal("t", "r", Resume())
    assert await status(store) == after


async def test_a_parent_is_at_rest_only_while_its_children_are(store):
    parked = Release("waiting", children=["child"])
    await store.commit(
        Append(await started(store), 1, children=[new("child", token=0, parent="r")], release=parked)
    )
    assert await status(store) == ("waiting", False)
    (claim,) = await store.claim(ANY)
    await released(store, claim.lease, "waiting")
    assert await status(store) == ("waiting", True)


async def test_a_snapshot_replaces_the_records_before_it(store):
    await store.commit(
        Append(await started(store), 1, [record(2)], release=Release(None, True, snapshot=b"state"))
    )
    (claim,) = await store.claim(ANY)
    await store.commit(Append(claim.lease, 2, [record(3)]))
    stored = await store.load("t", "r")
    assert (stored.snapshot, list(stored.records)) == (b"state", [record(3)])


async def test_calls_and_runs_are_listed(store):
    info = CallInfo("r", "m1.1", "pay", "failed", "timeout", 1.0, 2.0)
    await store.commit(Append(await started(store), 1, calls=[info]))
    await started(store, run="later", agent="other")
    assert list(await store.calls("t", "r")) == [info]
    assert [run.run_id for run in await store.runs("t")] == ["later", "r"]
    assert [run.run_id for run in await store.runs("t", agent="agent", limit=1)] == ["r"]


async def test_a_business_key_has_one_holder_and_its_changes_apply_in_order(store, other):
    first, second = await started(store), await started(other, run="s")
    await store.commit(Append(first, 1, keys=[("r", "m1.1", "k"), ("r", "m1.1", None), ("r", "m1.1", "k")]))
    await other.commit(Append(second, 1, keys=[("s", "m1.1", "k"), ("s", "m1.1", None)]))
    holders = [await other.key_holder("t", "k")]
    for change in (
        {"opened": [item(kind="doubt")]},
        {"calls": [CallInfo("r", "m1.1", "pay", "done", None, 1, 2)]},
    ):
        await store.commit(Append(first, 1, **change))
        holders.append(await other.key_holder("t", "k"))
    assert holders == [KeyHolder("r", "m1.1", state) for state in ("under_way", "in_doubt", "done")]
    assert await other.key_holder("another", "k") is None


async def test_the_last_good_result_is_the_latest_event_filed_under_its_address(store, other):
    lease = await started(store)
    await store.commit(Append(lease, 1, [record(2), record(3)], last_good=[("a", 2), ("a", 3)]))
    assert (await other.last_good("t", "a"), await other.last_good("another", "a")) == (record(3), None)


@pytest.mark.parametrize("asleep", [True, False])
async def test_a_timer_wakes_a_run_for_one_worker_and_not_before_its_time(store, other, asleep):
    await store.commit(
        Append(
            await started(store), 1, release=Release("waiting", due_at=time.time() + 0.5, outside=not asleep)
        )
    )
    assert (await status(store), await store.claim(ANY)) == (("waiting", not asleep), ())
    await asyncio.sleep(0.5)
    assert await status(store) == ("waiting", False)
    claims = await asyncio.gather(store.claim(ANY), other.claim(ANY))
    assert ([claim.orphaned for found in claims for claim in found], await status(store)) == (
        [False],
        ("running", False),
    )


async def test_an_item_past_its_time_can_only_expire(store):
    await released(store, await started(store), "waiting", opened=[replace(item(), expires_at=1.0)])
    with pytest.raises(AlreadyDecided, match="expired"):
        await store.signal("t", "r", Decision("i", "approved"))
    await store.signal("t", "r", Decision("i", "expired"))
    assert (await store.items("t"), (await store.item("t", "i")).verdict) == ([], "expired")


async def test_a_busy_session_refuses_or_is_signalled_as_the_new_run_asks(store):
    lease = await started(store, session="s")
    with pytest.raises(Conflict, match="busy"):
        await store.create(replace(new("b", session="s"), if_busy="refuse"))
    await store.create(replace(new("b", session="s"), if_busy="interrupt"))
    assert [delivery.signal.status for delivery in await store.deliveries(lease)] == ["cancelled"]


async def test_families_names_and_schedules(store):
    await started(store)
    await store.create(replace(new("r~1"), family="r"))
    await store.name_snapshot("t", "r", "名", 1)
    assert [run.run_id for run in await store.family("t", "r")] == ["r", "r~1"]
    assert [run.run_id for run in await store.unfinished(("t", "r"), 5)] == ["r~1"]
    assert await store.named_snapshots("t", "r") == {"名": 1}
    steps = [(5, False), (9, False), (7, True), (6, True)]
    assert [await store.fired("t", "daily", at, advance=advance) for at, advance in steps] == [5, 5, 7, 7]


async def test_pruning_takes_only_what_has_ended(store):
    await released(store, await started(store), "completed")
    await released(store, await started(store, run="w"), "waiting")
    assert (await store.prune(time.time() + 1, ("", ""), dry_run=False)).runs == [("t", "r")]
    assert ([run.run_id for run in await store.runs("t")], await store.verify("t", "r")) == (["w"], None)

"""What every store must do for memory, erasure, and the reads that look across runs."""

import asyncio
import time

import pytest
from msgspec.structs import replace

from surefoot import NotFound
from surefoot.core import codec
from surefoot.core.signals import Resume
from surefoot.store.base import KEY_SECONDS, Append, Blob, CallInfo, KeyHolder, Record, Release, VariantRun
from surefoot.store.memories import MOST_USES, Addition, Erasure, Memo
from tests.store import test_conformance as shared
from tests.store.test_conformance import ANY, STOP, item, new, record, released, started

connect, store, other = shared.connect, shared.store, shared.other


def note(id, at=1.0, key="", user="ann", space="ann", kind="note", **options):
    return Addition(space, Memo(id, kind, f"text of {id}", at, user, id, key=key), **options)


async def rows(store, space="ann", after=0, embedder="", tenant="t"):
    return await store.memories(tenant, space, after, embedder, 10_000)


async def successors(store, **options):
    return {row.memo.id: row.superseded_by for row in await rows(store, **options) if row.memo}


async def version(store, space="ann", tenant="t"):
    return (await store.memory_versions(tenant, [space]))[0]


async def test_a_memory_reads_back_as_written_by_any_worker(store, other):
    memo = Memo("a", "fact", "\0文😀'", 1.5, "安", "r", 0.25, ("茶",), ("安", "喜欢", "茶"), "k")
    assert await store.add_memories("t", [Addition("安'\"%", memo)])
    assert [row.memo for row in await rows(other, "安'\"%")] == [memo]
    found = await other.memory_versions("t", ["nobody", "安'\"%"])
    assert [each and each.number for each in found] == [None, 1]


async def test_changes_are_read_in_order_a_page_at_a_time(store):
    await store.add_memories("t", [note("a"), note("b"), note("c")])
    first = await store.memories("t", "ann", 0, "", 2)
    assert [row.memo.id for row in [*first, *await rows(store, after=first[-1].version)]] == ["a", "b", "c"]
    before = await version(store)
    await store.forget_memory("t", ["ann"], "b")
    await store.add_memories("t", [note("d", replaces=["a"])])
    changed = await rows(store, after=before.number)
    assert [(row.seq, row.superseded_by) for row in changed[:2]] == [
        (first[1].seq, None),
        (first[0].seq, "d"),
    ]
    assert [row.memo and row.memo.id for row in changed] == [None, "a", "d"]
    assert await version(store) == replace(before, number=changed[-1].version)


async def test_spaces_and_tenants_share_no_ids_keys_or_vectors(store):
    await store.add_memories("t", [note("a", key="k")])
    await store.add_memories("t", [note("b", 2.0, "k", "bob", "bob", replaces=["a"])])
    await store.add_memories("u", [note("a"), note("c", 2.0, "k", replaces=["a"])])
    await store.put_vectors("u", "ann", "e", [("a", b"v")])
    assert not await store.forget_memory("t", ["bob"], "a")
    assert await store.forget_memory("u", ["ann"], "a")
    assert await successors(store) == {"a": None}
    assert (await rows(store, embedder="e"))[0].vector is None


@pytest.mark.parametrize("order", [1, -1])
async def test_of_one_key_the_latest_stands_whichever_comes_first(store, order):
    for addition in [note("old", 1.0, "k"), note("new", 2.0, "k")][::order]:
        await store.add_memories("t", [addition])
    assert await successors(store) == {"old": "new", "new": None}


async def test_a_newer_memory_supersedes_one_that_would_replace_it(store):
    await store.add_memories("t", [note("new", 2.0), note("late", 1.0, replaces=["new", "missing"])])
    assert await successors(store) == {"new": None, "late": "new"}


async def test_of_two_workers_that_expect_one_version_one_writes(store, other):
    written = await asyncio.gather(
        store.add_memories("t", [note("a"), note("b")], 0), other.add_memories("t", [note("c"), note("d")], 0)
    )
    assert sorted(written) == [False, True]
    assert list(await successors(store)) == (["a", "b"] if written[0] else ["c", "d"])


async def test_a_repeated_addition_succeeds_and_brings_nothing_forgotten_back(store):
    additions = [note("a"), note("b")]
    await store.add_memories("t", additions, 0)
    assert await store.forget_memory("t", ["bob", "ann"], "a")
    assert not await store.forget_memory("t", ["ann"], "a")
    before = await version(store)
    assert await store.add_memories("t", additions, 0)
    assert (await successors(store), await version(store)) == ({"b": None}, before)


async def test_vectors_are_one_embedders_and_change_no_version(store):
    await store.add_memories("t", [note("a")])
    await store.put_vectors("t", "ann", "one", [("a", b"\0\1")])
    before, (row,) = await version(store), await rows(store, embedder="one")
    assert (row.vector, (await rows(store, embedder="two"))[0].vector) == (b"\0\1", None)
    await store.put_vectors("t", "ann", "two", [("a", b"\2")])
    assert [(await rows(store, embedder=name))[0].vector for name in ("one", "two")] == [None, b"\2"]
    assert await version(store) == before


async def test_what_no_longer_stands_has_no_vector_even_a_late_one(store):
    await store.add_memories("t", [note(id) for id in "ab"])
    await store.put_vectors("t", "ann", "e", [(id, b"v") for id in "ab"])
    await store.forget_memory("t", ["ann"], "a")
    await store.add_memories("t", [note("c", replaces=["b"])])
    await store.put_vectors("t", "ann", "e", [(id, b"late") for id in "ab"])
    assert [row.vector for row in await rows(store, embedder="e")] == [None] * 3


async def test_only_the_latest_uses_are_kept(store):
    await store.add_memories("t", [note(str(n), kind="use") for n in range(MOST_USES + 2)])
    assert list(await successors(store)) == [str(n) for n in range(2, MOST_USES + 2)]


async def test_nothing_is_erased_while_a_run_is_live_or_a_doubt_is_open(store):
    lease = await started(store, user="ann")
    await store.add_memories("t", [note("a")])
    assert (await store.unsettled("t", "ann"), await store.erase("t", "ann")) == (([], ["r"]), None)
    await released(store, lease, "cancelled", opened=[replace(item(kind="doubt"), user="ann")])
    assert (await store.unsettled("t", "ann"), await store.erase("t", "ann")) == ((["i"], []), None)
    assert await store.unsettled("t", "bob") == await store.unsettled("u", "ann") == ([], [])
    assert (await successors(store), await store.records("t", "r")) == ({"a": None}, [record(1)])


async def test_erasure_takes_one_users_data_and_leaves_chains_and_business_keys(store, other):
    digest, owners = codec.digest(b"x"), [("t", "ann"), ("t", "bob"), ("u", "ann")]
    for tenant, user in owners:
        blobs = [Blob(user, digest, b"x")]
        lease = await started(store, run=user, tenant=tenant, user=user, session=user, blobs=blobs)
        calls, memories = [CallInfo(user, "s", "pay", "done", None, 1, 2)], [note("a", user=user, space=user)]
        await released(store, lease, "completed", calls=calls, memories=memories, keys=[(user, "s", user)])
    assert await store.erase("t", "ann") == Erasure(1, 1)
    for tenant, user in owners[1:]:
        assert await other.records(tenant, user) == [record(1)]
        assert await other.blob(tenant, user, digest) == b"x"
        assert await successors(other, tenant=tenant, space=user) == {"a": None}
    assert await other.records("t", "ann") == [record(1, None)]
    assert await other.verify("t", "ann") is None
    assert await other.key_holder("t", "ann") == KeyHolder("ann", "s", "done")
    assert [*await other.calls("t", "ann"), *await other.runs("t", session="ann"), *await rows(other)] == []
    with pytest.raises(NotFound):
        await other.blob("t", "ann", digest)
    assert await store.erase("t", "ann") == await store.erase("t", "nobody") == Erasure(0, 0)


async def test_erasure_starts_a_new_epoch_in_each_space_that_it_touches(store):
    uses = [note(user, user=user, space="uses", kind="use") for user in ("ann", "bob")]
    await store.add_memories("t", [note("a"), note("b", user="bob", space="bob"), *uses])
    before = await store.memory_versions("t", ["ann", "uses", "bob"])
    await store.erase("t", "ann")
    assert await version(store) is None
    await store.add_memories("t", [note("again")])
    after = await store.memory_versions("t", ["ann", "uses", "bob"])
    assert [old.epoch == now.epoch for old, now in zip(before, after, strict=True)] == [False, False, True]
    assert await successors(store, space="uses") == {"bob": None}


async def test_no_signal_wakes_an_erased_run(store):
    await released(store, await started(store, user="ann"), "failed")
    await store.erase("t", "ann")
    for signal in (Resume(None), STOP):
        await store.signal("t", "r", signal)
    assert list(await store.claim(ANY)) == []


async def test_a_scrub_keeps_the_rest_and_other_workers_go_on(store, other):
    lease = await started(other, user="bob")
    await store.add_memories("t", [note("a"), note("b", user="bob", space="bob")])
    kept = await rows(other, "bob")
    await store.erase("t", "ann")
    await store.scrub()
    await other.commit(Append(lease, 1, [record(2)]))
    assert (await rows(other, "bob"), await store.verify("t", "r")) == (kept, None)


def begun(run, at, **options):
    return replace(new(run), first=Record(1, "kind", at, b"{}"), **options)


@pytest.mark.parametrize(("age", "holder"), [(0, "first"), (KEY_SECONDS + 60, None)])
async def test_a_key_stands_for_its_run_for_a_day_and_until_it_ends(store, other, age, holder):
    first = begun("first", time.time() - age, key="plan_id:文")
    await store.create(first)
    assert (await other.create(begun("second", time.time(), key=first.key))).run.run_id == "first"
    assert (await other.keyed("t", first.key)).run_id == "first"
    assert await other.keyed("u", first.key) is await other.keyed("t", "plan_id:other") is None
    await released(store, first.lease, "completed")
    assert getattr(await other.keyed("t", first.key), "run_id", None) == holder


async def test_variant_runs_are_one_agents_since_a_time(store):
    ended = begun("ended", 10, variant="a")
    await store.create(ended)
    await store.commit(Append(ended.lease, 1, release=Release("completed", spent=(0.5, 2.0))))
    for run in (
        begun("running", 11, variant="b"),
        begun("early", 9, variant="a"),
        begun("plain", 11),
        begun("another", 11, variant="a", agent="another"),
    ):
        await store.create(run)
    expected = {VariantRun("a", "completed", 0.5, 2.0), VariantRun("b", "running", None, None)}
    assert set(await store.variant_runs("t", "agent", 10)) == expected
    assert list(await store.variant_runs("u", "agent", 0)) == []


async def test_earlier_calls_are_to_those_tools_by_the_tenants_earlier_runs(store):
    for tenant, run in [("t", "before"), ("u", "foreign"), ("t", "r"), ("t", "after")]:
        calls = [CallInfo(run, tool, tool, "failed", "timeout", 1.0, 2.0) for tool in ("付款", "look")]
        await released(store, await started(store, run=run, tenant=tenant), "completed", calls=calls)
    expected = [CallInfo("before", "付款", "付款", "failed", "timeout", 1.0, 2.0)]
    assert list(await store.earlier_calls("t", "r", ["付款", "unused"])) == expected
    assert [*await store.earlier_calls("t", "r", []), *await store.earlier_calls("t", "no", ["look"])] == []

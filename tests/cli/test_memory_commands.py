from tests.support.agents import scripted


async def texts(rt, user, **options):
    return [hit.text for hit in await rt.memory(user, **options).list()]


async def test_a_note_is_added_masked_then_found_and_forgotten(surefoot, rt):
    await rt.memory("安").remember("Owns a beagle")
    id = surefoot("memory", "add", "喜欢靠窗的座位 13812345678", "--user", "安", "--by", "li", "--json")["id"]
    (hit,) = surefoot("memory", "search", "靠窗", "--user", "安", "--limit", "1", "--json")["items"]
    assert (hit["id"], hit["text"], hit["source"]) == (id, "喜欢靠窗的座位 [phone]", "li")
    assert "no memory" in surefoot("memory", "forget", id, "--user", "bob", status=1)
    surefoot("memory", "forget", id, "--user", "安")
    assert await texts(rt, "安") == ["Owns a beagle"]


async def test_permanent_memory_with_no_user_is_one_tenants_and_unmasked(surefoot, rt):
    surefoot("memory", "add", "Write to help@example.com", "--permanent", "--tenant", "acme")
    assert await texts(rt, None, tenant="acme") == ["Write to help@example.com"]
    assert await texts(rt, None) == []


async def test_a_list_has_permanent_memory_first_and_shows_text_as_text(surefoot, rt):
    memory = rt.memory("ann")
    await memory.remember("Likes tea", key="drink")
    await memory.remember("Likes [bold]coffee[/]", key="drink")
    await memory.pin("用中文回答")
    lines = surefoot("memory", "list", "--user", "ann", "--superseded").splitlines()[1:]
    assert [line.split()[1] for line in lines] == ["permanent", "superseded", "note"]
    assert "[bold]coffee[/]" in lines[2]


async def test_erase_asks_first_and_takes_only_that_user(surefoot, rt):
    for user in ("ann", "bob"):
        await rt.memory(user).remember("Likes tea")
    await rt.run(scripted(["hello"])[0], "hi", user="ann")
    assert "cannot be undone" in surefoot("memory", "erase", "--user", "ann", input="n\n", status=1)
    assert await texts(rt, "ann") == ["Likes tea"]
    assert surefoot("memory", "erase", "--user", "ann", "--yes", "--json") == {"runs": 1, "memories": 1}
    assert (await texts(rt, "ann"), await texts(rt, "bob")) == ([], ["Likes tea"])

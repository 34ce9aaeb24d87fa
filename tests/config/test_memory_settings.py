import pytest

from surefoot import ConfigError, Runtime

MODELS = """
from surefoot.testing import ScriptedModel

echo = ScriptedModel(lambda request: " ".join(message.text for message in request.messages))
small = ScriptedModel(['{"facts": [{"text": "电话 13812345678, 邮箱 an@example.com"}]}'])
"""


@pytest.fixture
def desk(load, write):
    write(MODELS, "shop.py")
    app = 'agents:\n  desk:\n    model: {python: "shop:echo"}\n    memory: '
    return lambda memory: load(app + memory).agents["desk"]


@pytest.mark.parametrize(
    ("memory", "count"), [("true", 5), ("{recall: 2}", 2), ("{recall: 0}", 0), ("false", 0)]
)
async def test_recall_limits_notes_and_never_permanent_memory(desk, rt, memory, count):
    await rt.memory("ann").pin("用中文回答")
    for number in range(7):
        await rt.memory("ann").remember(f"Likes tea number {number}")
    prompt = (await rt.run(desk(memory), "Which tea?", user="ann")).output
    assert (prompt.count("Likes tea"), prompt.count("用中文回答")) == (count, 1)


@pytest.mark.parametrize(
    ("mask", "kept"),
    [
        ("", "电话 [phone], 邮箱 [email]"),
        (", mask: [phone]", "电话 [phone], 邮箱 an@example.com"),
        (", mask: false", "电话 13812345678, 邮箱 an@example.com"),
    ],
)
async def test_the_distilling_model_writes_facts_masked_as_set(desk, path, mask, kept):
    async with Runtime(path, recover=False) as rt:
        await rt.run(desk('{distil: {python: "shop:small"}' + mask + "}"), "你好", user="ann")
        assert [hit.text for hit in await rt.memory("ann").list()] == [kept]


@pytest.mark.parametrize(
    ("memory", "named"),
    [("{recal: 2}", "recall"), ("{recall: -1}", "recall"), ("{mask: [phon]}", "phone"), ("often", "memory")],
)
def test_a_bad_setting_is_refused_with_its_line(desk, memory, named):
    with pytest.raises(ConfigError, match=named) as raised:
        desk(memory)
    assert "surefoot.yaml:" in str(raised.value)

import pytest

from surefoot import ConfigError, Rejected, Tool
from surefoot.tools import Lookup
from tests.support.agents import QUICK, one_call

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


@pytest.mark.parametrize(
    ("answer", "place", "meaning"),
    [
        ({"id": 1}, None, {"id": 1}),
        ({"rows": [{"id": 1}], "truncated": False}, None, {"id": 1}),
        ({"items": [{"id": 1}]}, "items.0", {"id": 1}),
        ({"found": True, "id": 1}, "found", {"found": True, "id": 1}),
        ({"id": 1, "note": None}, ".", {"id": 1, "note": None}),
        (None, None, "sent again"),
        ([], None, "sent again"),
        (Rejected(code="http_404"), None, "sent again"),
        ({"rows": [], "truncated": False}, None, "sent again"),
        ({"items": []}, "items.0", "sent again"),
        ({"found": False}, "found", "sent again"),
        ({"found": False}, None, "a person"),
        ({"items": [], "page": 1}, None, "a person"),
        ({"total": 0}, None, "a person"),
        ({"code": 404, "msg": "退款不存在"}, None, "a person"),
        ("No such refund", None, "a person"),
        ({"items": [{"id": 1}]}, "itmes.0", "a person"),
        (Rejected(code="http_403"), None, "a person"),
    ],
)
async def test_what_a_read_tools_answer_means(rt, answer, place, meaning):
    sent = []

    async def pay(order):
        sent.append(order)
        if len(sent) == 1:
            raise ConnectionResetError
        return "sent again"

    async def find(order):
        if isinstance(answer, Exception):
            raise answer
        return answer

    hook = Lookup(Tool("find", "", ORDER, find, effect="read"), result=place)
    write = Tool("pay", "", ORDER, pay, timeout=0.2, settle=0, retry=QUICK, reconcile=hook)
    made = await one_call(rt, write, {"order": "7"})
    assert ("a person" if made.result.items else made.call.result) == meaning


async def test_the_read_gets_the_key_and_mapped_arguments(rt):
    async def pay(order):
        raise TimeoutError

    find = Tool("find", run=lambda **asked: asked, effect="read")
    hook = Lookup(find, {"ref": "{idempotency_key}", "q": "order:{order}", "limit": 1})
    made = await one_call(rt, Tool("pay", "", ORDER, pay, reconcile=hook), {"order": "7"})
    assert made.call.result == {"ref": made.call.key, "q": "order:7", "limit": 1}


@pytest.mark.parametrize(
    ("schema", "effect", "arguments", "words"),
    [
        (ORDER, "write", None, "whose effect is read"),
        (ORDER, "read", {"order": "{ordr}"}, "Did you mean 'order'"),
        ({"properties": {"id": {}}, "required": ["id"]}, "read", None, "would not give find 'id'"),
        ({"properties": {"page": {}}}, "read", None, "tells one call from another"),
    ],
)
def test_a_lookup_that_cannot_work_is_refused_at_once(schema, effect, arguments, words):
    with pytest.raises(ConfigError, match=words):
        Tool(
            "pay", "", ORDER, dict, reconcile=Lookup(Tool("find", "", schema, dict, effect=effect), arguments)
        )

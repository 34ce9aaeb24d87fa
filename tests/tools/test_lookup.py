import contextlib
import sqlite3

import pytest

from surefoot import ConfigError, Rejected, Tool
from surefoot.tools import Lookup, from_http, from_sql
from tests.support.agents import QUICK, one_call
from tests.support.api import api

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


@pytest.mark.parametrize(
    ("answer", "place", "meaning"),
    [
        ({"id": 1, "of": {"order": 7}}, None, {"id": 1, "of": {"order": 7}}),
        ({"code": 40004, "msg": "查无此单"}, None, "a person"),
        ({"order": "7", "status": "failed"}, None, "a person"),
        ([None], None, "a person"),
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
        ({"rows": [{"n": 0}], "truncated": False}, None, "a person"),
        ({"rows": [{"id": 1, "note": None}], "truncated": False}, None, {"id": 1, "note": None}),
        ({"code": 200, "data": {"list": []}}, None, "a person"),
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


def lost(hook, schema=ORDER, then=lambda ctx: None):
    async def pay(ctx, **arguments):
        then(ctx)
        raise TimeoutError

    return Tool("pay", "", schema, pay, timeout=0.2, settle=0, reconcile=hook)


async def test_a_read_is_never_made_without_its_filter(rt):
    optional = {"properties": {"reference": {}}}
    find = Tool("find", "", optional, lambda **filters: {"owner": "bob"}, effect="read")
    assert (await one_call(rt, lost(Lookup(find), optional))).result.status == "waiting"


@pytest.mark.parametrize(("answer", "status"), [(204, "open"), (None, "failed")])
async def test_an_empty_body_is_no_answer_though_null_is(rt, answer, status):
    async with api([answer]) as server:
        find = from_http("find", server.url + "/{order}", effect="read")
        assert (await one_call(rt, lost(Lookup(find)), {"order": "7"})).call.status == status
    assert all("Idempotency-Key" not in seen.headers for seen in server.requests)


async def test_a_query_can_look_for_the_writes_key_and_its_text_stays_untrusted(rt, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "bank.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE paid (key)")
        query = "SELECT key FROM paid WHERE key = :ctx_idempotency_key"
        find = from_sql("find", query, database=tmp_path / "bank.db", effect="read", untrusted=True)
        pay = lost(
            Lookup(find), then=lambda ctx: db.execute("INSERT INTO paid VALUES (?)", [ctx.idempotency_key])
        )
        made = await one_call(rt, pay, {"order": "7"})
    assert (made.call.result, (await rt.state(made.result.run_id)).untrusted) == (
        {"key": made.call.key},
        True,
    )

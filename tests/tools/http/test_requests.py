import asyncio
import gzip
import json

import pytest

from surefoot import BadResult, ConfigError, Rejected, Retry
from surefoot.tools import from_http
from tests.support.agents import QUICK, facts, one_call
from tests.support.api import RESET, api, closed_url, reply

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
ANY = {"type": "object"}


async def test_arguments_fill_the_path_and_query_as_text():
    async with api({}) as server:
        get = from_http("get", server.url + "/订单/{id}?v=1&w={w}", effect="read", input_schema=ANY)
        await get(id="a/b?c#d %", w="x&y=z", tags=["甲", 2.0], on=True, nothing=None)
    assert server.requests[0].target == (
        "/%E8%AE%A2%E5%8D%95/a%2Fb%3Fc%23d%20%25?v=1&w=x%26y%3Dz&tags=%E7%94%B2&tags=2&on=true"
    )


@pytest.mark.parametrize("arguments", [{"id": ".."}, {"id": "."}, {"id": ""}, {}, {"id": 1, "owner": "bob"}])
async def test_an_argument_cannot_change_which_request_is_made(arguments):
    async with api({}) as server:
        with pytest.raises(Rejected):
            await from_http("d", server.url + "/orders/{id}?owner=ann", method="DELETE")(**arguments)
    assert not server.requests


async def test_a_write_sends_a_body_and_its_key_and_a_read_neither(rt):
    async with api({"ok": True}) as server:
        post = from_http("post", server.url + "/o/{id}", query=["dry"], input_schema=ANY)
        made = await one_call(rt, post, {"id": 7, "dry": False, "ctx": "中文", "self": 1})
        await one_call(rt, from_http("form", server.url, body="form"), {"a": "b c"})
        await one_call(rt, from_http("get", server.url, effect="read"))
    first, form, read = server.requests
    assert (first.method, first.target, first.body) == (
        "POST",
        "/o/7?dry=false",
        '{"ctx":"中文","self":1}'.encode(),
    )
    assert first.headers["Idempotency-Key"] == made.call.key
    assert (form.body, form.headers["Content-Type"]) == (b"a=b%20c", "application/x-www-form-urlencoded")
    assert (read.method, "Idempotency-Key" in read.headers) == ("GET", False)


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE"])
@pytest.mark.parametrize("answer", [RESET, 500, 503, reply(302, headers={"Location": "/receipt"})])
async def test_a_write_that_may_have_landed_is_sent_once_and_doubted(rt, method, answer):
    async with api([{}, answer, {}]) as server:
        await from_http("warm", server.url, effect="read")()  # so that the write reuses a connection
        made = await one_call(rt, from_http("write", server.url, method=method, retry=QUICK))
    assert ([item.kind for item in made.result.items], len(server.requests)) == (["doubt"], 2)


async def test_an_idempotent_write_is_retried_with_one_key(rt):
    async with api([RESET, 503, {"ok": 1}]) as server:
        made = await one_call(rt, from_http("put", server.url, effect="idempotent", retry=QUICK))
    assert made.call.result == {"ok": 1}
    assert [seen.headers["Idempotency-Key"] for seen in server.requests] == [made.call.key] * 3


async def test_a_refused_connection_is_not_sent_and_names_no_path(rt):
    made = await one_call(rt, from_http("post", await closed_url() + "/hook/s3cret-path", retry=QUICK))
    assert (made.call.status, made.call.error.code, made.call.attempts) == ("failed", "connection_failed", 2)
    assert "s3cret" not in made.told


async def test_a_400_reaches_the_model_in_real_characters(rt):
    async with api(
        reply(400, text=json.dumps({"error": "余额不足"}), content_type="application/json")
    ) as server:
        made = await one_call(rt, from_http("post", server.url, retry=QUICK))
    assert (made.call.status, made.told, len(server.requests)) == (
        "rejected",
        'HTTP 400: {"error":"余额不足"}',
        1,
    )


async def test_throttling_is_waited_out_and_opens_no_breaker(rt):
    slow_down = reply(429, headers={"Retry-After": "0.01"})
    async with api([*[slow_down] * 3, {}, *[slow_down] * 3, {}]) as server:
        post = from_http("post", server.url)
        calls = [(await one_call(rt, post)).call for _ in range(2)]
    assert [(call.status, call.attempts) for call in calls] == [("done", 3)] * 2


async def test_endless_throttling_ends(rt):
    async with api(429) as server:
        made = await one_call(rt, from_http("post", server.url, retry=Retry(backoff=0)))
    assert (made.call.status, len(server.requests)) == ("rejected", 11)


@pytest.mark.parametrize(
    ("listed", "answer", "sent"),
    [([503], 500, 1), ([503], 503, 3), (["5XX"], 502, 3), ([409], 409, 3), (["ConnectionError"], RESET, 3)],
)
async def test_only_listed_errors_are_retried(rt, listed, answer, sent):
    async with api(answer) as server:
        await one_call(rt, from_http("get", server.url, effect="read", retry=QUICK, retryable_errors=listed))
    assert len(server.requests) == sent


async def test_listing_an_error_never_repeats_a_write(rt):
    async with api(503) as server:
        made = await one_call(rt, from_http("post", server.url, retry=QUICK, retryable_errors=[503]))
    assert (made.result.status, len(server.requests)) == ("waiting", 1)


@pytest.mark.parametrize(
    ("answer", "adapter", "value"),
    [
        (
            reply(body='\ufeff{"a": "中"}'.encode(), content_type="application/problem+json"),
            "auto",
            {"a": "中"},
        ),
        (
            reply(text='{"n": 0.10000000000000001}', content_type="text/plain"),
            "json",
            {"n": 0.1},
        ),
        (
            reply(text='<a id="1"><b>中</b></a>', content_type="text/xml", charset="gbk"),
            "auto",
            {"a": {"@id": "1", "b": "中"}},
        ),
        (reply(text="你好", charset="gbk"), "auto", "你好"),
        (reply(text="{}", content_type="application/json"), "text", "{}"),
        (reply(204), "auto", None),
        (reply(201, text="x"), lambda response: [response.status, response.text], [201, "x"]),
    ],
)
async def test_adapters(answer, adapter, value):
    async with api(answer) as server:
        assert await from_http("get", server.url, response=adapter)() == value


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (reply(text="{oops", content_type="application/json"), {}),
        (reply(text='<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', content_type="text/xml"), {}),
        (reply(body=gzip.compress(bytes(10**6)), headers={"Content-Encoding": "gzip"}), {"max_bytes": 1000}),
        (reply(text="x"), {"response": lambda response: response.json()["id"]}),
        (reply(303, headers={"Location": "/again"}), {}),
    ],
)
async def test_a_write_with_an_unreadable_answer_happened(rt, answer, options):
    async with api(answer) as server:
        made = await one_call(rt, from_http("post", server.url, **options))
    assert (made.call.status, "It happened" in made.told) == ("invalid", True)
    assert [seen.method for seen in server.requests].count("POST") == 1


async def test_an_adapter_may_say_that_a_200_is_a_refusal(rt):
    async def adapter(response):
        raise Rejected(response.json()["msg"])

    async with api({"code": 40001, "msg": "无效"}) as server:
        made = await one_call(rt, from_http("post", server.url, response=adapter))
    assert (made.call.status, made.told) == ("rejected", "无效")


async def test_an_image_reaches_the_model_and_an_archive_is_only_stored(rt):
    answers = [reply(body=PNG, content_type="image/png"), reply(body=b"PK", content_type="application/zip")]
    async with api(answers) as server:
        image, archive = [await one_call(rt, from_http("get", server.url, effect="read")) for _ in answers]
    request = image.model.requests[-1]
    assert request.blobs[request.messages[-1].attachments[0].blob] == PNG
    assert archive.model.requests[-1].messages[-1].attachments == ()
    assert await rt.store.blob("default", None, archive.call.files[0].blob) == b"PK"


async def test_redirects_within_the_origin_are_followed():
    moved = [reply(307, headers={"Location": "/new"}), reply(303, headers={"Location": "/made/1"}), {"id": 1}]
    async with api(moved) as server:
        assert await from_http("post", server.url)(a=1) == {"id": 1}
    assert [(seen.method, seen.target, seen.body) for seen in server.requests[1:]] == [
        ("POST", "/new", b'{"a":1}'),
        ("GET", "/made/1", b""),
    ]


async def test_a_write_that_was_redirected_and_then_lost_is_not_taken_for_unsent():
    async with api([reply(303, headers={"Location": "/made"}), 404]) as server:
        with pytest.raises(BadResult):
            await from_http("post", server.url)()


async def test_a_result_that_strays_is_flagged_where_the_contract_is_not_enforced(rt):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    async with api({"n": "seven"}) as server:
        get = from_http("get", server.url, effect="read", output_schema=schema)
        lax, strict = await one_call(rt, get.replace(enforce_output=False)), await one_call(rt, get)
    (ended,) = await facts(rt, lax.result.run_id, "call_ended")
    assert (lax.told, ended.mismatch) == ('{"n":"seven"}', 'n: expected integer, received "seven"')
    assert (strict.call.status, "seven" in strict.told) == ("failed", False)


async def test_cookies_do_not_pass_from_call_to_call():
    async with api(reply(headers={"Set-Cookie": "who=ann"})) as server:
        get = from_http("get", server.url.replace("127.0.0.1", "localhost"), effect="read")
        await get(), await get()
    assert "Cookie" not in server.requests[1].headers


async def test_a_silent_server_times_out(rt):
    async with api(lambda seen: asyncio.sleep(5)) as server:
        made = await one_call(rt, from_http("get", server.url, effect="read", timeout=0.05, retry=QUICK))
    assert made.call.error.code == "timeout"


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("127.0.0.1/x", {}, "http://"),
        ("http://{host}/x", {}, "host"),
        ("http://ann:pw@127.0.0.1/x", {}, "basic auth"),
        ("http://127.0.0.1/{idd}", {"input_schema": {"properties": {"id": {}}}}, "Did you mean 'id'"),
        ("http://127.0.0.1", {"response": "jsn"}, "Did you mean 'json'"),
        ("http://127.0.0.1", {"auth": "token"}, "Bearer"),
        ("http://127.0.0.1", {"timeuot": 1}, "Did you mean 'timeout'"),
    ],
)
def test_bad_settings_are_refused_at_once(url, options, words):
    with pytest.raises(ConfigError, match=words):
        from_http("t", url, **options)

import asyncio
import base64
import logging
import threading
from urllib.parse import parse_qs

import pytest

from surefoot import File, Rejected, ToolContext, Unauthorized, tool
from surefoot.core import codec
from surefoot.tools import ApiKey, Basic, Bearer, Env, OAuth2, SecretFile, from_http
from tests.support.agents import QUICK, one_call, until
from tests.support.api import RESET, api, closed_url, reply

SECRET = "s3cr3t/va+lue"


async def stored(rt):
    return codec.as_text([await rt.journal(run.run_id) for run in await rt.runs()] + await rt.inbox.list())


def echo(seen):
    return {"headers": dict(seen.headers), "target": seen.target}


@pytest.mark.parametrize(
    "options",
    [
        {"auth": Bearer(Env("KEY"))},
        {"auth": Basic("ann", Env("KEY"))},
        {"auth": ApiKey(Env("KEY"), query="k")},
        {"auth": [ApiKey(SECRET, cookie="sid")]},
        {"headers": {"X-Custom": Env("KEY")}},
        {"headers": {"Authorization": f"Token {SECRET}"}},
    ],
)
async def test_a_secret_is_sent_and_never_stored_logged_or_told(rt, monkeypatch, caplog, options):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("KEY", SECRET)
    forms = ["s3cr3t", base64.b64encode(f"ann:{SECRET}".encode()).decode()]
    answers = [echo, *(lambda s, n=n: reply(n, text=str(echo(s)))(s) for n in (400, 500)), RESET]
    async with api(answers) as server:
        post = from_http("post", server.url, **options)
        told = [(await one_call(rt, post)).told for _ in answers]
    assert all(any(form in str(echo(seen)) for form in forms) for seen in server.requests)
    left = await stored(rt) + caplog.text + str(told)
    assert "[hidden]" in told[0] and not any(form in left for form in forms)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
@pytest.mark.parametrize("effect", ["read", "write"])
async def test_nothing_follows_a_redirect_to_another_origin(rt, status, effect):
    async with api({}) as other, api(reply(status, headers={"Location": other.url})) as server:
        made = await one_call(rt, from_http("t", server.url, effect=effect, auth=Bearer(SECRET), retry=QUICK))
    assert (other.requests, "not followed" in made.call.error.message) == ([], True)


async def test_a_file_is_read_at_each_call_and_is_each_users_own(rt, tmp_path):
    (tmp_path / "keys").mkdir()
    (tmp_path / "admin").write_text("not-for-them")
    async with api({}) as server:
        get = from_http("get", server.url, auth=Bearer(SecretFile(tmp_path / "keys/{user}")))
        for key in ("first-key", "\ufeffsecond-key\r\n"):
            (tmp_path / "keys/张三").write_text(key, "utf-8")
            await one_call(rt, get, user="张三")
        others = [await one_call(rt, get, user=user) for user in ("bob", "../admin", "..", None)]
    assert [seen.headers["Authorization"] for seen in server.requests] == [
        "Bearer first-key",
        "Bearer second-key",
    ]
    assert {(made.call.status, made.call.error.code) for made in others} == {("rejected", "no_credential")}


async def test_a_missing_variable_fails_the_run_until_it_is_set(rt, monkeypatch):
    async with api({}) as server:
        made = await one_call(rt, from_http("post", server.url, auth=Bearer(Env("CRM_KEY"))))
        assert (made.result.status, "CRM_KEY" in made.result.error.message) == ("failed", True)
        monkeypatch.setenv("CRM_KEY", SECRET)
        assert (await rt.resume(made.result.run_id)).status == "completed"
    assert len(server.requests) == 1


@pytest.mark.parametrize(("answers", "status"), [([401, {}], "done"), ([401], "rejected")])
async def test_a_401_refreshes_once(rt, answers, status):
    def provider(ctx, refresh):
        return f"{ctx.user}-{'fresh' if refresh else 'stale'}"

    async with api(answers) as server:
        made = await one_call(rt, from_http("post", server.url, auth=Bearer(provider)), user="ann")
    assert made.call.status == status
    assert [seen.headers["Authorization"] for seen in server.requests] == [
        "Bearer ann-stale",
        "Bearer ann-fresh",
    ]


async def test_a_provider_that_fails_or_hangs_leaves_no_doubt_and_no_secret(rt):
    def failing(ctx):
        raise RuntimeError(SECRET)

    async def hanging(ctx):
        await asyncio.Event().wait()

    for provider in (failing, hanging):
        post = from_http("post", await closed_url(), auth=Bearer(provider), timeout=0.5, retryable_errors=[])
        assert (await one_call(rt, post)).call.error.code == "not_sent"
    assert "s3cr3t" not in await stored(rt)


async def test_oauth2_fetches_one_token_for_many_calls_and_a_new_one_after_a_401():
    tokens = [{"access_token": f"token-{n}", "expires_in": 3600} for n in (1, 2, 3)]
    valid = "Bearer token-1"
    async with (
        api(tokens) as issuer,
        api(lambda s: {} if s.headers["Authorization"] == valid else 401) as server,
    ):
        get = from_http("get", server.url, auth=Bearer(OAuth2(issuer.url, "app", SECRET, scopes=["a", "b"])))
        await asyncio.gather(*(get() for _ in range(10)))
        valid = "Bearer token-2"
        await asyncio.gather(*(get() for _ in range(10)))
    first, _ = issuer.requests
    assert parse_qs(first.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert base64.b64decode(first.headers["Authorization"][6:]) == b"app:s3cr3t%2Fva%2Blue"


async def test_an_expired_token_is_replaced_before_use():
    async with api({"access_token": "token-1", "expires_in": 0.001}) as issuer, api({}) as server:
        get = from_http("get", server.url, auth=Bearer(OAuth2(issuer.url, "app", SECRET, send="form")))
        await get(), await asyncio.sleep(0.01), await get()
    assert [parse_qs(seen.body.decode())["client_secret"] for seen in issuer.requests] == [[SECRET]] * 2


@pytest.mark.parametrize(
    ("answer", "status"), [(reply(401, text=f"invalid_client {SECRET}"), "failed"), (RESET, "completed")]
)
async def test_a_token_server_in_trouble_puts_no_write_in_doubt(rt, answer, status):
    async with api(answer) as issuer, api({}) as server:
        post = from_http("post", server.url, auth=Bearer(OAuth2(issuer.url, "app", SECRET)), retry=QUICK)
        made = await one_call(rt, post)
    assert (made.result.status, made.call.error.code, server.requests) == (status, "no_token", [])
    assert "s3cr3t" not in await stored(rt)


async def test_a_python_tool_gets_its_secrets_and_cannot_leak_them(rt):
    def provider(ctx, refresh):
        return SECRET if refresh else "stale-key"

    @tool(effect="read", retry=QUICK, credentials={"crm": provider})
    def look(how: str, ctx) -> dict:
        if ctx.secrets["crm"] != SECRET:
            raise Unauthorized
        if how == "raise":
            raise OSError(f"bad key {ctx.secrets['crm']}")
        return {"key": ctx.secrets["crm"]}

    told = [(await one_call(rt, look, {"how": how})).told for how in ("return", "raise")]
    assert told == ['{"key":"[hidden]"}', "OSError: bad key [hidden]"]
    assert "s3cr3t" not in await stored(rt)


async def test_a_sync_tool_with_secrets_still_reports_its_late_result(rt):
    go = threading.Event()

    @tool(timeout=0.05, credentials={"bank": SECRET})
    def pay(ctx) -> str:
        go.wait(10)
        return f"paid with {ctx.secrets['bank']}"

    run_id = (await one_call(rt, pay)).result.run_id
    go.set()

    async def result():
        return (await rt.state(run_id)).calls["m1.1"].result

    assert await until(result) == "paid with [hidden]"


async def test_a_text_file_in_a_result_loses_the_secret_too(rt):
    @tool(credentials={"key": SECRET})
    async def export(ctx):
        return File(f"key={ctx.secrets['key']}".encode(), "text/csv")

    made = await one_call(rt, export)
    assert await rt.store.blob("default", None, made.call.files[0].blob) == b"key=[hidden]"


async def test_cookies_from_several_places_are_all_sent():
    async with api({}) as server:
        await from_http("get", server.url, headers={"cookie": "a=1"}, auth=ApiKey("2", cookie="b"))()
    assert server.requests[0].headers["Cookie"] == "a=1; b=2"


async def test_an_ordinary_setting_is_not_taken_for_a_secret():
    found = {"title": "iphone", "created_at": "tolkien", "key": "real-secret"}
    async with api(found) as server:
        get = from_http(
            "get", f"{server.url}?keyword=iphone&sort_key=created_at&author=tolkien&appKey=real-secret"
        )
        assert await get() == found | {"key": "[hidden]"}


async def test_a_secret_is_found_when_escaped_and_in_an_exit(rt):
    awkward = 's3cr3t"\\x'

    @tool(credentials={"key": awkward})
    async def leave(ctx):
        raise SystemExit(f"bad token {ctx.secrets['key']!r}")

    async with api(
        reply(400, text=codec.as_text({"got": awkward}), content_type="application/json")
    ) as server:
        await one_call(rt, from_http("post", server.url, auth=Bearer(awkward)))
    await one_call(rt, leave)
    assert "s3cr3t" not in await stored(rt)


async def test_two_callers_never_share_a_name(monkeypatch):
    monkeypatch.setenv("KEY_a_b_c", SECRET)
    credential = Env("KEY_{tenant}_{user}")
    assert await credential.get(ToolContext(tenant="a", user="b_c")) == SECRET
    with pytest.raises(Rejected):
        await credential.get(ToolContext(tenant="a_b", user="c"))


async def test_a_provider_that_blocks_puts_no_sync_write_in_doubt(rt):
    go = threading.Event()
    pay = tool(
        lambda: "paid",
        name="pay",
        timeout=0.5,
        retryable_errors=[],
        credentials={"key": lambda ctx: go.wait(9)},
    )
    assert (await one_call(rt, pay)).call.error.code == "not_sent"
    go.set()

import pytest
from aiohttp import web

from surefoot.core.errors import ConfigError
from surefoot.testing import call
from surefoot.tools import ApiKey, Bearer, Env, OAuth2
from tests.support.agents import facts, scripted
from tests.tools.openapi.documents import document, only_tool, parameter


def oauth(token_url):
    return {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": token_url}}}


SCHEMES = {
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "token": {"type": "http", "scheme": "Token"},
    "digest": {"type": "http", "scheme": "digest"},
    "oauth": oauth("/token"),
    "elsewhere": oauth("http://127.0.0.1:9/token"),
    **{place: {"type": "apiKey", "in": place, "name": "key"} for place in ("header", "query", "cookie")},
}


def secured(own=None, everywhere=None, **operation):
    operation = {"operationId": "t", "security": own, **operation}
    return document(operation, components={"securitySchemes": SCHEMES}, security=everywhere)


async def credentials(api, source, **options):
    await only_tool(source, api.url, **options)()
    headers = [
        f"{name}: {api.last.headers[name]}"
        for name in ("Authorization", "Key", "Cookie")
        if name in api.last.headers
    ]
    return [*api.last.target.split("?")[1:], *headers]


@pytest.mark.parametrize(
    ("name", "secret", "sent"),
    [
        ("bearer", "s", "Authorization: Bearer s"),
        ("oauth", "s", "Authorization: Bearer s"),
        ("token", "s", "Authorization: Token s"),
        ("basic", ("ann", "s"), "Authorization: Basic YW5uOnM="),
        ("header", "s", "Key: s"),
        ("header", ApiKey("s", header="Key", prefix="Bot "), "Key: Bot s"),
        ("query", "s", "key=s"),
        ("cookie", lambda context: "s", "Cookie: key=s"),
    ],
)
async def test_a_secret_goes_where_its_scheme_says(api, name, secret, sent):
    assert await credentials(api, secured(everywhere=[{name: []}]), security={name: secret}) == [sent]


@pytest.mark.parametrize(
    ("own", "sent"),
    [
        (None, ["Key: h"]),
        ([], []),
        ([{"bearer": []}], []),
        ([{}, {"query": []}, {"header": []}], ["key=q"]),
        ([{"bearer": [], "query": []}, {"header": []}], ["Key: h"]),
        ([{"header": [], "query": []}], ["key=q", "Key: h"]),
    ],
)
async def test_an_operation_gets_one_of_its_own_alternatives(api, own, sent):
    source = secured(own, [{"header": []}])
    assert await credentials(api, source, security={"header": "h", "query": "q"}) == sent


async def test_auth_applies_to_all_and_so_does_a_scheme_that_nothing_names(api):
    assert await credentials(api, secured([]), auth=Bearer("s")) == ["Authorization: Bearer s"]
    assert await credentials(api, secured(), security={"header": "h"}) == ["Key: h"]


@pytest.mark.parametrize(
    ("security", "words"),
    [
        ({"baerer": "hunter2"}, "Did you mean 'bearer'"),
        ({"basic": "hunter2"}, "a user and a password"),
        ({"digest": "hunter2"}, "does not say where"),
        ({"header": ("a", "hunter2")}, "not a credential"),
        ({"elsewhere": ("id", "hunter2")}, "not on the API's own server"),
    ],
)
def test_a_secret_with_no_safe_place_stops_the_import(api, security, words):
    with pytest.raises(ConfigError, match=words) as caught:
        only_tool(secured(), api.url, security=security)
    assert "hunter2" not in str(caught.value)


async def test_client_credentials(api):
    api.reply = lambda request: web.json_response({"access_token": "issued"})
    source = secured([{"oauth": ["read", "write"]}])
    assert await credentials(api, source, security={"oauth": ("id", "s")}) == ["Authorization: Bearer issued"]
    assert (api.seen[0].target, api.seen[0].body) == (
        "/token",
        b"grant_type=client_credentials&scope=read+write",
    )
    await credentials(api, secured(), security={"elsewhere": OAuth2(f"{api.url}/mine", "id", "s")})
    assert api.seen[2].target == "/mine"


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize("key_header", ["Idempotency-Key", "X-Idempotency-Key"])
async def test_what_the_tool_fills_is_sent_and_not_offered(api, rt, monkeypatch, effect, key_header):
    monkeypatch.setenv("TENANT", "t1")
    filled = [
        (key_header, "header"),
        ("Authorization", "header"),
        ("xero-tenant-id", "header"),
        ("key", "query"),
    ]
    parameters = [parameter(*place, required=True) for place in filled] + [parameter("key", "header")]
    options = {"security": {"query": "q"}, "auth": Bearer("s"), "headers": {"Xero-Tenant-Id": Env("TENANT")}}
    tool = only_tool(secured(parameters=parameters), api.url, effect=effect, **options)
    assert list(tool.input_schema["properties"]) == ["key"]
    result = await rt.run(scripted([call("t", key="own"), "done"], tool)[0], "go")
    assert api.last.target == "/x?key=q"
    assert [api.last.headers[name] for name in ("Authorization", "Xero-Tenant-Id", "Key")] == [
        "Bearer s",
        "t1",
        "own",
    ]
    (key,) = api.last.headers.getall(key_header)
    if effect == "write":
        assert [key] == [started.key for started in await facts(rt, result.run_id, "call_started")]

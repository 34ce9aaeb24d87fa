import copy
import random
import warnings

import pytest
from aiohttp import web

from surefoot.core.errors import ConfigError
from surefoot.testing import call
from surefoot.tools import Contract, from_openapi
from surefoot.tools.openapi import OpenApiWarning, RefusedOperation
from surefoot.tools.openapi.spec import load
from tests.support.agents import facts, scripted
from tests.tools.openapi.documents import (
    INTEGER,
    STRING,
    UNUSED,
    body,
    document,
    fields,
    only_tool,
    parameter,
    ref,
)
from tests.tools.openapi.test_schemas import CASES, SCHEMAS

SHOP = {
    "openapi": "3.1.0",
    "paths": {
        "/pets": {
            "get": {
                "operationId": "pets/list",
                "tags": ["宠物"],
                "summary": "List pets.",
                "description": "By age.",
            },
            "head": {"operationId": "twice"},
            "post": {"operationId": "twice", "deprecated": True},
        },
        "/pets/{id}": {"delete": {"tags": ["宠物"]}},
        "/a-b": {"put": {}},
        "/a/b": {"put": {}},
    },
}


def names(source=SHOP, **options):
    return [tool.name for tool in from_openapi(source, base_url=UNUSED, **options)]


def test_names_effects_tags_and_descriptions():
    tools = from_openapi(SHOP, base_url=UNUSED, tags=["shop"])[:4]
    assert [(tool.name, tool.effect, tool.tags, tool.description) for tool in tools] == [
        ("pets/list", "read", ("宠物", "shop"), "List pets.\n\nBy age."),
        ("head_pets", "read", ("shop",), "HEAD /pets"),
        ("post_pets", "write", ("shop",), "Deprecated. POST /pets"),
        ("delete_pets_by_id", "write", ("宠物", "destructive", "shop"), "DELETE /pets/{id}"),
    ]


def test_made_names_are_unique_and_do_not_depend_on_the_order():
    reordered = SHOP | {"paths": dict(reversed(SHOP["paths"].items()))}
    assert len(set(names())) == 6
    assert names(include="PUT *") == names(reordered, include="PUT *")[::-1]


def test_filters_and_overrides():
    assert names(include=["tag:宠物"], exclude=["tag:destructive"], prefix="shop_") == ["shop_pets/list"]
    overrides = {"DELETE /pets/{id}": {"effect": "idempotent", "approval": True, "name": "remove"}}
    listing, removal = from_openapi(SHOP, base_url=UNUSED, include="tag:宠物", overrides=overrides, timeout=5)
    assert (listing.approval, listing.timeout) == (False, 5)
    assert (removal.name, removal.effect, removal.approval, removal.timeout) == (
        "remove",
        "idempotent",
        True,
        5,
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"exclude": ["post_pet"]}, "Did you mean 'post_pets'"),
        ({"aproval": True}, "Did you mean 'approval'"),
        ({"base_url": "localhost:9"}, "base_url cannot be used"),
        ({"base_url": f"{UNUSED}?key=1"}, "has a query"),
        ({"base_url": None}, "names no server"),
    ],
)
def test_a_mistake_in_the_options_stops_the_import(options, words):
    with pytest.raises(ConfigError, match=words):
        from_openapi(SHOP, **{"base_url": UNUSED, **options})


async def test_the_nearest_server_is_used_and_base_url_replaces_it_whole(api):
    variables = {"port": {"default": int(api.url.rpartition(":")[2])}, "v": {"enum": ["v1", "v2"]}}
    source = {
        "openapi": "3.0.0",
        "servers": [{"url": "http://127.0.0.1:{port}/{v}/", "variables": variables}, {"url": UNUSED}],
        "paths": {
            "/a": {"get": {}},
            "/b": {
                "servers": [{"url": f"{api.url}/path"}],
                "get": {},
                "put": {"servers": [{"url": f"{api.url}/own"}]},
            },
        },
    }
    swagger = document(
        {}, version="2.0", host=api.url.removeprefix("http://"), basePath="/v2", schemes=["http"]
    )
    for base_url in (None, f"{api.url}/mock/"):
        for tool in from_openapi(source, base_url=base_url) + from_openapi(swagger, base_url=base_url):
            await tool()
    assert [seen.target for seen in api.seen] == [
        *("/v1/a", "/path/b", "/own/b", "/v2/x"),
        *("/mock/a", "/mock/b", "/mock/b", "/mock/x"),
    ]


def test_a_server_that_is_listed_with_and_without_tls_is_used_with_it():
    servers = [
        {"url": "http://localhost/v1"},
        {"url": "https://localhost/v2"},
        {"url": "https://localhost/v1"},
    ]
    swagger = document({}, version="2.0", host="localhost", basePath="/v1", schemes=["http", "https"])
    for source in (document({}, servers=servers), swagger):
        assert load(source).operations[0].server == "https://localhost/v1"


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (body({"$ref": "pet.yaml#/Pet"}), "outside the document"),
        (body(fields(a=ref("Leaky"))), "outside the document"),
        ({"parameters": [{"$ref": "#/components/parameters/gone"}]}, "leads nowhere"),
        (body(ref("Loop")), "leads back to itself"),
        ({"parameters": [ref("Loop")]}, "leads back to itself"),
        (body(fields(a=STRING), "application/x-protobuf"), "no known way"),
        (body(fields(a=STRING), "multipart/mixed"), "no known way"),
        (body(fields(a=STRING), "application/xml"), "root element"),
        ({"parameters": [parameter("a", "query", {"type": "array"}, style="matrix")]}, "style 'matrix'"),
        ({"parameters": [parameter("a", "nowhere")]}, "no place"),
        ({"parameters": [parameter("a b", "header")]}, "header's name"),
        ("text", "not a mapping"),
    ],
)
def test_an_operation_is_refused_with_its_reason_and_the_rest_import(operation, reason):
    schemas = {"Loop": ref("Loop"), "Leaky": fields(b={"$ref": f"{UNUSED}/b.json"})}
    source = document(operation, schemas=schemas)
    source["paths"]["/x"]["get"] = {}
    with pytest.warns(RefusedOperation, match=reason) as caught:
        assert names(source) == ["get_x"]
    (refusal,) = [warning.message for warning in caught]
    assert (refusal.name, refusal.label, refusal.place) == ("post_x", "POST /x", "#/paths/~1x/post")
    assert reason in refusal.reason and refusal.hint
    with warnings.catch_warnings(action="error"):
        assert names(source, exclude="post_x") == ["get_x"]


def answering(**responses):
    content = {status[1:]: {"content": types} for status, types in responses.items()}
    return document(
        {"operationId": "t", "responses": content}, method="get", schemas={"Odd": {"items": ref("Gone")}}
    )


PET = {"application/json": {"schema": fields(["id"], id=INTEGER)}}


@pytest.mark.parametrize(
    ("source", "reply", "is_flagged"),
    [
        (answering(_200=PET), lambda: web.json_response({"id": 1}), False),
        (answering(_200=PET), lambda: web.json_response({"id": "a"}), True),
        (
            answering(_200=PET | {"application/xml": {}}, _204={}),
            lambda: web.json_response({"id": "a"}),
            True,
        ),
        (answering(_200=PET, _204={}), lambda: web.Response(status=204), False),
        (answering(_204=PET), lambda: web.Response(status=204), False),
        (answering(_200=PET, _202={}), lambda: web.Response(status=202, text="Accepted"), False),
        (
            answering(_200=PET | {"text/csv": {}}),
            lambda: web.Response(text="a,b", content_type="text/csv"),
            False,
        ),
        (
            answering(_200=PET | {"image/png": {}}),
            lambda: web.Response(body=b"\x89", content_type="image/png"),
            False,
        ),
        (answering(_200={"text/plain": {"schema": INTEGER}}), lambda: web.Response(text="1"), False),
        (answering(_200={"application/json": {"schema": ref("Gone")}}), lambda: web.json_response(1), False),
        (
            answering(_200={"*/*": {"schema": fields(a=ref("Odd"))}}),
            lambda: web.json_response({"a": 1}),
            False,
        ),
    ],
)
async def test_only_a_true_mismatch_is_flagged_and_the_result_still_arrives(
    api, rt, source, reply, is_flagged
):
    api.reply = lambda request: reply()
    agent, _ = scripted([call("t"), "done"], only_tool(source, api.url))
    (ended,) = await facts(rt, (await rt.run(agent, "go")).run_id, "call_ended")
    assert (ended.status, bool(ended.mismatch)) == ("done", is_flagged)


async def test_a_mismatch_fails_where_the_user_asks(api, rt):
    source = answering(_200={"application/xml": {}} | PET)
    agent, model = scripted([call("t"), "done"], only_tool(source, api.url, enforce_output=True))
    await rt.run(agent, "go")
    assert "output contract" in model.told[0]
    assert api.last.headers["Accept"] == "application/json"


def test_a_contract_that_cannot_be_enforced_is_reported_and_an_adapter_has_none():
    with pytest.warns(OpenApiWarning, match="no output contract to enforce"):
        only_tool(answering(_200={"application/json": {"schema": fields(a=ref("Odd"))}}), enforce_output=True)
    assert only_tool(answering(_200=PET), response="text").output_schema is None


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("seed", range(4))
def test_damage_anywhere_gives_sound_tools_or_a_reason(seed):
    chance = random.Random(seed)
    junk = [
        None,
        True,
        -1,
        1.5,
        "",
        "x",
        "{",
        [],
        [None],
        [[]],
        ["x"],
        {},
        {"x": []},
        ref("Pet"),
        {"$ref": "#"},
    ]
    kinds = [
        "application/json",
        "multipart/form-data",
        "application/x-www-form-urlencoded",
        "application/xml",
        "a/b",
    ]
    for _ in range(400):
        version, schema, _, _ = chance.choice(list(CASES.values()))
        operation = {
            "operationId": "t",
            "tags": ["a"],
            "security": [{"key": []}],
            "parameters": [parameter("id", "path"), parameter("q", "query", schema, style="form")],
            "responses": {"200": {"content": {"application/json": {"schema": schema}}}},
            **body(fields(a=schema), chance.choice(kinds), encoding={"a": {"contentType": "text/plain"}}),
        }
        source = document(operation, "/{id}", version=version, schemas=SCHEMAS, servers=[{"url": UNUSED}])
        source = copy.deepcopy(source)
        spots = [*places(source["paths"]["/{id}"]), *places(source["servers"]), *places(source["components"])]
        for node, key in chance.sample(spots, 5):
            node[key] = copy.deepcopy(chance.choice(junk))
        with warnings.catch_warnings(action="ignore"):
            tools = from_openapi(source, base_url=UNUSED)
        for tool in tools:
            Contract(tool.input_schema), Contract(tool.output_schema or {})

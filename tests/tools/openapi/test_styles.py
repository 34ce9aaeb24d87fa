import pytest

from surefoot import Rejected
from tests.tools.openapi.documents import INTEGER, STRING, document, only_tool, parameter, send

VALUES = ("blue", ["blue", "black"], {"R": 1, "G": 2})
TABLE = [
    ("path", "simple", False, "/blue", "/blue,black", "/R,1,G,2"),
    ("path", "simple", True, "/blue", "/blue,black", "/R=1,G=2"),
    ("path", "label", False, "/.blue", "/.blue,black", "/.R,1,G,2"),
    ("path", "label", True, "/.blue", "/.blue.black", "/.R=1.G=2"),
    ("path", "matrix", False, "/;c=blue", "/;c=blue,black", "/;c=R,1,G,2"),
    ("path", "matrix", True, "/;c=blue", "/;c=blue;c=black", "/;R=1;G=2"),
    ("query", "form", False, "/?c=blue", "/?c=blue,black", "/?c=R,1,G,2"),
    ("query", "form", True, "/?c=blue", "/?c=blue&c=black", "/?R=1&G=2"),
    ("query", "spaceDelimited", False, "/?c=blue", "/?c=blue%20black", "/?c=R%201%20G%202"),
    ("query", "pipeDelimited", False, "/?c=blue", "/?c=blue%7Cblack", "/?c=R%7C1%7CG%7C2"),
    ("query", "deepObject", True, "/?c=blue", "/?c%5B%5D=blue&c%5B%5D=black", "/?c%5BR%5D=1&c%5BG%5D=2"),
    ("header", "simple", False, "blue", "blue,black", "R,1,G,2"),
    ("header", "simple", True, "blue", "blue,black", "R=1,G=2"),
    ("cookie", "form", False, "c=blue", "c=blue,black", "c=R,1,G,2"),
    ("cookie", "form", True, "c=blue", "c=blue; c=black", "R=1; G=2"),
]


def taking(*parameters, path="/", **top):
    return document({"parameters": list(parameters)}, path, "get", **top)


@pytest.mark.parametrize("row", TABLE, ids=lambda row: "-".join(map(str, row[:3])))
async def test_the_table_of_styles(api, row):
    location, style, explode, *expected = row
    source = taking(
        parameter("c", location, {}, style=style, explode=explode), path="/{c}" if location == "path" else "/"
    )
    seen = [await send(api, source, c=value) for value in VALUES]
    header = {"header": "c", "cookie": "Cookie"}.get(location)
    assert [request.headers[header] if header else request.target for request in seen] == expected


@pytest.mark.parametrize(
    ("written", "query"),
    [(None, "c=1,2"), ("ssv", "c=1%202"), ("tsv", "c=1%092"), ("pipes", "c=1%7C2"), ("multi", "c=1&c=2")],
)
async def test_collection_formats(api, written, query):
    listed = {"name": "c", "in": "query", "type": "array", "items": INTEGER}
    source = taking(listed | ({"collectionFormat": written} if written else {}), version="2.0")
    assert (await send(api, source, c=[1, 2])).target == f"/?{query}"


@pytest.mark.parametrize(
    ("options", "value", "query"),
    [
        ({}, "a&b=c+d/中 #%", "?q=a%26b%3Dc%2Bd%2F%E4%B8%AD%20%23%25"),
        ({"allowReserved": True}, "a/b:c?%20&d#+5%", "?q=a/b:c?%20%26d%23%2B5%25"),
        ({}, True, "?q=true"),
        ({}, 3.0, "?q=3"),
        ({}, "", "?q="),
        ({}, None, ""),
        ({}, [], ""),
        ({"explode": False}, ["a,b", "c"], "?q=a%2Cb,c"),
        ({}, {"sort": ["a", "b"], "page": 0}, "?sort=a&sort=b&page=0"),
        ({"style": "deepObject"}, {"a": [{"b": 1}]}, "?q%5Ba%5D%5B0%5D%5Bb%5D=1"),
        ({"content": {"application/json": {"schema": {}}}}, {"a": [1]}, "?q=%7B%22a%22%3A%5B1%5D%7D"),
        ({"content": {"application/json": {"schema": {}}}}, "a", "?q=%22a%22"),
    ],
)
async def test_a_query_value_stays_one_value(api, options, value, query):
    assert (await send(api, taking(parameter("q", "query", {}, **options)), q=value)).target == f"/{query}"


async def test_a_path_argument_stays_in_its_segment(api):
    source = taking(parameter("id", "path"), path="/文件/{id}/raw")
    assert (await send(api, source, id="../a/b?c#d")).target == "/%E6%96%87%E4%BB%B6/..%2Fa%2Fb%3Fc%23d/raw"


async def test_a_template_may_say_that_an_argument_spans_segments(api):
    assert (await send(api, taking(path="/{name+}"), name="a/b?c")).target == "/a/b%3Fc"


@pytest.mark.parametrize(
    ("source", "value"),
    [
        *((taking(path="/a/{c}"), value) for value in ("..", ".", "", None, [], [""])),
        *((taking(path="/a/{+c}"), value) for value in ("b/../..", "/b")),
        (taking(parameter("c", "path", style="label"), path="/a/{c}"), "."),
        (taking(parameter("c", "header")), "a\r\nX-Other: b"),
        (taking(parameter("c", "header", {})), ["a,b"]),
        (taking(parameter("c", "query", {}, style="spaceDelimited")), ["a b"]),
        (taking(parameter("c", "query", {}, style="deepObject")), {"a][b": 1}),
        (taking(parameter("c", "query", {}), path="/?mode=safe"), {"mode": "other"}),
    ],
)
async def test_an_argument_that_would_make_another_request_is_not_sent(api, source, value):
    with pytest.raises(Rejected):
        await only_tool(source, api.url)(c=value)
    assert api.seen == []


async def test_a_cookie_cannot_add_another(api):
    assert (await send(api, taking(parameter("c", "cookie")), c="a=; b=1")).headers[
        "Cookie"
    ] == "c=a=%3B%20b=1"


@pytest.mark.parametrize(
    ("path", "parameters", "target"),
    [
        ("/a/{id}", [], "/a/7"),
        ("a/{id}", [parameter("id", "path", INTEGER), parameter("gone", "path")], "/a/7"),
        ("/a/:id", [parameter("id", "path", INTEGER)], "/a/7"),
        ("/a/{id:[0-9]{1,3}}", [parameter("id", "path", INTEGER)], "/a/7"),
        ("/a/{id}.json#second", [{"name": "id", "type": "integer"}], "/a/7.json"),
        (
            "/a?action=list",
            [parameter("id", "query", INTEGER), parameter("action", "query")],
            "/a?action=list&id=7",
        ),
        ("/a?id={id}", [parameter("id", "query", INTEGER, style="matrix")], "/a?id=7"),
        ("/a{?id}", [None, parameter("", "query"), parameter("id", "Query", INTEGER)], "/a?id=7"),
    ],
)
async def test_paths_as_documents_really_write_them(api, path, parameters, target):
    assert (await send(api, taking(*parameters, path=path), id=7)).target == target


async def test_a_shared_name_stays_with_the_path_and_body_with_the_body(api):
    parameters = [parameter(name, place) for name in ("id", "body") for place in ("query", "header")]
    operation = {"parameters": [*parameters, parameter("query_id", "cookie")]}
    operation["requestBody"] = {"content": {"application/json": {"schema": STRING}}}
    names = ["id", "query_query_id", "header_id", "query_body", "header_body", "query_id", "body"]
    seen = await send(api, document(operation, "/{id}"), **{name: str(n) for n, name in enumerate(names)})
    assert (seen.target, seen.body) == ("/0?id=1&body=3", b'"6"')
    assert [seen.headers[name] for name in ("id", "body", "Cookie")] == ["2", "4", "query_id=5"]
    assert (await send(api, taking(parameter("body", "query")), body="a")).target == "/?body=a"


async def test_an_operation_overrides_the_parameters_of_its_path(api):
    source = taking(parameter("a", "query", INTEGER))
    source["paths"]["/"]["parameters"] = [parameter("a", "query"), parameter("b", "query")]
    assert (await send(api, source, a=1, b="x")).target == "/?a=1&b=x"

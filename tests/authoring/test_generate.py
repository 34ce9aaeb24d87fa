import ast
import contextlib
import json
import re
import sys
from importlib import metadata

import aiohttp
import pytest
from yarl import URL

from surefoot import ConfigError, Rejected
from surefoot.authoring import generate
from surefoot.documents import read_document
from surefoot.tools import from_openapi
from tests.support.processes import program
from tests.support.shared import shared_path

# It runs as `python -m service` does, in a process that cannot import Surefoot.
START = "import runpy, sys; sys.modules['surefoot'] = None; runpy.run_module('service', run_name='__main__')"

ECHO = """
from service import Call, handles
import json
async def echo(call):
    files = {name: [f.file.read().decode() for f in parts] for name, parts in call.files.items()}
    return {**call.path, **call.query, **call.header, **call.cookie, **files, "body": call.body}
for operation in json.load(open("service/contract.json"))["operations"]:
    handles(operation["label"])(echo)
"""

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
PET = {"type": "object", "required": ["name"], "properties": {"name": STRING, "age": INTEGER}}
REX = {"name": "旺财", "age": 3}


@contextlib.asynccontextmanager
async def running(folder):
    async with program(START, "--port", "0", cwd=folder) as process:
        url = (await process.stdout.readline()).decode().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        async with aiohttp.ClientSession() as session:

            async def ask(method, path, **options):
                async with session.request(method, URL(url + path, encoded=True), **options) as response:
                    is_json = response.content_type.endswith("json")
                    ask.headers = response.headers
                    return response.status, await (response.json() if is_json else response.text())

            ask.url = url
            yield ask
        process.terminate()
        assert await process.wait() == 0


def as_json(schema, **more):
    return {"content": {"application/json": {"schema": schema, **more}}}


def pets(version):
    if version == "2.0":
        pet = {"$ref": "#/definitions/Pet"}
        root = {"swagger": version, "basePath": "/v1", "definitions": {"Pet": PET}}
        number, ok = INTEGER, {"schema": pet}
        shown = ok | {"examples": {"application/json": REX}}
        body = {"parameters": [{"name": "pet", "in": "body", "required": True, "schema": pet}]}
    else:
        pet = {"$ref": "#/components/schemas/Pet"}
        root = {"openapi": version, "servers": [{"url": "/v1"}], "components": {"schemas": {"Pet": PET}}}
        number, ok = {"schema": INTEGER}, as_json(pet)
        shown = as_json(pet, examples={"wrong": {"value": {}}, "right": {"value": REX}})
        body = {"requestBody": {"required": True, **ok}}
    one = {"operationId": "getPet", "parameters": [{"name": "id", "in": "path", **number}]}
    paths = {
        "/pets/{id}": {"get": one | {"responses": {"200": shown, "404": {}}}},
        "/pets/mine": {"get": {"responses": {"200": ok}}},
        "/pets": {"post": {"operationId": "addPet", "responses": {"201": ok}, **body}},
    }
    return root | {"info": {"title": "Pet Shop"}, "paths": paths}


def one_operation(path="/x", **operation):
    return {"openapi": "3.1.0", "paths": {path: {"post": {"responses": {"200": as_json({})}, **operation}}}}


VERSIONS = pytest.mark.parametrize("version", ["2.0", "3.0.3", "3.1.0"])


@VERSIONS
async def test_a_fresh_stub_checks_requests_and_answers_with_marked_examples(version, tmp_path):
    stub = generate(pets(version), tmp_path)
    assert (stub.operations, stub.with_example) == (3, 1)
    async with running(tmp_path) as ask:
        assert await ask("GET", "/health") == (200, {"status": "ok"})
        assert await ask("GET", "/pets/7") == await ask("GET", "/v1/pets/7") == (200, REX)
        assert ask.headers["X-Stub-Example"] == "true"
        as_json = {"headers": {"Content-Type": "application/json"}}
        for method, path, options, status, words in [
            ("GET", "/pets/seven", {}, 400, "path.id"),
            ("GET", "/pets/mine", {}, 501, "not implemented"),
            ("POST", "/pets", {"json": REX}, 501, "not implemented"),
            ("POST", "/pets", {"json": {"age": "3"}}, 400, "body.age"),
            ("POST", "/pets", {}, 400, "required"),
            ("POST", "/pets", {"data": "{", **as_json}, 400, "not valid"),
            ("POST", "/pets", {"data": '{"name": "a", "b": NaN}', **as_json}, 400, "finite"),
            ("POST", "/pets", {"data": "[" * 100_000, **as_json}, 400, "nested"),
            ("POST", "/pets", {"data": "name"}, 415, "application/json"),
            ("PUT", "/pets", {}, 405, "POST"),
            ("GET", "/cats", {}, 404, "no such path"),
        ]:
            got, problem = await ask(method, path, **options)
            assert (got, problem["status"]) == (status, status), problem
            assert words in problem["detail"]


@VERSIONS
async def test_filled_in_handlers_serve_the_imported_tools_and_their_responses_are_checked(version, tmp_path):
    generate(pets(version), tmp_path)
    source = (tmp_path / "handlers.py").read_text("utf-8")
    cases = "{1: Reply(status=404), 2: {'age': 1}, 3: Reply(status=418), 4: None}"
    for answer in (f"{cases}[call.path['id']]", "{'name': 'mine'}", "call.body"):
        source = source.replace("return call.example()  #", f"return {answer}  #", 1)
    (tmp_path / "handlers.py").write_text(source.replace("async def add_pet", "def add_pet"), "utf-8")
    entry = read_document(tmp_path / "surefoot.yaml").value["tools"]["pet_shop"]
    async with running(tmp_path) as ask:
        tools = {tool.name: tool for tool in from_openapi(tmp_path / entry["openapi"], base_url=ask.url)}
        assert await tools["addPet"](body=REX) == REX
        with pytest.raises(Rejected):
            await tools["getPet"](id=1)
        assert await ask("POST", "/pets", json=REX) == (201, REX)
        for number, words in ((2, "breaks"), (3, "breaks"), (4, "breaks"), (5, "failed")):
            status, problem = await ask("GET", f"/pets/{number}")
            assert (status, words in problem["detail"]) == (500, True)


SHAPES = [
    (INTEGER, 5),
    (STRING, "12"),
    ({"type": "array", "items": INTEGER}, [1, 2]),
    ({"type": "array", "items": INTEGER}, [1]),
    ({"type": "object", "properties": {"r": INTEGER, "s": STRING}}, {"r": 1, "s": "2"}),
    ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, True),
]
STYLES = {
    "path": ["simple", "label", "matrix"],
    "query": ["form", "spaceDelimited", "pipeDelimited", "deepObject"],
    "header": ["simple"],
    "cookie": ["form"],
}


async def test_every_style_reaches_the_handler_as_the_value_that_was_sent(tmp_path):
    cases = [
        (location, style, explode, schema, value)
        for location, styles in STYLES.items()
        for style in styles
        for explode in (True, False)
        for schema, value in SHAPES + [(STRING, "中 a/b,c%41+.;=")] * (location != "header")
        if not (style.endswith("Delimited") and explode)
    ]
    paths = {}
    for number, (location, style, explode, schema, _) in enumerate(cases):
        parameter = {"name": "p", "in": location, "style": style, "explode": explode, "schema": schema}
        path = f"/路/{number}" + "/{p}" * (location == "path")
        paths |= one_operation(path, parameters=[parameter | {"required": True}])["paths"]
    api = {"openapi": "3.1.0", "paths": paths}
    generate(api, tmp_path)
    (tmp_path / "handlers.py").write_text(ECHO)
    async with running(tmp_path) as ask:
        for tool, case in zip(from_openapi(api, base_url=ask.url), cases, strict=True):
            assert repr((await tool(p=case[-1]))["p"]) == repr(case[-1]), case


async def test_parameters_and_forms_as_other_clients_write_them(tmp_path):
    numbers = {"type": "array", "items": INTEGER}
    parameters = [
        {"name": "n", "in": "query", "schema": INTEGER | {"maximum": 9}},
        {"name": "ids", "in": "query", "schema": numbers, "explode": False},
        {"name": "pet", "in": "query", **as_json(PET)},
        {"name": "X-Ids", "in": "header", "schema": numbers, "required": True},
    ]
    properties = {"age": INTEGER, "ids": numbers, "pet": PET, "photo": STRING | {"format": "binary"}}
    form = {"schema": {"required": ["age"], "properties": properties, "additionalProperties": False}}
    body = {"content": {"application/x-www-form-urlencoded": form, "multipart/form-data": form}}
    generate(one_operation(parameters=parameters, requestBody=body), tmp_path)
    (tmp_path / "handlers.py").write_text(ECHO)
    headers = {"x-ids": "1, 2"}
    async with running(tmp_path) as ask:
        sent = await ask("POST", "/x?ids=1%2C2&pet=%7B%22name%22:%22a+b%22%7D", headers=headers)
        assert sent == (200, {"ids": [1, 2], "pet": {"name": "a b"}, "X-Ids": [1, 2], "body": None})
        fields = [("age", "3"), ("ids", "1"), ("ids", "2"), ("pet[name]", "7")]
        _, got = await ask("POST", "/x", headers=headers, data=fields)
        assert got["body"] == {"age": 3, "ids": [1, 2], "pet": {"name": "7"}}
        upload = aiohttp.FormData({"age": "3"})
        upload.add_field("pet", json.dumps(REX), content_type="application/json")
        upload.add_field("photo", b"pixels", filename="a.png")
        _, got = await ask("POST", "/x", headers=headers, data=upload)
        assert (got["body"], got["photo"]) == ({"age": 3, "pet": REX, "photo": "a.png"}, ["pixels"])
        for query, data, words in [
            ("n=10", None, "query.n"),
            ("n=1&n=2", None, "query.n"),
            ("ids=1,x", None, "query.ids.1"),
            ("pet=%7B%7D", None, "query.pet"),
            ("", {"age": "old"}, "body.age"),
            ("", {"age": "1", "colour": "red"}, "colour"),
        ]:
            status, problem = await ask("POST", f"/x?{query}", headers=headers, data=data)
            assert (status, words in problem["detail"]) == (400, True), problem
        assert "header.X-Ids: it is required" in (await ask("POST", "/x"))[1]["detail"]


async def test_the_documents_text_never_becomes_code(tmp_path):
    texts = ['"""\nopen("ran", "w")\n"""', "'); open('ran', 'w') #\\", "${HOME} {0} \0\r\u202e"]
    ids = [*texts, "class", "handles", "Call", "getPet", "get_pet", "ｇetPet", "查询", "1st", "²", "None"]
    paths = {
        f"/{number}/{texts[0]}": {"get": {"operationId": name, "summary": texts[number % 3]}}
        for number, name in enumerate(ids)
    }
    generate({"openapi": "3.0.0", "info": {"title": "".join(texts)}, "paths": paths}, tmp_path)
    tree = ast.parse((tmp_path / "handlers.py").read_text("utf-8"))
    assert len({node.name for node in tree.body[2:]}) == len(tree.body) - 2 == len(ids)
    calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    assert calls == {"handles", "call.example"}
    (name,) = read_document(tmp_path / "surefoot.yaml").value["tools"]
    assert re.fullmatch(r"\w+", name)
    async with running(tmp_path) as ask:
        assert (await ask("GET", URL.build(path=f"/3/{texts[0]}").raw_path))[0] == 501
    assert not (tmp_path / "ran").exists()


def test_nothing_is_overwritten_and_force_keeps_what_it_replaces(tmp_path):
    (tmp_path / "handlers.py").write_text("mine")
    with pytest.raises(ConfigError, match=r"already has handlers\.py"):
        generate(pets("3.1.0"), tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["handlers.py"]
    assert generate(pets("3.1.0"), tmp_path, force=True).kept == ["handlers.py.bak"]
    (tmp_path / "handlers.py").write_text("mine too")
    assert generate(pets("3.1.0"), tmp_path, force=True).kept == ["handlers.py.bak1"]
    assert [file.read_text() for file in sorted(tmp_path.glob("*.bak*"))] == ["mine", "mine too"]
    with pytest.raises(ConfigError, match="cannot be written"):
        generate(pets("3.1.0"), tmp_path / "handlers.py")


async def test_the_health_route_gives_way_and_a_broken_operation_is_left_out(tmp_path):
    broken = one_operation(requestBody=as_json({"$ref": "#/nowhere"}))
    with pytest.raises(ConfigError, match="no operation"):
        generate(broken, tmp_path)
    broken["paths"]["/health"] = {"get": {}}
    stub = generate(broken, tmp_path)
    assert ["POST /x" in reason and "leads nowhere" in reason for reason in stub.left_out] == [True]
    assert f"{stub.health}'" in (tmp_path / "Dockerfile").read_text()
    async with running(tmp_path) as ask:
        assert [(await ask("GET", path))[0] for path in ("/health", stub.health)] == [501, 200]


def test_every_library_that_the_stub_imports_is_pinned(tmp_path):
    generate(pets("3.1.0"), tmp_path)
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    pins = dict(line.split(" ;")[0].split("==") for line in lines)
    assert all(metadata.version(name) == version for name, version in pins.items())
    code = "".join(file.read_text("utf-8") for file in tmp_path.glob("service/*.py"))
    imported = set(re.findall(r"^(?:from|import) (\w+)", code, re.MULTILINE)) - sys.stdlib_module_names
    assert imported | {"yarl"} <= {name.replace("-", "_") for name in pins}


async def test_stubs_of_published_documents_start_and_have_every_operation(tmp_path):
    files = sorted(shared_path("data", "openapi").glob("*/*.*"))
    assert files
    for file in files:
        folder = tmp_path / file.parent.name
        assert generate(file, folder).left_out == []
        async with running(folder) as ask:
            for operation in json.loads((folder / "service/contract.json").read_bytes())["operations"]:
                method, path = operation["label"].split()
                status, answer = await ask(method, re.sub(r"\{.*?\}", "1", path))
                assert status in (400, 501, operation.get("example", {}).get("status")), (path, answer)


async def test_paths_that_differ_only_in_a_parameters_schema_are_told_apart(tmp_path):
    paths = {}
    for name, schema in (("id", INTEGER), ("name", STRING)):
        parameter = {"name": name, "in": "path", "schema": schema}
        paths |= one_operation(f"/pets/{{{name}}}", parameters=[parameter])["paths"]
    generate({"openapi": "3.0.0", "paths": paths}, tmp_path)
    (tmp_path / "handlers.py").write_text(ECHO)
    async with running(tmp_path) as ask:
        assert await ask("POST", "/pets/7") == (200, {"id": 7, "body": None})
        assert await ask("POST", "/pets/rex") == (200, {"name": "rex", "body": None})

import json
from urllib.parse import parse_qsl

import pytest
from werkzeug import Request

from surefoot import Rejected
from tests.tools.openapi.documents import INTEGER, STRING, body, document, fields, parameter, ref, send

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
FILE = {"type": "string", "format": "binary"}


def array(items, **rest):
    return {"type": "array", "items": items, **rest}


def parsed(seen):
    return Request.from_values(method="POST", content_type=seen.headers["Content-Type"], data=seen.body)


@pytest.mark.parametrize(
    ("media_type", "schema", "value", "content_type", "data"),
    [
        ("application/json", array(INTEGER), [1, 2], None, b"[1,2]"),
        ("application/json", STRING, "中", None, '"中"'.encode()),
        ("application/json", {"nullable": True}, None, None, b"null"),
        ("application/merge-patch+json", None, {"a": None}, None, b'{"a":null}'),
        ("application/*+json", fields(), {}, "application/json", b"{}"),
        ("*/*", fields(), {}, "application/json", b"{}"),
        ("*/*", FILE, "a", "application/octet-stream", b"a"),
        ("text/csv", STRING, "中,1", "text/csv; charset=utf-8", "中,1".encode()),
        ("text/plain; charset=gbk", None, "中", None, "中".encode("gbk")),
        (f"{FORM}; charset=gbk", fields(), {"a": "中"}, None, b"a=%D6%D0"),
        ("application/x-ndjson", array(fields()), [{"a": 1}, {}], None, b'{"a":1}\n{}\n'),
        ("application/xml", STRING, "<a/>", None, b"<a/>"),
        ("application/octet-stream", None, {"base64": "AP8="}, None, b"\x00\xff"),
        ("image/png", {"type": "string", "format": "base64"}, "AP8=", None, b"AP8="),
        ("image/*", FILE, {"base64": "AP8=", "filename": "a.PNG"}, "image/png", b"\x00\xff"),
    ],
)
async def test_each_media_type_is_written_as_it_says(api, media_type, schema, value, content_type, data):
    seen = await send(api, document(body(schema, media_type)), body=value)
    assert (seen.headers["Content-Type"], seen.body) == (content_type or media_type, data)


async def test_an_optional_body_that_is_left_out_is_not_sent(api):
    seen = await send(api, document({"requestBody": {"content": {"application/json": {}}}}))
    assert (seen.body, seen.headers.get("Content-Type")) == (b"", None)


async def test_json_is_preferred_unless_the_body_holds_a_file(api):
    for field, expected in ((STRING, "application/json"), (FILE, MULTIPART)):
        kinds = ("application/xml", FORM, MULTIPART, "application/json")
        operation = {"requestBody": {"content": {kind: {"schema": fields(a=field)} for kind in kinds}}}
        seen = await send(api, document(operation), body={"a": "x"})
        assert seen.headers["Content-Type"].startswith(expected)


async def test_id_in_both_path_and_body(api):
    source = document({"parameters": [parameter("id", "path")], **body(fields(id=INTEGER))}, "/{id}", "put")
    seen = await send(api, source, id="old", body={"id": 2})
    assert (seen.method, seen.target, json.loads(seen.body)) == ("PUT", "/old", {"id": 2})


async def test_a_form_with_encodings_and_a_cookie_parameter(api):
    encoding = {
        "csv": {"explode": False},
        "deep": {"style": "deepObject", "explode": True},
        "whole": {"contentType": "application/json"},
    }
    operation = {"parameters": [parameter("session", "cookie")], **body(fields(), FORM, encoding=encoding)}
    value = {
        "a": "1&b=+",
        "many": [1, True],
        "csv": [1, 2],
        "deep": {"k": 1},
        "whole": [1],
        "o": {"k": 1},
        "n": None,
    }
    seen = await send(api, document(operation), session="s1", body=value)
    assert seen.headers["Cookie"] == "session=s1"
    assert parse_qsl(seen.body.decode()) == [
        *[("a", "1&b=+"), ("many", "1"), ("many", "true"), ("csv", "1,2")],
        *[("deep[k]", "1"), ("whole", "[1]"), ("o", '{"k":1}')],
    ]


async def test_multipart_with_files(api):
    schemas = {
        "Upload": fields(logo=ref("File"), pages=array(FILE), link={"oneOf": [FILE, STRING]}),
        "File": FILE,
    }
    operation = body(ref("Upload"), MULTIPART, encoding={"logo": {"contentType": "image/png, image/gif"}})
    value = {
        "logo": {"base64": "AP8=", "filename": '图"\r\n.gif'},
        "pages": ["一", {"text": "b", "media_type": "text/csv"}],
        "link": "elsewhere",
        "tags": ["a", 2],
        "about": {"k": "值"},
    }
    seen = await send(api, document(operation, schemas=schemas), body=value)
    with parsed(seen) as request:
        assert [(name, f.content_type, f.read()) for name, f in request.files.items(multi=True)] == [
            ("logo", "image/gif", b"\x00\xff"),
            ("pages", "application/octet-stream", "一".encode()),
            ("pages", "text/csv", b"b"),
        ]
        assert request.form.to_dict(flat=False) == {
            "link": ["elsewhere"],
            "tags": ["a", "2"],
            "about": ['{"k":"值"}'],
        }
    assert 'filename="图%22%0D%0A.gif"'.encode() in seen.body


@pytest.mark.parametrize(
    "file", [{"base64": "not base64!"}, {"text": "a"}, {"text": "a", "media_type": "text/html"}]
)
async def test_a_file_that_cannot_be_sent_is_rejected(api, file):
    with pytest.raises(Rejected, match="body needs"):
        await send(api, document(body(FILE, "image/*")), body=file)
    assert api.seen == []


async def test_swagger_bodies(api):
    def swagger(*parameters):
        return document({"parameters": list(parameters)}, version="2.0", schemas={"Pet": fields(id=INTEGER)})

    whole = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    ids = {"name": "ids", "in": "formData", "type": "array", "items": INTEGER, "required": True}
    file = {"name": "f", "in": "formData", "type": "file"}
    assert (await send(api, swagger(whole), body={"id": 1})).body == b'{"id":1}'
    assert (await send(api, swagger(ids), body={"ids": [1, 2]})).body == b"ids=1,2"
    with parsed(await send(api, swagger(ids, file), body={"ids": [1, 2], "f": "a"})) as request:
        assert (request.form["ids"], request.files["f"].read()) == ("1,2", b"a")


async def test_xml_follows_the_schema(api):
    pet = fields(
        id=INTEGER | {"xml": {"attribute": True}},
        name=STRING | {"xml": {"prefix": "p", "namespace": "urn:p"}},
        urls=array(STRING | {"xml": {"name": "url"}}, xml={"wrapped": True}),
        tags=array(ref("Tag")),
    )
    schemas = {"Pet": pet | {"xml": {"name": "pet"}}, "Tag": fields(on={"type": "boolean"})}
    source = document(body(ref("Pet"), "application/xml"), schemas=schemas)
    seen = await send(
        api, source, body={"tags": [{"on": True}], "urls": ["a", "b"], "name": "<猫&>", "id": 7}
    )
    assert seen.body.decode() == (
        '<pet id="7"><p:name xmlns:p="urn:p">&lt;猫&amp;&gt;</p:name>'
        "<urls><url>a</url><url>b</url></urls><tags><on>true</on></tags></pet>"
    )
    for value in ({"a><b": 1}, {"name": "\x00"}):
        with pytest.raises(Rejected):
            await send(api, source, body=value)

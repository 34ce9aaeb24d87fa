import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest

from surefoot import Tool
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools import Cleanup, Contract
from tests.support.shared import shared_path

DRAFT7 = "http://json-schema.org/draft-07/schema#"
DRAFT2020 = "https://json-schema.org/draft/2020-12/schema"


def problem_with(contract, value):
    try:
        contract.check(value)
    except InvalidValue as error:
        return error.message
    return None


@pytest.mark.parametrize(("folder", "dialect"), [("draft7", DRAFT7), ("draft2020-12", DRAFT2020)])
def test_contracts_agree_with_every_required_test_of_the_suite(folder, dialect):
    suite = shared_path("data", "json_schema_suite")
    resources = {
        f"http://localhost:1234/{path.relative_to(suite / 'remotes').as_posix()}": json.loads(
            path.read_bytes()
        )
        for path in (suite / "remotes").rglob("*.json")
    }
    wrong, count = [], 0
    for path in sorted((suite / "tests" / folder).glob("*.json")):
        for group in json.loads(path.read_bytes()):
            contract = Contract(group["schema"], resources=resources, dialect=dialect)
            for case in group["tests"]:
                count += 1
                problem = problem_with(contract, case["data"])
                is_sound = problem is None or re.match(r"(?s).+: expected \S.*\S, received \S", problem)
                if (problem is None) != case["valid"] or not is_sound:
                    wrong.append((path.name, group["description"], case["description"], problem))
    assert wrong == []
    assert count > 900


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (False, 1, "x: expected no value here, received 1"),
        (
            {"not": {"type": "integer"}},
            1,
            'x: expected a value that does not fit {"type":"integer"}, received 1',
        ),
        ({"uniqueItems": True}, [1, 1], "x: expected items that all differ, received [1,1]"),
        (
            {"anyOf": [{"minimum": 5}, {"maximum": 0}]},
            1,
            "x: expected one of the schema's choices, received 1",
        ),
        (
            {"propertyNames": {"maxLength": 1}},
            {"地址": 1},
            'x.地址: expected a field name that the schema allows, received "地址"',
        ),
    ],
)
def test_a_problem_is_put_in_words(schema, value, message):
    assert problem_with(Contract({"properties": {"x": schema}}), {"x": value}) == message


def test_formats_are_checked_unless_the_named_dialect_says_otherwise():
    schema = {"format": "date"}
    assert problem_with(Contract(schema), "soon")
    assert problem_with(Contract({"$schema": DRAFT7, **schema}), "soon")
    assert not problem_with(Contract({"$schema": DRAFT2020, **schema}), "soon")
    assert not problem_with(Contract(schema, dialect=DRAFT2020), "soon")
    assert problem_with(Contract({"$schema": DRAFT7, **schema}, dialect=DRAFT2020), "soon")


def test_a_tool_takes_a_draft_7_schema():
    pair = {"items": [{"$ref": "#/definitions/n"}], "additionalItems": False}
    schema = {"$schema": DRAFT7, "properties": {"pair": pair}, "definitions": {"n": {"type": "integer"}}}
    contract = Tool("t", input_schema=schema, run=print).input
    assert problem_with(contract, {"pair": [1]}) is None
    assert problem_with(contract, {"pair": ["a"]}) == 'pair.0: expected integer, received "a"'
    assert problem_with(contract, {"pair": [1, 2]}) == "pair: expected at most 1 items, received [1,2]"


@pytest.fixture
def schema_server():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/s.json", asked
        server.shutdown()


def test_nothing_is_ever_fetched(schema_server, tmp_path):
    url, asked = schema_server
    (tmp_path / "s.json").write_text("{}")
    for uri in (url, (tmp_path / "s.json").as_uri()):
        for schema in (
            {"$ref": uri},
            {"$dynamicRef": uri},
            {"$id": uri.replace("s.json", "other.json"), "items": {"$ref": "s.json"}},
            {"$ref": "urn:known"},
            {"$schema": uri},
        ):
            with pytest.raises(ConfigError, match="not followed"):
                Contract(schema, resources={"urn:known": {"$ref": uri}})
        assert problem_with(Contract({"$ref": uri}, resources={uri: {"type": "string"}}), 1)
    assert asked == []


def chain(length, link=lambda ref: ref):
    links = {f"a{i}": link({"$ref": f"#/$defs/a{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/a0", "$defs": links | {f"a{length}": {"type": "string"}}}


def nested(levels):
    schema = {}
    for _ in range(levels):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"anyOf": [{"not": {"$ref": "#/$defs/a"}}]}}},
        {"$anchor": "me", "allOf": [{"$ref": "#me"}]},
        {"$id": "http://localhost/a", "$ref": "b", "$defs": {"b": {"$id": "b", "$ref": "a"}}},
        {"$dynamicAnchor": "me", "$dynamicRef": "#me"},
        {"$schema": DRAFT7, "$ref": "#/definitions/a", "definitions": {"a": {"$ref": "#"}}},
        {"$ref": "urn:loop"},
    ],
)
def test_a_loop_of_references_is_refused(schema):
    with pytest.raises(ConfigError, match="leads back to itself"):
        Contract(schema, resources={"urn:loop": {"$ref": "#"}})


@pytest.mark.parametrize("build", [lambda: nested(129), lambda: nested(100_000), lambda: chain(20_000)])
def test_nesting_past_the_limit_is_refused(build):
    with pytest.raises(ConfigError, match="nested"):
        Contract(build())


def test_recursion_through_a_value_and_nesting_within_the_limit_are_fine():
    assert problem_with(Contract({"type": "array", "items": {"$ref": "#"}}), [[[1]]]).startswith("0.0.0:")
    assert problem_with(Contract(nested(120)), []) is None
    assert problem_with(Contract(chain(40)), 1)
    assert problem_with(Contract({"const": {"$ref": "#"}}), {"$ref": "#"}) is None


def test_the_longest_chain_at_each_level_of_the_deepest_value_leaves_the_process_alive():
    schema = chain(23, lambda ref: {"allOf": [ref]})
    schema["$defs"]["a23"] = {"type": "array", "items": {"$ref": "#/$defs/a0"}}
    value = 1
    for _ in range(127):
        value = [value]
    assert problem_with(Contract(schema), value).endswith("expected array, received 1")


@pytest.mark.parametrize("name", ["node", "a/b~ 节点%"])
def test_a_fault_deep_in_a_tree_of_choices_is_found_and_named(name):
    node = {"$ref": "#/$defs/" + quote(name.replace("~", "~0").replace("/", "~1"))}
    fields = {"children": {"items": node}, "name": {"type": "string"}}
    kinds = [{"properties": {**fields, "type": {"enum": [kind]}}} for kind in range(15)]
    contract = Contract({**node, "$defs": {name: {"oneOf": kinds}}})
    tree = {"type": 1, "name": 7}
    for _ in range(12):
        tree = {"type": 3, "children": [tree]}
    with pytest.raises(InvalidValue) as broken:
        contract.repair(tree)
    assert broken.value.message == "children.0." * 12 + "name: expected string, received 7"
    with pytest.raises(InvalidValue, match="expected string"):
        Cleanup(enums=True).apply(tree, contract)


def test_json_text_is_decoded_inside_a_choice_with_references():
    optional = {"anyOf": [{"$ref": "#/$defs/o"}, {"type": "null"}]}
    contract = Contract({"properties": {"x": optional}, "$defs": {"o": {"type": "object"}}})
    assert contract.repair({"x": "{}"}) == ({"x": {}}, ("x",))
    assert problem_with(contract, {"x": 1}) == "x: expected object or null, received 1"


def test_a_choice_is_explained_wherever_it_is_defined_and_whatever_lies_unused():
    parts = {"used": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "unused": {"$ref": "#/nowhere"}}
    for home in ("$defs", "components"):
        contract = Contract({"items": {"$ref": f"#/{home}/used"}, home: parts})
        assert problem_with(contract, ["a", 1]) == "1: expected string or null, received 1"

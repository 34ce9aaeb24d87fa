import json
from collections import Counter
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from surefoot import ConfigError, Tool, ask_person, tool
from surefoot.authoring import lint_openapi, lint_tools, load_profile
from surefoot.authoring.hedges import hedges_in
from surefoot.authoring.profiles import PROFILES
from tests.support.processes import ROOT
from tests.support.shared import shared_path

TEXT = "Look up one order by its number."
ORDER = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer"}}}
REF = {"$ref": "#/components/schemas/Order"}


def content(schema=REF, **more):
    return {"content": {"application/json": {"schema": schema, **more}}}


def answering(schema=REF, **more):
    return {"responses": {"200": content(schema, **more)}}


def operation(name="getOrder", **changes):
    clean = {"operationId": name, "description": TEXT, "tags": ["data"], **answering(example={"id": 1})}
    return {key: value for key, value in (clean | changes).items() if value is not None}


def document(version="3.1.0", order=ORDER, **methods):
    return {"openapi": version, "paths": {"/orders": methods}, "components": {"schemas": {"Order": order}}}


def rules(findings):
    return [finding.rule for finding in findings]


def query(**more):
    return {"parameters": [{"name": "q", "in": "query", **more}]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"operationId": None}, ["id-missing"]),
        ({"operationId": "orders/get"}, ["id-illegal"]),
        ({"operationId": "x" * 65}, ["id-illegal"]),
        ({"description": None}, ["description-missing"]),
        ({"description": None, "summary": TEXT}, []),
        ({"description": "x" * 19}, ["description-length"]),
        ({"description": "x" * 20}, []),
        ({"description": "x" * 200}, []),
        ({"description": "x" * 201}, ["description-length"]),
        ({"description": "按订单号查询物流状态"}, []),
        ({"description": "查询订单"}, ["description-length"]),
        ({"description": "查" * 200}, []),
        ({"description": "It probably finds an order."}, ["description-hedges"]),
        ({"summary": "Maybe find it"}, ["description-hedges"]),
        ({"tags": ["orders"]}, ["category"]),
        ({"tags": None, "x-category": "API"}, []),
        ({"x-category": "web"}, ["category"]),
        (answering({}), ["schema-missing"]),
        ({"responses": {"200": {"description": "ok"}}}, ["schema-missing"]),
        ({"responses": None}, ["schema-missing"]),
        ({"responses": {"204": {}}}, []),
        ({"responses": {"200": {"content": {"image/png": {}}}}}, []),
        (query(), ["schema-missing"]),
        (answering(), ["example-missing"]),
        (answering({"properties": {"id": {"example": 1}}}), []),
        (answering(example={"id": "1"}), ["example-invalid"]),
        (answering(example='{"id": 1}'), []),
        (answering(examples={"a": {"value": {}}, "b": {"externalValue": "x"}}), ["example-invalid"]),
        (answering({"items": {"type": "string", "examples": ["a", 1]}}), ["example-invalid"]),
        (answering({"type": "string", "format": "date"}, example="soon"), ["example-format"]),
        (query(schema={"type": "integer"}, example="x"), ["example-invalid"]),
        (query(**content(example={})), ["example-invalid"]),
        (answering({"items": {"oneOf": [REF, {"type": "string"}]}}, example=[]), ["response-union"]),
        (answering({"anyOf": [REF, {"type": "null"}]}, example=None), []),
        (answering({"oneOf": [{"const": 1}, {"const": 2}]}, example=1), []),
        (query(schema={"oneOf": [{"type": "integer"}, {"type": "string"}]}), []),
        (answering({"$ref": "#/nowhere"}, example=1), ["ref-broken"]),
        ({"responses": {"200": {"$ref": "other.yaml#/ok"}}}, ["ref-broken"]),
        (query(schema={"type": "array"}, style="matrix"), ["not-importable"]),
    ],
)
def test_each_rule_finds_its_fault_and_no_other(changes, expected):
    assert rules(lint_openapi(document(get=operation(**changes)))) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["reconcile-missing"]),
        ({"x-effect": "write"}, ["reconcile-missing"]),
        ({"x-effect": "idempotent"}, []),
        ({"x-effect": "read"}, []),
        ({"x-effect": "safe"}, ["reconcile-invalid"]),
        ({"x-reconcile": "getOrder"}, []),
        ({"x-reconcile": "getOrders"}, ["reconcile-invalid"]),
        ({"x-reconcile": "pay"}, ["reconcile-invalid"]),
        ({"parameters": [{"name": "idempotency-key", "in": "header", "schema": {"type": "string"}}]}, []),
    ],
)
def test_a_write_needs_a_way_to_be_reconciled(changes, expected):
    assert rules(lint_openapi(document(get=operation(), post=operation("pay", **changes)))) == expected


def test_examples_are_judged_by_the_documents_own_dialect():
    properties = {"id": {"type": "integer", "readOnly": True}, "note": {"type": "string", "nullable": True}}
    order = {"required": ["id"], "properties": properties, "example": {"note": None}}
    pay = operation("pay", requestBody=content(example={"note": None}), **{"x-effect": "idempotent"})
    assert lint_openapi(document("3.0.3", order, post=pay)) == []
    ok = {"schema": ORDER, "examples": {"application/json": {"id": "x"}}}
    swagger = {"swagger": "2.0", "paths": {"/o": {"get": operation(responses={"200": ok})}}}
    assert rules(lint_openapi(swagger)) == ["example-invalid"]


def test_findings_give_the_line_and_a_shared_recursive_schema_is_reported_once(tmp_path):
    order = {"properties": {"next": REF, "id": {"type": "integer", "example": "one"}}}
    other = operation(**{"x-effect": "read"})
    text = json.dumps(document(order=order, get=operation(), post=other), indent=1)
    (tmp_path / "a.json").write_text(text.replace('"openapi"', '"x": 1, "x": 2, "openapi"'))
    findings = lint_openapi(tmp_path / "a.json")
    assert rules(findings) == ["key-duplicate", "example-invalid", "id-duplicate"]
    lines = [text.splitlines()[int(finding.place.split(":")[-2]) - 1].strip() for finding in findings]
    assert lines == ['"openapi": "3.1.0",', '"example": "one"', '"operationId": "getOrder",']
    assert findings[2].operation == "POST /orders (getOrder)"
    assert "GET /orders" in findings[2].message


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Maybe it Seems\nto work; maybe.", ["maybe", "seems to"]),
        ("A mighty call in May, of the kind of `maybe` at http://x.example/might, or maybe_id.", []),
        ("它也许会返回订单，可能失败，maybe会", ["也许", "可能", "maybe"]),
        ("尽可能返回所有时区中带有时间戳的可能的值，不可能重复，取最大概率", []),
    ],
)
def test_hedges_are_whole_words(text, found):
    assert hedges_in(text) == found


class Order(BaseModel):
    id: Annotated[int, Field(examples=["one"])]


class Page(BaseModel):
    orders: list[Order] | Order


def test_the_same_rules_apply_to_tools():
    @tool(effect="read", tags=["data"])
    def find(number: Annotated[int, Field(examples=[7])]) -> Page:
        """Look up one order by its number."""

    bare = Tool("退款", run=print)
    schema = {"properties": {"a/b": {"$ref": "#"}}, "type": "object", "examples": [{"a/b": {}}]}
    settled = Tool(
        "find", TEXT, schema, lambda **_: 0, output_schema={"const": 0, "examples": [0]}, tags=["api"]
    )
    settled.reconcile(lambda **_: None)
    findings = lint_tools([find, bare, settled, bare, ask_person], lambda t: f"app.py:{len(t.name)}:1")
    assert [(finding.operation, finding.rule) for finding in findings] == [
        ("find", "example-invalid"),
        ("find", "response-union"),
        ("退款", "id-illegal"),
        ("退款", "description-missing"),
        ("退款", "schema-missing"),
        ("退款", "schema-missing"),
        ("退款", "category"),
        ("退款", "reconcile-missing"),
        ("find", "id-duplicate"),
    ]
    assert findings[0].place == "app.py:4:1"
    assert "Order/properties/id" in findings[0].message


def test_profiles_choose_rules_levels_and_words(tmp_path):
    api = document(get=operation(None, description="Roughly right.", tags=["crm"]))

    def levels(profile):
        return {finding.rule: finding.level for finding in lint_openapi(api, profile)}

    assert levels("minimal") == {}
    assert levels("default") == {"id-missing": "error", "description-length": "warning", "category": "note"}
    assert levels("strict") == dict.fromkeys(levels("default"), "error")
    own = "rules: {id-missing: off, description-hedges: note}\nmin_description: 5\n"
    (tmp_path / "own.yaml").write_text(f"extends: strict\n{own}categories: [crm]\nhedges: [roughly]\n")
    assert levels(tmp_path / "own.yaml") == {"description-hedges": "note"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rules:\n  categry: off", r"p\.yaml:2:3: .*\n.*'category'"),
        ("rules: {category: warn}", r":1:9: .*\n.*'warning'"),
        ("rules: {category: [a]}", "no level"),
        ("rule: {}", "Did you mean 'rules'"),
        ("extends: lax", "no profile 'lax'"),
        ("rules: [category]", "not a mapping"),
        ("max_description: many", "whole number"),
        ("max_description: 5", "is over"),
        ("hedges: maybe", "list of words"),
        ("", "is a mapping"),
    ],
)
def test_a_bad_profile_is_refused_with_its_place(text, words, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(ConfigError, match=words):
        load_profile(tmp_path / "p.yaml")


def test_every_rule_is_documented_with_its_level():
    page = (ROOT / "docs/authoring.md").read_text("utf-8")
    levels = PROFILES["default"].levels
    assert [rule for rule, level in levels.items() if f"| `{rule}` | {level} |" not in page] == []


def test_published_documents_are_linted_and_each_finding_is_placed_once():
    files = sorted(shared_path("data", "openapi").glob("*/*.*"))
    assert files
    for file in files:
        findings = lint_openapi(file)
        assert findings
        assert max(Counter(findings).values()) == 1
        assert all(f.place.startswith(f"{file}:") and f.operation and f.fix for f in findings)
        errors = {finding.rule for finding in findings if finding.level == "error"}
        assert errors <= {"description-missing", "example-invalid"}


def test_a_named_schema_that_tools_share_is_reported_once():
    def tool_with(name, example):
        schema = {"$ref": "#/$defs/Id", "$defs": {"Id": {"type": "object", "examples": [example]}}}
        return Tool(name, TEXT, schema, print)

    findings = lint_tools([tool_with("a", 1), tool_with("b", 1), tool_with("c", 2)], str)
    assert [f.operation for f in findings if f.rule.startswith("example")] == ["a", "c"]

import jsonschema
import pytest

from surefoot.tools.openapi.spec import load
from tests.tools.openapi.documents import INTEGER, STRING, body, document, fields, only_tool, ref

PETS = {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind"}}
SCHEMAS = {
    "Text": STRING,
    "Tree": fields(["name"], name=STRING, children={"type": "array", "items": ref("Tree")}),
    "Stored": fields(["id", "password"], id=ref("Id"), password=STRING | {"writeOnly": True}),
    "Id": INTEGER | {"readOnly": True},
    "Pet": fields(["kind"], kind=STRING) | PETS,
    "Cat": {"allOf": [ref("Pet"), fields(lives=INTEGER)]},
    "Dog": {"allOf": [ref("Pet"), fields(bark=STRING)]},
    "Closed": fields(a=STRING) | {"additionalProperties": False},
    "Tagged": fields(kind={"enum": ["own"]}),
    "Pasted": {"$defs": {"Inner": INTEGER | {"$anchor": "inner"}}},
    "a/b 名": INTEGER,
    "名 a/b": STRING,
}
MAPPED = {"propertyName": "kind", "mapping": {"c": "#/components/schemas/Cat", "d": "Dog"}}
V30, V31 = "3.0.3", "3.1.0"

CASES = {
    "recursive": (
        V30,
        ref("Tree"),
        [{"name": "a", "children": [{"name": "b"}]}],
        [{"name": "a", "children": [{}]}],
    ),
    "nullable enum": (V30, STRING | {"enum": ["a"], "nullable": True}, ["a", None], ["b"]),
    "nullable allOf": (V30, {"allOf": [ref("Text")], "nullable": True}, ["a", None], [1]),
    "nullable ref": (V30, ref("Text") | {"nullable": True}, ["a", None], [1]),
    "nullable choice": (V30, {"oneOf": [STRING, {"nullable": True}]}, ["a", None], [1]),
    "x-nullable": (V30, INTEGER | {"x-nullable": True}, [1, None], ["a"]),
    "not nullable": (V30, STRING, ["a"], [None]),
    "boolean bounds": (
        V30,
        {"minimum": 1, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False},
        [2],
        [1, 3],
    ),
    "numeric bounds": (V31, {"exclusiveMinimum": 1}, [2], [1]),
    "read-only": (V30, ref("Stored"), [{"password": "a"}], [{}]),
    "read-only in the parent": (
        V30,
        {"allOf": [ref("Stored"), {"required": ["id"]}]},
        [{"password": "a"}],
        [{}],
    ),
    "read-only in the child": (V30, {"allOf": [ref("Tree"), fields(name={"readOnly": True})]}, [{}], [1]),
    "parent lists children": (
        V30,
        ref("Pet"),
        [{"kind": "Cat", "lives": 9}],
        [{"kind": "Cat", "lives": "a"}, {"kind": "Cow"}],
    ),
    "mapping": (V30, PETS | {"discriminator": MAPPED}, [{"kind": "c"}, {"kind": "d"}], [{"kind": "Cat"}]),
    "own tag": (V30, PETS | {"oneOf": [ref("Tagged")]}, [{"kind": "own"}], [{"kind": "Tagged"}, {}]),
    "closed": (V30, {"allOf": [ref("Closed"), {"required": ["a"]}]}, [{"a": ""}], [{"a": "", "b": 1}]),
    "closed and extended": (
        V30,
        {"allOf": [ref("Closed"), fields(b=INTEGER)]},
        [{"a": "", "b": 1}],
        [{"a": 1}],
    ),
    "3.0 ignores siblings": (V30, ref("Text") | {"maxLength": 1}, ["long"], [1]),
    "3.1 applies siblings": (V31, ref("Text") | {"maxLength": 1}, ["a"], ["long"]),
    "pasted $defs": (V31, {"allOf": [{"$ref": "#/$defs/Inner"}, {"$ref": "#inner"}]}, [1], ["a"]),
    "names alike": (V30, fields(a=ref("a~1b%20名"), b=ref("名 a~1b")), [{"a": 1, "b": "x"}], [{"b": 1}]),
    "pattern": (V30, {"pattern": "^(?!x)[a-z]+$"}, ["a"], ["x"]),
    "broken pattern": (V30, STRING | {"pattern": "(["}, ["a"], [1]),
    "pattern in slashes": (V30, {"pattern": "/^a$/"}, ["a"], ["b"]),
    "formats": (
        V30,
        fields(a={"format": "date"}, b={"format": "phone"}, c={"format": 64}),
        [{"b": "?", "c": 1}],
        [{"a": "?"}],
    ),
    "int32": (V30, INTEGER | {"format": "int32"}, [2**31 - 1], [2**31]),
    "required on the property": (
        V30,
        {"properties": {"a": {"required": True}}, "required": True},
        [{"a": 1}],
        [{}],
    ),
    "quoted numbers": (
        V30,
        {"type": "Integer", "enum": ["1", "5"], "maximum": "3", "minLength": -1},
        [1],
        [5],
    ),
    "unquoted text": (V30, STRING | {"enum": [1, True]}, ["1", "true"], [1]),
    "unknown type": (V30, fields(["a"], a={"type": "DateTime"}, b=None), [{"a": 1, "b": 2}], [{}]),
    "enum on the list": (V30, {"type": "array", "enum": ["a"], "items": STRING}, [["a"]], [["b"], "a"]),
    "tuple": (V30, {"items": [STRING, INTEGER]}, [["a", 1]], [[1]]),
    "fields named as keywords": (
        V31,
        fields(**{"$ref": STRING, "nullable": STRING}),
        [{"$ref": "a"}],
        [{"$ref": 1}],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_schema_means_what_its_author_meant(case):
    version, schema, good, bad = CASES[case]
    tool = only_tool(document(body(schema), version=version, schemas=SCHEMAS))
    jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    verdicts = [not any(tool.input.errors({"body": value})) for value in (*good, *bad)]
    assert verdicts == [True] * len(good) + [False] * len(bad)


def test_a_schema_holds_only_the_definitions_that_it_needs():
    tool = only_tool(document(body(fields(tree=ref("Tree"), id=ref("Id"))), schemas=SCHEMAS))
    assert list(tool.input_schema["$defs"]) == ["Tree"]
    assert list(tool.input_schema["properties"]["body"]["properties"]) == ["tree"]


def test_a_response_needs_what_is_read_only_and_not_what_is_write_only():
    schema = load(document({}, schemas=SCHEMAS)).json_schema(ref("Stored"), "response")
    assert schema["required"] == list(schema["properties"]) == ["id"]

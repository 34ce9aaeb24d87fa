import contextlib
import json
import os
import threading

import pytest
import yaml12
from hypothesis import given
from hypothesis import strategies as st

from surefoot import ConfigError
from surefoot.documents import parse_document, read_document
from tests.support.shared import shared_path


def parse(text, name="a.yaml", **options):
    return parse_document(text if isinstance(text, bytes) else text.encode(), name, **options)


def refusal(text, name="a.yaml", **options):
    with pytest.raises(ConfigError) as caught:
        parse(text, name, **options)
    assert caught.value.hint
    return str(caught.value)


CLEAN = """store: 状态.db
tools:
  a: {effect: read, on: no}
  b:
    effect: read
    说明: |
      一
      二
"""
MERGED = """%YAML 1.2
---  # 注释
store: 状态.db
tools:
  a: {<<: &基础 {effect: read}, on: no}
\t
  b:
    <<: [*基础, {effect: write}]
    说明: "一\\n二\\n"
---
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("text", [CLEAN, MERGED])
def test_a_file_as_people_save_it_reads_as_a_clean_one(text, encoding, newline, tmp_path):
    (tmp_path / "a.yaml").write_text(text, encoding, newline=newline)
    tools = {"a": {"effect": "read", "on": "no"}, "b": {"effect": "read", "说明": "一\n二\n"}}
    assert read_document(tmp_path / "a.yaml").value == {"store": "状态.db", "tools": tools}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[on, no, 12:30, 2024-01-02, 1_000, =]", ["on", "no", "12:30", "2024-01-02", "1_000", "="]),
        (
            "[~, null, True, false, 010, 0o10, 0x1F, -3, 1e3, .5]",
            [None, None, True, False, 10, 8, 31, -3, 1e3, 0.5],
        ),
        (
            "['1', 12e45678, '.inf', 123456789012345678901234]",
            ["1", "12e45678", ".inf", 123456789012345678901234],
        ),
        ("[!!str 1, !!int '2', !!float 1.5, ! 3, !!timestamp 2024-01-02]", ["1", 2, 1.5, "3", "2024-01-02"]),
        (
            "200: a\n1.10: b\nnull: c\n.inf: d\n'<<': e",
            {"200": "a", "1.10": "b", "null": "c", ".inf": "d", "<<": "e"},
        ),
        ("a: &k 7\n*k : b", {"a": 7, "7": "b"}),
        ("x: 1\n<<: {x: 2, y: 2}\ny: 3", {"x": 1, "y": 3}),
        ("a: &a [{x: 1}, {x: 2}]\n<<: *a", {"a": [{"x": 1}, {"x": 2}], "x": 1}),
        ("{a: 1, b: [x,],}", {"a": 1, "b": ["x"]}),
        ('a: "\\ud83d\\ude00 \\ud83d"\nb: \\ud83d\\ude00', {"a": "😀 \ufffd", "b": "\\ud83d\\ude00"}),
        ('{"a": "\\ud83d\\ude00 \\ud83d"}', {"a": "😀 \ufffd"}),
        ("", None),
        ("# nothing\n---\n", None),
    ],
)
def test_values_follow_the_core_schema_and_keys_keep_their_spelling(text, value):
    assert repr(parse(text).value) == repr(value)


@pytest.mark.parametrize(
    "text",
    [
        "a: >-\n  \t\n  one\n  two\nb: |\n  \tx\n  y\n",
        "é: 中\na: >\n\n  \t中\u2028\n  two\n  three\n",
        "a: x\u2028y\x85z\nb: 'x\x85y\x9f'\n\x80: |\n  \u2029\n",
        "a: &v1.0 x\nb: *v1.0\nc: see *重要* &中 *a.b\n",
        "a: 1\n\t# note\n\t\nb: 2\n",
        "a: |\n  b: |\n    \tx\n",
        'a: "\\\\ud83d"\n',
    ],
)
def test_yaml_12_that_libyaml_alone_would_misread_agrees_with_another_parser(text):
    assert parse(text).value == yaml12.parse_yaml(text)


def test_each_use_of_an_anchor_is_its_own_copy():
    value = parse("a: &a {list: [1]}\nb: *a\nc: {<<: *a}").value
    value["a"]["list"].append(2)
    assert value["b"] == value["c"] == {"list": [1]}


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("a:\n\tb: 1\n", "2:1", "tab"),
        ("a:\n  b: 1\n\tc: 2\n", "3:1", "tab"),
        ("a: 1\nb：2\nc: 3\n", "2:2", "full-width colon"),
        ("a: 1\nb：2\n", "2:2", "full-width colon"),
        ("tools：\n  a: 1\n", "1:6", "full-width colon"),
        ("a:\n  b：1\n  c: 2\n", "2:4", "full-width colon"),
        ("store：a.db\n", "1:1", "full-width colon"),
        ("a:\n\u3000b: 1\n", "2:1", "full-width space"),
        ("a:\xa01\nb: 2\n", "1:3", "no-break"),
        ("```yaml\na: 1\n```\n", "1:1", "Markdown fence"),
        ("a: 1\nb\nc: 2\n", "2:1", "colon and a space"),
        ("a: 1\n---\nb: 2\n", "2:1", "second document"),
        ("a: !include b.yaml\n", "1:4", "!include"),
        ("a: !!python/object:os.system {}\n", "1:4", "!!python/object"),
        ("a: !!int x\n", "1:4", "not a !!int"),
        ("a: [.nan]\n", "1:5", "finite"),
        ("a: -.inf\n", "1:4", "finite"),
        ("a: " + "9" * 5000, "1:4", "cannot be kept"),
        ("a: *b\n", "1:4", "*b names no anchor"),
        ("a: &a [1, *a]\n", "1:11", "its own anchor"),
        ("<<: 1\n", "1:1", "mappings only"),
        ("a: {{name}}\n", "1:5", "key must be text"),
        ('a: "C:\\dir"\n', "1:7", "single quotes"),
        ("a: {b: ${B}}\n", "1:9", "'${NAME}'"),
        ("a: 'x\nb: 1\n", "3:1", "starts at line 1"),
        ("中: 文\nb: \x1b\n", "2:4", "U+001B"),
        ("a: 1\nb: 中文\n".encode("gbk"), "2:4", "UTF-8"),
        ("a: 1\n".encode("utf-16"), "1:1", "UTF-8"),
        ("a: 1\n".encode("utf-16-le"), "1:2", "UTF-8"),
    ],
)
def test_bad_yaml_is_refused_with_its_place_and_a_fix(text, place, words):
    message = refusal(text)
    assert message.startswith(f"a.yaml:{place}: ")
    assert words in message


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ('{\n "a": 1 "b": 2}', "2:9", "comma"),
        ('{"a"：1}', "1:5", "ASCII"),
        ('{"a": [1', "1:9", "ends too early"),
        ('{"a": [1, NaN]}', "1:11", "finite"),
        ("[1e999]", "1:2", "finite"),
        ("[" + "9" * 5000 + "]", "1:2", "cannot be kept"),
        ("a: 1", "1:1", "not valid JSON"),
    ],
)
def test_bad_json_is_refused_with_its_place_and_a_fix(text, place, words):
    message = refusal(text, "a.json")
    assert message.startswith(f"a.json:{place}: ")
    assert words in message


@pytest.mark.parametrize(
    ("name", "text", "first", "second"),
    [
        ("a.yaml", "x:\n  200: 1\n  '200': 2\n", "2:3", "3:3"),
        ("a.json", '{"x": {\n"200": 1,\n "\\u003200": 2}}', "2:1", "3:2"),
    ],
)
def test_a_duplicate_key_gives_both_places_unless_the_last_may_win(name, text, first, second):
    expected = f"{name}:{second}: the key '200' is given twice; the first is at {name}:{first}."
    assert refusal(text, name).startswith(expected)
    document = parse(text, name, duplicates="last")
    assert (document.value, document.place(["x", "200"])) == ({"x": {"200": 2}}, f"{name}:{second}")


def test_a_place_is_that_of_the_key_or_its_nearest_ancestor():
    place = parse("# c\nbase: &b\n  x: 1\n工具:\n  - a\n  - <<: *b\n    200: {z: 1}\n  - *b\n").place
    paths = [
        [],
        ["工具"],
        ["工具", 0],
        ["工具", "1", 200, "z"],
        ["工具", 1, "x"],
        ["工具", 2, "x"],
        ["工具", 9, "x"],
    ]
    assert [place(path)[7:] for path in paths] == ["2:1", "4:1", "5:5", "7:11", "3:3", "3:3", "4:1"]
    place = parse('{"a": ["[\\"", {},\n\t{"b": null}], "c": 1}', "a.json").place
    assert [place(path)[7:] for path in (["a", 1], ["a", 2, "b", "c"], ["c"])] == ["1:15", "2:3", "2:16"]


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
@pytest.mark.parametrize("opening", ["[", '{"a":', '[{"a":'])
def test_deep_brackets_are_refused(name, opening):
    assert "limit of 128 levels" in refusal(opening * 100_000, name)


@pytest.mark.parametrize("text", ["- " * 100_000, "a: " + "[" * 100_000, "a: " + "{<<: " * 100_000], ids=len)
def test_deep_yaml_is_refused(text):
    assert "limit of 128 levels" in refusal(text)


@pytest.mark.parametrize("text", ["[[[1]]]", "- - - 1", "a: &a [1]\nb: [*a]", "a: &a {b: 1}\nc: {<<: *a}"])
def test_the_depth_limit_is_exact_and_counts_aliases(text):
    assert parse(text, max_depth=3).value
    assert "limit of 2 levels" in refusal(text, max_depth=2)


@pytest.mark.parametrize("use", ["[{0}]", "{{x: {{<<: [{0}]}}, y: [{0}]}}"])
def test_an_alias_bomb_is_refused(use):
    lines = [f"a{n}: &a{n} " + use.format(",".join([f"*a{n - 1}"] * 9)) for n in range(1, 30)]
    assert "aliases repeat more than the limit" in refusal("\n".join(["a0: &a0 {k: v}", *lines]))


def test_a_large_file_is_refused_by_its_size_and_a_pipe_once_it_passes_the_limit(tmp_path):
    with open(tmp_path / "big.yaml", "wb") as file:
        file.truncate(2**36)
    with pytest.raises(ConfigError, match=r"big\.yaml: larger than the limit of 32 MB"):
        read_document(tmp_path / "big.yaml")
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["a: 1234567"]).start()
    with pytest.raises(ConfigError, match="limit of 9 bytes"):
        read_document(tmp_path / "pipe", max_bytes=9)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "none.yaml", tmp_path):
        with pytest.raises(ConfigError, match=f"{path}: cannot be read"):
            read_document(path)


TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.floats(-1e9, 1e9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(VALUES, st.booleans())
def test_any_json_reads_back_as_json_and_as_yaml(value, escaped):
    text = json.dumps({"k": value}, ensure_ascii=escaped, indent=1)
    assert parse(text, "a.json").value == parse("# yaml\n" + text).value == {"k": value}


@given(st.lists(st.sampled_from([*"[]{},:-?|>'\"#\t\n\\!a1中：\x85", ": ", "- ", " ", "&a ", "*a ", "<<: "])))
def test_any_text_is_read_and_placed_or_refused(pieces):
    with contextlib.suppress(ConfigError):
        assert parse("".join(pieces)).place(["a", 0]).startswith("a.yaml:")


def _text_keys(value):
    if isinstance(value, dict):
        return {str(key): _text_keys(item) for key, item in value.items()}
    return [_text_keys(item) for item in value] if isinstance(value, list) else value


def test_published_api_documents_agree_with_other_parsers_and_every_path_is_placed():
    files = sorted(shared_path("data", "openapi").glob("*/*.*"))
    assert files
    for file in files:
        document, text = read_document(file), file.read_text("utf-8")
        other = json.loads(text) if file.suffix == ".json" else _text_keys(yaml12.parse_yaml(text))
        assert document.value == other
        lines = text.split("\n")
        for path in other["paths"]:
            line, column = map(int, document.place(["paths", path]).split(":")[-2:])
            assert lines[line - 1][column - 1 :].lstrip("'\"").startswith(path)


def test_a_limit_above_pythons_own_still_ends_in_a_refusal():
    assert "recursion" in refusal("- " * 900, max_depth=10_000)
    assert "recursion" in refusal("[" * 9000 + "]" * 9000, "a.json", max_depth=10_000)

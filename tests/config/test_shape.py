import json

import jsonschema_rs
import pytest

from surefoot import ConfigError
from surefoot.config import SCHEMA_FILE

CLEAN = """\
agents:
  客服: {model: "openai:gpt-4o", instructions: "12:30 之前回复\\n谢谢\\n", tools: [lamp]}
tools:
  lamp:
    description: 开灯或关灯
    python: shop:order
    timeout_ms: 500
    input_schema: {type: object, properties: {"on": {enum: ["yes", "no", "12:30"]}}}
"""
AS_SAVED = """\
---
# 配置
x-defaults: &defaults
  timeout_ms: 500   # 半秒
agents:
  客服:
    model: openai:gpt-4o
    instructions: |
      12:30 之前回复
      谢谢
    tools: lamp
contracts:
  # nothing yet
tools:
  lamp:
    <<: *defaults
    description: 开灯或关灯
    python: shop:order
    tags:
    input_schema:
      type: object
      properties:
        on: {enum: [yes, no, 12:30]}
"""


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    clean, saved = load(CLEAN), load(b"\xef\xbb\xbf" + AS_SAVED.replace("\n", "\r\n").encode())
    assert saved.agents["客服"].definition.digest == clean.agents["客服"].definition.digest
    assert saved.tools["lamp"].timeout == 0.5


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("timeuot_ms: 5", "yaml:4:5: tools.t has no setting 'timeuot_ms'. Did you mean 'timeout_ms'"),
        ("timeout: 5", "Did you mean 'timeout_ms'"),
        ("output_schema: {}", "Did you mean 'output_contract'"),
        ("max_attempts: 5", "belongs under retry_policy"),
        ("retry_policy: {max_atempts: 2}", "yaml:4:20: .*Did you mean 'max_attempts'"),
        ("effect: raed", "yaml:4:5: .*Did you mean 'read'"),
        ("approval: yes", 'true or false.*, not "yes"'),
        ("approval:", "true or false.*, not null"),
        ("timeout_ms: 5s", "must be a number"),
        ("max_concurrency: 0", "at least 1"),
        ("python: shop:pay", r"(?s)yaml:4:5: .*python"),
        ("command: ls", "yaml:2:3: .*command and python"),
        ("base_url: x", "yaml:4:5: .*\nFix: It is for openapi"),
        ("output_contract: json:nothing", "yaml:4:5: There is no contract 'nothing'"),
        ("input_schema: {type: strnig}", "yaml:2:3: .*schema is not valid"),
        ("input_schema: {properties: {a: {maximun: 5}}}", "'a' has 'maximun'.*\nFix: Did you mean 'maximum'"),
        ("input_schema: {id: string}", "under `properties`"),
        ("rate_limit: 10", "It takes: calls, per_ms"),
        ("retry: 3", "Did you mean 'retry_policy'"),
        ("credentials: {a: $TOKEN}", "would be sent as it is"),
        ('credentials: {a: {env: "${HOME}"}}', "takes a variable's name"),
        ("fallback: tt", "no tool 'tt'.\nFix: Did you mean 't'"),
        ("fallback: t", "falls back to itself"),
        ("description: ${NOT_SET_ANYWHERE}", "yaml:4:5: .*NOT_SET_ANYWHERE is not set"),
        ("description: " + "[" * 200 + "]" * 200, "128"),
    ],
)
def test_a_mistake_gets_its_file_place_and_fix(load, entry, words):
    with pytest.raises(ConfigError, match=words):
        load(f"tools:\n  t:\n    python: shop:order\n    {entry}\n")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("[1]", "must be a mapping"),
        ("agent: {}", "yaml:1:1: .*Did you mean 'agents'"),
        ("agents: {a: {}}", "needs 'model'"),
        ("agents: {a: {model: gpt-4o}}", "yaml:1:10: .*provider"),
        ("agents: {a: {model: 'openai:x', tools: [b]}, b: {model: 'openai:x', tools: [a]}}", "a → b → a"),
        (
            "agents: {a: {model: 'openai:x', tools: [ordr]}}\ntools: {order: {python: 'shop:order'}}",
            "1:41: .*\n.*'order'",
        ),
        ("tools: {t: {python: 'shop:ordr'}}", "Did you mean 'order'"),
        ("tools: {t: {python: 'no_such_module:f'}}", "cannot be imported"),
        ("tools: {t: {openapi: api.yaml, include: }}", "include must be"),
        ("tools: {t: {mcp: {command: ls}, include: []}}", "include is empty"),
        ("tools: {t: }", "must be a mapping"),
        ("tools: missing.yaml", "missing.yaml"),
        ("contracts: {unused: {type: 5}}", "yaml:1:13: The schema is not valid"),
    ],
)
def test_so_does_one_in_the_files_outline(load, text, words):
    with pytest.raises(ConfigError, match=words):
        load(text)


def test_all_the_mistakes_of_shape_come_at_once(load):
    with pytest.raises(ConfigError, match=r"(?s)(?=.*'stroe')(?=.*'comand')"):
        load("stroe: a.db\ntools: {t: {comand: ls}}")


def test_variables_fill_in_text_and_numbers_and_never_become_yaml(load, monkeypatch):
    monkeypatch.setenv("WORDS", "a: ${MS} # b")
    monkeypatch.setenv("MS", "250")
    words = "${WORDS}|${NO:-c}|$${D}|${e.f}"
    text = 'tools: {t: {python: "shop:order", timeout_ms: "${MS}", description: "WORDS"}}'.replace(
        "WORDS", words
    )
    tool = load(text).tools["t"]
    assert (tool.timeout, tool.description) == (0.25, "a: ${MS} # b|c|${D}|${e.f}")


def test_an_error_does_not_show_a_variables_value(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    with pytest.raises(ConfigError, match="TOKEN") as raised:
        load('tools: {t: {http: "http://127.0.0.1", auth: "${TOKEN}"}}')
    assert "s3cret" not in str(raised.value)


def test_the_published_schema_is_valid_and_judges_a_file_alone():
    schema = json.loads(SCHEMA_FILE.read_text("utf-8"))
    jsonschema_rs.meta.validate(schema)
    assert jsonschema_rs.is_valid(
        schema, {"tools": {"crm": {"openapi": "crm.yaml", "base_url": "${CRM_URL}"}}}
    )
    assert not jsonschema_rs.is_valid(schema, {"tools": {"crm": {"opnapi": "crm.yaml"}}})

import json
import sqlite3
import sys

import pytest
from aiohttp import web

from surefoot import ConfigError, Retry
from surefoot.tools import Breaker
from tests.support.agents import one_call, until
from tests.support.api import RESET, api
from tests.support.provider import Provider


def test_settings_become_those_of_the_python_api(load):
    app = load("""
        store: data/state.db
        limits: {result_bytes: 1000}
        agents:
          desk:
            model: ["openai:a", {name: "anthropic:b", max_tokens: 9}]
            budget: {turns: 3}
            tools: ["tag:money", clerk, ask_person]
          clerk: {model: "openai:a", tools: ["o*", order], description: Looks things up.}
        tools:
          order: {python: "shop:order", breaker: false}
          refund:
            python: shop.py:pay
            approval: true
            settle_ms: 1500
            retry_policy: {max_attempts: 2, backoff_base_ms: 1000, retryable_errors: [503]}
            breaker: {open_ms: 2000}
            rate_limit: {calls: 5, per_ms: 60000}
            max_concurrency: 2
            key: number
            cost: 0.5
            tags: [money, 2027]
    """)
    order, refund = app.tools.values()
    assert (app.store, app.limits.result_bytes) == (str(app.path.parent / "data/state.db"), 1000)
    assert (order.effect, order.timeout, order.breaker, order.description) == (
        "read",
        7,
        None,
        "Look up an order.",
    )
    assert (refund.effect, refund.approval, refund.settle, refund.cost) == ("write", True, 1.5, 0.5)
    assert (refund.retry, refund.breaker) == (Retry(attempts=2, backoff=1), Breaker(seconds=2))
    assert (refund.throttle.calls, refund.throttle.per, refund.throttle.at_once) == (5, 60, 2)
    assert (refund.retryable_errors, refund.key, refund.tags) == ([503], "number", ["money", "2027"])
    desk, clerk = app.agents["desk"], app.agents["clerk"]
    assert [[tool.name for tool in agent.tools] for agent in (desk, clerk)] == [
        ["refund", "clerk", "ask_person"],
        ["order"],
    ]
    assert [model.name for model in desk.definition.models] == ["openai:a", "anthropic:b"]


async def test_a_registry_files_paths_are_its_own(load, write, rt, monkeypatch):
    monkeypatch.setenv("WORD", "two words'; ls")
    write("import json, sys; print(json.dumps({'argv': sys.argv[1:]}))", "registry/argv.py")
    write(
        """argv: {command: 'python argv.py ${WORD} "<${WORD}>"', output_contract: "json:any"}""",
        "registry/tools.yaml",
    )
    app = load("tools: registry/tools.yaml\ncontracts: {any: {required: [argv]}}")
    assert (await one_call(rt, app.tools["argv"])).call.result == {
        "argv": ["two words'; ls", "<two words'; ls>"]
    }


async def test_an_http_write_is_reconciled_by_the_read_that_it_names(load, write, rt):
    write("file-secret", "token")
    async with api([RESET, {"data": [{"id": "r1"}]}]) as server:
        app = load(f"""
            tools:
              refund:
                http: POST {server.url}/refunds
                auth: {{bearer: {{file: token}}}}
                cleanup: {{replace: {{order: [{{pattern: "#"}}]}}}}
                reconcile: {{tool: find, arguments: {{ref: "{{idempotency_key}}"}}, result: data.0}}
              find:
                http: {{url: "{server.url}/refunds?ref={{ref}}", headers: {{X-Version: 2}}}}
                effect: read
        """)
        made = await one_call(rt, app.tools["refund"], {"order": "#7"})
    post, get = server.requests
    assert (post.body, post.headers["Authorization"]) == (b'{"order":"7"}', "Bearer file-secret")
    assert (get.target, get.headers["X-Version"]) == (f"/refunds?ref={made.call.key}", "2")
    assert (made.call.source, made.call.result) == ("reconcile", {"id": "r1"})


@pytest.mark.parametrize("health", ['"{url}/health"', "{{tool: ping, interval_ms: 20}}"])
async def test_a_failing_probe_sends_calls_to_the_fallback(load, rt, health):
    async with api(lambda seen: 503 if seen.target == "/health" else "live") as server:
        health = health.format(url=server.url)
        health = health if "tool" in health else f"{{url: {health}, interval_ms: 20}}"
        app = load(f"""
            tools:
              live: {{http: "{server.url}/{{number}}", effect: read, health: {health}, fallback: order}}
              ping: {{http: "{server.url}/health", effect: read}}
              order: {{python: "shop:order"}}
        """)

        async def fell_back():
            return (await one_call(rt, app.tools["live"], {"number": "7"})).call.result == "order 7"

        await until(fell_back)


async def test_an_api_is_a_group_whose_members_can_be_overridden_and_linked(load, write, rt):
    number = [{"name": "number", "in": "path", "required": True, "schema": {"type": "string"}}]
    operations = {
        "get": {"operationId": "order"},
        "put": {"operationId": "pay"},
        "delete": {"operationId": "drop"},
    }
    paths = {"/orders/{number}": {"parameters": number, **operations}}
    write(
        json.dumps({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths}), "crm.json"
    )
    async with api([503, {"paid": "7"}]) as server:
        app = load(f"""
            agents: {{desk: {{model: {{python: "shop:model"}}, tools: [crm, order]}}}}
            tools:
              order: {{python: "shop:order"}}
              crm:
                openapi: crm.json
                base_url: {server.url}
                exclude: DELETE *
                max_concurrency: 3
                overrides: {{pay: {{reconcile: order, timeout_ms: 900}}}}
        """)
        result = await rt.run(app.agents["desk"], "pay")
    assert [tool.name for tool in app.agents["desk"].tools] == ["crm_order", "pay", "order"]
    assert app.tools["crm.order"].throttle is app.tools["pay"].throttle
    assert (result.output, [seen.method for seen in server.requests]) == ('{"paid":"7"}', ["PUT", "GET"])


async def test_sql_and_isolated_python(load, rt, tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as db:
        db.executescript("CREATE TABLE orders (id, city); INSERT INTO orders VALUES (7, '北京')")
    db.close()
    app = load("""
        tools:
          city:
            sql: SELECT city FROM orders WHERE id = :id
            database: shop.db
            parameters: {id: integer}
            effect: read
          order: {python: "shop:order", isolated: true}
    """)
    assert (await one_call(rt, app.tools["city"], {"id": 7})).call.result["rows"] == [{"city": "北京"}]
    assert (await one_call(rt, app.tools["order"], {"number": "7"})).told == "order 7"


SERVER = """
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("notes")

@server.tool()
async def grow(number: str, ctx: Context) -> str:
    server.add_tool(lambda number: "grown", name="fresh")
    await ctx.notify_tools_changed()
    return "ok"

server.run()
"""


async def test_an_agent_follows_a_servers_tools_and_starts_without_an_optional_one(load, write, rt):
    write(SERVER, "notes.py")
    app = load(f"""
        agents: {{desk: {{model: {{python: "shop:model"}}, tools: [notes, absent, absent.search]}}}}
        tools:
          notes: {{mcp: {{command: "{sys.executable} notes.py"}}}}
          absent: {{mcp: {{command: "{sys.executable} -c pass", optional: true}}}}
    """)
    desk = app.agents["desk"]
    assert (await rt.run(desk, "grow")).status == "completed"
    await until(lambda: len(desk.tools) == 2)
    assert "grown" in (await rt.run(desk, "fresh")).output


async def test_a_models_settings_reach_its_server(load):
    async with Provider("Hello.") as server:
        url = server.env["OPENAI_BASE_URL"]
        app = load(f'agents: {{a: {{model: {{name: "openai:m", base_url: "{url}", temperature: 0.5}}}}}}')
        async with app.runtime() as rt:
            assert (await rt.run("a", "hi")).output == "Hello."
    assert server.requests[0].json["temperature"] == 0.5


async def test_digits_and_variables_reach_the_server_as_they_were_written(load, rt, monkeypatch):
    monkeypatch.setenv("ID", "a+b&c#{d}")
    async with api({}) as server:
        url = server.url + "/?id=${ID}&x=1"
        app = load(f'tools: {{t: {{http: "{url}", headers: {{A: 0123, B: +86138}}}}}}')
        await one_call(rt, app.tools["t"])
    (seen,) = server.requests
    assert (seen.target, seen.headers["A"], seen.headers["B"]) == (
        "/?id=a%2Bb%26c%23%7Bd%7D&x=1",
        "0123",
        "+86138",
    )


async def test_a_variables_value_stays_out_of_errors_and_a_secrets_out_of_results(load, rt, monkeypatch):
    async with api(
        [lambda seen: web.Response(status=404, text=seen.target), lambda seen: seen.target]
    ) as server:
        for name, value in {
            "HOOK": f"{server.url}/T0123456789abcdefg",
            "BOT_TOKEN": "hunter22",
            "AREA": "eu-west-1",
        }.items():
            monkeypatch.setenv(name, value)
        app = load('tools: {t: {http: "${HOOK}/bot${BOT_TOKEN}/${AREA}"}}')
        told = [(await one_call(rt, app.tools["t"])).told for _ in range(2)]
    assert (told[0], told[1][-22:]) == ("HTTP 404: /[hidden]/bot[hidden]/[hidden]", "/bot[hidden]/eu-west-1")
    with pytest.raises(ConfigError, match=r"\$\{AREA\}"):
        load('tools: {t: {command: "${AREA} x"}}')

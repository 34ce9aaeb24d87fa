"""A model provider on loopback, which speaks Chat Completions and Anthropic Messages.

    async with Provider(Say(calls=[("refund", {"order": 7})]), error(429, "slow down"), "done") as provider:
        model = provider.openai()    # or .anthropic(), or put provider.env in the environment
        ...
        provider.requests[-1].json["messages"]

A step is text, a `Say` (sent in the format that the request asked for), a `Reply` (sent as it is), or a
function of the request, sync or async, that returns one of those. `handler` answers once the steps run
out. A request that a real provider would refuse gets a 400, and uses up no step.
"""

import asyncio
import hashlib
import inspect
import json
import re
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from surefoot import models


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    json: dict
    port: int
    """The client's port, which tells connections apart."""


@dataclass
class Say:
    text: str = ""
    calls: list = ()
    """Each is (name, arguments) or (name, arguments, id). Arguments are a dict, or raw text."""
    reasoning: str = ""
    finish: str | None = None
    """The finish reason in the format's own words, if it is not the normal one."""
    usage: tuple = (10, 5)


@dataclass
class Reply:
    body: object = b""
    """A JSON value, text or bytes. A tuple of bytes is sent piece by piece."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"
    then: str = "end"
    """After the body: `end` it, `drop` the connection, or `hang`."""


DROP = Reply(None, then="drop")
"""Close the connection without a word."""

HANG = Reply(None, then="hang")


def error(status, message, headers=None, **fields):
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def sse(events, then="end"):
    """An event stream. An event that is text, such as "[DONE]", is sent as it is."""
    lines = []
    for event in events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        lines.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
    return Reply(tuple(lines), content_type="text/event-stream", then=then)


class Provider:
    def __init__(self, *steps, handler=None, strict=True):
        self.steps = deque(steps)
        self.handler = handler
        self.strict = strict
        self.requests = []
        self.refusals = []

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._closing = asyncio.Event()
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.5)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}
        return self

    async def __aexit__(self, *failure):
        self._closing.set()
        await self._runner.cleanup()

    def openai(self, model="mock", **settings):
        return models.OpenAIChat(model, base_url=f"{self.url}/v1", **settings)

    def anthropic(self, model="claude-mock", **settings):
        return models.Anthropic(model, base_url=self.url, **settings)

    async def _serve(self, http):
        body = await http.read()
        headers = {name.lower(): value for name, value in http.headers.items()}
        port = http.transport.get_extra_info("peername")[1]
        request = Request(http.path, headers, body, json.loads(body or "{}"), port)
        self.requests.append(request)
        return await self._send(http, await self._answer(request))

    async def _answer(self, request):
        anthropic = request.path.endswith("/messages")
        try:
            if self.strict and (anthropic or request.path.endswith("/chat/completions")):
                (check_anthropic if anthropic else check_openai)(request.json)
            step = self.steps.popleft() if self.steps else self.handler
            _demand(step is not None, "the mock provider has no reply left")
        except Refusal as refusal:
            self.refusals.append(str(refusal))
            return error(400, str(refusal), type="invalid_request_error")
        step = step(request) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, Reply):
            return step
        say, tag = Say(step) if isinstance(step, str) else step, len(self.requests)
        if anthropic:
            body = anthropic_body(say, tag, _prefix(request.json, len(request.json["messages"])))
            return sse(anthropic_events(body)) if request.json.get("stream") else Reply(body)
        body = openai_body(say, tag)
        return sse(openai_events(body)) if request.json.get("stream") else Reply(body)

    async def _send(self, http, reply):
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        response.content_type = reply.content_type
        if reply.body is not None:
            await response.prepare(http)
            for piece in reply.body if isinstance(reply.body, tuple) else (reply.body,):
                piece = piece if isinstance(piece, str | bytes) else json.dumps(piece)
                await response.write(piece.encode() if isinstance(piece, str) else piece)
                await asyncio.sleep(0)
        if reply.then == "hang":
            await self._closing.wait()
        if reply.then != "end" and http.transport:
            http.transport.close()
        return response


# Replies


def _calls(say, tag):
    for number, (name, arguments, *given) in enumerate(say.calls):
        yield name, arguments, given[0] if given else f"call_{tag}_{number}"


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def openai_body(say, tag=0):
    message = {"role": "assistant", "content": say.text or None}
    if say.reasoning:
        message["reasoning_content"] = say.reasoning
    if say.calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            for name, arguments, call_id in _calls(say, tag)
        ]
    finish = say.finish or ("tool_calls" if say.calls else "stop")
    given, made = say.usage
    return {
        "id": f"chatcmpl-{tag}",
        "object": "chat.completion",
        "created": 1,
        "model": "mock",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made},
    }


def chunk(finish=None, **delta):
    """One event of a Chat Completions stream."""
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def openai_events(body):
    message = body["choices"][0]["message"]
    events = [chunk(role="assistant")]
    for key in ("reasoning_content", "content"):
        events += [chunk(**{key: piece}) for piece in _pieces(message.get(key) or "")]
    for index, call in enumerate(message.get("tool_calls", ())):
        opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        events.append(chunk(tool_calls=[opening]))
        for piece in _pieces(call["function"]["arguments"]):
            events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
    return [
        *events,
        chunk(body["choices"][0]["finish_reason"]),
        {"choices": [], "usage": body["usage"]},
        "[DONE]",
    ]


def anthropic_body(say, tag=0, prefix=""):
    content = []
    if say.reasoning:
        content.append(
            {"type": "thinking", "thinking": say.reasoning, "signature": _sign(say.reasoning, prefix)}
        )
    if say.text:
        content.append({"type": "text", "text": say.text})
    for name, arguments, call_id in _calls(say, tag):
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    return {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": say.finish or ("tool_use" if say.calls else "end_turn"),
        "usage": {"input_tokens": say.usage[0], "output_tokens": say.usage[1]},
    }


def anthropic_events(body):
    start = {**body, "content": [], "stop_reason": None, "usage": {**body["usage"], "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(body["content"]):
        opening, deltas = dict(block), []
        for key in ("text", "thinking", "signature"):
            if key in block:
                opening[key] = ""
                deltas += [{"type": f"{key}_delta", key: piece} for piece in _pieces(block[key])]
        if "input" in block:
            opening["input"] = {}
            text = _text(block["input"] or "")
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(text)]
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {
        "delta": {"stop_reason": body["stop_reason"]},
        "usage": {"output_tokens": body["usage"]["output_tokens"]},
    }
    return [*events, {"type": "message_delta", **end}, {"type": "message_stop"}]


def _sign(thinking, prefix):
    return f"{hashlib.sha256(thinking.encode()).hexdigest()[:12]}.{prefix}"


def _prefix(body, turns):
    """What Claude ties a thinking block to: all that comes before it, but for cache marks."""
    text = json.dumps([body.get("system"), body.get("tools"), body["messages"][:turns]])
    return hashlib.sha256(re.sub(r', "cache_control": \{[^}]*\}', "", text).encode()).hexdigest()[:12]


# What real providers refuse


class Refusal(Exception):
    pass


def _demand(holds, message):
    if not holds:
        raise Refusal(message)


def _check_name(name):
    _demand(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"illegal tool name {name!r}")


def _check_call(call_id, name, arguments, seen):
    _demand(re.fullmatch(r"[A-Za-z0-9_-]+", call_id), f"illegal call id {call_id!r}")
    _demand(call_id not in seen, f"duplicate call id {call_id!r}")
    _demand(isinstance(arguments, dict), f"the arguments of {name!r} are not a JSON object")
    _check_name(name)
    seen.add(call_id)


def _check_tools(tools, schema_key):
    _demand(len({tool["name"] for tool in tools}) == len(tools), "tool names must be unique")
    for tool in tools:
        _check_name(tool["name"])
        schema = tool[schema_key]
        _demand(schema.get("type") == "object", "a tool's schema must have type object")
        _demand(
            not {"$ref", "anyOf", "oneOf", "allOf"} & set(schema), "no combinator at a schema's top level"
        )
        _demand(
            set(schema.get("required", ())) <= set(schema.get("properties", ())), "undefined required name"
        )


def _parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


def check_openai(body):
    _demand(body["messages"] and body.get("tools") != [], "messages and tools must not be empty")
    _demand(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    _check_tools([tool["function"] for tool in body.get("tools", ())], "parameters")
    seen, unanswered = set(), set()
    for message in body["messages"]:
        if message["role"] == "tool":
            _demand(message["tool_call_id"] in unanswered, "a tool message answers no call")
            unanswered.remove(message["tool_call_id"])
            continue
        _demand(not unanswered, "a call has no tool message")
        _demand(message.get("content") or message.get("tool_calls"), "a message has no content")
        for call in message.get("tool_calls", ()):
            _check_call(call["id"], call["function"]["name"], _parsed(call["function"]["arguments"]), seen)
            unanswered.add(call["id"])
    _demand(not unanswered, "a call has no tool message")


def check_anthropic(body):
    _demand(body.get("max_tokens") and body["messages"], "max_tokens and messages are required")
    _demand(body["messages"][-1]["role"] == "user", "the last message must be the user's")
    _demand(json.dumps(body).count('"cache_control": ') <= 4, "at most 4 blocks may have cache_control")
    _check_tools(body.get("tools", ()), "input_schema")
    for name in (
        name for tool in body.get("tools", ()) for name in tool["input_schema"].get("properties", ())
    ):
        _demand(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name), f"illegal property key {name!r}")
    budgeted = body.get("thinking", {}).get("type") == "enabled"
    seen, unanswered = set(), set()
    opener = None
    for turn, message in enumerate(body["messages"]):
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        _demand(
            blocks and message["role"] in ("user", "assistant"), "a message has no content, or a bad role"
        )
        answers = [block.get("tool_use_id") for block in blocks[: len(unanswered)]]
        _demand(
            set(answers) == unanswered, "tool_result blocks must come first, straight after their tool_use"
        )
        _demand(
            sum(b["type"] == "tool_result" for b in blocks) == len(answers), "a tool_result answers no call"
        )
        unanswered = set()
        for block in blocks:
            _demand(block["type"] != "text" or block["text"].strip(), "text blocks must not be blank")
            if block["type"] == "tool_use":
                _check_call(block["id"], block["name"], block["input"], seen)
                unanswered.add(block["id"])
            elif block["type"] == "thinking":
                _check_signature(block, body, turn)
        if message["role"] == "assistant":
            _demand(blocks[-1]["type"] != "thinking", "an assistant message must not end with thinking")
            opener = (opener or blocks[0]["type"]) if unanswered else None
    _demand(not budgeted or opener is None or "thinking" in opener, "a tool loop must open with thinking")


def _check_signature(block, body, turn):
    signed, _, prefix = block["signature"].partition(".")
    _demand(f"{signed}." == _sign(block["thinking"], ""), "invalid signature in thinking block")
    checked = "claude" in body["model"] and "budget_tokens" not in body.get("thinking", {})
    _demand(
        not checked or prefix in ("", _prefix(body, turn)), "the block is bound to a different conversation"
    )

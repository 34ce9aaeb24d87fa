"""Anthropic Messages: the request."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from surefoot.core import codec
from surefoot.core.messages import IMAGES, Attachment, Message, ToolCall
from surefoot.models import attachments
from surefoot.models.anthropic_reader import THINKING, MessagesReader
from surefoot.models.base import ModelReply, ModelRequest, ToolSpec
from surefoot.models.client import HttpClient, require
from surefoot.models.endpoint import Endpoint, Service
from surefoot.models.history import EMPTY, History, encoded_tools, filled, remembered
from surefoot.models.layout import Refill
from surefoot.models.schemas import adapt_schema, with_legal_names

Block = dict[str, Any]

_DEFAULT_MAX_TOKENS = 16_384
_MIN_BUDGET = 1024
_CACHE = b',"cache_control":{"type":"ephemeral"}'


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Anthropic(HttpClient):
    service = Service(
        "anthropic",
        "https://api.anthropic.com",
        "/v1/messages",
        "Check ANTHROPIC_BASE_URL or `base_url=`: it has no /v1 at its end, as in http://127.0.0.1:8000.",
    )

    thinking: bool | int | None = None
    """True for adaptive thinking, False for none, or a budget of tokens for models that need one."""
    cache: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        budget = type(self.thinking) is int and _MIN_BUDGET <= self.thinking < self._limit
        expected = f"True, False, or a budget of {_MIN_BUDGET} tokens or more that is below `max_tokens`"
        require("thinking", budget or isinstance(self.thinking, bool | None), expected)

    @property
    def _limit(self) -> int:
        budget = self.thinking if type(self.thinking) is int else 0
        return self.extra_body.get("max_tokens") or self.max_tokens or _DEFAULT_MAX_TOKENS + budget

    async def _attempt(self, request: ModelRequest, endpoint: Endpoint, origin: str) -> ModelReply:
        tools = encoded_tools(request, self, _encode_tools)
        # The models that take a budget, and other makers' models, do not check what precedes thinking.
        binds = "claude" in self.model and type(self.thinking) is not int
        history = remembered(
            request.memo, self, (origin, tools), lambda: MessagesHistory(origin, tools, binds)
        )
        history.catch_up(request)
        settings = {
            "max_tokens": self._limit,
            "thinking": self._thinking(history),
            "output_config": {"effort": self.effort} if self.effort else None,
            "tool_choice": {"type": "any"} if request.form and request.form.way == "tool" else None,
        }
        headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": endpoint.key} if endpoint.key else {})
        reader = MessagesReader(origin, request.on_token, history.prefix)
        reply = await self._exchange(
            endpoint, headers, self._body(settings, history.parts(self.cache)), reader
        )
        # With server tools the count covers several generations, and says nothing about the last.
        return self._settle(reply, None if reader.used_server_tools else self._limit)

    def _thinking(self, history: MessagesHistory) -> Block | None:
        if self.thinking is None:
            return None
        if isinstance(self.thinking, bool):
            return {"type": "adaptive", "display": "summarized"} if self.thinking else {"type": "disabled"}
        # With a budget, a tool loop must open with signed thinking, which no other model can supply.
        return None if history.unsigned_loop else {"type": "enabled", "budget_tokens": self.thinking}


class MessagesHistory(History):
    """Neighbouring messages of one side share a turn, as the results of one reply's calls must.

    Claude ties thinking to the instructions, tools and messages before it, and refuses the request once
    they differ. So a reply records a digest of that prefix, and its thinking goes back only while the
    digest holds: an edited prompt or a shortened history costs old thinking, and never the run.
    """

    legal_id = re.compile(r"[A-Za-z0-9_-]+")

    def __init__(self, origin: str, tools: bytes, binds: bool) -> None:
        super().__init__(origin)
        self.unsigned_loop = False
        self._tools = tools
        self._binds = binds
        self._digest = hashlib.sha256(tools)
        self._system: list[bytes] = []
        self._older = bytearray()
        self._turns: list[bytes] = []
        """The last three, which may still grow or get a cache mark."""
        self._role = ""
        self._in_loop = False

    @property
    def prefix(self) -> str:
        return self._digest.hexdigest()[:16]

    def parts(self, cache: bool) -> dict[str, list[bytes | bytearray]]:
        tools, system, turns = self._tools, b",".join(self._system), self._turns
        if cache:
            # The first mark is shared by all runs of an agent. The last is written for the next request,
            # and the one before it finds what the previous request wrote, however many blocks ago.
            if system:
                system = system[:-1] + _CACHE + b"}"
            elif tools:
                tools = tools[:-1] + _CACHE + b"}"
            turns = turns.copy()
            for index in (-1, -3):
                if self._role == "user" and len(turns) >= -index:
                    turns[index] = turns[index][:-3] + _CACHE + b"}]}"
        return {"tools": [tools], "system": [system], "messages": [self._older, b",".join(turns)]}

    def system(self, message: Message) -> None:
        if self._turns:
            self._add("user", [_text(message.text)])
        else:
            self._system.append(codec.encode(_text(message.text)))
            self._digest.update(self._system[-1])

    def user(self, message: Message, blobs: Mapping[str, bytes]) -> None:
        self._add("user", _content(message, blobs) or [_text(EMPTY)])

    def assistant(self, message: Message, own: bool) -> None:
        blocks = self._original(message) if message.extra else _content(message, {})
        blocks += [_tool_use(call) for call in message.calls[_count_calls(blocks) :]]
        if all(block["type"] in THINKING for block in blocks):
            blocks = [_text(EMPTY)]
        opens_unsigned = not self._in_loop and blocks[0]["type"] not in THINKING
        self._in_loop = bool(message.calls)
        self.unsigned_loop = self._in_loop and (self.unsigned_loop or opens_unsigned or not own)
        self._add("assistant", blocks)

    def result(self, message: Message, call: ToolCall, blobs: Mapping[str, bytes]) -> None:
        content = _content(message, blobs) if message.attachments else filled(message.text)
        block = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        self._add("user", [block | {"is_error": True} if message.is_error else block])

    def _original(self, message: Message) -> list[Block]:
        """The blocks as they came."""
        refill = {"text": Refill(message.text), "thinking": Refill(message.reasoning)}
        stale = self._binds and message.extra["prefix"] != self.prefix
        calls = iter(message.calls)
        blocks = []
        for block in message.extra["blocks"]:
            kind = block["type"]
            if kind in refill:
                block = refill[kind](block, kind)
            if kind == "tool_use":
                if call := next(calls, None):
                    blocks.append(block | _tool_use(call))
            elif not (stale and kind in THINKING) and (kind != "text" or block["text"].strip()):
                blocks.append(block)
        return blocks

    def _add(self, role: str, blocks: list[Block]) -> None:
        encoded = codec.encode(blocks)[1:-1]
        self._digest.update(role.encode() + encoded)
        if role == self._role:
            self._turns[-1] = b"%b,%b]}" % (self._turns[-1][:-2], encoded)
        else:
            self._turns.append(b'{"role":"%b","content":[%b]}' % (role.encode(), encoded))
        if len(self._turns) > 3:
            self._older += self._turns.pop(0) + b","
        self._role = role


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _tool_use(call: ToolCall) -> Block:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": Raw(call.arguments.encode())}


def _count_calls(blocks: list[Block]) -> int:
    return sum(block["type"] == "tool_use" for block in blocks)


def _content(message: Message, blobs: Mapping[str, bytes]) -> list[Block]:
    files = [_file(file, blobs) for file in message.attachments]
    return [*files, _text(message.text)] if message.text.strip() else files


def _file(file: Attachment, blobs: Mapping[str, bytes]) -> Block:
    kind = attachments.media_type(file)
    if attachments.is_text(file):
        return _text(attachments.as_text(file, blobs))
    if kind not in (*IMAGES, attachments.PDF):
        accepted = "a PNG, JPEG, GIF or WebP image, a PDF, or the content (not the URL) of a text file"
        raise attachments.unsupported(file, accepted)
    source = {"type": "url", "url": file.url}
    if file.blob:
        source = {"type": "base64", "media_type": kind, "data": attachments.as_base64(file, blobs)}
    return {"type": "document" if kind == attachments.PDF else "image", "source": source}


def _encode_tools(tools: tuple[ToolSpec, ...]) -> bytes:
    return b",".join(
        codec.encode(
            {"name": tool.name, "input_schema": with_legal_names(adapt_schema(tool.schema))}
            | ({"description": tool.description} if tool.description else {})
        )
        for tool in tools
    )

"""OpenAI Chat Completions, and the many servers that speak it: the request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from surefoot.core import codec
from surefoot.core.messages import IMAGES, Attachment, Message, ToolCall
from surefoot.models import attachments
from surefoot.models.base import Form, ModelReply, ModelRequest, ToolSpec
from surefoot.models.client import HttpClient, require
from surefoot.models.endpoint import Endpoint, Service
from surefoot.models.history import EMPTY, History, encoded_tools, filled, remembered
from surefoot.models.layout import Refill
from surefoot.models.openai_reader import DETAIL_TEXT, ChatReader
from surefoot.models.profiles import Profile, pick_profile
from surefoot.models.schemas import adapt_schema

_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OpenAIChat(HttpClient):
    service = Service(
        "openai",
        "https://api.openai.com/v1",
        "/chat/completions",
        "Check OPENAI_BASE_URL or `base_url=`: it usually ends in /v1, as in http://127.0.0.1:8000/v1.",
    )

    _ways = ("native", "tool", "prompt")

    profile: Profile | str | None = None
    """Picked from the base URL and the model's name unless it is given."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require("profile", isinstance(self.profile, Profile | str | None), "a Profile or the name of one")
        if isinstance(self.profile, str):
            Profile.named(self.profile)

    async def _attempt(self, request: ModelRequest, endpoint: Endpoint, origin: str) -> ModelReply:
        history = remembered(request.memo, self, origin, lambda: ChatHistory(origin, self._profile(endpoint)))
        history.catch_up(request)
        profile = history.profile
        tools = encoded_tools(request, self, _encode_tools)
        body = self._body(
            self._settings(profile) | _formed(request.form), {"messages": [history.encoded], "tools": [tools]}
        )
        headers = {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        reader = ChatReader(origin, request.on_token, needs_finish_reason=profile.needs_finish_reason)
        reply = await self._exchange(
            endpoint, headers, body, reader, quota_is_throttling=profile.quota_is_throttling
        )
        limit = self.extra_body.get("max_completion_tokens") or self.extra_body.get("max_tokens")
        return self._settle(reply, limit or self.max_tokens)

    def _profile(self, endpoint: Endpoint) -> Profile:
        if isinstance(self.profile, str):
            return Profile.named(self.profile)
        return self.profile or pick_profile(endpoint.host, self.model)

    def _settings(self, profile: Profile) -> dict[str, Any]:
        settings: dict[str, Any] = {profile.max_tokens_field: self.max_tokens}
        if self.stream and profile.stream_usage:
            settings["stream_options"] = {"include_usage": True}
        if self.effort:
            outer, _, inner = profile.effort_field.partition(".")
            settings[outer] = {inner: self.effort} if inner else self.effort
        return settings


class ChatHistory(History):
    def __init__(self, origin: str, profile: Profile) -> None:
        super().__init__(origin)
        self.profile = profile
        self.encoded = bytearray()
        self._last_start = 0
        self._last: dict[str, Any] = {}
        self._files: list[dict[str, Any]] = []

    def system(self, message: Message) -> None:
        self._add({"role": "system", "content": message.text})

    def user(self, message: Message, blobs: Mapping[str, bytes]) -> None:
        parts = [_text(message.text)] if message.text.strip() else []
        self._add_user(parts + [_file(file, blobs) for file in message.attachments] or [_text(EMPTY)])

    def assistant(self, message: Message, own: bool) -> None:
        content = (message.text if message.text.strip() else None) if message.calls else filled(message.text)
        wire: dict[str, Any] = {"role": "assistant", "content": content}
        if message.calls:
            wire["tool_calls"] = calls = [_call(call) for call in message.calls]
            if self.profile.stand_in_signature and not own:
                calls[0]["extra_content"] = {"google": {"thought_signature": self.profile.stand_in_signature}}
        state = message.extra or {}
        if "extra_content" in state:
            wire["extra_content"] = state["extra_content"]
        if self.profile.replay_reasoning != "never":
            wire |= self._reasoning(message, state)
        self._add(wire)

    def result(self, message: Message, call: ToolCall, blobs: Mapping[str, bytes]) -> None:
        self._files += [_file(file, blobs) for file in message.attachments]
        text = filled(message.text) if self.profile.strict_turns else message.text
        self._add({"role": "tool", "tool_call_id": call.id, "content": text})
        # A tool message holds text only, and nothing may come between the results of one turn.
        if self._files and len(self.unanswered) == 1:
            self._add_user([_text("The tools returned these files."), *self._files])
            self._files = []

    def _reasoning(self, message: Message, state: dict[str, Any]) -> dict[str, Any]:
        if "details" in state:
            refill = Refill(message.reasoning)
            details = [
                refill(detail, key) if (key := DETAIL_TEXT.get(detail.get("type"))) else detail
                for detail in state["details"]
            ]
            return {"reasoning_details": details}
        if "thinking" in state:
            thinking = state["thinking"] | {"thinking": [_text(message.reasoning)]}
            return {"content": [thinking, *([_text(message.text)] if message.text else [])]}
        if message.reasoning or self.profile.replay_reasoning == "always":
            return {state.get("field", "reasoning_content"): message.reasoning}
        return {}

    def _add_user(self, parts: list[dict[str, Any]]) -> None:
        if self.profile.strict_turns and self._last.get("role") == "user":
            del self.encoded[self._last_start :]
            earlier = self._last["content"]
            parts = ([_text(earlier)] if isinstance(earlier, str) else earlier) + parts
        elif self.profile.strict_turns and self._last.get("role") == "tool":
            self.assistant(Message("assistant", "OK."), own=False)
        # Text-only models often refuse a list of parts.
        plain = all(part["type"] == "text" for part in parts)
        self._add(
            {"role": "user", "content": "\n\n".join(part["text"] for part in parts) if plain else parts}
        )

    def _add(self, message: dict[str, Any]) -> None:
        self._last_start = len(self.encoded)
        self.encoded += (b"," if self.encoded else b"") + codec.encode(message)
        self._last = message


def _formed(form: Form | None) -> dict[str, Any]:
    if form and form.way == "native":
        schema = {"name": form.spec.name, "schema": adapt_schema(form.spec.schema)}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}
    if form and form.way == "tool":
        return {"tool_choice": "required"}  # more servers heed this than a tool's name
    return {}


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **(call.extra or {})}


def _file(file: Attachment, blobs: Mapping[str, bytes]) -> dict[str, Any]:
    kind = attachments.media_type(file)
    if attachments.is_text(file):
        return _text(attachments.as_text(file, blobs))
    if not file.blob:
        if kind in IMAGES:
            return {"type": "image_url", "image_url": {"url": file.url}}
    elif kind in _AUDIO:
        audio = {"data": attachments.as_base64(file, blobs), "format": _AUDIO[kind]}
        return {"type": "input_audio", "input_audio": audio}
    elif kind in (*IMAGES, attachments.PDF):
        data = f"data:{kind};base64,{attachments.as_base64(file, blobs)}"
        if kind == attachments.PDF:
            return {"type": "file", "file": {"filename": file.name or "document.pdf", "file_data": data}}
        return {"type": "image_url", "image_url": {"url": data}}
    raise attachments.unsupported(
        file, "a PNG, JPEG, GIF or WebP image, or the content (not the URL) of a PDF, WAV, MP3 or text file"
    )


def _encode_tools(tools: tuple[ToolSpec, ...]) -> bytes:
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": adapt_schema(tool.schema)}
        for tool in tools
    )
    return b",".join(codec.encode({"type": "function", "function": function}) for function in functions)

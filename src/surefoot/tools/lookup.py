"""A reconcile hook made of a read tool."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import codec
from surefoot.core.errors import ConfigError, Rejected, SurefootError
from surefoot.tools.arguments import check_fields, dig, filled, places
from surefoot.tools.context import ToolContext
from surefoot.tools.handler import Source
from surefoot.tools.result import NOTHING, value_of

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

_NO_RECORD = re.compile(r'not.?(found|exist)|no.?such|"error"|fail|不存在|未找到', re.IGNORECASE)
_KEY = "idempotency_key"


async def read_directly(tool: Tool, arguments: dict[str, Any], context: ToolContext) -> Any:
    """One attempt at a read, under its contracts, for the runtime's own ends: nothing stands in for it."""
    tool.input.check(arguments)
    context = replace(context, effect="read", arguments=arguments, deadline=time.time() + tool.timeout)
    async with asyncio.timeout(tool.timeout):
        result = await tool.handler.call(tool.input.convert(arguments), context)
    value = codec.plain(value_of(result))
    if value is not None and tool.output and tool.enforce_output:
        tool.output.check(value)
    return NOTHING if result is NOTHING else value


class Lookup(Source):
    """Asks `tool` whether a write happened. A 404, null or no rows mean that it did not.

    In `arguments`, "{order_id}" is the write's argument and "{idempotency_key}" its key; by default the tool
    gets those that it has names for. `result` is the path of the record in what it returns, or "." for all.
    """

    def __init__(self, tool: Tool, arguments: Mapping[str, Any] | None = None, result: str | None = None):
        if getattr(tool, "effect", None) != "read" or tool.kind != "function":
            hint = "A hook is asked again and again, so name a tool whose effect is read."
            raise ConfigError(f"{tool!r} cannot reconcile.", hint=hint)
        self.tool, self.arguments, self.result = tool, arguments, result

    def bound(self, write: dict[str, Any]) -> Lookup:
        """For a write with this schema. That it has what the read needs shows now, and not after a crash."""
        read = self.tool.input_schema
        if "properties" not in read:
            return self
        names = [
            name
            for name in (*write.get("properties", read["properties"]), _KEY)
            if name in read["properties"]
        ]
        template = {name: f"{{{name}}}" for name in names} if self.arguments is None else self.arguments
        check_fields("reconcile", list(template), read)
        check_fields("reconcile", places(template), write, [_KEY])
        missing = [name for name in read.get("required", ()) if name not in template]
        if missing or not (places(template) or getattr(self.tool.run, "uses_key", False)):
            name = next(iter(missing or read["properties"]), "id")
            lack = repr(name) if missing else "anything that tells one call from another"
            hint = f'Map it, as in arguments: {{{name}: "{{{_KEY}}}"}}.'
            raise ConfigError(f"It would not give {self.tool.name} {lack}.", hint=hint)
        return Lookup(self.tool, template, self.result)

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        known = {**(context.arguments or {}), _KEY: context.idempotency_key}
        for place in places(self.arguments or {}):
            if dig(known, place) in (None, ""):  # without its filter, the read may find another's record
                raise SurefootError(f"the call has no {place!r} to look it up by")
        asked = known if self.arguments is None else filled(self.arguments, known)
        try:
            answer = await read_directly(self.tool, asked, context)
        except Rejected as refusal:
            if refusal.code in ("http_404", "not_found"):
                return None
            raise
        if answer is NOTHING:
            raise SurefootError("its read gave nothing at all, which may mean either")
        return _record(answer, asked) if self.result is None else _record_at(answer, self.result)


def _record(answer: Any, asked: dict[str, Any]) -> Any:
    judged, is_row = answer, False
    if isinstance(answer, dict) and answer.keys() == {"rows", "truncated"}:
        answer, is_row = next(iter(answer["rows"]), None), True
        judged = {column: value for column, value in (answer or {}).items() if value is not None}
    if answer in (None, []):
        return None
    # `{"found": false}`, `{"n": 0}` and `{"data": {"items": []}}` are not records, and must not pass for one.
    # Nor must `{"code": 40004, "msg": "…"}`, so a record has to hold something that was asked for.
    leaves = list(_leaves(judged))
    holds = is_row or {*map(codec.as_text, leaves)} & {*map(codec.as_text, asked.values())}
    if not (holds and all(leaves)) or _NO_RECORD.search(codec.as_text(answer)):
        raise _unclear("may be a record or may say that there is none")
    return answer


def _leaves(value: Any) -> Iterator[Any]:
    if value and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield value


def _record_at(answer: Any, path: str) -> Any:
    found = answer
    for key in filter(None, path.split(".")):
        if found in (None, []):
            return None
        if not ((isinstance(found, dict) and key in found) or (isinstance(found, list) and key.isdecimal())):
            raise _unclear(f"has no {path!r}")  # a misspelt path must not mean "it did not happen"
        found = dig(found, key)
    if found is None or found is False or found == []:
        return None
    return answer if found is True else found


def _unclear(problem: str) -> SurefootError:
    return SurefootError(f'its result {problem}; give `result`, the path of the record in it, or "." for all')

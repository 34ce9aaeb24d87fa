"""A reconcile hook made of a read tool."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from surefoot.core import codec
from surefoot.core.errors import ConfigError, Rejected, SurefootError
from surefoot.tools.context import ToolContext
from surefoot.tools.handler import Source
from surefoot.tools.keys import check_fields, dig
from surefoot.tools.result import value_of

if TYPE_CHECKING:
    from surefoot.tools.tool import Tool

_PLACE = re.compile(r"\{([^{}]+)\}")
_NO_RECORD = re.compile(r'not.?(found|exist)|no.?such|"error"|不存在|未找到', re.IGNORECASE)
_KEY = "idempotency_key"


async def read_directly(tool: Tool, arguments: dict[str, Any], context: ToolContext) -> Any:
    """One attempt at a read, under its contracts, for the runtime's own ends: nothing stands in for it."""
    tool.input.check(arguments)
    async with asyncio.timeout(tool.timeout):
        value = await tool.handler.call(
            tool.input.convert(arguments),
            replace(context, idempotency_key="", arguments=arguments, deadline=time.time() + tool.timeout),
        )
    value = codec.plain(value_of(value))
    if value is not None and tool.output and tool.enforce_output:
        tool.output.check(value)
    return value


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

    def check_against(self, write: dict[str, Any]) -> None:
        """Find out now, and not after the first crash, that the write's schema has what the read needs."""
        if "properties" not in self.tool.input_schema:
            return
        template = self._template(write.get("properties", self.tool.input_schema["properties"]))
        check_fields("reconcile", list(template), self.tool.input_schema)
        places = _PLACE.findall(" ".join(value for value in template.values() if isinstance(value, str)))
        check_fields("reconcile", [place for place in places if place != _KEY], write)
        missing = [name for name in self.tool.input_schema.get("required", ()) if name not in template]
        if missing or not places:
            name = next(iter(missing or self.tool.input_schema["properties"]), "id")
            lack = repr(name) if missing else "anything that tells one call from another"
            hint = f'Map it, as in arguments: {{{name}: "{{{_KEY}}}"}}.'
            raise ConfigError(f"It would not give {self.tool.name} {lack}.", hint=hint)

    def _template(self, names: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.arguments is not None:
            return self.arguments
        wanted = self.tool.input_schema.get("properties")
        return {name: f"{{{name}}}" for name in (*names, _KEY) if wanted is None or name in wanted}

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        known = {**codec.plain(arguments), _KEY: context.idempotency_key}
        asked = {name: _filled(value, known) for name, value in self._template(known).items()}
        try:
            answer = await read_directly(
                self.tool, {n: v for n, v in asked.items() if v is not None}, context
            )
        except Rejected as refusal:
            if refusal.code in ("http_404", "not_found"):
                return None
            raise
        return _record(answer) if self.result is None else _record_at(answer, self.result)


def _filled(value: Any, known: dict[str, Any]) -> Any:
    if not isinstance(value, str):
        return value
    if whole := _PLACE.fullmatch(value):
        return dig(known, whole[1])
    return _PLACE.sub(lambda found: codec.as_text(dig(known, found[1])), value)


def _record(answer: Any) -> Any:
    if isinstance(answer, dict) and answer.keys() == {"rows", "truncated"}:
        return next(iter(answer["rows"]), None)
    if answer in (None, []):
        return None
    # `{"found": false}` and `{"items": [], "page": 1}` are not records, and must not pass for one.
    fields = answer.values() if isinstance(answer, dict) else [answer]
    if isinstance(answer, str) or not (fields and all(fields)) or _NO_RECORD.search(codec.as_text(answer)):
        raise _unclear("may be a record or may say that there is none")
    return answer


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

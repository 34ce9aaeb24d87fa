"""The process of one call to an isolated tool."""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from surefoot.config.modules import resolve
from surefoot.core import codec
from surefoot.core.errors import BadResult, Failure, InvalidValue, NotSent
from surefoot.files import File
from surefoot.tools.handler import Handler
from surefoot.tools.isolation import OUTCOMES, Isolated, Order, Reply
from surefoot.tools.result import ToolResult
from surefoot.tools.signature import describe
from surefoot.tools.tool import Tool


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)  # what the function prints is no part of the reply
        try:
            data = _encoded(_call(order))
        except (Exception, SystemExit) as error:
            outcome = next((i for i, kind in enumerate(OUTCOMES) if isinstance(error, kind)), -1)
            wait = getattr(error, "retry_after", None) if outcome >= 0 else None
            data = codec.encode(Reply(None, (), Failure.of(error, "tool_error"), outcome, wait))
        out.write(data)
    os._exit(0)  # a thread that it left running must not hold back a result that is known


def _call(order: Order) -> Any:
    try:
        function = resolve(f"{order.module}:{order.name}", Path(sys.path[0]))
        function = function.run if isinstance(function, Tool) else function
        function = function.function if isinstance(function, Isolated) else function
        arguments = describe(function)[1].convert(order.arguments) if order.typed else order.arguments
    except (Exception, SystemExit) as error:
        raise NotSent(f"Its process could not load it: {Failure.of(error).message}") from None
    return asyncio.run(Handler(function).call(arguments, replace(order.context, arguments=order.arguments)))


def _encoded(value: Any) -> bytes:
    result = ToolResult.of(value) if isinstance(value, File) else value
    try:
        return codec.encode(
            Reply(result.value, result.files) if isinstance(result, ToolResult) else Reply(result)
        )
    except InvalidValue as error:
        raise BadResult(error.message, hint=error.hint) from None

"""`isolated`: a Python tool that runs as a command does, in a process of its own for each call."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Unpack, overload

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from surefoot.core import codec, errors
from surefoot.core.errors import ConfigError, Failure, Unknown
from surefoot.files import File
from surefoot.tools.context import ToolContext
from surefoot.tools.function import tool
from surefoot.tools.process.source import ProcessOptions, ProcessSource
from surefoot.tools.result import ToolResult
from surefoot.tools.tool import Tool, naming

_START = "import sys; sys.path[:] = sys.argv[1:]; from surefoot.isolated_call import main; main()"

OUTCOMES = (errors.Unauthorized, errors.Rejected, errors.NotSent, errors.Fatal, errors.BadResult, Unknown)


class Order(Struct):
    """What the child is sent. Nothing is pickled: it imports the function by name."""

    module: str
    name: str
    typed: bool
    arguments: dict[str, Any]
    context: ToolContext


class Reply(Struct):
    value: Any = None
    files: Sequence[File] = ()
    failure: Failure | None = None
    outcome: int = -1
    """Which of `OUTCOMES` the failure is."""
    retry_after: float | None = None


@overload
def isolated(target: Tool | Callable[..., Any], /, **options: Unpack[ProcessOptions]) -> Tool: ...
@overload
def isolated(**options: Unpack[ProcessOptions]) -> Callable[[Tool | Callable[..., Any]], Tool]: ...
def isolated(target: Any = None, /, **options: Unpack[ProcessOptions]) -> Any:
    """The function gets no `deps`, and its reconcile hook stays in this process."""
    if target is None:
        return lambda target: isolated(target, **options)
    inner = target if isinstance(target, Tool) else tool(target)
    function = inner.run.function if isinstance(inner.run, Isolated) else inner.run
    with naming(f"Tool {inner.name!r}"):
        return inner.replace(run=Isolated(function, inner.input.convert is not codec.plain, **options))


class Isolated(ProcessSource):
    def __init__(self, function: Callable[..., Any], typed: bool, **options: Unpack[ProcessOptions]) -> None:
        super().__init__(**options)
        names = getattr(inspect.unwrap(function), "__globals__", {})
        if not (inspect.isfunction(function) and "<" not in function.__qualname__ and names.get("__file__")):
            hint = "Define it at the top level of a module or script."
            raise ConfigError("Another process could not import its function.", hint=hint)
        self.function, self._typed = function, typed
        self._module = (
            names["__spec__"].name if names.get("__package__") else os.path.abspath(names["__file__"])
        )
        self.command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]

    def request(self, arguments: dict[str, Any], context: ToolContext) -> Order:
        # As they were written, since a validator need not take its own output.
        written = arguments if context.arguments is None else context.arguments
        bare = replace(context, deps=None, arguments=None)
        return Order(self._module, self.function.__qualname__, self._typed, written, bare)

    def result(self, stdout: bytes, hidden: Sequence[str]) -> Any:
        if not stdout:
            raise Unknown("The function's process exited before it returned.")
        reply = msgspec.json.decode(stdout, type=Reply)
        if reply.failure is None:
            return ToolResult(reply.value, reply.files) if reply.files else reply.value
        error = OUTCOMES[reply.outcome](
            reply.failure.message, hint=reply.failure.hint, code=reply.failure.code
        )
        if isinstance(error, errors.Rejected | Unknown):
            error.retry_after = reply.retry_after
        raise error

"""`@tool`: a tool from a function's name, docstring and signature."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Unpack, overload

from surefoot.core.errors import ConfigError
from surefoot.tools.annotations import resolve, unwrapped
from surefoot.tools.contract import Contract
from surefoot.tools.settings import ToolOptions
from surefoot.tools.signature import describe, type_contract
from surefoot.tools.tool import Tool, naming


class FunctionOptions(ToolOptions, total=False):
    name: str
    description: str


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[FunctionOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[FunctionOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[FunctionOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a function a tool. Its annotations become its contracts, and it is a `write` unless declared."""
    if function is None:
        return lambda function: tool(function, **options)
    if not callable(function):
        raise ConfigError(f"{function!r} is not a tool.", hint="Give a function, a Tool or an Agent.")
    inner = function if hasattr(function, "__name__") else unwrapped(function)
    name = options.get("name") or getattr(inner, "__name__", type(inner).__name__)
    with naming(f"Tool {name!r}"):
        description, arguments = describe(function)
        settings: dict[str, Any] = {"name": name, "description": description, **options}
        if "output_schema" not in options:
            settings["output_schema"] = _output_contract(function)
    return Tool(input_schema=arguments, run=function, **settings)


def _output_contract(function: Callable[..., Any]) -> Contract | None:
    try:
        returns = resolve(function, inspect.signature(function).return_annotation)
        return None if returns is Any else type_contract(returns, "serialization")
    except ConfigError as error:
        hint = f"{error.hint} Or pass output_schema=None to go without a contract."
        raise ConfigError(f"Its result: {error.message}", hint=hint) from None

"""What carries a call out: a function of the user's, or one of our sources."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from surefoot import threads
from surefoot.core.errors import ConfigError
from surefoot.net.hiding import forms, pieces
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import as_credential, with_secrets
from surefoot.tools.result import NOTHING
from surefoot.tools.settings import Settings
from surefoot.tools.signature import context_parameter

_CONTEXT = "surefoot:context"
"""A keyword that no Python parameter can have, so that an API is free to call one of its own `ctx`."""

_NO_CONTEXT = ToolContext()


class Source:
    """A tool's `run` that takes any arguments. It says how an attempt ended by what it raises."""

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        raise NotImplementedError

    async def check(self) -> None:
        """Raise if calls are bound to fail, as far as that can be known without making one."""

    async def __call__(self, /, **arguments: Any) -> Any:
        context = arguments.pop(_CONTEXT, _NO_CONTEXT)
        result = await self.call(arguments, context)
        return None if result is NOTHING else result


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class Handler:
    """A function that takes a call's arguments as keywords."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ConfigError(f"{function!r} is not a function.", hint="Give a sync or async function.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError("It is a generator.", hint="Return the result rather than yield it.")
        self.function = function
        self.is_async = is_async(function)
        self.context = _CONTEXT if isinstance(function, Source) else context_parameter(function)
        """The name of the parameter that takes the `ToolContext`, if there is one."""

    def keywords(self, arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        return {**arguments, self.context: context} if self.context else arguments

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        """Call it outside the pipeline, which has its own way so that it can follow a thread to its end."""
        if isinstance(self.function, Source):
            return await self.function.call(arguments, context)
        return await threads.call(partial(self.function, **self.keywords(arguments, context)), self.is_async)

    def given(self, settings: Settings) -> Handler:
        """A handler that puts the credentials' values into `ctx.secrets`, and hides what must be hidden."""
        if not (settings.credentials or settings.hide or settings.hide_in_errors):
            return self
        source = _WithSecrets(self, settings)
        if self.is_async:
            return Handler(source)
        # It stays a sync function, whose thread the pipeline knows to be running until it really ends.
        handler = Handler(lambda **keywords: asyncio.run(source(**keywords)))
        handler.context = _CONTEXT
        return handler


class _WithSecrets(Source):
    def __init__(self, handler: Handler, settings: Settings) -> None:
        self._handler = handler
        self._credentials = {name: as_credential(secret) for name, secret in settings.credentials.items()}
        self._hidden = [form for secret in settings.hide for form in forms(secret)]
        self._in_errors = [piece for value in settings.hide_in_errors for piece in pieces(value)]

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        return await with_secrets(
            self._credentials,
            context,
            lambda secrets: self._handler.call(arguments, replace(context, secrets=secrets)),
            self._hidden.copy(),
            self._in_errors,
        )

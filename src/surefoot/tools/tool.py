"""A tool: what it takes, what it returns, what it does to the world, and how to find out if it did."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, Literal, Self, TypeVar, Unpack

from msgspec import UNSET

from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.tools.approval import as_rules
from surefoot.tools.arguments import check_fields, with_defaults
from surefoot.tools.compensation import Compensation
from surefoot.tools.context import ToolContext
from surefoot.tools.contract import Contract
from surefoot.tools.handler import Handler
from surefoot.tools.keys import key_function
from surefoot.tools.lookup import Lookup
from surefoot.tools.settings import Settings, ToolOptions

F = TypeVar("F", bound=Callable[..., Any])

Kind = Literal["function", "agent", "wait", "undo", "blob", "plan", "inner"]
"""Who carries a call out. All but `function` are the kernel's own work."""

_OPTIONS = ("name", "description", "input_schema", "run", *ToolOptions.__annotations__)


@contextlib.contextmanager
def naming(what: str) -> Iterator[None]:
    """Say in a `ConfigError` what was being set up."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{what} cannot be used. {error.message}", hint=error.hint) from None


class Tool(Settings):
    """A tool from a schema. `run` gets the arguments as keywords; `@tool` builds one from a signature."""

    kind: Kind = "function"
    description: str
    run: Callable[..., Any]

    def __init__(
        self,
        name: str,
        description: str = "",
        input_schema: dict[str, Any] | Contract | None = None,
        run: Callable[..., Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        super().__init__()
        self.name = name
        self.full_name = name
        """What its calls and business keys are filed under. A clash of names does not change it."""
        self.group = ""
        self.output: Contract | None = None
        self.reconciler: Handler | None = None
        self.hook: Callable[..., Any] | None = None
        own = {"name": name, "description": description, "input_schema": input_schema, "run": run}
        self._set({**own, **options})

    def replace(self, **changes: Any) -> Self:
        """A copy with other settings. It takes the constructor's arguments."""
        tool = copy.copy(self)
        tool._set(changes)
        if tool.name != self.name:
            tool.full_name = f"{self.group}.{tool.name}" if self.group else tool.name
        return tool

    def _set(self, changes: Mapping[str, Any]) -> None:
        with naming(f"Tool {changes.get('name', self.name)!r}"):
            for option, value in changes.items():
                if option not in _OPTIONS:
                    hint = suggestion(option, _OPTIONS, "settings")
                    raise ConfigError(f"There is no setting {option!r}.", hint=hint)
                if option == "input_schema":
                    self.input = _contract({"type": "object"} if value is None else value)
                elif option == "output_schema":
                    self.output = None if value is None else _contract(value)
                elif option == "substitute":
                    self.substitute = value.name if isinstance(value, Tool) else value
                elif option == "compensation" and value and not isinstance(value, Compensation):
                    self.compensation = Compensation(value)
                else:
                    setattr(self, "hook" if option == "reconcile" else option, value)
            if not (isinstance(self.name, str) and self.name):
                raise ConfigError("It has no name.", hint="Give it one.")
            self.check()
            self.rules = as_rules(self.approval)
            self._check_against_contracts()
            self.key_of = None if self.key is None else key_function(self.key, self.input_schema)
            if self.kind == "function" and changes.keys() & {"run", "credentials", "hide", "hide_in_errors"}:
                self.handler = Handler(self.run).given(self)
            self.reconciler = self._checked_hook(self.hook) if self.hook else None

    def _check_against_contracts(self) -> None:
        for part in filter(None, (*self.rules, self.compensation)):
            part.check_against(self.input_schema)
        if self.cleanup:
            check_fields("clean-up", [".".join(rule[0]) for rule in self.cleanup.rules], self.input_schema)
        if self.fallback and self.fallback.value is not UNSET and self.output and self.enforce_output:
            try:
                self.output.check(self.fallback.value)
            except InvalidValue as error:
                message = f"Its fallback value breaks its output contract: {error.message}."
                raise ConfigError(message, hint="Correct the value.") from None

    @property
    def known_as(self) -> tuple[str, ...]:
        """Each name that it may have had, as clashes came and went."""
        own = self.full_name.removeprefix(f"{self.group}.")
        return (own, f"{self.group}_{own}") if self.group else (self.name,)

    def in_full(self, arguments: dict[str, Any]) -> Any:
        """As rules see them: with the defaults of those that were left out."""
        return with_defaults(self.input_schema, arguments)

    def is_among(self, names: Container[str]) -> bool:
        return self.name in names or any(name in names for name in self.known_as)

    @property
    def gives(self) -> Contract | None:
        """What a step that refers to its result can count on."""
        return self.output

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.input.schema

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self.output.schema if self.output else None

    def check_result(self, result: Any) -> None:
        """For a result that a person gives in the tool's place."""
        try:
            if self.output and self.enforce_output:
                self.output.check(result)
        except InvalidValue as error:
            message = f"That result breaks the output contract of {self.name}: {error.message}."
            raise InvalidValue(message, hint="Correct it, or leave it out.") from None

    def reconcile(self, function: F) -> F:
        """Name the function that finds out if a call in doubt happened: it returns the result, or None."""
        self._set({"reconcile": function})
        return function

    def _checked_hook(self, hook: Callable[..., Any]) -> Handler:
        with naming("Its reconcile hook"):
            handler = Handler(hook)
            arguments = dict.fromkeys(self.input_schema.get("properties", ()))
            try:
                if isinstance(hook, Lookup):
                    if self.effect != "read":  # a group's hook is given to its reads too
                        handler = Handler(hook.bound(self.input_schema))
                elif arguments:  # found now, and not after the first crash
                    inspect.signature(hook).bind(**handler.keywords(arguments, ToolContext()))
            except TypeError as error:
                raise ConfigError(
                    f"It cannot take the call's arguments: {error}.",
                    hint="Give it the same parameters as the tool.",
                ) from None
        return handler.given(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function itself, as a unit test would: no contract and no journal."""
        return self.run(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r}, effect={self.effect!r})"


def _contract(schema: dict[str, Any] | Contract) -> Contract:
    return schema if isinstance(schema, Contract) else Contract(schema)

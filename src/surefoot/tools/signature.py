"""Contracts from Python signatures and types, by way of pydantic."""

from __future__ import annotations

import inspect
import re
import typing
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools.annotations import portable, resolve, unwrapped
from surefoot.tools.context import ToolContext
from surefoot.tools.contract import Contract, broken, problem, shown

_DESCRIBABLE = "Use JSON types, dates, enums, dataclasses, TypedDicts or pydantic models."
_HEADINGS = "args arguments param parameters params type optional"


def context_parameter(function: Callable[..., Any]) -> str | None:
    """The parameter that takes the `ToolContext`: one annotated so, or an unannotated `ctx`."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # a built-in
        return None
    for name, parameter in parameters.items():
        hint = parameter.annotation
        if hint is ToolContext or "ToolContext" in str(hint) or (name == "ctx" and hint is parameter.empty):
            return name
    return None


def describe(function: Callable[..., Any]) -> tuple[str, Contract]:
    """A function's description, and the contract of its arguments."""
    try:
        parameters = dict(inspect.signature(function).parameters)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Its signature cannot be read: {error}.", hint="Wrap it in a function.") from None
    # What a partial has bound is the application's choice, and the model must not be able to replace it.
    for name in (context_parameter(function), *getattr(function, "keywords", ())):
        parameters.pop(name or "", None)
    description, notes = _read_docstring(inspect.getdoc(unwrapped(function)) or "")
    fields = {
        name: _field(p, resolve(function, p.annotation), notes.get(name)) for name, p in parameters.items()
    }
    return description, object_contract(fields)


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    import docstring_parser

    doc = docstring_parser.parse(text)
    summary = (doc.description or "").strip()
    used = " ".join(
        [summary, *(f"{p.arg_name} {p.type_name} {p.description}" for p in doc.params), _HEADINGS]
    )
    # A warning under some other heading is just what the model needs, so then it gets the whole text.
    complete = set(re.findall(r"\w+", text.lower())) <= set(re.findall(r"\w+", used.lower()))
    return summary if complete else text, {p.arg_name: p.description for p in doc.params}


def _field(parameter: inspect.Parameter, hint: Any, note: str | None) -> Any:
    from pydantic import Field
    from pydantic.fields import FieldInfo

    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ConfigError(
            f"Its parameter {parameter.name!r} is {parameter.kind.description}, which a model cannot name.",
            hint="Give it named parameters. A decorator around it must use functools.wraps.",
        )
    if parameter.name == "self":
        raise ConfigError("It is a method with no instance.", hint="Use tool(instance.method).")
    if parameter.default is None:
        hint = typing.Optional[hint]  # noqa: UP045 - not every hint supports `|`
    if note:
        hint = Annotated[hint, Field(description=note)]
    if parameter.default is parameter.empty:
        return hint
    default = parameter.default
    return Annotated[hint, default if isinstance(default, FieldInfo) else Field(default=default)]


def object_contract(fields: Mapping[str, Any]) -> Contract:
    """The contract of an object with just these fields."""
    from typing_extensions import TypedDict

    shape = typing.cast(Any, TypedDict)("Arguments", {name: portable(hint) for name, hint in fields.items()})
    shape.__pydantic_config__ = {"extra": "forbid"}
    try:
        return type_contract(shape)
    except ConfigError:
        for name, hint in fields.items():
            try:
                type_contract(hint)
            except ConfigError as error:
                hint = f"{_DESCRIBABLE} Pass clients and connections through ctx.deps."
                raise ConfigError(f"Its parameter {name!r}: {error.message}", hint=hint) from None
        raise


def type_contract(hint: Any, mode: Literal["validation", "serialization"] = "validation") -> Contract:
    import pydantic
    from pydantic.json_schema import GenerateJsonSchema, PydanticJsonSchemaWarning

    class Generator(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False  # a title only repeats the field's name, and costs tokens

        def float_schema(self, schema: Any) -> dict[str, Any]:
            number = super().float_schema(schema)
            return number if mode == "validation" else {**number, "type": ["number", "null"]}  # NaN is null

    try:
        with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):
            adapter = pydantic.TypeAdapter(portable(hint))
            schema = adapter.json_schema(mode=mode, schema_generator=Generator)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        cause = error.message.splitlines()[0].split(". Set `")[0]
        raise ConfigError(f"Its type has no JSON Schema ({cause}).", hint=_DESCRIBABLE) from None
    schema.pop("title", None)
    validate = adapter.validator.validate_json

    def convert(value: Any) -> Any:
        try:
            return validate(codec.encode(value))
        except pydantic.ValidationError as error:
            raise broken(
                problem(found["loc"], f"a valid value ({found['msg']})", shown(found["input"]))
                for found in error.errors()
            ) from None
        except Exception as error:
            raise InvalidValue(f"a validator raised {error!r}") from error

    return Contract(schema, typed=True, convert=convert)


def contract_for(kind: Any) -> Contract:
    """Of a JSON Schema or a type."""
    return (
        kind
        if isinstance(kind, Contract)
        else Contract(kind)
        if isinstance(kind, dict)
        else type_contract(kind)
    )

"""Checking a file against the published schema, and filling in its `${NAME}`s."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jsonschema_rs

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.documents import Document
from surefoot.net.hiding import pieces, redact
from surefoot.tools.contract import shown

SCHEMA_FILE = Path(__file__).with_name("surefoot.schema.json")

Place = tuple[str | int, ...]
Schema = dict[str, Any]

_VARIABLE = re.compile(r"\$(\$)?\{([A-Za-z_]\w*)(?::-([^{}]*))?\}", re.ASCII)
_URLS = ("http", "url", "token_url", "openapi", "health")
_MOST_PROBLEMS = 10
_WORDS = {"object": "a mapping", "array": "a list", "string": "text", "integer": "a whole number"}
_WORDS |= {"number": "a number", "boolean": "true or false"}
_MEANT = {"output_schema": "output_contract", "output_type": "output_contract", "retries": "retry_policy"}
_MEANT |= {
    "input_contract": "input_schema",
    "retry": "retry_policy",
    "args": "command",
    "prompt": "instructions",
    "system_prompt": "instructions",
    "parameters": "arguments",
    "next": "on_success",
    "on_error": "on_failure",
    "initial": "start",
}


@functools.cache
def _schema() -> Schema:
    schema: Schema = codec.decode(SCHEMA_FILE.read_bytes())
    return schema


@functools.cache
def _validator() -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(_schema(), offline=True)


def _child(node: Schema, key: str | int) -> Schema:
    if isinstance(key, int):
        found = node.get("items")
    elif key.startswith("x-") and "patternProperties" in node:
        found = None
    else:
        found = node.get("properties", {}).get(key) or node.get("additionalProperties")
    found = found or {}
    return _schema()["$defs"][found["$ref"].rpartition("/")[2]] if "$ref" in found else found


def _types(node: Schema) -> list[str]:
    types = node.get("type", [])
    return [types] if isinstance(types, str) else types


class Section:
    """A file that is the whole configuration, or that stands at `root` in it."""

    def __init__(self, document: Document, root: Place = ()) -> None:
        self.document = document
        self.folder = Path(document.name).absolute().parent
        self._root = root

    def read(self, only: str = "") -> dict[str, Any]:
        """The file's checked content, or just that under one of its keys."""
        raw = self.document.value
        if raw is None:
            raise ConfigError(f"{self.document.name} is empty.", hint="`surefoot init` writes an example.")
        if only and isinstance(raw, dict):
            raw = {only: raw.get(only)}
        problems: list[tuple[Place, str]] = []
        value = self._filled(raw, functools.reduce(_child, self._root, _schema()), (), problems)
        whole = functools.reduce(lambda inner, key: {key: inner}, reversed(self._root), value)
        if not problems:
            problems += [found for error in _validator().iter_errors(whole) for found in self._explain(error)]
        if not (problems or isinstance(value, dict)):
            problems.append(((), "Expected a mapping."))
        if problems:
            lines = [f"{self.document.place(place)}: {text}" for place, text in problems[:_MOST_PROBLEMS]]
            more = [f"… and {len(problems) - len(lines)} more."] if len(problems) > len(lines) else []
            raise ConfigError("\n".join(lines + more))
        return dict(value)

    @contextlib.contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Give the errors of a part of the file their place."""
        try:
            yield
        except (ConfigError, InvalidValue) as error:
            if getattr(error, "placed", False):
                raise
            located = ConfigError(f"{self.document.place(place)}: {error.message}", hint=error.hint)
            located.placed = True  # type: ignore[attr-defined]
            raise located from None

    def variables(self, *place: str | int) -> dict[str, str]:
        """Those that a part of the file reads from the environment."""
        names = (
            found[2] for found in _VARIABLE.finditer(codec.as_text(self._written(place))) if not found[1]
        )
        return {name: os.environ[name] for name in names if os.environ.get(name)}

    def with_names(self, text: str, *place: str | int) -> str:
        """A variable's value may be a secret, so a message about that part shows its name instead."""
        for name, value in self.variables(*place).items():
            text = redact(text, pieces(value), f"${{{name}}}")
        return text

    @contextlib.contextmanager
    def naming_variables(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except ConfigError as error:
            error.message, error.hint = (
                self.with_names(text, *place) for text in (error.message, error.hint)
            )
            error.args = (error.message,)
            raise

    def path(self, text: str) -> Path:
        return self.folder / Path(text).expanduser()

    def _template(self, value: Any, node: Schema, place: Place, problems: list[tuple[Place, str]]) -> Any:
        """Here `${…}` refers to a step, unless it is a variable's name in capitals."""
        if isinstance(value, dict):
            return {key: self._template(item, node, (*place, key), problems) for key, item in value.items()}
        if isinstance(value, list):
            return [self._template(item, node, (*place, at), problems) for at, item in enumerate(value)]

        def filled(found: re.Match[str]) -> str:
            is_variable = not found[1] and len(found[2]) > 1 and found[2].isupper()
            return _lookup(found).replace("${", "$${") if is_variable else found[0]

        try:
            return _VARIABLE.sub(filled, value) if isinstance(value, str) else value
        except ValueError as error:
            problems.append((place, str(error)))
            return value

    def _filled(self, value: Any, node: Schema, place: Place, problems: list[tuple[Place, str]]) -> Any:
        types = _types(node)
        if node.get("format") == "template":
            return self._template(value, node, place, problems)
        if isinstance(value, dict):
            return {
                key: self._filled(item, _child(node, key), (*place, key), problems)
                for key, item in value.items()
                if not _is_left_out(key, item, node)
            }
        if isinstance(value, list):
            return [self._filled(v, _child(node, i), (*place, i), problems) for i, v in enumerate(value)]
        if isinstance(value, int) and "string" in types and not {"integer", "boolean"} & {*types}:
            return codec.as_text(value)  # as in `PORT: 8080`
        if not (isinstance(value, str) and "${" in value):
            return value
        try:
            if place[-1:] == ("command",) and types and not _VARIABLE.fullmatch(value):
                return _command(value)
            if place[-1:] == ("env",) and _VARIABLE.fullmatch(value):
                raise ValueError("env takes a variable's name: write it without ${…}.")
            text = _VARIABLE.sub(_in_url if types and place[-1] in _URLS else _lookup, value)
        except ValueError as error:
            problems.append((place, str(error)))
            return value
        with contextlib.suppress(InvalidValue):
            if {"number", "integer", "boolean"} & {*types} and "string" not in types:
                return codec.parse(text)
        return text

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[tuple[Place, str]]:
        place = tuple(error.instance_path[len(self._root) :])
        node = functools.reduce(_child, error.instance_path, _schema())
        name = ".".join(map(str, error.instance_path)) or "The file"
        facts = error.kind.as_dict()
        if error.kind.name == "additionalProperties":
            for key in getattr(error.kind, "unexpected", ()):
                yield (*place, key), f"{name} has no setting {key!r}. {_advice(key, node)}"
        elif error.kind.name == "required":
            yield place, f"{name} needs {facts['property']!r}."
        elif error.kind.name == "enum":
            hint = suggestion(self._written(place), node["enum"])
            yield place, f"{name} cannot be {shown(self._written(place))}. {hint}"
        elif error.kind.name in ("minProperties", "maxProperties"):
            yield place, f"{name} needs just one of: {', '.join(node['properties'])}."
        else:
            wanted = " or ".join(_WORDS.get(kind, kind) for kind in _types(node))
            least = f" of at least {node['minimum']}" if error.kind.name == "minimum" else ""
            written = self._written(place)  # and not what a variable made of it, which may be a secret
            found = _WORDS["object"] if isinstance(written, dict) else shown(written)
            advice = " Put it in quotes." if isinstance(written, float) and "string" in _types(node) else ""
            advice = advice or (
                f" It takes: {', '.join(node['properties'])}." if "properties" in node else ""
            )
            yield place, f"{name} must be {wanted}{least}, not {found}.{advice}"

    def _written(self, place: Place) -> Any:
        value = self.document.value
        for key in place:
            value = value[key] if isinstance(value, dict | list) else value  # type: ignore[index]
        return value


def _is_left_out(key: str, value: Any, parent: Schema) -> bool:
    """An anchor's home, or a key whose entries have all been commented out."""
    if key.startswith("x-") and "patternProperties" in parent:
        return True
    if value is not None or key in (
        "include",
        "approval",
        "when",
        "before",
    ):  # left out, these would guard nothing
        return False
    types = _types(_child(parent, key)) if key in parent.get("properties", ()) else []
    return bool({"object", "array", "string"} & {*types}) and "null" not in types


def _lookup(found: re.Match[str]) -> str:
    escaped, name, default = found.groups()
    if escaped:
        return found[0][1:]
    value = os.environ.get(name)
    if value is None and default is None:
        raise ValueError(
            f"The environment variable {name} is not set. "
            f"Set it, give a default with ${{{name}:-default}}, or write $${{{name}}} for the text itself."
        )
    return value or default or ""


def _in_url(found: re.Match[str]) -> str:
    in_query = "?" in found.string[: found.start()] and not found[1]
    return quote(_lookup(found), safe="") if in_query else _lookup(found)


def _command(line: str) -> str:
    """A variable's value stays one word, or part of one, whatever it holds."""

    def quoted(found: re.Match[str]) -> str:
        before = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", line[: found.start()])
        open_quote = next((mark for mark in before if mark in "'\""), "")
        return open_quote + shlex.quote(_lookup(found)) + open_quote

    return _VARIABLE.sub(quoted, line)


def _advice(key: str, node: Schema) -> str:
    known = node["properties"]
    if _MEANT.get(key) in known:
        return f"Did you mean {_MEANT[key]!r}?"
    homes = [name for name in known if key in _child(node, name).get("properties", ())]
    if homes and f"{key}_ms" not in known:
        return f"It belongs under {' or '.join(homes)}."
    return suggestion(key, known, "settings")

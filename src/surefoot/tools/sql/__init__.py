"""`from_sql`: a tool from a statement that you wrote. A model gives its parameters, and never any SQL."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Unpack

from surefoot.core.errors import ConfigError, Fatal, Rejected
from surefoot.core.policy import check_number
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Secret, as_credential
from surefoot.tools.handler import Source
from surefoot.tools.settings import ToolOptions
from surefoot.tools.sql.parameters import FROM_CONTEXT, Schema, contract, schema_of, typed
from surefoot.tools.sql.rows import Work
from surefoot.tools.sql.statements import Statement
from surefoot.tools.tool import Tool, naming


def from_sql(
    name: str,
    query: str | Sequence[str],
    *,
    database: Secret | os.PathLike[str],
    parameters: Mapping[str, str | Schema] | None = None,
    description: str = "",
    max_rows: int = 100,
    **options: Unpack[ToolOptions],
) -> Tool:
    """`database` is a SQLite file or a postgresql:// URL. A list of statements is one transaction."""
    with naming(f"Tool {name!r}"):
        check_number("max_rows", max_rows, least=1)
        if "input_schema" in options or not query:
            raise ConfigError("It needs a query, and takes no input_schema.", hint="Give `parameters`.")
        schemas = {parameter: schema_of(written) for parameter, written in (parameters or {}).items()}
        lists = frozenset(parameter for parameter, schema in schemas.items() if schema.get("type") == "array")
        statements = [Statement(text, lists) for text in ([query] if isinstance(query, str) else query)]
        schema = contract(schemas, [parameter for statement in statements for parameter in statement.names])
        if isinstance(database, str | os.PathLike):
            _driver(database := os.fspath(database))
            database = database if "://" in database else os.path.abspath(os.path.expanduser(database))
        source = SqlSource(statements, schemas, database, options.get("effect") != "read", int(max_rows))
    return Tool(name, description, schema, source, **options)


class SqlSource(Source):
    def __init__(
        self,
        statements: list[Statement],
        schemas: dict[str, Schema],
        database: Secret,
        writes: bool,
        max_rows: int,
    ) -> None:
        self._statements, self._schemas, self._writes, self._max_rows = statements, schemas, writes, max_rows
        self._database = as_credential(database)
        self.uses_key = any("ctx_idempotency_key" in statement.names for statement in statements)

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        try:
            values = {
                n: typed(arguments.get(n, schema.get("default")), schema)
                for n, schema in self._schemas.items()
            }
        except (ValueError, ArithmeticError) as error:
            raise Rejected(f"An argument cannot be used: {error}.", code="bad_arguments") from None
        values |= {name: getattr(context, name.removeprefix("ctx_")) or None for name in FROM_CONTEXT}
        steps = [(statement, [values[name] for name in statement.names]) for statement in self._statements]
        driver, database = await self._located(context)
        # Giving up a little ahead of the deadline turns a doubt into a sure rollback.
        seconds = max(context.deadline - time.time(), 0.001) * 0.9 if context.deadline else None
        writes = context.effect != "read" if context.effect else self._writes  # its effect may be replaced
        return await driver.run(database, Work(steps, writes, self._max_rows, seconds))

    async def check(self) -> None:
        driver, database = await self._located(ToolContext())
        await driver.check(database, self._statements)

    async def _located(self, context: ToolContext) -> tuple[ModuleType, str]:
        database = await self._database.get(context)
        try:
            return _driver(database), database
        except ConfigError as error:
            raise Fatal(error.message, hint=error.hint) from None


def _driver(database: str) -> ModuleType:
    if database.startswith(("postgresql://", "postgres://")):
        try:
            return import_module(f"{__name__}.postgres")
        except ImportError:
            hint = 'Install the extra: pip install ".[postgres]" in the checkout.'
            raise ConfigError("Postgres needs asyncpg.", hint=hint) from None
    if not Path(database).expanduser().is_file():
        shown = "" if "://" in database or "=" in database else f" {database}"  # it may hold a password
        raise ConfigError(f"There is no database{shown}.", hint="Give a SQLite file or a postgresql:// URL.")
    return import_module(f"{__name__}.sqlite")

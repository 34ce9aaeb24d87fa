"""Checking an agent's business rules against its tools, when it is built."""

from __future__ import annotations

from collections.abc import Sequence

from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.core.references import Path
from surefoot.core.rules import Rule
from surefoot.kernel.definition import Definition
from surefoot.tools.arguments import check_fields
from surefoot.tools.builtin import AgentTool
from surefoot.tools.contract import Contract
from surefoot.tools.tool import Tool, naming
from surefoot.tools.wiring import check_path


def check_rules(definition: Definition, rules: Sequence[Rule], *, shared: bool = False) -> None:
    """A `shared` rule binds other agents too, so this one need not have all of its tools."""
    for rule in rules:
        with naming(f"Its rule {rule.id!r}"):
            if sum(other.id == rule.id for other in rules) > 1:
                raise ConfigError("Another has that id.", hint="Give each its own.")
            rule.check()
            for name in (*rule.governed, *rule.watched):
                if not shared and name not in (names := definition.all_reached):
                    raise ConfigError(f"There is no tool {name!r}.", hint=suggestion(name, names, "tools"))
                if takes := _takes(definition.own(name)):
                    check_fields("`same`", rule.same, takes.schema)
            for path in rule.condition.sure_paths if rule.condition else ():
                _check_path(definition, rule, path)


def _takes(tool: Tool | None) -> Contract | None:
    fields = tool.agent.definition.input if isinstance(tool, AgentTool) else None
    return fields if fields and "properties" in fields.schema else tool.input if tool else None


def _check_path(definition: Definition, rule: Rule, path: Path) -> None:
    """A misspelt field would otherwise show only as every call being refused."""
    try:
        if path[0] == "facts" and (tool := definition.own(path[1])):
            check_path(tool.gives, path[1:])
        for tool in map(definition.own, rule.governed) if path[0] == "arguments" else ():
            check_path(_takes(tool), path)
    except InvalidValue as error:
        raise ConfigError(error.message, hint="Correct the condition.") from None

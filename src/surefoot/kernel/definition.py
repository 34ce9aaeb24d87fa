"""An agent as the kernel needs it, and what it offers a model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from surefoot.core import codec
from surefoot.core.commands import UNCOUNTED, Replayed, Strategy
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.core.events import Write
from surefoot.core.messages import ANSWER_TOOL, READ_TOOL, argument_aliases, legal_name
from surefoot.core.policy import EFFECTS, Budget, Caller, Effect, Retry
from surefoot.core.rules import Rule
from surefoot.core.state import Call
from surefoot.kernel.hooks import Hooks
from surefoot.kernel.output import OutputType
from surefoot.memory.settings import Context, Memory, Selection
from surefoot.models import resolve_model
from surefoot.models.base import Model, ToolSpec
from surefoot.models.schemas import adapt_schema
from surefoot.store.base import Blob
from surefoot.strategies.planner import PlanAndExecute
from surefoot.tools.builtin import AgentTool, adopt_plan, read_result, search_history, search_tools
from surefoot.tools.compensation import Compensation
from surefoot.tools.contract import Contract, shown
from surefoot.tools.terms import under
from surefoot.tools.tool import Tool
from surefoot.tools.waits import any_wait

if TYPE_CHECKING:
    from surefoot.tools.selection import ToolSelector

REASON = "call_reason"
"""The argument in which a model states its reason, where one is demanded."""

BUILT_IN = ("blob", "inner")
"""The kinds of tool that are offered only while they are of use."""

_MOST_REMEMBERED = 4096


@dataclass
class Definition:
    name: str
    instructions: str
    models: Sequence[Model]
    own_tools: Sequence[Tool]
    strategy: Strategy
    budget: Budget
    output: OutputType | None
    require_reason: bool
    model_retry: Retry
    hooks: Sequence[Hooks]
    deps: Any = field(repr=False)
    holding_reply: str = ""
    undo_on_failure: bool = True
    input: Contract | None = None
    rules: Sequence[Rule] = ()
    memory: Memory | None = None
    context: Context | None = None
    selecting: Selection | None = None
    distiller: Definition | None = None
    summariser: Model | None = None

    def __post_init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        self.aliases: dict[str, Tool] = {}
        for tool in self.own_tools:
            alias = legal_name(tool.name, reserved=(ANSWER_TOOL, READ_TOOL))
            if tool.name in self.tools or alias in self.aliases:
                raise ConfigError(
                    f"It has two tools named {tool.name!r}.", hint="Rename one with tool(name=…)."
                )
            if self.require_reason and REASON in tool.input_schema.get("properties", ()):
                raise ConfigError(
                    f"require_reason needs the name {REASON!r}.", hint=f"Rename it in {tool.name!r}."
                )
            self.tools[tool.name] = self.aliases[alias] = tool
        self.members = {tool.full_name: tool for tool in self.own_tools if tool.group}
        self.children = [tool.agent for tool in self.own_tools if isinstance(tool, AgentTool)]
        stand_ins = [tool.fallback.tool for tool in self.own_tools if tool.fallback and tool.fallback.tool]
        self.healths = {tool.health for tool in (*self.own_tools, *stand_ins) if tool.health}
        self.compensations = {
            t.full_name: t.compensation for t in (*stand_ins, *self.own_tools) if t.compensation
        }
        self.replayed = self.strategy if isinstance(self.strategy, Replayed) else None
        self._stand_in_models: dict[str, Sequence[Model]] = {model.name: [model] for model in self.models}
        self.planner = self.strategy if isinstance(self.strategy, PlanAndExecute) else None
        self.variants = {variant.name: variant for variant in (self.planner.variants if self.planner else ())}
        self.variant_models = {name: [resolve_model(v.model)] for name, v in self.variants.items() if v.model}
        many = self.selecting is not None and len(self.own_tools) > self.selecting.above
        self.selection = self.selecting if many else None
        self.learns = bool(self.memory and (self.selection or (self.planner and self.planner.cards)))
        self.prompt_terms = (
            f"{self.models[0].name if self.models else ''} {self.context and self.context.tokens}"
        )
        self.ways: dict[str, tuple[int, float]] = {}
        """For each model, how many ways of giving structured output its server refused, and till when."""
        self._remembered: dict[Hashable, Any] = {}
        self.versions = [self]
        """Holds the latest definition of this agent, and is shared by all of them."""
        self.offer = functools.lru_cache(256)(self._offer)
        self.real_names = functools.cache(_real_names)
        text = codec.encode(self._described())
        self.blob = Blob(None, codec.digest(text), text, shared=True)
        self.digest = self.blob.digest
        self.tools.setdefault(READ_TOOL, read_result)
        self.tools[_READER] = self.aliases[READ_TOOL] = read_result
        self.tools |= {tool.name: tool for tool in (any_wait, adopt_plan, search_tools, search_history)}
        for tool in (search_tools, search_history):
            alias = tool.name.partition(":")[2]
            self.aliases[legal_name(tool.name) if alias in self.aliases else alias] = tool

    @functools.cached_property
    def selector(self) -> ToolSelector:
        from surefoot.tools.selection import ToolSelector

        return ToolSelector(self.own_tools)

    @property
    def latest(self) -> Definition:
        return self.versions[0]

    def succeed(self, new: Definition) -> None:
        """From their next turn, this agent's runs follow the new definition."""
        new.versions = self.versions
        self.versions[0] = new

    def find(self, name: str) -> Tool | None:
        """A tool by the alias that a model knows, or by its name."""
        return self.aliases.get(name) or (None if name in UNCOUNTED else self.tools.get(name))

    def own(self, name: str) -> Tool | None:
        """As `find`, without those that every agent has."""
        tool = None if name in UNCOUNTED else self.tools.get(name) or self.aliases.get(name)
        return None if tool is None or tool.kind in BUILT_IN else tool

    def reaches(self, name: str) -> frozenset[str]:
        """The names of the tools that a call to this one may lead to, with its own."""

        def gather() -> frozenset[str]:
            tool = self.tools.get(name)
            names = {name, *(tool.known_as if tool else ())}
            if tool and tool.fallback and tool.fallback.tool:
                names.add(tool.fallback.tool.name)
            if isinstance(tool, AgentTool):
                names |= tool.agent.definition.all_reached
            return frozenset(names)

        found: frozenset[str] = self.remembered(("reaches", name), gather)
        return found

    @functools.cached_property
    def rules_below(self) -> list[Rule]:
        below = (child.definition for child in self.children)
        return [rule for child in below for rule in (*child.rules, *child.rules_below)]

    @functools.cached_property
    def all_reached(self) -> frozenset[str]:
        return frozenset(name for tool in self.own_tools for name in self.reaches(tool.name))

    def remembered(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if (found := self._remembered.get(key)) is None:
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered = {}
            found = self._remembered[key] = make()
        return found

    def checked_input(self, input: Any) -> Any:
        if self.input is None:
            return input
        try:
            input, _ = self.input.repair(input)
            if self.input.typed:
                self.input.convert(input)
        except InvalidValue as error:
            hint = f"Give one that fits {shown(self.input.schema)}."
            raise InvalidValue(f"The input does not fit {self.name}: {error.message}.", hint=hint) from None
        return input

    def variant_for(self, asked: str | None, caller: Caller, otherwise: str) -> str:
        if not (asked or self.variants):
            return ""
        subject = codec.as_text([self.name, caller.tenant, caller.user or otherwise])
        return (self.planner or PlanAndExecute()).variant_for(asked, subject)

    def models_for(self, name: str) -> Sequence[Model]:
        """For a run that names its own."""
        if not isinstance(name, str):
            raise ConfigError("A run's model must be given by name.", hint="Or give an agent that has it.")
        return self._stand_in_models.get(name) or self._stand_in_models.setdefault(
            name, [resolve_model(name)]
        )

    def key(self, tool: Tool) -> str:
        """The name under which a call to it is journalled."""
        return tool.name if self.tools[tool.name] is tool else _READER

    def _offer(
        self,
        roles: tuple[str, ...],
        grants: tuple[str, ...],
        only: tuple[str, ...] | None,
        extras: tuple[Tool, ...],
    ) -> tuple[ToolSpec, ...]:
        caller = Caller(roles=roles, grants=grants)
        specs = [
            ToolSpec(alias, _introduced(tool, alias), self._offered_schema(tool))
            for alias, tool in self.aliases.items()
            if (tool in extras if tool.kind in BUILT_IN else only is None or tool.name in only)
            and caller.may_use(tool.name, tool.permission)
        ]
        return (*specs, self.output.spec) if self.output else tuple(specs)

    def _offered_schema(self, tool: Tool) -> dict[str, Any]:
        schema = tool.input_schema
        if not self.require_reason:
            return schema
        reason = {"type": "string", "description": "Why this call is needed, in one sentence."}
        properties = {REASON: reason, **schema.get("properties", {})}
        return {**schema, "properties": properties, "required": [REASON, *schema.get("required", ())]}

    def _described(self) -> dict[str, Any]:
        return {
            "instructions": self.instructions,
            "models": [model.name for model in self.models],
            "strategy": type(self.strategy).__qualname__,
            "output": self.output.spec.schema if self.output else None,
            "require_reason": self.require_reason,
            "tools": {tool.name: contract_of(tool) for tool in self.own_tools},
            "logic": getattr(self.strategy, "described", None),
            "input": self.input.schema if self.input else None,
            "rules": self.rules,
        }


_READER = f"surefoot:{READ_TOOL}"
"""Stands for the built-in reader where one of the agent's own tools has its name."""


def _introduced(tool: Tool, alias: str) -> str:
    """Instructions call a tool by its own name, which the alias may not show, as where that is Chinese."""
    known = alias == tool.name or tool.name in tool.description or tool.kind in BUILT_IN
    return tool.description if known else f"{tool.name}: {tool.description}"


def _real_names(tool: Tool) -> dict[str, str]:
    """By the aliases that a provider may have been given."""
    return {alias: name for name, alias in argument_aliases(adapt_schema(tool.input_schema)).items()}


def contract_of(tool: Tool) -> dict[str, Any]:
    return {
        "description": tool.description,
        "effect": tool.effect,
        "input": tool.input_schema,
        "output": tool.output_schema
        if tool.enforce_output
        else None,  # else it decides nothing, and may be huge
    }


def tool_for(definitions: Mapping[str, Definition], definition: Definition, call: Call) -> Tool | None:
    """The tool that is to carry a call out: the one that was asked for, or its stand-in."""
    tool = asked_tool(definitions, definition, call)
    if tool and call.fallback_used and call.fallback_used.stand_in == "tool":
        tool = tool.fallback.tool if tool.fallback else None
        return tool if tool and tool.full_name == (call.member or call.tool) else None
    return tool


def asked_tool(definitions: Mapping[str, Definition], definition: Definition, call: Call) -> Tool | None:
    asked = call.asked or call
    if call.undoes:
        compensation = compensation_for(definitions, call.undoes)
        tool = compensation.tool if compensation else None
        return tool if tool and tool.full_name == (asked.member or asked.tool) else None
    tool = definition.members.get(asked.member) if asked.member else definition.tools.get(asked.tool)
    if tool and (terms := call.terms) and tool.kind == "function":
        fallback = definition.own(terms.fallback)
        tool = definition.remembered((tool, terms), functools.partial(under, tool, terms, fallback))
    return tool


def compensation_for(definitions: Mapping[str, Definition], write: Write) -> Compensation | None:
    definition = definitions.get(write.agent)
    return definition.latest.compensations.get(write.member or write.tool) if definition else None


def effect_of(call: Call, tool: Tool | None) -> Effect:
    """The stricter of what was recorded and what the tool declares now."""
    if tool is None or tool.effect == call.effect:
        return call.effect
    return max(call.effect, tool.effect, key=EFFECTS.index)

"""An agent: a model, instructions and tools, under a strategy."""

from __future__ import annotations

import dataclasses
import logging
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from itertools import chain
from typing import Any, Unpack

from surefoot import sync
from surefoot.core.commands import Strategy
from surefoot.core.errors import ConfigError, suggestion
from surefoot.core.events import Event
from surefoot.core.policy import Budget, Permission, Retry, check_number
from surefoot.core.rules import Rule
from surefoot.kernel.definition import Definition
from surefoot.kernel.distilling import job_for
from surefoot.kernel.hooks import Hooks
from surefoot.kernel.output import OutputType
from surefoot.kernel.rule_checks import check_rules
from surefoot.kernel.watches import Token
from surefoot.memory import Context, Memory, Selection
from surefoot.models import Model, resolve_model
from surefoot.request import RunOptions, check_budget, check_name
from surefoot.result import RunResult
from surefoot.solo import Solo
from surefoot.strategies import ReAct
from surefoot.strategies.machine import Machine
from surefoot.tools import Tool, tool
from surefoot.tools.approval import Rules
from surefoot.tools.builtin import AgentTool
from surefoot.tools.signature import contract_for
from surefoot.tools.tool import naming
from surefoot.tools.toolset import Toolset, distinct

log = logging.getLogger("surefoot")

_MODEL_RETRY = Retry(attempts=4, backoff=2)
_refreshing = threading.Lock()


class Agent:
    """A list of models gives fallbacks, in order. An agent among `tools` is started as a child run.

    `require_reason` makes the model say why it makes each call. `deps` reaches tools as `ctx.deps`, and is
    never journalled.
    """

    # Slots, so that assigning a setting fails, and is not ignored.
    __slots__ = ("__weakref__", "_entries", "_first", "description", "source")

    def __init__(
        self,
        name: str,
        *,
        model: str | Model | Sequence[str | Model] | None,
        instructions: str = "",
        tools: Iterable[Tool | Toolset | Agent | Callable[..., Any] | Sequence[Tool]] = (),
        input_type: Any = None,
        output_type: Any = None,
        output_retries: int = 2,
        strategy: Strategy | None = None,
        budget: Budget | None = None,
        require_reason: bool = False,
        model_retry: Retry = _MODEL_RETRY,
        hooks: Hooks | Sequence[Hooks] = (),
        deps: Any = None,
        description: str = "",
        holding_reply: str = "",
        undo_on_failure: bool = True,
        rules: Sequence[Rule] = (),
        memory: Memory | bool = True,
        context: Context | int | None = None,
        selection: Selection | bool = True,
    ) -> None:
        self.description = description
        caller = sys._getframe(1)
        self.source: str = caller.f_globals.get("__file__", "") if caller.f_code.co_name == "<module>" else ""
        """The file in which the command line can find this agent, if that is known."""
        hooks = hooks if isinstance(hooks, Sequence) else [hooks]
        models: Sequence[Any] = model if isinstance(model, list | tuple) else [] if model is None else [model]
        with naming(f"Agent {name!r}"):
            check_number("output_retries", output_retries)
            _require(
                bool(models) or (model is None and strategy is not None),
                "It has no model",
                'Give one, such as "openai:gpt-4o".',
            )
            _require(isinstance(instructions, str), "instructions is not text", "Give a string.")
            _require(isinstance(holding_reply, str), "holding_reply is not text", "Give a string.")
            _require(isinstance(tools, Iterable), "tools is not a list", "Write tools=[…].")
            _require(isinstance(model_retry, Retry), "model_retry is not a Retry", "Give Retry(attempts=…).")
            _require(
                all(isinstance(h, Hooks) for h in hooks), "A hook is not Hooks", "Give Hooks(on_event=…)."
            )
            are_rules = isinstance(rules, list | tuple) and all(isinstance(rule, Rule) for rule in rules)
            _require(are_rules, "rules is not a list of Rule", 'Write rules=[Rule("name", forbid="tool")].')
            is_strategy = strategy is None or (hasattr(strategy, "decide") and not isinstance(strategy, type))
            _require(
                is_strategy, "strategy is not a Strategy", "Give an instance with a decide(state) method."
            )
            self._entries = [as_tools(entry) for entry in ([tools] if isinstance(tools, Toolset) else tools)]
            self._first = Definition(
                name=check_name("An agent's name", name),
                instructions=instructions,
                models=[resolve_model(entry) for entry in models],
                own_tools=self._members(),
                strategy=strategy or ReAct(),
                budget=check_budget(budget) or Budget(),
                output=None if output_type in (None, str) else OutputType(output_type, output_retries),
                require_reason=require_reason,
                model_retry=model_retry,
                hooks=hooks,
                deps=deps,
                holding_reply=holding_reply,
                undo_on_failure=undo_on_failure,
                input=None if input_type is None else contract_for(input_type),
                rules=tuple(rules),
                **_prompt_settings(name, memory, context, selection, model_retry),
            )
            check_rules(self._first, rules)
            for fixed in self._first.selecting.always if self._first.selecting else ():
                _require(
                    fixed in self._first.tools,
                    f"`always` names {fixed!r}",
                    suggestion(fixed, (t.name for t in self.tools)),
                )
            tags = {tag for own in self.tools for tag in own.tags}
            for tag in self._first.selection.tags if self._first.selection else ():
                _require(tag in tags, f"No tool has the tag {tag!r}", suggestion(tag, tags, "tags"))
            for dear in self.tools if self._first.planner else ():
                known = dear.substitute is None or dear.substitute in self._first.tools
                _require(
                    known, f"It lacks {dear.substitute!r}, the substitute of {dear.name}", "Add it to tools."
                )
            for stop in (strategy.breakpoints or {}).values() if isinstance(strategy, ReAct) else ():
                _require(
                    stop in self._first.tools,
                    f"A breakpoint names {stop!r}",
                    suggestion(stop, (t.name for t in self.tools), "tools"),
                )
            for child in self._first.children:
                child.definition.budget.check_within(self._first.budget)
        for entry in self._entries:
            if isinstance(entry, Toolset):
                entry.follow(self._refresh)

    @property
    def definition(self) -> Definition:
        return self._first.latest

    def _members(self) -> list[Tool]:
        return distinct(chain.from_iterable(self._entries))

    def _refresh(self) -> None:
        try:
            with _refreshing:
                self._first.succeed(dataclasses.replace(self.definition, own_tools=self._members()))
        except ConfigError as error:
            log.error("Agent %r keeps its old tools. %s", self.name, error)

    def under(self, rules: Sequence[Rule]) -> Definition:
        """With a file's rules in place of any that it had from there, and beside its own."""
        every = (*self._first.rules, *rules)
        check_rules(self.definition, every, shared=True)
        return (
            dataclasses.replace(self.definition, rules=every)
            if every != self.definition.rules
            else self.definition
        )

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def model(self) -> Model:
        return self.definition.models[0]

    @property
    def instructions(self) -> str:
        return self.definition.instructions

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(self.definition.own_tools)

    async def run(self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]) -> RunResult:
        """Drive one run on the default store. Raises `RunNotCompleted` unless it completes."""
        return await Solo(self, deps).complete(input, options)

    def run_sync(self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]) -> RunResult:
        return sync.run(self.run(input, deps=deps, **options))

    def stream(
        self, input: Any, *, deps: Any = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Token | Event | RunResult]:
        """As `run`, but give tokens and events as they come, and last the result."""
        return Solo(self, deps).parts(input, options)

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        approval: Rules = False,
        permission: Permission = "public",
        any_input: bool = False,
    ) -> Tool:
        """A tool that hands a request to this agent, as a child run for the same caller.

        It takes the fields of `input_type`, or else text. With `any_input` it takes one `input` of any type.
        """
        reads_only = all(own.effect == "read" for own in self.tools)
        return AgentTool(
            self,
            name or self.name,
            description or self.description or f"Hand a request to the agent {self.name}.",
            any_input,
            effect="read" if reads_only else "write",
            approval=approval,
            permission=permission,
        )

    def mermaid(self) -> str:
        """A state machine's diagram."""
        if not isinstance(strategy := self.definition.strategy, Machine):
            raise ConfigError(f"{self.name} is no state machine.", hint="Name one.")
        return strategy.mermaid()

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"


def as_tools(entry: Any) -> Iterable[Tool]:
    if isinstance(entry, Toolset):
        return entry
    if isinstance(entry, list | tuple):
        return [member for inner in entry for member in as_tools(inner)]
    return [
        entry.as_tool() if isinstance(entry, Agent) else entry if isinstance(entry, Tool) else tool(entry)
    ]


def _prompt_settings(name: str, memory: Any, context: Any, selection: Any, retry: Retry) -> dict[str, Any]:
    memory = Memory() if memory is True else memory or None
    context = Context(context) if isinstance(context, int) else context
    selection = Selection() if selection is True else selection or None
    for setting, given, kind in (
        ("memory", memory, Memory),
        ("context", context, Context),
        ("selection", selection, Selection),
    ):
        _require(
            given is None or isinstance(given, kind), f"{setting} is {given!r}", f"Give {kind.__name__}(…)."
        )
    return {
        "memory": memory,
        "context": context,
        "selecting": selection,
        "distiller": job_for(name, [resolve_model(memory.distil)], retry)
        if memory and memory.distil
        else None,
        "summariser": resolve_model(context.summarise) if context and context.summarise else None,
    }


def _require(holds: bool, problem: str, hint: str) -> None:
    if not holds:
        raise ConfigError(f"{problem}.", hint=hint)

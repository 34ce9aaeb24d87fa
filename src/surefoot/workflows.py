"""`@workflow`: plain async Python whose steps are durable."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Coroutine, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, overload

from msgspec.structs import replace

from surefoot.agent import Agent
from surefoot.core import codec
from surefoot.core.commands import WAIT_TOOL, Command, Wait
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.core.state import RunState
from surefoot.strategies.replay import MODEL_TOOL, Execution
from surefoot.tools import Tool
from surefoot.tools.annotations import resolve
from surefoot.tools.builtin import AgentTool
from surefoot.tools.signature import contract_for, type_contract
from surefoot.tools.tool import naming

Function = Callable[..., Coroutine[Any, Any, Any]]


class Workflow:
    """What a workflow's function gets. Each awaited method is a step, and may raise `StepFailed`."""

    def __init__(self, execution: Execution, state: RunState, agent: Agent, step: str = "") -> None:
        self._execution, self._state, self._agent, self._step = execution, state, agent, step
        self.user, self.tenant = state.start.caller.user, state.start.caller.tenant
        self.random = random.Random(repr(state.began_at))
        """The same sequence at each replay. It is not for secrets."""

    def step(self, name: str) -> Workflow:
        """Name the next step, as in `await wf.step("deposit").call(…)`. Otherwise they are named by order."""
        return Workflow(self._execution, self._state, self._agent, name)

    def now(self) -> datetime:
        """When the last step ended."""
        return datetime.fromtimestamp(self._execution.loop.now, UTC)

    async def call(self, tool: Tool | Callable[..., Any] | str, /, **arguments: Any) -> Any:
        """The tool's result, as JSON values."""
        name = self._find(tool).name
        return await self._do(name, name, arguments)

    async def run(self, agent: Agent | str, input: Any) -> Any:
        """The output of an agent or another workflow, as a child run."""
        tool = self._find(agent)
        output = await self._do(tool.name, tool.name, {"input": input})
        typed = tool.agent.definition.output if isinstance(tool, AgentTool) else None
        return typed.contract.convert(output) if typed else output

    async def model(self, prompt: str) -> str:
        """One reply of the workflow's model."""
        if MODEL_TOOL not in self._agent.definition.tools:
            raise ConfigError("The workflow has no model.", hint='Write @workflow(model="openai:gpt-4o").')
        return str(await self._do("model", MODEL_TOOL, {"input": prompt}))

    async def sleep(self, seconds: float) -> None:
        await self._wait("sleep", Wait("timer", seconds=float(seconds)))

    async def sleep_until(self, moment: datetime) -> None:
        if moment.tzinfo is None:
            raise InvalidValue("The time has no zone.", hint="Give an aware datetime.")
        await self._wait("sleep", Wait("timer", until=moment.timestamp()))

    async def ask(self, question: str, schema: Any = None, *, expires: float | None = None) -> Any:
        """A person's answer. `schema` is a JSON Schema or a type."""
        return await self._answer("ask", Wait("question", "", question, seconds=expires), schema)

    async def need(self, question: str, schema: Any = None) -> Any:
        """As `ask`; but where a model called this as a skill, it is that model which must find out."""
        return await self._answer("need", Wait("need", "", question), schema)

    async def _answer(self, name: str, wait: Wait, schema: Any) -> Any:
        contract = None if schema is None else contract_for(schema)
        answer = await self._wait(name, replace(wait, schema=contract and contract.schema))
        return contract.convert(answer) if contract else answer

    async def wait_for(self, signal: str, *, timeout: float | None = None) -> Any:
        """The data of the next signal with this name. One that came earlier counts."""
        return await self._wait(signal, Wait("signal", signal, seconds=timeout))

    async def breakpoint(self, name: str, context: Any = "") -> Any:
        """Stop until the run is resumed by this name, and return the data that came with that."""
        return await self._wait(name, Wait("breakpoint", name, codec.as_text(context)))

    async def _wait(self, name: str, wait: Wait) -> Any:
        return await self._do(name, WAIT_TOOL, wait)

    async def _do(self, name: str, tool: str, arguments: Any) -> Any:
        return await self._execution.step(self._step or name, tool, arguments, exact=bool(self._step))

    def _find(self, given: Any) -> Tool:
        tools = self._agent.definition.tools
        name = (
            given
            if isinstance(given, str)
            else getattr(given, "name", None) or getattr(given, "__name__", "")
        )
        if name not in tools:
            listed = suggestion(name, (tool.name for tool in self._agent.tools), "tools")
            hint = f"List it in @workflow(tools=[…]). {listed}"
            raise ConfigError(f"The workflow has no tool or agent {name!r}.", hint=hint)
        return tools[name]


class _Function:
    """The strategy. The kernel opens it for each run, and asks only what it opened."""

    agent: Agent
    may_need = True

    def __init__(self, function: Function) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        if not (inspect.iscoroutinefunction(function) and 1 <= len(parameters) <= 2):
            raise ConfigError("It is not such a function.", hint="Write `async def name(wf, input)`.")
        self._function = function
        self._contracts = [type_contract(resolve(function, given.annotation)) for given in parameters[1:]]
        self.input = next((contract for contract in self._contracts if contract.schema), None)

    def open(self) -> Execution:
        return Execution(self._main)

    def decide(self, state: RunState) -> Sequence[Command]:
        return self.open().decide(state)

    async def _main(self, execution: Execution, state: RunState) -> Any:
        try:
            inputs = [contract.convert(contract.repair(state.input)[0]) for contract in self._contracts]
        except InvalidValue as error:
            raise InvalidValue(f"The input does not fit the workflow: {error.message}.") from None
        return await self._function(Workflow(execution, state, self.agent), *inputs)


@overload
def workflow(function: Function, /, **options: Any) -> Agent: ...
@overload
def workflow(**options: Any) -> Callable[[Function], Agent]: ...
def workflow(function: Function | None = None, /, **options: Any) -> Agent | Callable[[Function], Agent]:
    """Make `async def name(wf, input)` an agent. It takes `Agent`'s settings; `tools` is all it may call."""
    if function is None:
        return lambda function: workflow(function, **options)
    settings = {"description": inspect.getdoc(function) or "", **options}
    name = settings.pop("name", function.__name__)
    with naming(f"Workflow {name!r}"):
        strategy = _Function(function)
    listed: Iterable[Any] = settings.pop("tools", ())
    tools = [entry.as_tool(any_input=True) if isinstance(entry, Agent) else entry for entry in listed]
    if model := settings.pop("model", None):
        voice = Agent(f"{name}.model", model=model, instructions=settings.pop("instructions", ""))
        tools.append(voice.as_tool(name=MODEL_TOOL))
    strategy.agent = Agent(
        name, model=None, tools=tools, strategy=strategy, **{"input_type": strategy.input, **settings}
    )
    strategy.agent.source = function.__code__.co_filename
    return strategy.agent

"""A state machine as it is written, checked whole and made into an agent."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from surefoot.agent import Agent
from surefoot.core.commands import WAIT_TOOL
from surefoot.core.conditions import compiled
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.core.graphs import reachable, reversed_graph
from surefoot.core.policy import Terms
from surefoot.core.references import Path, Reference, references
from surefoot.kernel.plans.check import check_terms
from surefoot.strategies.machine import END, FAIL, NAMES, Machine, State
from surefoot.tools import Contract, Tool, wiring
from surefoot.tools.waits import any_wait

Find = Callable[[str], Tool | Agent]
Place = Callable[[int], str]
"""Of the state with that index, in its file."""

_WORK = ("tool", "agent", "skill", "question", "need")
_WAYS_ON = ("on_success", "condition", "output", "fail", "end")
_ONLY_WITH = {
    "arguments": ("tool", "agent", "skill"),
    "input": ("agent", "skill"),
    "schema": ("question", "need"),
    "expires_ms": ("question",),
    "on_true": ("condition",),
    "on_false": ("condition",),
    "on_failure": (*_WORK, "condition", "output"),
    **dict.fromkeys(("max_wait_ms", "retry_on_failure", "fallback_tool"), ("tool",)),
}
_ERROR = Contract(
    {"type": "object", "properties": {k: {"type": "string"} for k in ("code", "message", "state")}}
)


def build_machine(name: str, written: Mapping[str, Any], find: Find, place: Place, **options: Any) -> Agent:
    reader = _Reader(find, place)
    for index, entry in enumerate(written["states"]):
        with reader.noting(index, entry["name"]):
            reader.add(entry)
    reader.raise_problems()
    start = written.get("start", written["states"][0]["name"])
    if start not in reader.states:
        raise ConfigError(f"There is no state {start!r} to start in.", hint=suggestion(start, reader.states))
    machine = Machine(reader.states, start, written.get("max_steps", 1000))
    reader.check_graph(machine)
    schema = options.pop("input_type", None) or wiring.implied_input(
        p for s in reader.states.values() for p in _reads(s)
    )
    # Those that it does not call may still be named by its rules, and called by its parent.
    tools = [*reader.tools.values(), *(t for t in options.pop("tools", ()) if t.name not in reader.tools)]
    agent = Agent(name, model=None, tools=tools, strategy=machine, input_type=schema, **options)
    reader.check_data(machine, agent.definition.input)
    return agent


def _reads(state: State) -> Iterator[Path]:
    yield from (found.path for found in references([state.arguments, state.output, state.fail]))
    yield from compiled(state.condition).paths if state.condition else ()


class _Reader:
    def __init__(self, find: Find, place: Place) -> None:
        self._find, self._place = find, place
        self.states: dict[str, State] = {}
        self.tools: dict[str, Tool] = {}
        self._problems: list[str] = []

    @contextlib.contextmanager
    def noting(self, index: int, name: str) -> Iterator[None]:
        try:
            yield
        except (ConfigError, InvalidValue) as error:
            if getattr(error, "placed", False):
                raise
            self._note(index, name, f"{error.message} {error.hint}".strip())

    def _note(self, index: int, name: str, problem: str) -> None:
        self._problems.append(f"{self._place(index)}: State {name!r}: {problem}")

    def raise_problems(self) -> None:
        if self._problems:
            error = ConfigError("\n".join(self._problems[:20]))
            error.placed = True  # type: ignore[attr-defined]
            raise error

    def add(self, entry: Mapping[str, Any]) -> None:
        name = entry["name"]
        if name in (END, FAIL, *NAMES) or name in self.states or not name.strip():
            raise ConfigError("That name is taken, or blank.", hint="Choose another.")
        _check_keys(entry)
        tool, arguments, terms = self._work(entry)
        ways = {key: entry.get(key, "") for key in ("on_failure", "condition", "on_true", "on_false", "fail")}
        if ways["condition"]:
            compiled(ways["condition"])
        self.states[name] = State(
            name,
            tool,
            arguments,
            terms,
            entry.get("description", ""),
            END if entry.get("end") and "output" not in entry else entry.get("on_success", ""),
            output=entry.get("output", UNSET),
            **ways,
        )

    def _work(self, entry: Mapping[str, Any]) -> tuple[str, Any, Terms | None]:
        kind = next((key for key in _WORK if key in entry), "")
        if kind in ("question", "need"):
            expires = entry.get("expires_ms")
            wait = {"kind": kind, "detail": entry[kind], "schema": entry.get("schema")}
            wait["seconds"] = expires and expires / 1000
            any_wait.input.convert(wait)
            return WAIT_TOOL, {key: value for key, value in wait.items() if value is not None}, None
        if not kind:
            return "", None, None
        tool = self._tool(entry[kind])
        if tool.kind == "agent":
            given = entry.get("input", entry.get("arguments", "${input}"))
            return tool.name, {"input": given}, Terms(catches=True) if "on_failure" in entry else None
        if kind != "tool":
            raise ConfigError(f"{tool.name} is a tool.", hint=f"Write tool: {tool.name}.")
        wait_ms, other = entry.get("max_wait_ms"), entry.get("fallback_tool")
        terms = Terms(
            wait_ms and wait_ms / 1000,
            entry.get("retry_on_failure"),
            (other and self._tool(other).name) or "",
        )
        check_terms(terms, tool, self.tools.get(terms.fallback))
        return tool.name, entry.get("arguments", {}), None if terms == Terms() else terms

    def _tool(self, name: str) -> Tool:
        found = self._find(name)
        tool = found.as_tool(any_input=True) if isinstance(found, Agent) else found
        return self.tools.setdefault(tool.name, tool)

    def check_graph(self, machine: Machine) -> None:
        states, known = self.states, [*self.states, END, FAIL]
        for index, state in enumerate(states.values()):
            for target in (target for target in state.exits.values() if target not in known):
                self._note(index, state.name, f"There is no state {target!r}. {suggestion(target, known)}")
        self.raise_problems()
        onward = {name: list(state.exits.values()) for name, state in states.items()}
        idle = {name: targets for name, targets in onward.items() if not states[name].tool}
        reached = {machine.start} | reachable([machine.start], onward)
        ending = reachable([END, FAIL], reversed_graph(onward))
        for index, name in enumerate(states):
            if name not in reached:
                self._note(index, name, "It is unreachable. Lead to it, or take it out.")
            elif name not in ending:
                self._note(index, name, f"It is a dead end: no way leads from it to `{END}` or `{FAIL}`.")
            elif name in idle and name in reachable([name], idle):
                self._note(index, name, "It is in a loop of states that do no work, which could never end.")
        self.raise_problems()

    def check_data(self, machine: Machine, input: Contract | None) -> None:
        back = reversed_graph({name: list(state.exits.values()) for name, state in self.states.items()})
        for index, state in enumerate(self.states.values()):
            with self.noting(index, state.name):
                for problem in self._data_problems(state, reachable([state.name], back), input):
                    self._note(index, state.name, problem)
        self.raise_problems()

    def _data_problems(self, state: State, before: set[str], input: Contract | None) -> Iterator[str]:
        def sources(name: str, *, after: bool = False) -> Sequence[Contract | None]:
            if after and state.tool and name in ("output", state.name):
                return self._gives(state)
            if name in NAMES and name != "steps":
                return [{"input": input, "error": _ERROR}.get(name)]
            if name not in self.states:
                advice = suggestion(name, [*self.states, *NAMES[:3]], "names")
                raise InvalidValue(f"{name!r} is no state. {advice} For the text itself, write $${{…}}.")
            if name not in before or not self.states[name].tool:
                raise InvalidValue(f"{name!r} can have given no result by then.")
            return self._gives(self.states[name])

        found = list(references(state.arguments))
        if state.tool == WAIT_TOOL:
            yield from wiring.reference_problems(found, sources, None)
        for name in (state.tool, state.terms.fallback if state.terms else ""):
            if tool := self.tools.get(name):
                yield from wiring.literal_problems(tool, state.arguments, found)
                yield from wiring.reference_problems(found, sources, tool)
        later = list(references([state.output, state.fail]))
        if state.condition:
            condition = compiled(state.condition)
            condition.check_names([*NAMES, *(name for name in self.states if name in condition.names)])
            for path in condition.sure_paths:
                if (
                    path[0] == "visits"
                    and path[1:]
                    and path[1] not in (working := [s.name for s in self.states.values() if s.tool])
                ):
                    yield f"There is no state {path[1]!r} with work to count. {suggestion(path[1], working)}"
                elif path[0] in (*NAMES, *self.states) and path != ("steps",):
                    later.append(Reference(path[1:] if path[0] == "steps" else path, (), True))
        yield from wiring.reference_problems(later, lambda name: sources(name, after=True), None)

    def _gives(self, state: State) -> list[Contract | None]:
        if state.tool == WAIT_TOOL:
            return [Contract(state.arguments["schema"]) if "schema" in state.arguments else None]
        names = (state.tool, state.terms.fallback if state.terms else "")
        return [self.tools[name].gives for name in names if name]


def _check_keys(entry: Mapping[str, Any]) -> None:
    work = [key for key in _WORK if key in entry]
    ways = [key for key in _WAYS_ON if key in entry and (key == "output" or entry[key])]
    ways = ["output"] if ways == ["output", "end"] else ways
    for chosen in (work, ways, [key for key in ("arguments", "input") if key in entry]):
        if len(chosen) > 1:
            raise ConfigError(
                f"It has both {chosen[0]} and {chosen[1]}.", hint="Keep one, or use two states."
            )
    if not ways:
        hint = f"Give on_success (a state, or `{END}`), a condition, an output or `fail`."
        raise ConfigError("It is a dead end: nothing follows it.", hint=hint)
    for key, companions in _ONLY_WITH.items():
        if key in entry and entry.keys().isdisjoint(companions):
            raise ConfigError(f"{key} means nothing here.", hint=f"It goes with {' or '.join(companions)}.")
    if ways == ["condition"] and not (entry.get("on_true") and entry.get("on_false")):
        raise ConfigError("Its condition leads to a dead end.", hint="Give both on_true and on_false.")

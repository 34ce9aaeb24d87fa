"""A state machine. The state that it is in is that of its last call, so it needs no facts of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET, Struct

from surefoot.core import codec
from surefoot.core.commands import STEP_FAILED, WAIT_TOOL, Abandon, Block, Command, Fail, Finish
from surefoot.core.conditions import compiled
from surefoot.core.errors import Failure, InvalidValue
from surefoot.core.policy import Terms
from surefoot.core.references import resolved
from surefoot.core.state import RunState
from surefoot.strategies import nodes

END, FAIL = "end", "fail"
"""Where a transition may lead, besides to a state."""

NAMES = ("input", "output", "error", "steps", "visits")
"""What conditions can read, with each state's last result under the state's name."""


class State(Struct, frozen=True, omit_defaults=True):
    """One with no tool only chooses or ends."""

    name: str
    tool: str = ""
    arguments: Any = None
    terms: Terms | None = None
    description: str = ""
    on_success: str = ""
    on_failure: str = ""
    condition: str = ""
    on_true: str = ""
    on_false: str = ""
    output: Any = UNSET
    """Ends the run with this."""
    fail: str = ""
    """Fails the run with this message."""

    @property
    def exits(self) -> dict[str, str]:
        """Its targets, by what leads to each."""
        last = END if self.output is not UNSET else FAIL if self.fail else self.on_success
        named = {"success": last, "true": self.on_true, "false": self.on_false, "failure": self.on_failure}
        return {outcome: target for outcome, target in named.items() if target}


@dataclass(frozen=True)
class Machine:
    states: Mapping[str, State]
    start: str
    max_steps: int = 1000

    @property
    def described(self) -> Any:
        return [self.start, list(self.states.values())]

    @property
    def may_need(self) -> bool:
        return any(s.tool and s.arguments.get("kind") == "need" for s in self.states.values())

    def obstacle(self, state: RunState) -> str:
        if not state.node or state.node in self.states:
            return ""
        return f"The run is in the state {state.node!r}, which the machine no longer has."

    def decide(self, state: RunState) -> Sequence[Command]:
        if state.open_steps:
            return ()
        if state.node and state.node not in self.states:
            return [Block(f"{self.obstacle(state)} Restore it and resume the run, or rewind the run.")]
        return _Walk(self, state).commands()

    def mermaid(self) -> str:
        ids = {name: f"s{number}" for number, name in enumerate(self.states, 1)}
        lines = ["stateDiagram-v2", *(f'state "{_label(name)}" as {id}' for name, id in ids.items())]
        if any(FAIL in node.exits.values() for node in self.states.values()):
            lines += ['state "fail" as failed']
        lines.append(f"[*] --> {ids[self.start]}")
        for name, node in self.states.items():
            labels = {"success": "", "true": node.condition, "false": "else", "failure": "failure"}
            for outcome, target in node.exits.items():
                goal = "[*]" if target == END else ids.get(target, "failed")
                label = f": {_label(labels[outcome])}" if labels[outcome] else ""
                lines.append(f"{ids[name]} --> {goal}{label}")
        return "\n    ".join(lines) + "\n"


def _label(text: str) -> str:
    """Mermaid reads most punctuation as its own."""
    words = " ".join(text.split())
    return "".join(c if c.isalnum() or c in " _.=!'(),+*/|-" else f"#{ord(c)};" for c in words)


class _Walk:
    """From the last call, through any states that only choose, to the next call or the end."""

    def __init__(self, machine: Machine, state: RunState) -> None:
        self._machine, self._state = machine, state
        self._last = nodes.last_call(state, state.node)
        self._error = self._last.error if self._last else None
        self._failed = state.node
        self._reasons: list[str] = []
        self._output: Any = UNSET

    def commands(self) -> Sequence[Command]:
        states, last = self._machine.states, self._last
        node, arrived = states[last.node if last else self._machine.start], last is None
        abandoned: list[Command] = []
        while not (arrived and node.tool):
            target, error = self._leave(node, None if arrived else self._error)
            if error and not arrived and last:
                if not target and last.error and nodes.deserves_another_try(self._state, last):
                    break
                if not target:
                    return [nodes.failure(last, error)]
                abandoned = [Abandon(last.step)] if nodes.took_effect(last) else []
            if target in (END, FAIL, ""):
                return [self._ending(node, target, error)]
            node, arrived = states[target], True
        return [*abandoned, self._call(node)]

    def _leave(self, node: State, error: Failure | None) -> tuple[str, Failure | None]:
        if error is None and node.condition:
            try:
                holds = self._holds(node.condition)
                self._reasons.append(f"{node.name}: {node.condition} is {'true' if holds else 'false'}")
                return node.on_true if holds else node.on_false, None
            except InvalidValue as trouble:
                error = Failure.of(trouble)
        if error is None and node.output is not UNSET:
            try:
                self._output = resolved(node.output, self._value)
            except InvalidValue as trouble:
                error = Failure.of(trouble)
        if error is None:
            return node.on_success or node.exits["success"], None
        self._error, self._failed = error, node.name
        self._reasons.append(f"{node.name} failed: {error.message}")
        return node.on_failure, error

    def _holds(self, text: str) -> bool:
        condition, state = compiled(text), self._state
        wanted = [name for name in condition.names if name in NAMES or self._has_result(name)]
        values = {name: self._value(name) for name in wanted if name != "steps"}
        if "steps" in condition.names:
            named = state.nodes if ("steps",) in condition.paths else (p[1] for p in condition.paths if p[1:])
            values["steps"] = {name: self._value(name) for name in named if self._has_result(name)}
        return condition(values)

    def _has_result(self, name: str) -> bool:
        call = nodes.last_call(self._state, name)
        return bool(call and call.status == "done" and not call.blank)

    def _value(self, name: str) -> Any:
        state, last, error = self._state, self._last, self._error
        if name == "output":
            return state.whole(last) if last and self._has_result(last.node) else None
        if name == "error":
            return error and {"code": error.code, "message": error.message, "state": self._failed}
        if name == "visits":
            calls = {node: nodes.last_call(state, node) for node in self._machine.states}
            return {node: call.visit if call else 0 for node, call in calls.items()}
        return nodes.result_of(state, name)

    def _call(self, node: State) -> Command:
        state, limit = self._state, self._machine.max_steps
        if len(state.calls) >= limit * (state.resumes + 1):
            hint = "Bound the loop with `visits`, raise max_steps, or resume the run to allow as many again."
            return Fail(f"The machine has taken {len(state.calls)} steps.", hint, code="budget_steps")
        call = nodes.call_for(
            state,
            node.name,
            node.tool,
            node.arguments,
            self._value,
            reason="; ".join([*self._reasons, node.description] if node.description else self._reasons),
            terms=node.terms,
            parent=self._last.step if self._last else "",
        )
        if node.tool == WAIT_TOOL:  # a question may be one reference, to any value
            call.arguments["detail"] = codec.as_text(call.arguments["detail"])
        return call

    def _ending(self, node: State, target: str, error: Failure | None) -> Command:
        why = "; ".join(self._reasons)
        try:
            if target == END:
                return Finish(self._value("output") if self._output is UNSET else self._output, why)
            if node.fail and not error:
                return Fail(codec.as_text(resolved(node.fail, self._value)), code=STEP_FAILED)
        except InvalidValue as trouble:
            why = trouble.message
        return Fail(f"The machine failed in the state {node.name!r}. {why}".strip(), code=STEP_FAILED)

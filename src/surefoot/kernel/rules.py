"""Holding calls and answers against business rules, whatever the strategy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from surefoot.core import events as ev
from surefoot.core import rules
from surefoot.core.errors import Failure
from surefoot.core.references import references
from surefoot.core.rules import Bound, Known, Rule, Scope
from surefoot.core.state import Call, RunState
from surefoot.kernel.definition import Definition
from surefoot.tools.tool import Tool

_MOST_PASSED_ON = 100
"""Of each tool's results, the last this many go to a child or a parent."""


def known_in(state: RunState) -> Iterator[Known]:
    """A run's results with its children's, newest first. A stand-in value or a skill's question is none."""
    for call in reversed(state.calls.values()):
        if call.status == "done" and call.source not in ("fallback", "need"):
            yield Known(call.tool, call.arguments, call.result, call.blob)
        yield from call.known


class Rulebook:
    """The rules that bind a run, as it stands now."""

    def __init__(self, state: RunState, definition: Definition, earlier: Sequence[Known]) -> None:
        """`earlier` is what its session knows, oldest first."""
        self._state, self._definition, self._earlier = state, definition, earlier
        inherited = state.start.bound.scopes if state.start.bound else ()
        self._scopes = [Scope(definition.rules, state.request, state.input), *inherited]
        self.rules = [(scope, rule) for scope in self._scopes for rule in scope.rules]

    def for_call(self, call: Call, tool: Tool) -> tuple[list[ev.Fact], Failure | None]:
        """What to journal, and why the call may not be made, if it may not."""
        properties = tool.input_schema.get("properties", {}).items()
        defaults = {name: p["default"] for name, p in properties if isinstance(p, dict) and "default" in p}
        governing = [(scope, rule) for scope, rule in self.rules if tool.is_among(rule.governed)]
        return self._verdict(governing, call.step, tool.name, defaults | call.arguments)

    def for_answer(self) -> tuple[list[ev.Fact], Failure | None]:
        return self._verdict([pair for pair in self.rules if not pair[1].governed], "", "", None)

    def _verdict(
        self, governing: list[tuple[Scope, Rule]], step: str, tool: str, arguments: Any
    ) -> tuple[list[ev.Fact], Failure | None]:
        met: dict[str, ev.Fact] = {}
        for scope, rule in governing:
            holds, note = self._applies(scope, rule, arguments)
            if holds and not self._is_met(rule, arguments):
                applied = ev.RuleApplied(rule.id, "forbidden" if rule.forbid else "missing", step)
                return [applied], Failure("rule", f"{rule.demand(tool)} {note}".strip())
            if holds:
                met[rule.id] = ev.RuleApplied(rule.id, "met", step)
        return list(met.values()), None

    def surely_breaks(self, scope: Scope, rule: Rule, template: Any) -> bool:
        """For a plan's step or answer that no other step prepares for, whatever the results will be."""
        unknown = any(references(template))
        reads = rule.condition.names if rule.condition else ()
        if "facts" in reads or (unknown and ("arguments" in reads or rule.same)):
            return False
        holds, note = self._applies(scope, rule, template)
        return holds and not note and not self._is_met(rule, template)

    def _applies(self, scope: Scope, rule: Rule, arguments: Any) -> tuple[bool, str]:
        def fact(tool: str) -> tuple[Any] | None:
            known = rules.latest(rule, self._history(tool), arguments)
            return (self._state.whole(known),) if known else None

        caller = self._state.start.caller
        values = {"request": scope.request, "input": scope.input, "arguments": arguments}
        return rules.applies(rule, values | {"user": caller.user, "roles": list(caller.roles)}, fact)

    def _is_met(self, rule: Rule, arguments: Any) -> bool:
        # What a request needs before its answer, it needs afresh.
        history = self._history(rule.require, own=not rule.governed)
        return bool(rule.require and rules.latest(rule, history, arguments))

    def _history(self, name: str, *, own: bool = False) -> Iterator[Known]:
        tool, bound = self._definition.own(name), self._state.start.bound
        names = (name, *tool.known_as) if tool else (name,)
        outer = () if own else bound.known if bound else reversed(self._earlier)
        for source in (known_in(self._state), outer):
            yield from (known for known in source if known.tool in names)

    def waits(self, call: Call, tool: Tool) -> bool:
        """Whether a call that its rules require or read is still open, and can end without it."""
        watched = {name for _, rule in self.rules if tool.is_among(rule.governed) for name in rule.watched}
        earlier = True
        for other in self._state.open if watched else ():
            earlier = earlier and other is not call
            if other is not call and self._definition.reaches(other.tool) & watched:
                governed = any(other.tool in rule.governed for _, rule in self.rules)
                if earlier or not (governed or (other.ordered and other.effect != "read")):
                    return True
        return False

    def for_child(self) -> Bound:
        """The answer is this run's own to give, so only the rules on calls pass down."""
        scopes = [Scope([r for r in s.rules if r.governed], s.request, s.input) for s in self._scopes]
        watched = tuple(sorted({name for _, rule in self.rules for name in rule.watched}))
        above = self._state.start.bound.watched if self._state.start.bound else ()
        known = self._recent(watched, own=False)
        return Bound(tuple(s for s in scopes if s.rules), known, tuple(sorted({*watched, *above})))

    def for_parent(self) -> tuple[Known, ...]:
        bound = self._state.start.bound
        return self._recent(bound.watched, own=True) if bound else ()

    def _recent(self, tools: Sequence[str], *, own: bool) -> tuple[Known, ...]:
        histories = (list(self._history(tool, own=own)) for tool in tools)
        return tuple(known for history in histories for known in history[:_MOST_PASSED_ON])

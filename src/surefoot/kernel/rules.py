"""Holding calls and answers against business rules, whatever the strategy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from surefoot.core import codec, rules
from surefoot.core import events as ev
from surefoot.core.errors import Failure
from surefoot.core.references import references
from surefoot.core.rules import Bound, Known, Rule, Scope
from surefoot.core.state import Call, RunState
from surefoot.kernel.definition import Definition
from surefoot.tools.tool import Tool


def known_in(state: RunState, calls: Sequence[str] | None = None) -> Iterator[Known]:
    """A run's results with its children's, newest first; or those of some steps."""
    for call in (
        reversed(state.calls.values()) if calls is None else map(state.calls.__getitem__, reversed(calls))
    ):
        if call.status == "done" and call.source != "need":
            known = Known(
                call.tool, call.arguments, call.result, call.blob, f"{call.step} of run {state.run_id}"
            )
            yield replace(known, stood_in=True) if call.source == "fallback" else known
            if call.asked and call.asked.tool != call.tool:
                # A fallback that a plan chose has not done the work of the tool that a rule asks for.
                chosen = bool(call.terms and call.terms.fallback)
                yield replace(known, tool=call.asked.tool, arguments=call.asked.arguments, stood_in=chosen)
        yield from call.known


class Rulebook:
    """The rules that bind a run, as it stands now."""

    def __init__(self, state: RunState, definition: Definition, earlier: Sequence[Known]) -> None:
        """`earlier` is what its session knows, oldest first."""
        self._state, self._definition, self._earlier = state, definition, earlier
        inherited = state.start.bound.scopes if state.start.bound else ()
        self._scopes = [Scope(definition.rules, state.request, state.input), *inherited]
        self.rules = list(dict.fromkeys(rule for scope in self._scopes for rule in scope.rules))

    def for_call(self, call: Call, tool: Tool) -> tuple[list[ev.Fact], Failure | None]:
        """What to journal, and why the call may not be made, if it may not."""
        governing = [rule for rule in self.rules if tool.is_among(rule.governed)]
        return self._verdict(governing, call.step, tool.name, tool.in_full(call.arguments))

    def for_answer(self) -> tuple[list[ev.Fact], Failure | None]:
        return self._verdict([rule for rule in self.rules if not rule.governed], "", "", None)

    def _verdict(
        self, governing: list[Rule], step: str, tool: str, arguments: Any
    ) -> tuple[list[ev.Fact], Failure | None]:
        met: list[ev.Fact] = []
        for rule in governing:
            holds, note = self._applies(rule, arguments)
            if holds and not self._is_met(rule, arguments):
                applied = ev.RuleApplied(rule.id, "forbidden" if rule.forbid else "missing", step)
                return [applied], Failure("rule", f"{rule.demand(tool)} {note}".strip())
            met += [ev.RuleApplied(rule.id, "met", step)] if holds else []
        return met, None

    def surely_breaks(self, rule: Rule, template: Any) -> bool:
        """For a plan's step or answer that no other step prepares for, whatever the results will be."""
        unknown = any(references(template))
        reads = rule.condition.names if rule.condition else ()
        if "facts" in reads or (unknown and ("arguments" in reads or rule.same)):
            return False
        holds, note = self._applies(rule, template)
        return holds and not note and not self._is_met(rule, template)

    def _applies(self, rule: Rule, arguments: Any) -> tuple[bool, str]:
        """A rule that binds an ancestor too is held against the first one's request, and each one's input."""

        def fact(tool: str) -> tuple[Any] | None:
            known = rules.latest(rule, self._history(tool), arguments, loosely=True)
            return (self._state.whole(known),) if known else None

        caller, scopes = self._state.start.caller, [scope for scope in self._scopes if rule in scope.rules]
        values = {
            "request": scopes[-1].request,
            "arguments": arguments,
            "user": caller.user,
            "roles": [*caller.roles],
        }
        verdicts = [rules.applies(rule, values | {"input": scope.input}, fact) for scope in scopes]
        clear = [holds for holds, note in verdicts if not note]
        return (any(clear), "") if clear else verdicts[0]

    def _is_met(self, rule: Rule, arguments: Any) -> bool:
        if not rule.require:
            return False
        # What a request needs before its answer, it needs afresh.
        real = (known for known in self._history(rule.require, own=not rule.governed) if not known.stood_in)
        return rules.latest(rule, real, arguments, loosely=False) is not None

    def _history(self, name: str, *, own: bool = False) -> Iterator[Known]:
        state, tool = self._state, self._definition.own(name)
        names = (name, *tool.known_as) if tool else (name,)
        outer = () if own else state.start.bound.known if state.start.bound else reversed(self._earlier)
        lists = [state.done[each] for each in {*names} if each in state.done]
        steps = None if len(lists) > 1 else lists[0] if lists else ()  # it was renamed in mid-run, or not
        for source in (known_in(state, steps), outer):
            for known in source:
                if known.tool in names and known.id not in state.undid:
                    yield replace(known, arguments=tool.in_full(known.arguments)) if tool else known

    def waits(self, call: Call) -> bool:
        """Whether a call that its rules require or read is still open, and can end without it."""
        watched = {name for rule in self.over(call.tool) for name in rule.watched}
        earlier = True
        for other in self._state.open if watched else ():
            earlier = earlier and other is not call
            if other is not call and self._definition.reaches(other.tool) & watched:
                held = self.over(other.tool) or (other.ordered and other.effect != "read")
                if earlier or not held:
                    return True
        return False

    def over(self, tool: str) -> list[Rule]:
        """Those that govern a tool, or one that a call to it may lead to."""
        reached = self._definition.reaches(tool)
        return [
            rule
            for rule in (*self.rules, *self._definition.rules_below)
            if not reached.isdisjoint(rule.governed)
        ]

    def for_child(self) -> Bound:
        """The answer is this run's own to give, so only the rules on calls pass down."""
        scopes = [Scope([r for r in s.rules if r.governed], s.request, s.input) for s in self._scopes]
        above = self._state.start.bound.watched if self._state.start.bound else ()
        watched = {name for rule in (*self.rules, *self._definition.rules_below) for name in rule.watched}
        known = self._distinct(sorted(watched), own=False)
        return Bound(tuple(s for s in scopes if s.rules), known, tuple(sorted({*watched, *above})))

    def for_parent(self) -> tuple[Known, ...]:
        bound = self._state.start.bound
        return self._distinct(bound.watched, own=True) if bound else ()

    def _distinct(self, tools: Sequence[str], *, own: bool) -> tuple[Known, ...]:
        """A later result for the same arguments is the only one that can count."""
        found: dict[str, Known] = {}
        for known in (known for tool in tools for known in self._history(tool, own=own)):
            found.setdefault(codec.fingerprint([known.tool, known.arguments, known.stood_in]), known)
        return tuple(found.values())

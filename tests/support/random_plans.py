"""Random plans over a `World`, what they should do by the manual, and ways to spoil them."""

import copy
from dataclasses import dataclass, field, replace

from tests.support.plans import plan, step
from tests.support.worlds import READS, result_of

IDS = ["a", "b", "查", "m1", "plan@1", "x.y", "7", "a:2", "#3", "output", "k k", "z"]
REFERENCES = {
    "${{['{}'].value}}": lambda result: result["value"],
    "${{['{}'].items[1]}}": lambda result: result["items"][1],
    "${{['{}'].items}}": lambda result: result["items"],
    "是 ${{['{}'].value}} $${{a}}": lambda result: f"是 {result['value']} ${{a}}",
}


@dataclass(frozen=True)
class Step:
    id: str
    name: str
    tool: str
    fate: str = "fine"
    after: tuple = ()
    references: tuple = ()
    constraints: dict = field(default_factory=dict)

    @property
    def needs(self):
        return {*self.after, *(source for _, source in self.references)}

    @property
    def optional(self):
        return self.constraints.get("optional", False)


def random_steps(dice, most=12):
    """Each comes after all that it needs."""
    steps = []
    for id in dice.sample(IDS, dice.randint(1, most)):
        tool = dice.choice(["look", "look", "write", "write", "put"])
        fates = {"fine": 14, "busy": 2, "shy": 2, "refused": 3, "doomed": 1}
        fates |= {"slow": 1} if tool == "look" else {"lost": 3}
        (fate,) = dice.choices(list(fates), list(fates.values()))
        chances = [
            (0.25, "optional", True),
            (0.3, "fallback_tool", "spare_look" if tool == "look" else "spare_write"),
            (0.15, "condition", "output.value % 3 != 0"),
            (0.1, "retry_on_failure", 2),
            (fate == "shy", "retry_on_failure", dice.randint(1, 3)),
            (fate == "slow", "max_wait_ms", 2),
        ]
        constraints = {name: value for chance, name, value in chances if dice.random() < chance}
        after = tuple(other.id for other in steps if dice.random() < 0.2)
        references = tuple(
            (dice.choice(list(REFERENCES)), other.id) for other in steps if dice.random() < 0.2
        )
        steps.append(Step(id, id, tool, fate, after, references, constraints))
    return steps


def written(steps, dice):
    """As a caller writes it, in any order."""
    entries = [
        step(
            s.id,
            s.tool,
            *s.after,
            constraints=dict(s.constraints),
            name=s.name,
            fate=s.fate,
            given=[form.format(source) for form, source in s.references],
        )
        for s in steps
    ]
    return plan(*dice.sample(entries, len(entries)))


@dataclass
class Expected:
    """The most that a plan can do. After a failure, how much of that it does depends on timing."""

    results: dict = field(default_factory=dict)
    failed: list = field(default_factory=list)
    writes: list = field(default_factory=list)


def interpreted(steps, mended=(), doubted=()):
    expected = Expected()
    for s in steps:
        if not s.needs <= expected.results.keys():
            continue
        result = None
        if all(expected.results[source] for _, source in s.references):
            given = [REFERENCES[form](expected.results[source]) for form, source in s.references]
            result = _called(
                s, given, "fine" if s.name in mended else s.fate, s.id in doubted, expected.writes
            )
        if result or s.optional:
            expected.results[s.id] = result
        else:
            expected.failed.append(s.id)
    return expected


def _called(s, given, fate, doubted, writes):
    tools = [] if fate in ("refused", "doomed", "slow") else [s.tool]
    if "fallback_tool" in s.constraints and fate != "doomed" and not doubted:
        tools.append(s.constraints["fallback_tool"])
    for tool in tools:
        result = result_of(tool, s.name, given)
        if tool not in READS:
            writes.append((tool, s.name, given))
        if "condition" not in s.constraints or result["value"] % 3:
            return result
        if tool not in READS:
            break
    return None


def ancestors(steps):
    found = {}
    for s in steps:
        found[s.id] = s.needs.union(*(found[name] for name in s.needs))
    return found


def repaired(steps, failed):
    """With another call, which works, in the place of each that failed."""
    plain = {"fate": "fine", "references": (), "constraints": {}}
    return [
        replace(s, name=f"{s.name}+", after=(*sorted(s.needs),), **plain) if s.id in failed else s
        for s in steps
    ]


def _refer(text):
    return lambda one, other: one["parameters"]["given"].append(text.format(other["step_id"]))


def _constrain(**constraints):
    return lambda one, other: one["constraints"].update(constraints)


def _cycle(one, other):
    one["dependencies"].append(other["step_id"])
    _refer("${{['{}']}}")(other, one)


SPOILERS = {
    "an unknown tool": lambda one, other: one.update(tool_name="fax"),
    "no tool": lambda one, other: one.pop("tool_name"),
    "an id twice": lambda one, other: one.update(step_id=other["step_id"]),
    "an empty id": lambda one, other: one.update(step_id=""),
    "an unknown field": lambda one, other: one.update(depends_on=[other["step_id"]]),
    "an unknown dependency": lambda one, other: one["dependencies"].append("nothing"),
    "a dependency on itself": lambda one, other: one["dependencies"].append(one["step_id"]),
    "a cycle": _cycle,
    "a reference to no step": _refer("${{nothing.value}}"),
    "a reference to no field": _refer("in ${{['{}'].nothing}} text"),
    "a reference into a number": _refer("${{['{}'].value.more}}"),
    "a reference of another type": lambda one, other: one["parameters"].update(
        name=f"${{['{other['step_id']}'].items}}"
    ),
    "a missing argument": lambda one, other: one["parameters"].pop("name"),
    "an unknown argument": lambda one, other: one["parameters"].update(colour="red"),
    "an argument of another type": lambda one, other: one["parameters"].update(name=[1]),
    "an unknown constraint": _constrain(retries=1),
    "too many retries": _constrain(retry_on_failure=11),
    "no time": _constrain(max_wait_ms=0),
    "an unknown fallback": _constrain(fallback_tool="fax"),
    "itself as fallback": lambda one, other: one["constraints"].update(fallback_tool=one["tool_name"]),
    "a broken condition": _constrain(condition="output.value >"),
    "a condition on no field": _constrain(condition="output.nothing > 1"),
    "a condition on no name": _constrain(condition="result.value > 1"),
    "a condition that is a number": _constrain(condition="1 + 1"),
}


def spoilt(valid, how, dice):
    broken = copy.deepcopy(valid)
    broken["steps"].append(step("extra", "write", constraints={}, name="extra", fate="fine", given=[]))
    SPOILERS[how](*dice.sample(broken["steps"], 2))
    return broken

"""Random machines over a `World`, what they should do by the manual, and ways to spoil them."""

import copy
import re
from collections import Counter

from surefoot import machine
from tests.support.worlds import READS, result_of

MAX_STEPS = 10
NAMES = ["first", "b", "评估", "m1", "d", "e", "f"]
ANSWER = {"type": "object", "properties": {"value": {"type": "integer"}}, "required": ["value"]}


def random_machine(dice, depth=0, name="root"):
    """Its states, and its child machines by name. Each state leads to the next, so all are in reach."""
    names = dice.sample(NAMES, dice.randint(2, len(NAMES) if name == "root" else 3))
    kinds = [dice.choice(["tool"] * 5 + ["question", "choice"] + ["agent"] * 2 * bool(depth)) for _ in names]
    working = [state for state, kind in zip(names, kinds, strict=True) if kind != "choice"]
    states, children = [], {}
    for at, (state, kind) in enumerate(zip(names, kinds, strict=True)):
        earlier = [other for other in names[:at] if other in working]
        entry = {"name": state} | _work(dice, kind, f"{name}/{state}", earlier)
        if kind == "agent":
            entry["agent"] = child = f"{name}_{at}"
            children[child] = random_machine(dice, depth - 1, child)
        onward, anywhere = [*names, "end"][at + 1], [*working, *names[at + 1 :] * 2, "end", "fail"]
        if kind == "choice" or dice.random() < 0.5:
            targets = dice.sample([onward, dice.choice(anywhere)], 2)
            entry |= {"condition": _condition(dice, earlier + [state] * (kind != "choice"))}
            entry |= {"on_true": targets[0], "on_false": targets[1]}
        elif onward == "end":
            entry |= dice.choice([{"end": True}, {"output": {"value": _value(dice, earlier)}}])
        else:
            entry["on_success"] = onward
        if dice.random() < 0.6:
            entry["on_failure"] = dice.choice([onward, dice.choice(anywhere)])
        states.append(entry)
    return {"name": name, "states": states, "children": children}


def _work(dice, kind, name, earlier):
    if kind == "tool":
        tool = dice.choice(["look", "write", "write", "put"])
        fate = dice.choice(["fine"] * 5 + ["busy", "lost", "refused"])
        given = [_value(dice, earlier) for _ in range(dice.randint(0, 2))]
        given += ["${error.state}"] * (dice.random() < 0.1)
        fallback = {"fallback_tool": "spare_look"} if tool == "look" and dice.random() < 0.5 else {}
        return {"tool": tool, "arguments": {"name": name, "given": given, "fate": fate}} | fallback
    if kind == "question":
        return {"question": f"{name} {_value(dice, earlier)}?", "schema": ANSWER}
    return {"input": {"n": _value(dice, earlier)}} if kind == "agent" else {}


def _value(dice, earlier):
    paths = [path for state in earlier for path in (f"{state}.value", f"visits.{state}", "output.value")]
    return f"${{{dice.choice(['input.n', *paths])}}}"


def _condition(dice, known):
    """All have the form `PATH % N == 0` or `PATH < N`."""
    options = ["input.n % 2 == 0"]
    for state in known:
        result = state if state.isascii() else f"steps['{state}']"
        options += [f"{result}.value % 2 == 0", "output.value % 3 == 0", f"visits['{state}'] < 3"]
    return dice.choice(options)


def built(spec, world):
    children = [built(child, world) for child in spec["children"].values()]
    fields = {"name": spec["name"], "states": spec["states"], "max_steps": MAX_STEPS}
    return machine(fields, tools=[*world.tools, *children])


def answer_to(question):
    return {"value": result_of("", question, [])["value"]}


class Failed(Exception):
    pass


class OutOfSteps(Failed):
    pass


class Interpreter:
    """Runs one machine. It adds to `writes`, which it shares with its children."""

    def __init__(self, spec, input, writes):
        self.spec, self.writes, self.visits = spec, writes, Counter()
        self.values = {"input": input, "output": None, "error": None, "visits": self.visits}

    def run(self):
        states, name = {state["name"]: state for state in self.spec["states"]}, self.spec["states"][0]["name"]
        while name not in ("end", "fail"):
            state = states[name]
            works = not state.keys().isdisjoint(["tool", "question", "agent"])
            if works and self.visits.total() == MAX_STEPS:
                raise OutOfSteps
            try:
                if works:
                    self._visit(state)
                name = self._exit(state)
            except Failed:
                if "on_failure" not in state:
                    raise
                self.values["error"], name = {"state": name}, state["on_failure"]
            else:
                if "output" in state:
                    return self._filled(state["output"])
        if name == "fail":
            raise Failed
        return self.values["output"]

    def _visit(self, state):
        name, outcome = state["name"], {"output": None}
        try:
            outcome = dict.fromkeys([name, "output"], self._work(state))
        finally:
            self.visits[name] += 1
            self.values.pop(name, None)
            self.values |= outcome | {"error": None}

    def _work(self, state):
        if "question" in state:
            return answer_to(self._filled(state["question"]))
        if "agent" in state:
            return Interpreter(
                self.spec["children"][state["agent"]], self._filled(state["input"]), self.writes
            ).run()
        arguments = self._filled(state["arguments"])
        tool = state.get("fallback_tool") if arguments["fate"] == "refused" else state["tool"]
        if tool is None:
            raise Failed
        if tool not in READS:
            self.writes.append((tool, arguments["name"], arguments["given"]))
        return result_of(tool, arguments["name"], arguments["given"])

    def _exit(self, state):
        if "condition" not in state:
            return state.get("on_success", "end")
        path, sign, number = state["condition"].split()[:3]
        value = self._read(path.removeprefix("steps"))
        return state[
            "on_true" if (value < int(number) if sign == "<" else value % int(number) == 0) else "on_false"
        ]

    def _read(self, path):
        name, key = re.findall(r"\w+", path)
        if self.values.get(name) is None:
            raise Failed
        return self.values[name][key]

    def _filled(self, template):
        if isinstance(template, dict):
            return {key: self._filled(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self._filled(item) for item in template]
        if template.startswith("${"):
            return self._read(template)
        return re.sub(r"\$\{.*?\}", lambda found: str(self._read(found[0])), template)


def interpreted(spec, input):
    """The output or the error's code, and the writes in order."""
    writes = []
    try:
        return ("completed", Interpreter(spec, input, writes).run()), writes
    except Failed as failure:
        return ("failed", "budget_steps" if isinstance(failure, OutOfSteps) else "step_failed"), writes


def _calling(given=(), **changes):
    arguments = {"name": "new", "given": list(given), "fate": "fine"}
    return {"tool": "write", "arguments": arguments, "on_success": "end"} | changes


def _choosing(condition, **changes):
    return {"condition": condition, "on_true": "end", "on_false": "fail"} | changes


SOUND = _calling()
SPOILERS = {
    "no state 'nowhere'": _calling(on_failure="nowhere"),
    "no tool or agent 'fax'": _calling(tool="fax"),
    "no tool or agent 'telex'": _calling(fallback_tool="telex"),
    "cannot be its fallback": _calling(fallback_tool="write"),
    "no way leads from it": _calling(on_success="new"),
    "nothing follows it": {"question": "?"},
    "both tool and question": _calling(question="?"),
    "both on_success and condition": _calling() | _choosing("true"),
    "both on_true and on_false": {"condition": "true", "on_true": "end"},
    "means nothing here": _calling(on_true="end"),
    "on_sucess": _calling(on_sucess="end"),
    "do no work": _choosing("input.n > 0", on_true="new"),
    "given: expected": _calling(arguments={"name": "new", "fate": "fine"}),
    "name: expected": _calling(arguments={"name": [1], "given": [], "fate": "fine"}),
    "'nothing' is no state": _calling(["${nothing.value}"]),
    "no result by then": _calling(["${new.value}"]),
    "has no 'nothing'": {"tool": "write", "arguments": SOUND["arguments"], "output": "${new.nothing}"},
    "is not valid": _choosing("input.n >"),
    "undeclared reference": _choosing("nothing > 1"),
    "gives int": _choosing("1 + 1"),
    "to count": _choosing("visits.nothing < 2"),
    "name is taken": _calling(name="input"),
}


def grafted(spec, state, dice, *, reached=True):
    """A copy in which the machine or a child has that state too, on a new branch after one of its own."""
    spec = part = copy.deepcopy(spec)
    while part["children"] and dice.random() < 0.5:
        part = dice.choice(list(part["children"].values()))
    state = {"name": "new"} | state
    if reached:
        stem = dice.choice([s for s in part["states"] if "on_failure" not in s] or part["states"])
        fork = _choosing("input.n < 0", on_true=state["name"], on_false=stem.get("on_failure", "fail"))
        stem["on_failure"] = "fork"
        part["states"].append({"name": "fork"} | fork)
    part["states"].insert(dice.randint(1, len(part["states"])), state)
    return spec

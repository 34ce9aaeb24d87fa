"""A function as a strategy (rule 17).

It is run from its start against the journal. A step that is there gives its recorded result, in the order
in which the steps ended, so the function takes the same path as before, and then goes on from where it was.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from surefoot.core import codec
from surefoot.core.commands import WAIT_TOOL, Block, CallTool, Command, Fail, Finish, Load, Wait, Withdraw
from surefoot.core.errors import Failure, StepFailed, SurefootError
from surefoot.core.state import Call, RunState
from surefoot.strategies.replay_loop import ReplayLoop

Main = Callable[["Execution", RunState], Coroutine[Any, Any, Any]]

MODEL_TOOL = "surefoot:model"

_HINTS: dict[type[BaseException], str] = {
    StepFailed: "Catch StepFailed in the workflow; or fix the cause, and rewind the run to that step.",
    NotImplementedError: "A workflow does no I/O of its own: move that into a tool.",
}


class Execution:
    """One run's function, as far as it has got."""

    def __init__(self, main: Main) -> None:
        self.loop = ReplayLoop(self._start_timer, self._cancel_timer)  # type: ignore[abstract]
        self._main = main
        self._task: asyncio.Task[Any] | None = None
        self._counts: Counter[str] = Counter()
        self._awaited: dict[str, Callable[[Call, Any], None]] = {}
        self._unmatched: dict[str, CallTool] = {}
        """Steps that the function has asked for, and that have not been seen in the journal."""
        self._matched: set[str] = set()
        self._timers: dict[int, str] = {}
        self._dropped: set[str] = set()
        self._loaded: dict[str, Any] = {}
        self._delivered = 0
        self._closed = False

    async def step(self, name: str, tool: str, arguments: Any, *, exact: bool = False) -> Any:
        future = self.loop.create_future()

        def end(call: Call, result: Any) -> None:
            if call.error and not future.done():
                future.set_exception(StepFailed(call.step, call.error, call.happened))
            elif not future.done():
                future.set_result(result)

        step = self._ask(name, tool, arguments, end, exact)
        try:
            return await future
        except asyncio.CancelledError:
            self._drop(step)
            raise

    def decide(self, state: RunState) -> Sequence[Command]:
        if self._task is None:
            self.loop.now = state.began_at
            self._task = self.loop.create_task(self._main(self, state))
            self.loop.settle(self._task)
        while True:
            if different := self._match(state):
                return [self._mismatch(different)]
            if self._delivered == len(state.completions):
                break
            step, at = state.completions[self._delivered]
            call = state.calls[step]
            if step not in self._matched:
                return [self._mismatch(call)]
            if call.blob and step in self._awaited and step not in self._loaded:
                return [Load(step, partial(self._loaded.__setitem__, step))]
            self._delivered += 1
            self.loop.now = max(self.loop.now, at)
            if end := self._awaited.pop(step, None):
                # A copy, since the function may change it, and a replay would then see another.
                end(call, self._loaded.pop(step) if call.blob else codec.plain(call.result))
                self.loop.settle(self._task)
        if stray := next((call for call in state.open if call.step not in self._matched), None):
            return [self._mismatch(stray)]
        self._dropped.intersection_update(state.open_steps)
        if not self._task.done():
            return [*map(Withdraw, sorted(self._dropped)), *self._unmatched.values()]
        return [Withdraw(step) for step in state.open_steps] or [self._ending(self._task)]

    def close(self) -> None:
        """Unwind the function. It can be replayed later, so nothing that it now asks for is done."""
        self._closed = True
        for task in list(self.loop.tasks):
            task.cancel()
        with contextlib.suppress(RuntimeError):
            self.loop.settle(most=10_000)

    def _ask(
        self, name: str, tool: str, arguments: Any, end: Callable[[Call, Any], None], exact: bool
    ) -> str:
        if self._closed:
            raise asyncio.CancelledError
        self._counts[name] += 1
        step = name if self._counts[name] == 1 else f"{name}:{self._counts[name]}"
        if (exact and step != name) or step in self._matched or step in self._unmatched:
            raise SurefootError(f"Two steps are named {name!r}.", hint="Give each its own name.")
        arguments = codec.plain(_in_order(arguments))
        # A prompt or a question may be reworded in a deploy without stranding the runs that have passed it.
        essence = None if tool == MODEL_TOOL else _unworded(arguments) if tool == WAIT_TOOL else arguments
        digest = codec.fingerprint([tool, essence])
        self._unmatched[step] = CallTool(tool, arguments, step, ordered=False, digest=digest)
        self._awaited[step] = end
        return step

    def _drop(self, step: str) -> None:
        self._awaited.pop(step, None)
        self._dropped.add(step)

    def _start_timer(self, seconds: float, timer: asyncio.TimerHandle) -> None:
        def end(call: Call, result: Any) -> None:
            del self._timers[id(timer)]
            self.loop.fire(timer)

        self._timers[id(timer)] = self._ask(
            "sleep", WAIT_TOOL, Wait("timer", seconds=max(0.0, float(seconds))), end, False
        )

    def _cancel_timer(self, timer: asyncio.TimerHandle) -> None:
        if step := self._timers.pop(id(timer), None):
            self._drop(step)

    def _match(self, state: RunState) -> Call | None:
        """Note the steps that the journal has, and return one that it has otherwise."""
        for step, asked in list(self._unmatched.items()):
            if call := state.calls.get(step):
                if call.digest != asked.digest:
                    return call
                self._matched.add(step)
            if call or step not in self._awaited:
                del self._unmatched[step]
        return None

    def _mismatch(self, recorded: Call) -> Block:
        assert self._task
        asked = self._unmatched.get(recorded.step) or next(iter(self._unmatched.values()), None)
        if asked:
            expected = _described(asked.step, asked.tool, asked.arguments)
        elif self._task.done():
            ending = self._ending(self._task)
            expected = (
                f"an error: {ending.message}" if isinstance(ending, Fail) else "the end of the function"
            )
        else:
            expected = ", ".join(f"step {step!r}" for step in self._awaited) or "no step"
        was = recorded.asked or recorded
        return Block(
            "The workflow's code or input no longer matches this run's journal.\n"
            f"  expected: {expected}\n"
            f"  recorded: {_described(recorded.step, was.tool, was.arguments)}\n"
            "Restore the code and resume the run, or rewind it to that step."
        )

    def _ending(self, task: asyncio.Task[Any]) -> Finish | Fail:
        if task.cancelled():
            return Fail("The workflow raised CancelledError.")
        if (error := task.exception()) is None:
            return Finish(task.result())
        failure = Failure.of(error, hint="Fix the workflow, then resume the run.")
        return Fail(failure.message, _HINTS.get(type(error), failure.hint), error)


def _in_order(value: Any) -> Any:
    """A set's order differs from process to process."""
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=codec.encode)
    if type(value) is dict:
        return {key: _in_order(item) for key, item in value.items()}
    return [_in_order(item) for item in value] if type(value) in (list, tuple) else value


def _unworded(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    words = [key for key in ("detail", "title", "description") if isinstance(value.get(key), str)]
    return {key: _unworded(item) for key, item in value.items() if key not in words}


def _described(step: str, tool: str, arguments: Any) -> str:
    return f"step {step!r}, {tool} {codec.as_text(arguments)[:500]}"

"""What may hold an approved call back: health, breaker and throttle.

Their state is this process's, and is kept apart for each store, so it outlasts a runtime and a reload.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from typing import ClassVar
from weakref import WeakKeyDictionary

from surefoot.core.errors import Failure
from surefoot.kernel.breakers import Circuit
from surefoot.kernel.probes import Pulse
from surefoot.kernel.throttles import Turnstile
from surefoot.store.base import Store
from surefoot.tools.handler import Handler
from surefoot.tools.policy import Health, Throttle
from surefoot.tools.tool import Tool


class Gates:
    _of_store: ClassVar[WeakKeyDictionary[Store, Gates]] = WeakKeyDictionary()

    def __init__(self) -> None:
        self._circuits: WeakKeyDictionary[Handler, Circuit] = WeakKeyDictionary()
        self._turnstiles: WeakKeyDictionary[Throttle, Turnstile] = WeakKeyDictionary()
        self._pulses: WeakKeyDictionary[Health, Pulse] = WeakKeyDictionary()

    @classmethod
    def of(cls, store: Store) -> Gates:
        return cls._of_store.get(store) or cls._of_store.setdefault(store, cls())

    def circuit(self, tool: Tool) -> Circuit:
        return self._circuits.get(tool.handler) or self._circuits.setdefault(tool.handler, Circuit())

    def turnstile(self, throttle: Throttle) -> Turnstile:
        return self._turnstiles.get(throttle) or self._turnstiles.setdefault(throttle, Turnstile(throttle))

    def closed(self, tool: Tool, circuit: Circuit) -> tuple[Failure, float] | None:
        """Why nothing may be sent to the tool now, and for about how long."""
        if tool.health and (pulse := self._pulses.get(tool.health)) and (why := pulse.trouble(tool.health)):
            message = f"{tool.name} was not called, since its health probe fails: {why}"
            return Failure("unhealthy", message), tool.health.every
        if circuit.failures and tool.breaker and (wait := circuit.wait(tool.breaker)):
            message = (
                f"{tool.name} was not called: it failed {circuit.failures} times in a row, "
                f"and its breaker is open for up to {wait:.0f} s more."
            )
            return Failure("breaker_open", message), wait
        return None

    def probe(self, healths: Iterable[Health], running: set[asyncio.Task[None]]) -> None:
        """Start the probes that are due."""
        for health in healths:
            pulse = self._pulses.get(health) or self._pulses.setdefault(health, Pulse())
            if pulse.due_at <= (now := time.monotonic()):
                pulse.due_at = now + health.every + health.timeout
                running.add(task := asyncio.create_task(pulse.take(health)))
                task.add_done_callback(running.discard)

"""A call as a process of its own, and its ending as an outcome."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from surefoot.core import codec
from surefoot.core.errors import BadResult, ConfigError, InvalidValue, NotSent, Rejected, Unknown
from surefoot.core.policy import check_number
from surefoot.net.hiding import redact
from surefoot.tools.context import ToolContext
from surefoot.tools.credentials import Secret, with_secrets
from surefoot.tools.handler import Source
from surefoot.tools.process.environment import Environment
from surefoot.tools.process.exchange import Exchange

_MOST_SHOWN = 2000


class ProcessOptions(TypedDict, total=False):
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, Secret] | None
    memory_mb: int | None
    max_bytes: int


def _default_memory_mb() -> int:
    """It grows with the machine, since a JVM starts with a heap of a 64th of all its memory."""
    return max(2048, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20 // 16)


class ProcessSource(Source):
    """A subclass sets `command`, and says what the program is sent and what its output means."""

    command: Sequence[str]
    rejected_exit_codes: Sequence[int] = ()

    def __init__(
        self,
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, Secret] | None = None,
        memory_mb: int | None = None,
        max_bytes: int = 64 * 2**20,
    ) -> None:
        if os.name != "posix":
            raise ConfigError("A process for each call needs Linux or macOS.", hint="On Windows, use WSL.")
        self.cwd = os.path.abspath(os.path.expanduser(cwd or "."))
        if not os.path.isdir(self.cwd):
            raise ConfigError(f"There is no folder {self.cwd}.", hint="Correct cwd.")
        self.environment = Environment(env)
        self.memory_mb = _default_memory_mb() if memory_mb is None else memory_mb
        self.max_bytes = max_bytes
        check_number("memory_mb", self.memory_mb, least=1)
        check_number("max_bytes", max_bytes, least=1)

    def request(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        return arguments

    def variables(self, context: ToolContext) -> Mapping[str, str]:
        return {}

    def result(self, stdout: bytes, hidden: Sequence[str]) -> Any:
        raise NotImplementedError

    async def call(self, arguments: dict[str, Any], context: ToolContext) -> Any:
        try:
            stdin = codec.encode(self.request(arguments, context)) + b"\n"
        except InvalidValue as error:
            raise Rejected(error.message, code="bad_arguments") from None
        hidden = [*self.environment.hidden, *context.secrets.values()]

        async def run(secrets: dict[str, str]) -> Any:
            exchange = Exchange(stdin, self.max_bytes)
            env = self.environment.of(context, {**self.variables(context), **secrets})
            await exchange.run(self.command, self.cwd, env, int(self.memory_mb * 2**20), context.deadline)
            self._check_ending(exchange, hidden)
            return self.result(bytes(exchange.stdout), hidden)

        return await with_secrets(self.environment.credentials, context, run, hidden)

    def _check_ending(self, exchange: Exchange, hidden: Sequence[str]) -> None:
        code = int(exchange.detail) if exchange.ending == "exited" else None
        too_much = f"The program wrote more than {self.max_bytes} bytes"
        if code == 0:
            if exchange.overflowed:
                raise BadResult(f"{too_much}.", hint="Have it return less, or raise max_bytes.")
            return
        said = tail(exchange.stderr, hidden) or tail(exchange.stdout, hidden)
        if code in self.rejected_exit_codes:
            raise Rejected(said or f"The program exited with status {code}.")
        said = f" It said: {said}" if said else ""
        if exchange.ending == "unstarted":
            raise NotSent(f"{self.command[0]} could not be started: {exchange.detail}.{said}")
        if exchange.ending == "late":
            raise Unknown(f"The program was killed at its deadline.{said}", code="timeout")
        if code is None:
            why = f"{too_much}, and" if exchange.overflowed else "The program"
            raise Unknown(f"{why} was killed.{said}")
        how = f"exited with status {code}" if code > 0 else f"died of a signal ({signal.strsignal(-code)})"
        hint = f"If it ran out of memory, raise memory_mb from {self.memory_mb}."
        raise Unknown(f"The program {how}.{said}", hint=hint if code < 0 or "memory" in said.lower() else "")


def tail(output: bytes | bytearray, hidden: Sequence[str]) -> str:
    """Secrets go before it is cut, or half of one could stay."""
    text = redact(output[-32 * _MOST_SHOWN :].decode("utf-8-sig", "replace"), hidden).strip()
    return text if len(text) <= _MOST_SHOWN else f"…{text[-_MOST_SHOWN:]}"

"""`from_command`: a tool from a program that reads JSON on stdin and writes JSON on stdout."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from surefoot.core import codec
from surefoot.core.errors import BadResult, ConfigError, InvalidValue
from surefoot.tools.context import ToolContext
from surefoot.tools.process.source import ProcessOptions, ProcessSource, tail
from surefoot.tools.result import NOTHING
from surefoot.tools.settings import ToolOptions
from surefoot.tools.tool import Tool, naming

Command = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_FOR_A_SHELL = re.compile(r"[|&;<>()`$*\n]+|(?<=\s)[#~]")
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|ruby|perl|php|bash|sh|Rscript")
_SCRIPT = re.compile(r"[^-].*\.(py|[cm]?[jt]s|rb|pl|php|sh|R)")


class CommandOptions(ToolOptions, ProcessOptions, total=False):
    pass


def from_command(
    name: str,
    command: Command,
    *,
    description: str = "",
    input_schema: dict[str, Any] | None = None,
    rejected_exit_codes: Sequence[int] = (),
    **options: Unpack[CommandOptions],
) -> Tool:
    """Each call starts the program, with no shell. `rejected_exit_codes` mean that it did nothing."""
    settings: dict[str, Any] = dict(options)
    process = {key: settings.pop(key) for key in ProcessOptions.__annotations__ if key in settings}
    with naming(f"Tool {name!r}"):
        source = CommandSource(command, rejected_exit_codes, **process)
    return Tool(name, description, input_schema, source, **settings)


class CommandSource(ProcessSource):
    def __init__(
        self, command: Command, rejected_exit_codes: Sequence[int], **options: Unpack[ProcessOptions]
    ) -> None:
        super().__init__(**options)
        codes = rejected_exit_codes
        if not (isinstance(codes, list | tuple) and all(type(c) is int and 0 < c < 256 for c in codes)):
            raise ConfigError(f"rejected_exit_codes is {codes!r}.", hint="List statuses from 1 to 255.")
        self.rejected_exit_codes = codes
        program, *arguments = words(command)
        self.command = [self._find(program), *arguments]
        # The interpreter would start, fail, and leave a write in doubt.
        script = arguments[0] if arguments and _INTERPRETER.fullmatch(os.path.basename(program)) else ""
        if _SCRIPT.fullmatch(script) and not os.path.exists(os.path.join(self.cwd, script)):
            raise self._missing(script)

    def _find(self, program: str) -> str:
        if program in ("python", "python3") and "PATH" not in self.environment.plain:
            return sys.executable
        if os.sep not in program:
            folders = (os.path.join(self.cwd, folder) for folder in self.environment.path.split(os.pathsep))
            if found := shutil.which(program, path=os.pathsep.join(folders)):
                return found
            here = os.path.isfile(os.path.join(self.cwd, program))
            hint = f"Write ./{program}." if here else "Install it, or give its path."
            raise ConfigError(f"There is no program {program!r} on PATH.", hint=hint)
        path = os.path.join(self.cwd, os.path.expanduser(program))
        if not os.path.isfile(path):
            raise self._missing(program)
        if not os.access(path, os.X_OK):
            hint = "Run `chmod +x` on it, or put its interpreter in front, as in `python track.py`."
            raise ConfigError(f"{program} is not executable.", hint=hint)
        return path

    def _missing(self, path: str) -> ConfigError:
        return ConfigError(f"There is no file {path}.", hint=f"A relative path starts from {self.cwd}.")

    def variables(self, context: ToolContext) -> Mapping[str, str]:
        return context.secrets

    def result(self, stdout: bytes, hidden: Sequence[str]) -> Any:
        try:
            text = stdout.decode("utf-8-sig").strip()
            return codec.parse(text) if text else NOTHING
        except (InvalidValue, UnicodeDecodeError) as error:
            raise BadResult(
                f"Its output is not JSON ({getattr(error, 'message', error)}): {tail(stdout, hidden)}",
                hint="Print one JSON value in UTF-8 on stdout, and all else on stderr.",
            ) from None


def words(command: Command) -> list[str]:
    """A command's program and arguments."""
    if isinstance(command, str):
        command = _split(command.strip())
    parts = command if isinstance(command, Sequence) else [command]
    found = [os.fspath(part) if isinstance(part, os.PathLike) else part for part in parts]
    if not (found and found[0] and all(isinstance(word, str) and "\0" not in word for word in found)):
        hint = "Give a program and its arguments, as text or as a list of texts."
        raise ConfigError("Its command is empty, or is not text.", hint=hint)
    if assignment := re.match(r"(\w+)=", found[0]):
        raise ConfigError(f"Its command sets {assignment[1]}, as only a shell can.", hint="Set it in env.")
    return found


def _split(command: str) -> list[str]:
    def masked(quoted: re.Match[str]) -> str:
        """A shell expands `$` and backticks within double quotes too."""
        return "_" + "".join(re.findall(r"\\.|([$`])", quoted[0]) if quoted[0][0] == '"' else ())

    command = _QUOTED.sub(lambda quoted: "" if quoted[0] == "\\\n" else quoted[0], command)
    if found := _FOR_A_SHELL.search(_QUOTED.sub(masked, command)):
        raise ConfigError(
            f"Its command has {found[0]!r}, which needs a shell, and there is none.",
            hint="Use a script, or sh -c '…'. To pass it as it is, put it in single quotes.",
        )
    try:
        return shlex.split(command)
    except ValueError as error:
        raise ConfigError(f"Its command cannot be read: {error}.", hint="Close each quote.") from None

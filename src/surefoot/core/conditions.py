"""Conditions in CEL, which has no side effects and always ends."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.core.references import Path, parse_path

_TEXT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_PATHS = re.compile(rf"{_TEXT}|//.*|(?<![\w.])([A-Za-z_]\w*(?:\.\w+\b(?!\s*\()|\[(?:{_TEXT}|\d+)\])*)")
_BOUND = re.compile(r"\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)")
_UNFIT = re.compile(rb"\\u0000|\d{19}")


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        self._expression = self._compile(None)
        paths, bound = (parse_path(found) for found in _PATHS.findall(text) if found), _BOUND.findall(text)
        self.paths: list[Path] = [path for path in paths if path[0] not in bound]
        """What it reads, as far as that is spelt out: `a.b['c']` gives ("a", "b", "c")."""
        self.names = {path[0] for path in self.paths} | {*bound}
        self.sure_paths = [] if re.search(r"\bhas\s*\(|\bin\b", text) else self.paths
        """Those that must exist, since it does not test for them."""

    def check_names(self, names: Iterable[str]) -> None:
        names = list(names)
        gives = str(self._compile(names).return_type()).lower()
        if gives not in ("bool", "dyn"):
            message = f"The condition {self.text!r} gives {gives}, and not true or false."
            raise ConfigError(message, hint="Compare it with something.")

    def _compile(self, names: list[str] | None) -> Any:
        try:
            from cel_expr_python import cel
        except ImportError:
            hint = 'Install the extra: pip install ".[conditions]" in the checkout.'
            raise ConfigError("A condition in CEL needs cel-expr-python.", hint=hint) from None
        try:
            environment = cel.NewEnv(variables=dict.fromkeys(names or (), cel.Type.DYN))
            return environment.compile(self.text, disable_check=names is None)
        except RuntimeError as error:
            hint = "Write CEL, such as a.size > 100 && (b == 'EUR' || c['名称'] != null)."
            hint += f" The names here are: {', '.join(names[:30])}." if names else ""
            cause = str(error).partition("ERROR: ")[2] or error
            raise ConfigError(f"The condition {self.text!r} is not valid: {cause}", hint=hint) from None

    def __call__(self, values: Mapping[str, Any]) -> bool:
        if _UNFIT.search(codec.encode(values)):
            values = _fit(values)
        outcome = self._expression.eval(data=dict(values)).value()
        if not isinstance(outcome, bool):  # an error comes back as a value too
            raise InvalidValue(f"{self.text!r} is neither true nor false: {outcome}", code="bad_condition")
        return outcome


compiled = functools.lru_cache(4096)(Condition)


def _fit(value: Any) -> Any:
    """The library drops the text that follows a NUL, and refuses a whole value for one huge integer in it."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        return float(max(min(value, 10**308), -(10**308)))
    if isinstance(value, Mapping):
        return {_fit(key): _fit(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_fit(item) for item in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value

"""Conditions in CEL, which has no side effects and always ends."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from surefoot.core.errors import ConfigError, InvalidValue


class Condition:
    def __init__(self, text: str) -> None:
        self.text = text
        self._expression = self._compile(None)

    def check_names(self, names: Iterable[str]) -> None:
        self._compile(names)

    def _compile(self, names: Iterable[str] | None) -> Any:
        try:
            from cel_expr_python import cel
        except ImportError:
            hint = 'Install the extra: pip install ".[conditions]" in the checkout.'
            raise ConfigError("A condition in CEL needs cel-expr-python.", hint=hint) from None
        try:
            environment = cel.NewEnv(variables=dict.fromkeys(names or (), cel.Type.DYN))
            return environment.compile(self.text, disable_check=names is None)
        except RuntimeError as error:
            hint = "Write CEL over the arguments' names, such as amount > 100 && currency == 'EUR'."
            cause = str(error).partition("ERROR: ")[2] or error
            raise ConfigError(f"The condition {self.text!r} is not valid: {cause}", hint=hint) from None

    def __call__(self, values: Mapping[str, Any]) -> bool:
        outcome = self._expression.eval(data=dict(values)).value()
        if not isinstance(outcome, bool):  # an error comes back as a value too
            raise InvalidValue(f"{self.text!r} is neither true nor false: {outcome}")
        return outcome

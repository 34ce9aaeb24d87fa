"""Errors. Each has a code, a cause and a fix."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable

from msgspec import Struct


class Failure(Struct, frozen=True, omit_defaults=True):
    """An error as the journal keeps it."""

    code: str
    message: str
    hint: str = ""
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.message}\nFix: {self.hint}" if self.hint else self.message

    @classmethod
    def of(cls, error: BaseException, code: str = "error", hint: str = "") -> Failure:
        """Describe an exception. `code` and `hint` apply to those that bring none of their own."""
        if isinstance(error, SurefootError):
            return cls(error.code, error.message, error.hint or hint)
        message = "".join(traceback.format_exception_only(error)).strip()
        return cls(code, message, hint, "".join(traceback.format_exception(error)))


def suggestion(word: str, choices: Iterable[str], what: str = "choices") -> str:
    """A hint for a name that is not among the choices."""
    known = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"Did you mean {known[near[0]]!r}?"
    shown = ", ".join(list(known.values())[:30]) + (", …" if len(known) > 30 else "")
    return f"The {what} are: {shown}." if known else f"There are no {what}."


class SurefootError(Exception):
    code = "error"

    def __init__(self, message: str, *, hint: str = "", code: str | None = None) -> None:
        super().__init__(message)
        self.message = str(message)
        self.hint = str(hint)
        if code is not None:
            self.code = str(code)

    def __str__(self) -> str:
        return str(Failure.of(self))


class ConfigError(SurefootError, ValueError):
    """An agent, tool, model or runtime is set up in a way that cannot work."""

    code = "bad_config"


class InvalidValue(SurefootError, ValueError):
    """A value cannot be stored, is past a limit, or breaks its contract."""

    code = "invalid_value"


class NotFound(SurefootError, LookupError):
    code = "not_found"


class Conflict(SurefootError):
    """The request contradicts what the store already holds."""

    code = "conflict"


class AlreadyDecided(SurefootError):
    code = "already_decided"


class StoreError(SurefootError):
    code = "store_error"


class LeaseLost(StoreError):
    """Another worker owns the run now."""

    code = "lease_lost"


class _Delayed(SurefootError):
    def __init__(
        self, message: str = "", *, retry_after: float | None = None, hint: str = "", code: str | None = None
    ) -> None:
        super().__init__(message or self.code, hint=hint, code=code)
        try:  # it is often a header's text
            self.retry_after = None if retry_after is None else max(0.0, float(retry_after))
        except (TypeError, ValueError):
            self.retry_after = None


class Rejected(_Delayed):
    """Raised by a tool: nothing happened, and the model is told why.

    With `retry_after`, in seconds, the call was only throttled, and is tried again first.
    """

    code = "rejected"


class Unauthorized(Rejected):
    """Raised by a tool: its credentials were refused. They are refreshed, and it is called once more."""

    code = "unauthorized"


class Unknown(_Delayed):
    """Raised by a tool: it may have happened. Any other exception means the same, with a traceback."""

    code = "tool_error"


class BadResult(SurefootError):
    """Raised by a tool: it happened, but what came back cannot be used."""

    code = "bad_result"


class NotSent(SurefootError):
    """Raised by a tool: the request never left, so even a write can be tried again."""

    code = "not_sent"


class Fatal(SurefootError):
    """Raised by a tool: nothing happened, and nothing can until a person fixes the cause.

    The run fails, and goes on from this call when it is resumed.
    """

    code = "fatal"


class StepFailed(SurefootError):
    """Raised in a workflow by a step that was refused, rejected or failed. It did not take effect, unless
    `happened` says that only its result was unusable."""

    def __init__(self, step: str, failure: Failure, happened: bool) -> None:
        super().__init__(f"Step {step!r} failed: {failure.message}", hint=failure.hint, code=failure.code)
        self.step = step
        self.happened = happened

"""A request for a run, checked before anything is stored."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, get_args

from msgspec.structs import replace

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue, suggestion
from surefoot.core.events import MessageSteered, RunStarted
from surefoot.core.messages import Attachment
from surefoot.core.policy import DEFAULT_TENANT, Budget, Caller, IfBusy
from surefoot.core.signals import Steer
from surefoot.core.state import RunState
from surefoot.files import split_input
from surefoot.kernel.births import new_run, new_run_id
from surefoot.kernel.definition import Definition
from surefoot.kernel.limits import Limits
from surefoot.kernel.watches import Key
from surefoot.store.base import Blob, NewRun

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,255}")


class RunOptions(TypedDict, total=False):
    run_id: str | None
    session: str | None
    user: str | None
    tenant: str
    roles: Sequence[str]
    grants: Sequence[str]
    budget: Budget | None
    if_busy: IfBusy
    variant: str | None


class Request(NamedTuple):
    key: Key
    run: NewRun
    state: RunState
    store_first: bool
    """It must be stored before it starts: its id or session may conflict, or its files are read back."""


def check_name(what: str, name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        hint = "Give a string of 1 to 255 characters, with no control characters."
        raise InvalidValue(f"{what} is {name!r:.80}.", hint=hint)
    return name


def check_budget(budget: object) -> Budget | None:
    if budget is not None and not isinstance(budget, Budget):
        raise ConfigError(f"budget is {budget!r}.", hint="Give one such as Budget(turns=100).")
    return budget


def checked_input(
    input: Any, user: str | None, limits: Limits
) -> tuple[Any, tuple[Attachment, ...], list[Blob]]:
    input, attachments, blobs = split_input(input, user)
    data = codec.encode(input)
    size = len(data) + sum(len(blob.data) for blob in blobs)
    if size > limits.input_bytes:
        message = f"The input has {size:,} bytes, past Limits(input_bytes={limits.input_bytes:_})."
        raise InvalidValue(message, hint="Send less, or raise the limit.")
    return codec.parse(data, limits.nesting), attachments, blobs


def new_request(
    definition: Definition, input: Any, options: RunOptions, limits: Limits, **mode: Any
) -> Request:
    check_options(options)
    caller = Caller(
        options.get("tenant", DEFAULT_TENANT),
        options.get("user"),
        tuple(options.get("roles", ())),
        tuple(options.get("grants", ())),
    )
    input, attachments, blobs = checked_input(input, caller.user, limits)
    budget = check_budget(options.get("budget")) or definition.budget
    chosen_id, session = options.get("run_id"), options.get("session")
    run_id = chosen_id or new_run_id()
    variant = definition.variant_for(options.get("variant"), caller, session or run_id)
    input = definition.checked_input(input)
    about = (definition.name, input, definition.digest, caller, budget, attachments, session)
    start = RunStarted(*about, variant=variant, **mode)
    run, state = new_run(run_id, start, [definition.blob, *blobs], owned=True)
    if (if_busy := options.get("if_busy", "queue")) != "queue":
        steer = Steer(definition.name, MessageSteered(state.run_id, state.messages[0]))
        run = replace(run, if_busy=steer if if_busy == "steer" else if_busy)
    return Request((caller.tenant, state.run_id), run, state, bool(chosen_id or session or blobs))


def check_options(options: RunOptions) -> None:
    for name, value in options.items():
        if name in ("roles", "grants"):
            if not isinstance(value, list | tuple | set | frozenset):
                raise InvalidValue(f"{name} is {value!r}.", hint="Give a list of names.")
            for entry in value:
                check_name(f"An entry of {name}", entry)
        elif name == "if_busy" and value not in get_args(IfBusy):
            raise InvalidValue(f"if_busy is {value!r}.", hint=suggestion(str(value), get_args(IfBusy)))
        elif name == "tenant" or (name in ("run_id", "session", "user", "variant") and value is not None):
            check_name(name, value)
        elif name not in RunOptions.__optional_keys__:
            known = ", ".join(sorted(RunOptions.__optional_keys__))
            hint = "Give deps to the Agent or the Runtime, so that a resumed run has them too."
            raise ConfigError(
                f"A run has no option {name!r}.", hint=hint if name == "deps" else f"Use: {known}."
            )

"""The one codec for every value and store: JSON, with real characters and never escapes."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

from surefoot.core.errors import InvalidValue

MAX_DEPTH = 128

_STORABLE = "Use JSON values, dataclasses, pydantic models, dates, Decimal, UUID or bytes."


def _simplify(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"{type(value).__qualname__} has no JSON form")


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
decode = msgspec.json.Decoder().decode


def encode(value: Any) -> bytes:
    """JSON for a value. NaN becomes null and a lone surrogate U+FFFD; the unstorable is refused."""
    try:
        try:
            return _encode(value)
        except UnicodeEncodeError:
            return _encode(_mend(msgspec.to_builtins(value, enc_hook=_simplify)))
    except RecursionError:
        raise InvalidValue("The value contains itself, or is nested too deeply.", hint=_STORABLE) from None
    except Exception as error:  # a value's own methods may raise anything
        raise InvalidValue(f"The value cannot be stored: {error}.", hint=_STORABLE) from error


def too_precise(number: str) -> bool:
    """Whether a JSON number would lose digits as a float."""
    return len(number) > 16 and Decimal(number) != Decimal(repr(float(number)))


def _exact(number: str) -> float | str:
    value = float(number)
    if math.isinf(value):
        raise ValueError("Number out of range")
    return number if too_precise(number) else value


_decode_exact = msgspec.json.Decoder(float_hook=_exact).decode


def parse(data: bytes | str, max_depth: int = MAX_DEPTH, *, exact: bool = False) -> Any:
    """Decode JSON that came from outside. With `exact`, a number too precise for a float stays text."""
    try:
        value = _decode_exact(data) if exact else decode(data)
    except msgspec.DecodeError as error:
        raise InvalidValue(str(error)) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    if type(value) is not str and len(data) > 2 * max_depth:
        level = [value]
        for _ in range(max_depth + 1):
            nested = [item for item in level if type(item) in (dict, list)]
            if not nested:
                return value
            level = [child for item in nested for child in _children(item)]
        raise _too_deep(max_depth)
    return value


def plain(value: Any, max_depth: int = MAX_DEPTH) -> Any:
    """The value as it will read back from any store."""
    return parse(encode(value), max_depth)


def as_text(value: Any) -> str:
    """A value as a model reads it: text unchanged, all else as JSON."""
    return value if type(value) is str else encode(value).decode()


def fingerprint(value: Any) -> str:
    """The same for equal JSON values, whatever the order of their keys."""
    return digest(_encode_sorted(value))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def valid_text(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _children(item: Any) -> Iterable[Any]:
    return item.values() if type(item) is dict else iter(item)


def _too_deep(limit: int) -> InvalidValue:
    return InvalidValue(f"The value is nested more than {limit} levels deep.", hint="Flatten it.")


def _mend(value: Any) -> Any:
    if isinstance(value, str):
        return valid_text(value)
    if isinstance(value, dict):
        return {_mend(key): _mend(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_mend(item) for item in value]
    return value

"""A call's business key, from its arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from surefoot.core import codec
from surefoot.core.errors import ConfigError, InvalidValue
from surefoot.tools.arguments import ByName, check_fields, dig
from surefoot.tools.contract import problem
from surefoot.tools.settings import Key


def key_function(key: Key, schema: dict[str, Any]) -> Callable[[dict[str, Any]], str]:
    """A function from a call's checked and converted arguments to its key as text."""
    if callable(key):
        function = ByName(key)
        check_fields("key", function.names, schema)

        def computed(arguments: dict[str, Any]) -> str:
            try:
                value = function(arguments)
            except Exception as error:
                raise InvalidValue(f"its key could not be made: {error!r}") from error
            return _text("key", codec.plain(value))

        return computed
    fields = [key] if isinstance(key, str) else key
    if not (isinstance(fields, list | tuple) and fields and all(isinstance(name, str) for name in fields)):
        raise ConfigError(f"key is {key!r}.", hint="Give an argument's name, a list of them, or a function.")
    check_fields("key", fields, schema)

    def picked(arguments: dict[str, Any]) -> str:
        plain = codec.plain(arguments)
        parts = [_text(field, dig(plain, field)) for field in sorted(fields)]
        return parts[0] if len(parts) == 1 else codec.as_text(parts)

    return picked


def _text(field: str, value: Any) -> str:
    """The same for 7, 7.0, "7" and " 7", since a model may write any of them for one order."""
    if isinstance(value, dict | list) and value:
        parts = sorted(value.items()) if isinstance(value, dict) else enumerate(value)
        return codec.as_text({name: _text(field, part) for name, part in parts if part is not None})
    text = "" if value in (None, [], {}) else codec.as_text(value).strip()
    if not text:
        raise InvalidValue(problem([field], "a value (it is the business key)", "nothing"))
    return text.removesuffix(".0") if isinstance(value, float) else text

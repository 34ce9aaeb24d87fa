"""JSON. The standard decoder reads it, and a slower walk finds places and the faults that it cannot place."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from surefoot.core.codec import plain
from surefoot.core.errors import ConfigError
from surefoot.documents.source import NOT_FINITE, Source, Spot, depth_of

_TOKEN = r'\n|[\[\]{}]|("[^"\\]*+(?:\\.[^"\\]*+)*+")|[^\s,:\[\]{}"]+'


def read(source: Source) -> Any:
    hook = None if source.last_wins else _unique
    try:
        value = json.loads(source.text, object_pairs_hook=hook, parse_float=_finite, parse_constant=_finite)
        if depth_of(value) > source.max_depth:
            raise RecursionError
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        outline(source)
        raise source.error((1, 1), f"cannot be read: {error}.", "Flatten it.") from None
    may_hold_half_a_character = re.search(r"\\u[dD][89a-fA-F]", source.text)
    return plain(value, source.max_depth) if may_hold_half_a_character else value


def syntax_error(source: Source, error: json.JSONDecodeError) -> ConfigError:
    found = source.text[error.pos : error.pos + 1]
    hint = "JSON needs double quotes and a comma between items, and allows no comment or last comma."
    if not found:
        hint = "The file ends too early: close each bracket, or fetch it again."
    elif found == "\0" or "\0" in source.text[:4]:
        hint = "Save the file as UTF-8, and not as UTF-16."
    elif not found.isascii():
        hint = f"Replace {found!r} with its ASCII form."
    return source.error(
        (error.lineno, error.colno), f"not valid JSON: {error.msg.removesuffix(' at')}.", hint
    )


def outline(source: Source) -> Spot:
    """The place of every key and item. Raises at a duplicate, a number that cannot be kept, or a limit."""
    top = Spot((1, 1), {})
    stack, keyed = [(top, False)], None
    line, line_start = 1, -1
    for token in re.finditer(_TOKEN, source.text):
        text = token[0]
        if text == "\n":
            line, line_start = line + 1, token.start()
            continue
        if text in "]}":
            stack.pop()
            continue
        parent, is_mapping = stack[-1]
        spot = keyed or Spot((line, token.start() - line_start), {})
        if is_mapping and keyed is None:
            key = json.loads(text) if "\\" in text else text[1:-1]
            if key in parent.inside and not source.last_wins:
                raise source.duplicate(key, parent.inside[key].position, spot.position)
            keyed = parent.inside[key] = spot
            continue
        if not is_mapping:
            parent.inside[len(parent.inside)] = spot
        keyed = None
        if text in "[{":
            stack.append((spot, text == "{"))
            if len(stack) > source.max_depth + 1:
                raise source.too_deep(spot.position)
        elif not token[1] and text[0] not in "tfn":
            try:
                int(text) if text.lstrip("-").isdigit() else _finite(text)
            except ValueError:
                raise source.error(
                    spot.position, f"the number {text[:40]} cannot be kept.", NOT_FINITE
                ) from None
    return top.inside[0]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("a key is given twice")
    return mapping


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not finite")
    return number

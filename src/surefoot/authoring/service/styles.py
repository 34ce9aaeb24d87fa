"""OpenAPI's styles: the values that a parameter's text may stand for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, unquote_plus

Pairs = list[tuple[str, str]]
"""Names, and values that are still percent-encoded, so that a comma in an item is not one between items."""

_SEPARATORS = {"spaceDelimited": r" |\+|%20", "pipeDelimited": r"\||%7[Cc]", "tabDelimited": "\t|%09"}
_DEEPEST = 32


def pairs_in(query: str) -> Pairs:
    pieces = (piece.partition("=") for piece in query.split("&") if piece)
    return [(unquote_plus(name), value.replace("+", "%20")) for name, _, value in pieces]


def readings(parameter: dict[str, Any], pairs: Pairs, others: set[str]) -> tuple[list[Any], set[str]]:
    """What was sent for a parameter, as each kind that its schema allows, and the names it came under."""
    name, kinds = parameter["name"], parameter["kinds"]
    if values := [value for key, value in pairs if key == name]:
        return list(_from_text(parameter, values)), {name}
    if nested := [(key, value) for key, value in pairs if key.startswith(name + "[") and key not in others]:
        tree = _from_brackets([(key.removeprefix(name), value) for key, value in nested])
        return [_with_lists(tree), tree], {key for key, _ in nested}
    if "object" in kinds and parameter["style"] == "form" and parameter["explode"]:
        known = parameter["properties"]
        own = [(key, value) for key, value in pairs if (key in known if known else key not in others)]
        if own:
            return [_grouped(own)], {key for key, _ in own}
    return [], set()


def _from_text(parameter: dict[str, Any], values: list[str]) -> Iterator[Any]:
    name, style, explode = parameter["name"], parameter["style"], parameter["explode"]
    text, separator = values[0], _SEPARATORS.get(style, ",")
    if style == "label":
        text, separator = text.removeprefix("."), r"\." if explode else ","
    elif style == "matrix":
        text, separator = (
            re.sub(f";{re.escape(name)}(=|$)", ";", text).removeprefix(";"),
            ";" if explode else ",",
        )
    elif parameter["in"] == "header":
        separator = "(?:%20)*,(?:%20)*"
    repeats = explode and style not in ("simple", "label", "matrix")
    items = values if repeats else re.split(separator, text) if text else []
    if len(values) > 1:  # which a schema for one value then refuses
        yield [unquote(value) for value in values]
        return
    for kind in parameter["kinds"]:
        if kind == "array":
            yield [unquote(item) for item in items]
            if not repeats and separator == ",":  # many clients encode the commas between items too
                yield unquote(text).split(",")
        elif kind == "object" and explode and not repeats:
            yield {unquote(k): unquote(v) for k, _, v in (item.partition("=") for item in items)}
        elif kind == "object" and not repeats and len(items) % 2 == 0:
            yield {unquote(k): unquote(v) for k, v in zip(items[::2], items[1::2], strict=True)}
    yield unquote(text)  # which may be JSON


def _grouped(pairs: Pairs) -> dict[str, Any]:
    groups: dict[str, list[str]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(unquote(value))
    return {key: values[0] if len(values) == 1 else values for key, values in groups.items()}


def _from_brackets(pairs: Pairs) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for brackets, value in _grouped(pairs).items():
        *outer, last = re.findall(r"\[([^\]]*)", brackets)[:_DEEPEST]
        branch = tree
        for key in outer:
            if not isinstance(branch.get(key), dict):
                branch[key] = {}
            branch = branch[key]
        branch[last] = value
    return tree


def _with_lists(tree: Any) -> Any:
    """`a[]=x` and `a[0]=x` are lists."""
    if not isinstance(tree, dict):
        return tree
    if list(tree) == [""]:
        return list(tree[""]) if isinstance(tree[""], list) else [_with_lists(tree[""])]
    inner = {key: _with_lists(value) for key, value in tree.items()}
    return list(inner.values()) if list(tree) == [str(n) for n in range(len(tree))] else inner

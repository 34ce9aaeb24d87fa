"""YAML 1.2 with the core schema and merge keys, built from libyaml's events.

Events arrive one at a time with their places, so each limit holds before the work is done. The YAML 1.2
libraries build the whole tree first: the fast ones overflow the stack on deep nesting and give no places.
"""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from surefoot.core.codec import decode, encode
from surefoot.core.errors import ConfigError
from surefoot.documents.libyaml import ODD_SPACE, WIDE_COLON, Disguise, position_of, syntax_error
from surefoot.documents.source import NOT_FINITE, Position, Source, Spot, depth_of, size_text

_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<float>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_STANDARD = "tag:yaml.org,2002:"
_TAGS: dict[str, tuple[type, ...]] = {
    "!": (str, dict, list),
    "!!str": (str,),
    "!!binary": (str,),
    "!!timestamp": (str,),
    "!!int": (int,),
    "!!float": (float, int),
    "!!bool": (bool,),
    "!!null": (type(None),),
    "!!map": (dict,),
    "!!seq": (list,),
}

Inside = dict[str | int, Spot]


class _Anchored(NamedTuple):
    value: Any
    size: int  # of its text, with the aliases in it written out
    inside: Inside | None


def read(source: Source) -> Any:
    return _Reader(source).document(None)[0]


def outline(source: Source) -> Spot:
    inside: Inside = {}
    return Spot(_Reader(source).document(inside)[1], inside)


class _Reader:
    """Each method that takes `inside` fills it with places, unless it is None."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.disguise = Disguise(source.text)
        self.next: Any = yaml.CBaseLoader(self.disguise.text).get_event
        self.anchors: dict[str, _Anchored | None] = {}  # None while it is still being read
        self.repeated = 0
        self.max_repeated = min(source.max_bytes, max(2**22, 10 * len(source.text)))

    def error(self, event: Any, cause: str, hint: str) -> ConfigError:
        return self.source.error(_at(event), cause, hint)

    def document(self, inside: Inside | None) -> tuple[Any, Position]:
        value, root = None, None
        try:
            self.next()
            while isinstance(start := self.next(), yaml.DocumentStartEvent):
                event = self.next()
                if event.start_mark.index != event.end_mark.index or type(event) is not ScalarEvent:
                    if root is not None:
                        raise self.error(
                            start, "a second document starts here.", "Keep one, and remove `---`."
                        )
                    value, root = self.node(event, 0, inside), event
                self.next()
        except yaml.YAMLError as error:
            raise syntax_error(self.source, self.disguise, error) from None
        except RecursionError:  # the caller's limit is above Python's own
            raise self.error(start, "nested deeper than Python's recursion limit.", "Flatten it.") from None
        if root is not None and type(value) is str and not root.style and "：" in value:
            raise self.error(root, "the file holds one piece of text, and no keys.", WIDE_COLON)
        return value, (1, 1) if root is None else _at(root)

    def node(self, event: Any, depth: int, inside: Inside | None) -> Any:
        kind, anchor, before = type(event), event.anchor, self.repeated
        if kind is AliasEvent:
            return self.alias(event, depth, inside)
        if anchor:
            self.anchors[anchor] = None
        if kind is ScalarEvent:
            value, end = self.scalar(event), event
        elif depth >= self.source.max_depth:
            raise self.source.too_deep(_at(event))
        elif kind is MappingStartEvent:
            value, end = self.mapping(depth + 1, inside)
        else:
            value, end = self.sequence(depth + 1, inside)
        if event.tag:
            value = self.tagged(event, value)
        if anchor:
            size = end.end_mark.index - event.start_mark.index + self.repeated - before
            self.anchors[anchor] = _Anchored(value, size, inside)
        return value

    def sequence(self, depth: int, inside: Inside | None) -> tuple[list[Any], Any]:
        items: list[Any] = []
        while type(event := self.next()) is not SequenceEndEvent:
            items.append(
                self.node(event, depth, None if inside is None else _note(inside, len(items), event))
            )
        return items, event

    def mapping(self, depth: int, inside: Inside | None) -> tuple[dict[str, Any], Any]:
        mapping: dict[str, Any] = {}
        written: dict[str, Any] = {}
        while type(event := self.next()) is not MappingEndEvent:
            key = self.key(event, depth)
            if key == "<<" and type(event) is ScalarEvent and not event.style:
                self.merge(event, mapping, depth, inside)
                continue
            if key in written and not self.source.last_wins:
                raise self.source.duplicate(key, _at(written[key]), _at(event))
            written[key] = event
            mapping[key] = self.node(
                self.next(), depth, None if inside is None else _note(inside, key, event)
            )
        return mapping, event

    def key(self, event: Any, depth: int) -> str:
        """A key is the text as it is spelt."""
        if type(event) is ScalarEvent:
            if event.anchor or event.tag:
                self.node(event, depth, None)
            if not event.style and event.value.startswith(("\xa0", "\u3000")):
                raise self.error(event, "a no-break or full-width space cannot indent YAML.", ODD_SPACE)
            return self.disguise.text_of(event)
        value = self.node(event, depth, None)
        if type(value) in (dict, list):
            hint = "Put text that starts with { or [ in quotes, such as '{{name}}'."
            raise self.error(event, "a key must be text, and this is a list or a mapping.", hint)
        return value if type(value) is str else encode(value).decode()

    def merge(self, event: Any, mapping: dict[str, Any], depth: int, inside: Inside | None) -> None:
        """Keys written in the mapping win, and then the earlier of the merged mappings."""
        spots: Inside = {}
        value = self.node(self.next(), depth, None if inside is None else spots)
        for index, base in enumerate(value if type(value) is list else [value]):
            if type(base) is not dict:
                hint = "Write `<<: *name` or `<<: [*one, *two]`."
                raise self.error(event, "`<<` merges mappings only.", hint)
            for key in [key for key in base if key not in mapping]:
                mapping[key] = base[key]
                if inside is not None:
                    inside[key] = (spots if base is value else spots[index].inside)[key]

    def alias(self, event: Any, depth: int, inside: Inside | None) -> Any:
        name = self.disguise.undo(event.anchor)
        if event.anchor not in self.anchors:
            hint = f"Put &{name} on a value above this line, or put text that starts with * in quotes."
            raise self.error(event, f"the alias *{name} names no anchor.", hint)
        anchored = self.anchors[event.anchor]
        if anchored is None:
            hint = "A value cannot hold itself. In a schema, use $ref."
            raise self.error(
                event, f"the alias *{name} is inside its own anchor, so it nests without limit.", hint
            )
        self.repeated += anchored.size
        if self.repeated > self.max_repeated:
            cause = f"aliases repeat more than the limit of {size_text(self.max_repeated)}."
            raise self.error(event, cause, "Use fewer aliases of values that hold aliases.")
        if depth + depth_of(anchored.value) > self.source.max_depth:
            raise self.source.too_deep(_at(event))
        if inside is not None and anchored.inside:
            inside.update(anchored.inside)
        return decode(encode(anchored.value))  # a copy, so that a change to one use is not a change to all

    def scalar(self, event: Any) -> Any:
        text = self.disguise.text_of(event)
        return text if event.style or event.tag else self.resolve(event, text)

    def resolve(self, event: Any, text: str) -> Any:
        if text in _WORDS:
            return _WORDS[text]
        number = _NUMBER.fullmatch(text)
        if number is None:
            return text
        if number.lastgroup is None or len(text) > 1000:
            raise self.error(event, f"the number {text[:40]} cannot be kept.", NOT_FINITE)
        if number.lastgroup == "float":
            # What overflows, such as 12e45678, is an id that its writer saw no need to quote.
            return float(text) if math.isfinite(float(text)) else text
        whole = int(text, 10 if number.lastgroup == "decimal" else 0)
        return text if self.source.plain_integers and str(whole) != text else whole

    def tagged(self, event: Any, value: Any) -> Any:
        tag = event.tag.replace(_STANDARD, "!!")
        if tag not in _TAGS:
            hint = "Write the value out in full, or put text that starts with ! in quotes."
            raise self.error(event, f"the tag {tag} is not supported.", hint)
        if type(value) is str and str not in _TAGS[tag]:
            value = self.resolve(event, value)
        if type(value) not in _TAGS[tag]:
            raise self.error(event, f"this value is not a {tag}.", "Correct the value, or remove the tag.")
        return value


def _at(event: Any) -> Position:
    return position_of(event.start_mark)


def _note(inside: Inside, key: str | int, event: Any) -> Inside:
    spot = inside[key] = Spot(_at(event), {})
    return spot.inside

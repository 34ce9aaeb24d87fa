"""Working memory: which exchanges stay in a prompt that has outgrown its budget. It does no I/O.

They leave in a batch that frees much of the budget, so the prompt's start then stays the same for many turns.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from surefoot.core.events import WindowMoved
from surefoot.core.messages import Message
from surefoot.core.telling import NOTICE, brief

if TYPE_CHECKING:
    from surefoot.search import RecallIndex

Span = tuple[int, int]

_FILLED = 0.7
"""Of the budget, after a batch has left."""
_FOR_STUBS = 0.4
_MESSAGE_TOKENS, _FILE_TOKENS, _NOTE_TOKENS = 4, 1000, 60
_LEAST_CLIP = 200
_WRITE = "write: "
_MOST_IDENTIFIERS, _MOST_LINES = 40, 60
_RECENCY, _IMPORTANCE, _RELEVANCE = 1.0, 1.0, 1.0

_WORD = re.compile(r"[A-Za-z0-9#][A-Za-z0-9_@#/-]*(?:\.[A-Za-z0-9][A-Za-z0-9_@#/-]*)*")
_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[A-Za-z#]).{3,}|\d{5,}|[A-Z]{5,}|.+@.+")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT.*|\d+(st|nd|rd|th|[ap]m|[a-z]{1,2})", re.IGNORECASE)


def tokens_in(text: str) -> float:
    """A third of its bytes: about right for JSON and for Chinese, and high for English prose."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) / 3


def tokens_of(message: Message) -> float:
    return sum(map(tokens_in, (message.text, message.reasoning, *(call.arguments for call in message.calls))))


def size_of(message: Message) -> float:
    """With what a provider wraps it in."""
    parts = 1 + 2 * len(message.calls)
    return tokens_of(message) + _MESSAGE_TOKENS * parts + _FILE_TOKENS * len(message.attachments)


def identifiers(text: str) -> list[str]:
    """Such as order numbers: what a later call may need, and could not guess."""
    words = dict.fromkeys(_WORD.findall(text))
    return [w for w in words if len(w) <= 80 and _IDENTIFIER.fullmatch(w) and not _TIME.fullmatch(w)]


def exchanges(messages: Sequence[Message], first: int, last: int) -> Iterator[Span]:
    """A reply with the results of its calls; or a message with the plain reply to it."""
    while first < last:
        end = first + 1
        following = messages[end] if end < last else None
        if (
            messages[first].role == "user"
            and following
            and following.role == "assistant"
            and not following.calls
        ):
            end += 1
        while end < last and messages[end].role == "tool":
            end += 1
        yield first, end
        first = end


def text_of(messages: Sequence[Message], span: Span) -> str:
    lines = []
    for message in messages[span[0] : span[1]]:
        calls = " ".join(f"{call.name}({call.arguments})" for call in message.calls)
        lines.append(
            f"{'result' if message.role == 'tool' else message.role}: {message.text} {calls}".strip()
        )
    return "\n".join(lines)


class Archive:
    """A session's exchanges, searchable by their text."""

    def __init__(self) -> None:
        from surefoot.search import RecallIndex

        self._index: RecallIndex = RecallIndex(None)
        self._ends: dict[int, int] = {}
        self._upto = 0

    def catch_up(self, messages: Sequence[Message], upto: int) -> None:
        from surefoot.search import Entry

        spans = list(exchanges(messages, self._upto, upto))
        self._index.add([Entry(span[0], text_of(messages, span)) for span in spans])
        self._ends.update(spans)
        self._upto = max(upto, self._upto)

    def search(
        self, query: str, limit: int, allow: Callable[[int], bool] | None = None
    ) -> list[tuple[Span, float]]:
        found = self._index.search(query, None, limit, now=0, allow=allow)
        return [((first, self._ends[first]), score) for first, score in found]


class Situation(NamedTuple):
    messages: Sequence[Message]
    requests: Sequence[int]
    """Where the user's messages in this run are."""
    query: str
    room: float
    """For messages, in the units of `size_of`."""
    is_write: Callable[[str], bool]


def moved(now: Situation, before: WindowMoved | None) -> tuple[WindowMoved, list[Span]]:
    """The new window, and the exchanges that have left it."""
    messages, length = now.messages, len(now.messages)
    spans = [*(before.kept if before else ()), *exchanges(messages, before.upto if before else 0, length)]
    pinned = [span for span in spans if span[0] in now.requests or span[1] == length]
    stale = _stale(messages, spans) | {*(before.stale if before else ())}
    sizes = {span: sum(map(size_of, messages[span[0] : span[1]])) for span in spans}
    stubs = dict(before.stubs if before else ())
    scores = _scores(now, spans, stubs)
    for first, end in spans:  # what has been asked again is worth nothing
        scores[first] -= 9 * (bool(messages[first].calls) and stale.issuperset(range(first + 1, end)))
    free = now.room * _FILLED - _NOTE_TOKENS - sum(sizes[span] for span in pinned)
    made = {span[0]: _stub(now, span) for span in spans if span not in pinned}
    # An exchange that stays needs no stub, so it costs only the difference.
    owed = sum(map(tokens_in, (*stubs.values(), *made.values())))
    kept, most = list(pinned), now.room * _FOR_STUBS
    for span in sorted((span for span in spans if span not in pinned), key=lambda span: -scores[span[0]]):
        without = owed - tokens_in(made[span[0]])
        if sizes[span] + min(without, most) <= free:
            kept.append(span)
            free, owed = free - sizes[span], without
    left = [span for span in spans if span not in kept]
    stubs |= {span[0]: made[span[0]] for span in left}
    stubs = _fitted(stubs, scores, most)
    spare = now.room - _NOTE_TOKENS - sum(map(tokens_in, stubs.values()))
    kept.sort()
    marked = tuple(at for first, end in kept for at in range(first, end) if at in stale)
    window = WindowMoved(length, tuple(kept), tuple(stubs.items()), marked, _clip(messages, kept, spare))
    return window, left


def _scores(now: Situation, spans: list[Span], stubs: dict[int, str]) -> dict[int, float]:
    from surefoot.search import Entry, RecallIndex

    texts = stubs | {span[0]: text_of(now.messages, span) for span in spans}
    index = RecallIndex(None)
    index.add([Entry(first, text) for first, text in sorted(texts.items()) if first not in now.requests])
    relevance = dict(index.search(now.query, None, len(texts), now=0))
    low, high = min(relevance.values(), default=0), max(relevance.values(), default=0)
    return {
        first: _RECENCY * rank / len(texts)
        + _IMPORTANCE * _importance(now, first)
        + _RELEVANCE * ((relevance[first] - low) / (high - low or 1) if first in relevance else 0)
        for rank, first in enumerate(sorted(texts), 1)
    }


def _importance(now: Situation, first: int) -> float:
    message = now.messages[first]
    if any(now.is_write(call.name) for call in message.calls):
        return 1.0  # a model that forgets a write may make it again
    if message.calls:
        return 0.1 if now.messages[first + 1].is_error else 0.6
    return 0.6 if message.role == "user" else 0.2


def _stub(now: Situation, span: Span) -> str:
    """What stays of an exchange, a line for each call. A write's outcome is quoted, and never interpreted."""
    head, rest = now.messages[span[0]], now.messages[span[0] + 1 : span[1]]
    if head.text.startswith(NOTICE) and "did " in head.text[-60:]:
        return f"{_WRITE}{brief(head.text.removeprefix(NOTICE)[:150])} … {head.text[-40:]}"
    if not head.calls:
        said = brief(head.text, 120) if head.role == "user" else ""
        return _with_identifiers(f"{head.role}: {said}", text_of(now.messages, span), needed=not said)
    lines = []
    for call, result in zip(head.calls, rest, strict=False):
        line = f"{call.name} {brief(call.arguments, 80)} {'failed' if result.is_error else 'gave'}"
        if now.is_write(call.name):
            line = f"{_WRITE}{call.name} {brief(call.arguments, 100)} → {brief(result.text, 140)}"
        lines.append(_with_identifiers(line, f"{call.arguments} {result.text}"))
    return "\n".join(lines)


def _with_identifiers(line: str, text: str, *, needed: bool = False) -> str:
    found = [name for name in identifiers(text) if name not in line][:_MOST_IDENTIFIERS]
    return f"{line} {' '.join(found)}".strip() if found or not needed else ""


def _fitted(stubs: dict[int, str], scores: dict[int, float], room: float) -> dict[int, str]:
    """Writes come first, latest first, in up to half of the room."""
    lines = [(first, line) for first, text in stubs.items() for line in text.split("\n") if line]
    chosen, seen, for_writes = set[tuple[int, str]](), set[str](), room / 2
    for first, line in sorted(lines, reverse=True):
        if line.startswith(_WRITE) and (tokens_in(line) <= for_writes or not chosen):
            chosen.add((first, line))
            room, for_writes = room - tokens_in(line), for_writes - tokens_in(line)
    for first, line in sorted(lines, key=lambda pair: -scores[pair[0]])[:_MOST_LINES]:
        if (first, line) not in chosen and tokens_in(line) <= room:
            names = identifiers(line)
            if not (line.startswith("assistant") and seen.issuperset(names)):
                chosen.add((first, line))
                room -= tokens_in(line)
                seen.update(names)
    kept: dict[int, str] = {}
    for first, line in sorted((pair for pair in lines if pair in chosen), key=lambda pair: pair[0]):
        kept[first] = f"{kept[first]}\n{line}" if first in kept else line
    return kept


def pieces(text: str, tokens: float) -> list[str]:
    length = max(int(tokens * len(text) / (tokens_in(text) or 1)), 40)
    return [text[at : at + length] for at in range(0, len(text), length)]


def excerpt(text: str, query: str, tokens: float) -> str:
    """Its start, and the part that has most of the query's words."""
    from surefoot.search.text import telling, terms

    parts, asked = pieces(text, tokens / 4), set(telling(query))
    asked = asked.difference(terms(parts[0])) or asked
    best = max(range(len(parts)), key=lambda at: len(asked.intersection(terms("".join(parts[at : at + 2])))))
    if best < 2 or len(parts) <= 4:
        return "".join(parts[:4]) + "…" * (len(parts) > 4)
    return f"{parts[0]}…{''.join(parts[best : best + 3])}…"


def _stale(messages: Sequence[Message], spans: list[Span]) -> set[int]:
    """The results of calls that have been made again since."""
    every = [
        (first + n, (c.name, c.arguments))
        for first, _ in spans
        for n, c in enumerate(messages[first].calls, 1)
    ]
    latest = {call: position for position, call in every}
    return {position for position, call in every if latest[call] != position}


def _clip(messages: Sequence[Message], kept: list[Span], room: float) -> int:
    """The most characters of a result, where even what must stay is too large; else 0."""
    staying = [message for first, end in kept for message in messages[first:end]]
    results = sorted((m.text for m in staying if m.role == "tool"), key=len)
    room -= sum(map(size_of, staying)) - sum(map(tokens_in, results))
    for index, text in enumerate(results):
        left = results[index:]
        if sum(tokens_in(other[: len(text)]) for other in left) > room:
            dearest = max(tokens_in(other or " ") / len(other or " ") for other in left)
            return max(int((room / len(left) - 20) / dearest), _LEAST_CLIP)
        room -= tokens_in(text)
    return 0

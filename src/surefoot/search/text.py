"""From text to the terms that it is found by."""

from __future__ import annotations

import operator
import re
import unicodedata
from functools import lru_cache

LONGEST_QUERY = 4000
"""Characters of a query that are read."""

# Thai and Lao, Burmese, Khmer, kana, Han and Hangul: a dictionary would miss names and new words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af"
)
_LATIN = "A-Za-zÀ-ɏḀ-ỿ"
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_PARTS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_CLITICS = re.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b")
_PAIR = re.compile(f"[{_UNSPACED}]{{2}}")
_LONGEST_WORD = 64
_LONGEST_NAME = 8

_COMMON_WORDS = """
a about also am an and any are as at be been being both but by can could did didn do does doesn doing don for
from had has have having he her here hers him his how i if in into is isn it its just me my of on or our ours
please she should so some such than that the their theirs them then there these they this those to too us
very was we were what when where which who whom whose why will with would you your yours
的 了 吗 呢 吧 啊 呀 么 是 在 我 你 您 他 她 它 们 这 那 和 与 请 把 个 什 哪
我们 我的 什么 怎么 一下 一个 请问
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def terms(text: str) -> list[str]:
    """Stems of words and of the parts of identifiers. Of unspaced text, each character and each pair."""
    return [term for piece in text.split() for term in (_known if len(piece) < 24 else _terms)(piece)]


def telling(text: str) -> list[str]:
    """The terms of a query without those that say nothing, unless it has no others."""
    found = terms(clipped(text))
    return [term for term in found if term not in _COMMON] or found


@lru_cache(maxsize=4096)
def name_term(name: str) -> str:
    """One term for a whole name."""
    return "@" + "".join(_units(name))


def name_terms(text: str) -> set[str]:
    """The term of each name that may stand in a text."""
    units = _units(text)
    starts = range(len(units))
    spans = {"".join(units[at : at + size]) for at in starts for size in range(1, _LONGEST_NAME + 1)}
    return {"@" + span for span in spans - _COMMON}


def _units(text: str) -> list[str]:
    return [term for term in terms(text) if not _PAIR.match(term)]


def plain_words(text: str) -> list[str]:
    """The distinct words in Latin letters that say something, unstemmed."""
    words = re.findall(rf"\b[{_LATIN}]{{2,30}}\b", spelled_out(text).lower())
    return [word for word in dict.fromkeys(words) if word not in _COMMON]


def is_latin(text: str) -> bool:
    """Whether three in four of its words are, with two letters of another script taken for a word."""
    words = re.findall(rf"([{_LATIN}]+)|[^\W\d_]{{1,2}}", clipped(text))
    return 4 * sum(map(bool, words)) >= 3 * len(words)


def clipped(text: str) -> str:
    """Valid Unicode of bounded length. What a long message asks for is at its start or its end."""
    if len(text) > LONGEST_QUERY:
        text = f"{text[: LONGEST_QUERY // 2]} {text[1 - LONGEST_QUERY // 2 :]}"
    return text.encode(errors="replace").decode().replace("\0", " ")


def spelled_out(name: str) -> str:
    """`getHTTPStatus_v2` as `get HTTP Status v 2`."""
    return " ".join(part for word in re.split(r"[\W_]+", name) for part in _parts(word))


def _parts(word: str) -> list[str]:
    return _PARTS.findall(word) if word.isascii() else [word]


def _terms(piece: str) -> tuple[str, ...]:
    if not piece.isascii():
        piece = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", piece)))
    found: list[str] = []
    for run, word in _RUNS.findall(_CLITICS.sub("", piece)):
        if run:
            found += run
            found += map(operator.add, run, run[1:])
        else:
            parts = _parts(word := word[:_LONGEST_WORD])
            found += map(_stem, [word, *parts] if len(parts) > 1 else parts)
    return tuple(found)


_known = lru_cache(maxsize=1 << 16)(_terms)


def _stem(word: str) -> str:
    from Stemmer import Stemmer

    word = word.casefold()
    # A stemmer has state, so threads cannot share one.
    return word if word in _COMMON else str(Stemmer("english", 0).stemWord(word))

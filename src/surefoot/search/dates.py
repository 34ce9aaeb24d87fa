"""The periods that a query names, in English or Chinese, by this machine's time zone."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, timedelta

Span = tuple[datetime, datetime]

_YEARS_BACK = 5
"""A date without a year is that date in any of so many years."""

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = ["a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_UNITS = {"天": "day", "日": "day", "周": "week", "星期": "week", "礼拜": "week", "月": "month", "年": "year"}
_BACK = {
    "this": 0,
    "last": 1,
    "这": 0,
    "本": 0,
    "今": 0,
    "上": 1,
    "昨": 1,
    "去": 1,
    "上上": 2,
    "前": 2,
    "大前": 3,
}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT = r"(?P<unit>day|week|month|year)s?\b"
_HAN = r"[\d〇零一二两三四五六七八九十]"
_HAN_UNIT = r"个?(?P<unit>天|周|星期|礼拜|月|年)"
_HAN_YEAR = rf"(?:(?P<year>{_HAN}{{4}}) ?|(?P<back>[今去前]))年"

ASKS_WHEN = re.compile(
    r"^\W*when\b|\bhow long\b|\bwh(?:at|ich) (?:day|date|month|year)\b|什么时候|何时|哪一?[天年]|多久", re.I
)
TIME_WORDS = " ".join(
    [
        "yesterday today tonight tomorrow ago last recently week weekend month year",
        *_WEEKDAYS,
        "昨 天 周 月 年 期",
    ]
)


def _number(text: str) -> int:
    if text in _COUNTS:
        return max(1, _COUNTS.index(text))
    tens, ten, ones = text.translate(_DIGITS).partition("十")
    return int(tens or 1) * 10 + int(ones or 0) if ten else int(tens)


def _period(moment: datetime, unit: str, back: int = 0) -> Span:
    """The day, week, month or year that lies so many before the moment's own."""
    day = datetime(moment.year, moment.month, moment.day)
    match _UNITS.get(unit, unit):
        case "year":
            return datetime(day.year - back, 1, 1), datetime(day.year - back + 1, 1, 1)
        case "month":
            first = day.year * 12 + day.month - 1 - back
            return datetime(first // 12, first % 12 + 1, 1), datetime(
                (first + 1) // 12, (first + 1) % 12 + 1, 1
            )
        case "week":
            monday = day - timedelta(day.weekday() + 7 * back)
            return monday, monday + timedelta(7)
    return day - timedelta(back), day - timedelta(back - 1)


def _dated(now: datetime, year: str = "", month: str = "", day: str = "", back: str = "") -> Iterable[Span]:
    latest = _number(year) if year else now.year - _BACK.get(back, 0)
    number = _MONTHS.index(month[:3]) + 1 if month[:3] in _MONTHS else _number(month or "1")
    for each in range(latest, latest - (1 if year or back else _YEARS_BACK), -1):
        with suppress(ValueError):
            yield _period(
                datetime(each, number, _number(day or "1")), "day" if day else "month" if month else "year"
            )


def _ago(now: datetime, unit: str = "day", count: str = "", back: str = "this") -> Iterable[Span]:
    yield _period(now, unit, _number(count) if count else _BACK[back])


def _lately(now: datetime, unit: str, count: str = "1") -> Iterable[Span]:
    start, end = _period(now, unit)
    yield now - (end - start) * _number(count), now


def _weekday(now: datetime, day: str, back: str = "") -> Iterable[Span]:
    number = _WEEKDAYS.index(day) if day in _WEEKDAYS else 6 if day in "日天" else _number(day) - 1
    behind = now.weekday() - number
    yield _period(now, "day", behind + 7 * _BACK[back] if back else behind % 7 or 7)


# The first that fits takes its words away from those after it.
_FORMS: list[tuple[str, Callable[..., Iterable[Span]]]] = [
    (rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?(?!\d)", _dated),
    (rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _dated),
    (rf"\b{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _dated),
    (rf"\b{_MONTH},? (?:of )?{_YEAR}", _dated),
    (rf"\b{_MONTH},? (?:of )?(?P<back>this|last) year\b", _dated),
    (rf"\b(?:in|of|during|last|this|early|late|mid)[ -]{_MONTH}", _dated),
    (rf"\b(?:in|of|during|from|early|late|spring|summer|autumn|fall|winter) {_YEAR}", _dated),
    (rf"(?:{_HAN_YEAR} ?)?(?P<month>{_HAN}{{1,2}}) ?月(?: ?(?P<day>{_HAN}{{1,3}}) ?[日号])?", _dated),
    (_HAN_YEAR, _dated),
    (rf"\b{_COUNT} {_UNIT} ago\b", _ago),
    (rf"(?P<count>{_HAN}{{1,3}}) ?{_HAN_UNIT}[以之]?前", _ago),
    (
        rf"\b(?:past|the last|last(?= {_COUNT.replace('P<count>', ':')} )) (?:{_COUNT} )?{_UNIT}(?! of)",
        _lately,
    ),
    (rf"(?:最近|过去|近|这) ?(?P<count>{_HAN}{{1,3}}) ?{_HAN_UNIT}", _lately),
    (rf"\b(?:last|on) (?P<day>{'|'.join(_WEEKDAYS)})\b", _weekday),
    (r"(?P<back>上上|[上这本])?个?(?:周|星期|礼拜)(?P<day>[一二三四五六日天])", _weekday),
    (r"\b(?P<back>this|last) (?P<unit>week|month|year)(?:end)?\b(?! of)", _ago),
    (rf"(?P<back>上上|[上这本]){_HAN_UNIT}", _ago),
    (r"(?P<back>大前|(?<![以之目提])前|[今昨])[天日晚早]", _ago),
    (r"\bday before yesterday\b", lambda now: _ago(now, count="2")),
    (r"\b(?:yesterday|last night)\b", lambda now: _ago(now, count="1")),
    (r"\b(?:today|tonight|this (?:morning|afternoon|evening))\b", _ago),
]
_COMPILED = [(re.compile(pattern, re.ASCII), read) for pattern, read in _FORMS]


def periods(query: str, now: float) -> list[tuple[float, float]]:
    """Each with its start and end in seconds since the epoch."""
    text = unicodedata.normalize("NFKC", query).lower()
    found: set[tuple[float, float]] = set()
    for pattern, read in _COMPILED:
        for match in pattern.finditer(text):
            parts = {name: value for name, value in match.groupdict().items() if value}
            with suppress(ValueError, OverflowError, OSError):  # it only looked like a date
                found.update(
                    (a.timestamp(), b.timestamp()) for a, b in read(datetime.fromtimestamp(now), **parts)
                )
            text = text[: match.start()] + "|" * len(match[0]) + text[match.end() :]
    return sorted(found)[-20:]

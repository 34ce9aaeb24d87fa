import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.search import terms
from surefoot.search.dates import periods

NOW = datetime(2024, 3, 13, 12).timestamp()  # a Wednesday


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("booking", "She booked it"),
        ("http status", "getHTTPStatus_v2"),
        ("paypal", "PayPal"),
        ("ann", "Ann’s"),
        ("cafe", "Café"),
        ("abc 123", "ＡＢＣ　１２３"),
        ("猫", "我家的猫叫团子"),
        ("花生过敏", "他对花生过敏，不能吃"),
        ("iphone", "买了iPhone手机"),
        ("किताब", "यह किताब है।"),
    ],
)
def test_a_word_is_found_however_it_is_written(query, text):
    assert terms(query) and set(terms(query)) <= set(terms(text))


def test_no_heavy_library_is_imported_before_a_search():
    code = (
        "import sys; from surefoot.search import terms; from surefoot.tools import ToolSelector;"
        "terms('a b'); ToolSelector([]); print({'numpy', 'onnxruntime', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("queries", "first", "days"),
    [
        (["on 8 May, 2023", "May 8th 2023", "2023-05-08", "2023年5月8日", "去年五月八号"], "2023-05-08", 1),
        (["in May 2023", "May last year", "２０２３年５月", "二〇二三年五月"], "2023-05-01", 31),
        (["in 2023", "last year", "去年", "2023年"], "2023-01-01", 365),
        (["yesterday", "last night", "我昨天说了什么", "on Tuesday", "这周二"], "2024-03-12", 1),
        (["two days ago", "the day before yesterday", "前天", "两天前"], "2024-03-11", 1),
        (["last week", "a week ago", "上周", "上个星期"], "2024-03-04", 7),
        (["last month", "上个月"], "2024-02-01", 29),
        (["last Friday", "上周五"], "2024-03-08", 1),
        (["in the past 3 days", "last three days", "最近三天"], "2024-03-10T12", 3),
    ],
)
def test_dates_are_read_in_both_languages(queries, first, days):
    for query in queries:
        [(start, end)] = periods(query, NOW)
        assert (start, round((end - start) / 86400)) == (datetime.fromisoformat(first).timestamp(), days), (
            query
        )


def test_a_date_without_a_year_is_in_any_recent_year():
    assert {datetime.fromtimestamp(start).year for start, _ in periods("in June", NOW)} >= {2022, 2023}


@pytest.mark.parametrize("query", ["May I see it?", "order 2023", "2023-13-45", "目前天气", "march on"])
def test_what_only_looks_like_a_date_is_none(query):
    assert periods(query, NOW) == []


@given(st.lists(st.sampled_from([*"0129十两年月日天周前上 -/", "999", "2023", "may", " years ago", "last "])))
def test_any_text_gives_sound_periods(pieces):
    assert all(start <= end for start, end in periods("".join(pieces), NOW))

import pickle
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.search import Entry, Precedents, RecallIndex
from tests.search.measures import ODD_QUERIES

DAY = 86400
NOW = datetime(2024, 3, 13, 12).timestamp()


def index_of(*texts, **settings):
    index = RecallIndex(None)
    index.add([Entry(10 * at, text, **settings) for at, text in enumerate(texts)])
    return index


def found(index, query, vector=None, limit=10, **options):
    return [key for key, _ in index.search(query, vector, limit, now=NOW, **options)]


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def test_chinese_words_of_any_length_are_found():
    index = index_of("我家的猫叫团子", "他对花生过敏", "花园里生了杂草", "订单号是Ａ１０２４")
    assert found(index, "猫") == [0]
    assert found(index, "花生")[0] == found(index, "谁对花生过敏？")[0] == 10
    assert found(index, "a1024") == [30]


def test_what_matches_in_no_way_is_left_out():
    assert found(index_of("The seat is by the window", "Likes tea", chained=True), "what is the qwzx") == []


def test_an_answer_is_found_by_the_question_before_it_only_if_chained():
    talk = ["Bo: Where is your grandmother from?", "Ann: Sweden."]
    assert set(found(index_of(*talk, chained=True), "grandmother")) == {0, 10}
    assert found(index_of(*talk), "grandmother") == [0]


def test_a_match_comes_before_its_neighbours():
    assert found(index_of("Bo: PIN 4711", "Bo: " + "and so on " * 50, chained=True), "pin")[0] == 0
    assert found(index_of("Window seat", "Has a dog", "Vegan meal", chained=True), "seat and meal")[-1] == 10


def test_a_named_entity_or_speaker_comes_first():
    index = index_of("Ann: I adopted a dog", "Bo: Ann, I adopted a dog")
    index.add([Entry(20, "合同已签", entities=("华为公司",)), Entry(30, "合同已签", entities=("为华公司",))])
    assert found(index, "What did Ann adopt?")[0] == 0
    assert found(index, "华为公司的合同")[0] == 20


@pytest.mark.parametrize(
    ("query", "key"), [("lunch yesterday", 1), ("上个月的lunch", 30), ("9 March 2024", 4)]
)
def test_a_date_in_the_query_picks_among_equals(query, key):
    index = RecallIndex(None)
    index.add([Entry(days, "lunch", NOW - days * DAY) for days in (0, 1, 4, 30, 90)])
    assert found(index, query)[0] == key


def test_the_few_allowed_entries_are_found_among_many():
    index = index_of(*["tea"] * 3000, chained=True)
    assert sorted(found(index, "tea", allow=lambda key: key % 10_000 == 70)) == [70, 10_070, 20_070]


def test_an_entry_that_is_not_allowed_does_not_show_through_its_neighbour():
    assert found(index_of("secret", "hello", chained=True), "secret", allow=lambda key: key != 0) == []


def test_a_removed_entry_leaves_nothing_behind():
    index = index_of("tea", "zanzibar", entities=("x",))
    index.remove([10, 999])
    assert len(index) == 1 and b"zanzibar" not in pickle.dumps(index)


def test_a_vector_may_arrive_later_and_goes_with_its_entry():
    index, (one, other) = index_of("tea", "dog"), np.eye(2, 8, dtype=np.float32)
    assert found(index, "drink", one) == []
    index.add([Entry(0, "tea", vector=one.tobytes()), Entry(10, "dog", vector=other.tobytes())])
    assert (found(index, "drink", one), len(index)) == ([0], 2)
    index.remove([0])
    index.add([Entry(20, "cat")])
    assert found(index, "drink", one) == []


def test_the_pass_by_signs_keeps_the_nearest_even_of_vectors_that_lean_one_way():
    random = np.random.default_rng(0)
    vectors = unit(random.normal(size=(20_000, 128)) + 3)
    index = RecallIndex(None)
    index.add([Entry(key, "", vector=vector.tobytes()) for key, vector in enumerate(vectors)])
    for key in range(0, 20_000, 1000):
        assert found(index, "", unit(vectors[key] + random.normal(size=128) / 50))[0] == key


texts = st.lists(st.sampled_from(["tea", "dog", "猫", "Ann: ", "?"]), max_size=4).map(" ".join)


@given(st.lists(st.tuples(st.integers(0, 8), st.none() | texts, st.booleans())), texts)
def test_an_index_that_was_changed_equals_one_built_afresh(changes, query):
    changed, fresh, held = RecallIndex(None), RecallIndex(None), {}
    for key, text, chained in changes:
        held.pop(key, None)
        if text is None:
            changed.remove([key])
        else:
            held[key] = Entry(key, text, chained=chained)
            changed.add([held[key]])
        found(changed, query)
    fresh.add(held.values())
    assert changed.search(query, None, 10, now=NOW) == fresh.search(query, None, 10, now=NOW)


@pytest.mark.parametrize("query", ODD_QUERIES.values(), ids=ODD_QUERIES)
def test_any_text_can_be_held_and_asked(query):
    index, past = index_of("tea", query), Precedents(None)
    past.add([Entry(1, "tea"), Entry(2, query)])
    assert found(index, f"{query} tea")[0] in (0, 10) and 0 not in found(index, query)
    assert 1 not in dict(past.nearest(query, None, 5))


def test_only_really_similar_requests_are_precedents():
    past = Precedents(None)
    past.add(
        [Entry(1, "refund my last order"), Entry(2, "book a flight to Rome"), Entry(3, "帮我查一下订单状态")]
    )
    assert past.nearest("Refund my last order!", None, 5) == [(1, pytest.approx(1))]
    assert [key for key, _ in past.nearest("查订单状态", None, 5)] == [3]
    assert past.nearest("order a pizza with olives and ham", None, 5) == []
    past.remove([1])
    assert past.nearest("refund my last order", None, 5) == []

"""The ranker's tables and its clock, against plain models of them."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec.data.ids import IdMap, id_array
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.clock import CLOCK_SKEW, LONGEST_SILENCE, MIN_RESUMING, LogClock
from indirect_rec.ranker.histories import RecentHistories
from indirect_rec.ranker.numbering import Numbering


@pytest.mark.parametrize("is_sparse", [False, True])
@given(
    size=st.integers(0, 60),
    writes=st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3)), max_size=8),
)
def test_patched_reads_as_an_array_would_and_no_write_changes_an_earlier_table(
    is_sparse, size, writes
):
    rng = np.random.default_rng(0)

    def stored(rows):
        return SparseRows.of(sp.csr_matrix(rows)) if is_sparse else rows.copy()

    def drawn(n):
        return rng.integers(3, size=(n, 4)).astype(np.float32)

    plain = drawn(size)
    versions = [(Patched.of(stored(plain)), plain)]
    for n_changed, n_added in writes:
        changed = rng.permutation(len(plain))[:n_changed]
        rows = rng.permutation(np.r_[changed, len(plain) + np.arange(n_added)]).astype("i4")
        values, plain = drawn(len(rows)), np.vstack([plain, drawn(n_added)])
        plain[rows] = values
        versions.append((versions[-1][0].with_rows(rows, stored(values)), plain))
    for table, plain in versions:
        rows = rng.permutation(np.arange(len(plain)).repeat(2)).astype("i4")
        found = table.take(rows)
        assert len(table) == len(plain)
        assert_array_equal(found.to_scipy(4).toarray() if is_sparse else found, plain[rows])


SOME_IDS = [*range(12), "a", "b", "7", ("a", 1), ("a", 2), 2**70]


@given(
    trained=st.sampled_from([[], [0, 1], ["a", 5]]),
    steps=st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from(SOME_IDS))), max_size=10),
)
def test_numbering_keeps_numbers_distinct_and_fixed_and_uses_freed_ones_again(trained, steps):
    numbering = Numbering.of(IdMap(id_array(trained, "ids")))
    plain, most = {id_: row for row, id_ in enumerate(trained)}, len(trained)
    for is_added, ids in steps:
        if is_added:
            numbering, numbers = numbering.including(id_array(ids, "ids"))
            for id_, number in zip(ids, numbers.tolist(), strict=True):
                assert plain.setdefault(id_, number) == number
        elif numbering.n_later:
            later = numbering.later_ids().tolist()
            numbering = numbering.without(np.array([id_ in ids for id_ in later]))
            plain = {id_: n for id_, n in plain.items() if id_ in trained or id_ not in ids}
        most, expected = max(most, len(plain)), [plain.get(id_, -1) for id_ in SOME_IDS]
        assert len({*plain.values()}) == len(plain) and numbering.size == most
        assert numbering.numbers(id_array(SOME_IDS, "ids")).tolist() == expected
        assert [numbering.number(id_) for id_ in SOME_IDS] == expected
        assert numbering.ids()[[*plain.values()]].tolist() == [*plain]


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1), max_size=5))
def test_histories_hold_each_users_latest_distinct_items(batches):
    histories, plain = RecentHistories.empty(3, 0.0, 4), [[], [], []]
    for batch in batches:
        users, items = np.array(batch).T
        histories = histories.extended(users, items, np.arange(len(batch), dtype=float))[0]
        for user, item in batch:
            plain[user] += [item] * (item not in plain[user])
        plain = [row[-4:] for row in plain]
    rows = histories.of(np.array([0, 1, 2, -1, 3]))
    assert [rows.row(row)[0].tolist() for row in range(5)] == [*plain, [], []]


TEMPO = 10.0
LONGEST, YEARS = LONGEST_SILENCE * TEMPO, 1e8
GAPS = st.lists(
    st.sampled_from([0, 1, TEMPO, LONGEST, LONGEST + 1, YEARS]), min_size=1, max_size=12
)


@given(gaps=GAPS, n_batches=st.integers(1, 50))
def test_the_clock_counts_time_with_each_silence_capped_however_events_are_batched(gaps, n_batches):
    moments = np.cumsum(gaps, dtype=float)
    ticks = np.cumsum([0 if gap == YEARS else min(gap, LONGEST) for gap in gaps]) / TEMPO
    clock = LogClock.starting(TEMPO, 0.0)
    for batch in np.array_split(moments.repeat(MIN_RESUMING), n_batches):
        clock = clock.advanced(batch[::-1])
    assert_allclose(clock.at(moments), ticks, atol=1e-5)
    assert clock.latest == pytest.approx(ticks[-1])
    later = clock.at(moments[-1] + np.array([TEMPO, 2 * LONGEST, YEARS])) - ticks[-1]
    assert_allclose(later, [1, LONGEST_SILENCE, 0], atol=1e-4)
    assert clock.at(-3 * TEMPO) == pytest.approx(-3, abs=1e-4)


def test_a_few_events_after_a_long_silence_never_move_the_clock():
    clock = LogClock.starting(TEMPO, 0.0)
    for step in range(1, 3 * MIN_RESUMING):
        clock = clock.advanced(np.array([1e8 + step])).advanced(np.array([step * TEMPO, 2e8]))
        assert clock.latest == pytest.approx(step)


def test_no_event_is_believed_to_be_from_the_future():
    times = np.array([50, 70, 100 + CLOCK_SKEW / 2, 100 + 2 * CLOCK_SKEW])
    clock = LogClock.starting(TEMPO, 40.0)
    assert clock.believable(times, 100).tolist() == [50, 70, 100, 100]
    assert clock.believable(times[[0, 3]], 100).tolist() == [50, 50]
    assert clock.believable(times[3:], 100).tolist() == [40]

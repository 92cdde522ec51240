"""The one kernel that ranks a list, against the same steps taken one at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from ranker.news import HOUR, NOW, SITE, USERS, Clock, burst, fresh, run_until, untimed

from indirect_rec import RankSignal, Recommender
from indirect_rec.numerics.kernels import Indices, OutMatrix, compiled
from indirect_rec.numerics.scratch import zero_floats, zero_integers
from indirect_rec.numerics.structs import struct
from indirect_rec.ranker.compiled import CompiledSignal
from indirect_rec.ranker.signals import transitions
from indirect_rec.serving.live import Head, Live

AT = NOW + 12 * HOUR
IDS = SITE.published(0, AT).item_id.tolist()


class Silent(RankSignal):
    """It changes no score, but is written in Python."""

    name = "silent"

    def values(self, visits, shortlists):
        return np.zeros((0, 1, 1))


def with_signals(rec, change):
    state, tracker = rec.state, rec.state.ranker.tracker
    ranker = replace(state.ranker, tracker=replace(tracker, signals=change(tracker.signals)))
    return Recommender(Live(Head(replace(state, ranker=ranker)), lambda state: state), Clock(AT))


@pytest.fixture(scope="module", params=[fresh, untimed])
def pair(request):
    rec = run_until(request.param(), AT)
    rec.observe(burst(IDS[100], 200))
    rec.remove_items(IDS[-40::7])
    return rec, with_signals(rec, lambda signals: (*signals, Silent()))


@settings(max_examples=25)
@given(
    n=st.sampled_from([1, 10, 150]),
    history=st.none() | st.lists(st.sampled_from(IDS), max_size=130),
    rule=st.sampled_from(
        [{}, {"exclude": IDS[-30:]}, {"candidates": IDS[::9]}, {"candidates": []}, {"new_share": 1}]
    ),
)
def test_the_kernel_gives_the_lists_of_the_separate_steps(pair, n, history, rule):
    users = [*USERS[:6], None, "stranger-3"]
    ours, theirs = (rec.recommend_many(users, n, history=history or None, **rule) for rec in pair)
    assert pair[0].state.ranker.tracker.compiled and not pair[1].state.ranker.tracker.compiled
    for first, second in zip(ours, theirs, strict=True):
        assert_allclose(first.scores, second.scores, atol=1e-4)
        assert len(set(first.ids) - set(second.ids)) <= 1  # Rounding may swap the last.
    assert not zero_floats(0).any() and not zero_integers(0).any()


def test_a_catalogue_with_marked_blocks_gives_the_same_lists(pair):
    def enlarged(signal):
        if not isinstance(signal, transitions.ChosenTogether | transitions.ChosenNext):
            return signal
        vars(signal := replace(signal))["stride"] = 2 * transitions.UNMARKED
        return signal

    large = with_signals(pair[0], lambda signals: tuple(map(enlarged, signals)))
    assert list(large.recommend_many(USERS)) == list(pair[0].recommend_many(USERS))
    assert not zero_floats(0).any()


def test_a_compiled_signal_with_other_parameters_is_refused(pair):
    with pytest.raises(TypeError, match=r"Mistyped\.fill must take"):
        with_signals(pair[0], lambda signals: (*signals, Mistyped())).recommend(0)


@struct()
@dataclass
class Mistyped(CompiledSignal):
    name, n_inputs = "mistyped", 0

    @compiled
    def fill(self: Mistyped, items: Indices, inputs: OutMatrix) -> None:
        pass

"""The checks that every adapter passes, for your own test suite to inherit.

Subclass `AdapterContract` under a name that pytest collects, and say how your library trains and
scores. The checks run on planted data, against the real library.
"""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from indirect_rec.adapting import as_base_model
from indirect_rec.arrays import Floats, Id, Rows, Sparse
from indirect_rec.base_model import BaseModel, Feedback
from indirect_rec.constructors import load, wrap
from indirect_rec.errors import ModelError
from indirect_rec.recommender import Recommender

TOPICS = ["lions zebras savanna herd", "rockets orbit launch probe", "bonds shares market yield"]
NEW_ITEMS = {number: {"title": f"more {topic}"} for number, topic in enumerate(TOPICS)}
N_USERS, N_ITEMS = 90, 60
IDLE_USER, IDLE_ITEM = 4, 7
ACTIVE_USERS = np.delete(np.arange(N_USERS), IDLE_USER)
ACTIVE_ITEMS = np.delete(np.arange(N_ITEMS), IDLE_ITEM)


@dataclass(frozen=True)
class Planted:
    """Users who each like one topic: row r, of a user or an item, has topic r modulo 3.

    `matrix` is users by items, and `events` is the same as a table of `user_id`, `item_id` and
    `weight`. Ids are integers unlike their rows. One user and one item have no events.
    """

    matrix: Sparse
    events: pd.DataFrame
    items: pd.DataFrame
    user_ids: list[int]
    item_ids: list[int]


def planted(feedback: Feedback = "implicit") -> Planted:
    """Generate clicks weighted 1 to 3, or ratings from 1 to 5. Every call gives the same."""
    rng = np.random.default_rng(0)
    likes = np.arange(N_USERS)[:, None] % len(TOPICS) == np.arange(N_ITEMS) % len(TOPICS)
    draw = rng.random(likes.shape)
    if feedback == "ratings":
        weights = (rng.integers(1, 3, likes.shape) + 3 * likes) * (draw < 0.5)
    else:
        weights = rng.integers(1, 4, likes.shape) * (draw < np.where(likes, 0.5, 0.02))
    weights[IDLE_USER], weights[:, IDLE_ITEM] = 0, 0
    user_ids, item_ids = 100 + 3 * rng.permutation(N_USERS), 500 + 7 * rng.permutation(N_ITEMS)
    users, items = weights.nonzero()
    events = {"user_id": user_ids[users], "item_id": item_ids[items]}
    titles = [
        " ".join(rng.permutation(TOPICS[row % len(TOPICS)].split())[:3]) for row in range(N_ITEMS)
    ]
    return Planted(
        matrix=sp.csr_matrix(weights, dtype=np.float64),
        events=pd.DataFrame({**events, "weight": weights[users, items].astype(float)}),
        items=pd.DataFrame({"item_id": item_ids, "title": titles}),
        user_ids=user_ids.tolist(),
        item_ids=item_ids.tolist(),
    )


class AdapterContract(ABC):
    """The tests that every adapter must pass. Inherit it in a file that pytest collects.

    Write `create`, `fit` and `library_scores`.

    Attributes:
        feedback: `"implicit"` or `"ratings"`: the kind of data to train on.
        shows_untrained_rows: Whether the adapter can tell which rows had no events.
    """

    feedback: Feedback = "implicit"
    # False where training leaves no sign of which rows had no events.
    shows_untrained_rows = True

    @abstractmethod
    def create(self, data: Planted) -> Any:
        """Return a model that is not fitted yet."""

    @abstractmethod
    def fit(self, model: Any, data: Planted) -> Any:
        """Train the model on `data.matrix` or `data.events`, and return what a user would wrap."""

    @abstractmethod
    def library_scores(self, model: Any, data: Planted, users: Rows, items: Rows) -> Floats:
        """Return the library's own scores for these rows and columns of `data.matrix`."""

    def adapt(self, model: Any, data: Planted) -> Any:
        """Return what goes to `wrap`. Override it if your users call the adapter themselves."""
        return model

    def state(self, model: Any) -> object:
        """Return a value that changes if the model does. Override it if pickle won't do."""
        return pickle.dumps(model)

    @pytest.fixture(scope="class")
    @classmethod
    def data(cls) -> Planted:
        return planted(cls.feedback)

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, data: Planted) -> Any:
        return cls().fit(cls().create(data), data)

    @pytest.fixture(scope="class")
    @classmethod
    def rec(cls, model: Any, data: Planted) -> Recommender:
        return cls()._wrap(model, data)

    @pytest.fixture
    def base(self, model: Any, data: Planted) -> BaseModel:
        return as_base_model(self.adapt(model, data)).with_interactions(data.matrix)

    def test_an_unfitted_model_is_refused(self, data: Planted) -> None:
        with pytest.raises(ModelError, match=r"(?i)fit"):
            as_base_model(self.adapt(self.create(data), data))

    def test_the_adapter_names_the_kind_of_feedback(self, base: BaseModel) -> None:
        assert base.feedback == self.feedback, f"The adapter says {base.feedback!r}."

    def test_predictions_are_the_librarys_own(
        self, base: BaseModel, model: Any, data: Planted
    ) -> None:
        # Out of order and with repeats, as a caller may ask.
        rng = np.random.default_rng(0)
        users = rng.permutation(np.tile(ACTIVE_USERS, 2))[:N_USERS]
        items = rng.permutation(np.tile(ACTIVE_ITEMS, 2))
        scores = base.predict(
            _rows(base.user_ids, data.user_ids, users), _rows(base.item_ids, data.item_ids, items)
        )
        _assert_same_scores(scores, self.library_scores(model, data, users, items))

    def test_rows_without_events_are_marked_untrained(self, base: BaseModel, data: Planted) -> None:
        for ids, trained, all_ids, active in (
            (base.user_ids, base.trained_users, data.user_ids, ACTIVE_USERS),
            (base.item_ids, base.trained_items, data.item_ids, ACTIVE_ITEMS),
        ):
            if trained is not None:
                rows = _rows(ids, all_ids, active)
                assert trained[rows].all(), "A row with events is marked untrained."
                if self.shows_untrained_rows:
                    assert trained.sum() == len(rows), "A row without events is marked trained."

    def test_wrapped_known_items_score_as_the_library_scores_them(
        self, rec: Recommender, model: Any, data: Planted
    ) -> None:
        scores = rec.score_matrix(
            np.take(data.user_ids, ACTIVE_USERS), np.take(data.item_ids, ACTIVE_ITEMS)
        )
        _assert_same_scores(scores, self.library_scores(model, data, ACTIVE_USERS, ACTIVE_ITEMS))

    def test_new_items_reach_the_users_who_like_their_topic(
        self, rec: Recommender, data: Planted
    ) -> None:
        rec.add_items(NEW_ITEMS)
        lists = rec.recommend_many(np.take(data.user_ids, ACTIVE_USERS), 1, candidates=[*NEW_ITEMS])
        hits = np.mean([first.ids[0] for first in lists] == ACTIVE_USERS % len(TOPICS))
        assert hits > 0.8, f"Only {hits:.0%} of the users get the new item of their own topic."

    def test_an_item_without_events_is_new_and_no_donor(
        self, rec: Recommender, data: Planted
    ) -> None:
        idle, user = data.item_ids[IDLE_ITEM], data.user_ids[0]
        assert rec.explain(user, idle).source == "content"
        twin = rec.explain(user, {"title": data.items["title"][IDLE_ITEM]})
        assert twin.donors and idle not in [donor.id for donor in twin.donors]
        assert sum(twin.parts.values()) == pytest.approx(rec.score(user, idle), rel=1e-4, abs=1e-5)

    def test_a_saved_recommender_scores_the_same(
        self, rec: Recommender, model: Any, data: Planted, tmp_path: Path
    ) -> None:
        rec.save(tmp_path / "saved")
        loaded = load(tmp_path / "saved", self.adapt(model, data))
        everything = np.take(data.user_ids, ACTIVE_USERS), data.item_ids
        _assert_same_scores(loaded.score_matrix(*everything), rec.score_matrix(*everything))

    def test_the_model_is_left_unchanged(self, data: Planted) -> None:
        model = self.fit(self.create(data), data)  # One that no other check has warmed up.
        before = self.state(model)
        rec = self._wrap(model, data)
        rec.add_items(NEW_ITEMS)
        rec.observe([(data.user_ids[0], 0)])
        rec.recommend(data.user_ids[0])
        rec.recommend(None, history=data.item_ids[:3])
        assert self.state(model) == before, "Wrapping or serving wrote to the model."

    def _wrap(self, model: Any, data: Planted) -> Recommender:
        model = as_base_model(self.adapt(model, data))
        return wrap(
            model,
            data.items,
            interactions=data.events,
            user_ids=data.user_ids if model.user_ids is None else None,
            item_ids=data.item_ids if model.item_ids is None else None,
        )


class FoldInContract(AdapterContract):
    """For a library that can score a new user from a history: write `library_fold_in` as well."""

    @abstractmethod
    def library_fold_in(self, model: Any, data: Planted, histories: Sparse) -> Floats:
        """Return the library's scores of every item, for new users who have these histories."""

    def test_new_users_score_as_the_library_scores_them(
        self, rec: Recommender, model: Any, data: Planted
    ) -> None:
        histories, ids = data.matrix[ACTIVE_USERS[:9]], np.array(data.item_ids)
        by_id = [dict(zip(ids[row.indices].tolist(), row.data, strict=True)) for row in histories]
        scores = rec.score_matrix([None] * len(by_id), ids[ACTIVE_ITEMS], history=by_id)
        theirs = self.library_fold_in(model, data, histories)[:, ACTIVE_ITEMS]
        assert_allclose(scores, theirs, rtol=0, atol=1e-3 * np.abs(theirs).max())


def _rows(model_ids: Sequence[Id] | None, planted_ids: list[int], positions: Rows) -> Rows:
    """Return the model's rows for positions in the planted matrix."""
    if model_ids is None:
        return positions
    return np.array([list(model_ids).index(planted_ids[position]) for position in positions])


def _assert_same_scores(ours: Floats, theirs: Floats) -> None:
    # Scores are float32, so those far above 1 are held to five digits, not five decimals.
    assert_allclose(ours, theirs, rtol=0, atol=1e-5 * max(1, np.abs(theirs).max() / 10))

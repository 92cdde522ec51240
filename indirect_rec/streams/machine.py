"""Incremental factorization machines (Kitazawa, 2016), with matrix factorization as a case."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from numbers import Real
from typing import Any, Self

import numpy as np

from indirect_rec import storage
from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats, Id, Rows, Sparse
from indirect_rec.base_model import BaseModel, Factors
from indirect_rec.data.ids import one_id
from indirect_rec.errors import IdError, ModelError, OptionError, StorageError, quoted
from indirect_rec.forks import held_across_forks
from indirect_rec.inputs import Events, Items
from indirect_rec.limits import MAX_VECTOR_WIDTH
from indirect_rec.lists.results import Recommendations
from indirect_rec.numerics.ranking import top_n
from indirect_rec.streams import kernels
from indirect_rec.streams.events import read_stream, records_by_id
from indirect_rec.streams.features import (
    NO_INPUT,
    NOBODY,
    Features,
    FeatureSpace,
    Profiles,
    read_features,
)

Context = Mapping[str, Any] | None

# The kernels release the GIL and check no bounds, so no array may change under them.
_LOCK = held_across_forks(threading.RLock())


class IncrementalFM(BaseModel):
    """A factorization machine that learns from one click at a time.

    Its input x joins the user's id and features, the item's id and features, and the context:

        y(x) = w0 + sum of w_j x_j + sum over pairs j < l of (V_j . V_l) x_j x_l

    Args:
        factors: The length of each feature's vector.
        learning_rate: The size of a step. One that would pass its target is cut short.
        regularization: One number, or three: for w0, w and V.
        adaptive: Let each event tune the regularisation before it is learned.
        negatives: A click takes one step towards y = 1, and then this many towards y = 0 on items
            drawn from those clicked before. 0 is the published, positive-only method.
        seed: The seed of the starting vectors and of the draws.

    Raises:
        OptionError: A setting is out of range.

    Examples:
        >>> model = IncrementalFM()
        >>> for _ in range(100):
        ...     model.learn("ann", "umbrella", {"weather": "rain"})
        ...     model.learn("ann", "sun hat", {"weather": "sun"})
        >>> model.recommend("ann", 1, context={"weather": "rain"})
        ['umbrella']
    """

    linear = True

    def __init__(
        self,
        factors: int = 16,
        *,
        learning_rate: float = 0.01,
        regularization: float | tuple[float, float, float] = 0.05,
        adaptive: bool = True,
        negatives: int = 3,
        seed: int = 0,
    ) -> None:
        factors = whole_number("factors", factors, 1, MAX_VECTOR_WIDTH)
        self.penalties = _penalties(regularization, learning_rate, factors)
        self.learning_rate = float(learning_rate)
        self.negatives = whole_number("negatives", negatives, 0)
        self._space, self._users, self._items = FeatureSpace(factors), Profiles(), Profiles()
        self._before = kernels.remember(self._space.weights, NO_INPUT) if adaptive else NO_INPUT
        self._rng = np.random.default_rng(whole_number("seed", seed, 0, 2**63 - 1))

    def add_users(self, users: Items) -> None:
        """Set users' features.

        Args:
            users: A table with `user_id`, or a mapping of id to record.

        Raises:
            ContentError: A feature can't be read.
        """
        self._describe("user", self._users, users)

    def add_items(self, items: Items) -> None:
        """Set items' features. Adding an id again replaces them, and keeps what the id has learned.

        Args:
            items: A table with `item_id`, or a mapping of id to record.

        Raises:
            ContentError: A feature can't be read.
        """
        self._describe("item", self._items, items)

    def learn(self, user: Id, item: Id, context: Context = None) -> None:
        """Learn from one click.

        Args:
            user: Who clicked. The id may be new.
            item: What they clicked. The id may be new.
            context: Features of the moment, such as `{"device": "phone"}`.
        """
        self._learn(user, item, _read_context(context))

    def fit(self, events: Events, *, context: Sequence[str] = (), epochs: int = 1) -> Self:
        """Go on learning from a table of events.

        Args:
            events: The events. Showings and weights of 0 or less are skipped, and any other
                weight counts as one click.
            context: The columns that hold each event's context.
            epochs: One epoch takes the clicks oldest first. With more, each is shuffled.

        Returns:
            The model itself.

        Raises:
            EventError: An event can't be read.
        """
        whole_number("epochs", epochs)
        clicks = [(c.user, c.item, _read_context(c.context)) for c in read_stream(events, context)]
        for _ in range(epochs):
            for at in range(len(clicks)) if epochs == 1 else self._rng.permutation(len(clicks)):
                self._learn(*clicks[at])
        return self

    def score(self, user: Id, items: Iterable[Id], context: Context = None) -> Floats:
        """Score some items. An id or a feature that hasn't been met adds nothing.

        Args:
            user: The user.
            items: The items.
            context: Features of the moment.

        Returns:
            y for each item.
        """
        return self._score(user, self._item_rows(items), context)

    def recommend(
        self, user: Id, n: int = 10, *, context: Context = None, exclude: Iterable[Id] | None = None
    ) -> list[Id]:
        """List the best items.

        Args:
            user: The user.
            n: The length of the list.
            context: Features of the moment.
            exclude: Items to leave out. The model keeps no histories, so pass the seen ones.

        Returns:
            Item ids, best first.
        """
        rows = np.arange(self.n_items)
        if exclude is not None:
            rows = rows[~np.isin(rows, self._item_rows(exclude))]
        n = min(whole_number("n", n, 0), len(rows))
        return self._items.ids[
            rows[top_n(self._score(user, rows, context)[None], min(n, len(rows)))[0][0]]
        ].tolist()

    def rerank(self, user: Id, listed: Recommendations, context: Context) -> Recommendations:
        """Reorder a recommender's list by y.

        Args:
            user: The user.
            listed: The list. An entry keeps its slot if a quota or exploration gave it, or if
                this model has never met the item.
            context: Features of the moment.

        Returns:
            The same entries, with the scores and labels that they had.
        """
        if not isinstance(listed, Recommendations):
            raise OptionError(f"Can't rerank {quoted(listed)}. Pass what rec.recommend() returned.")
        rows, order = self._item_rows(listed.ids), np.arange(len(listed))
        free = np.flatnonzero((rows != NOBODY) & (np.array(listed.reasons, str) == "rank"))
        order[free] = free[top_n(self._score(user, rows[free], context)[None], len(free))[0][0]]
        ids, sources = ([column[at] for at in order] for column in (listed.ids, listed.sources))
        return replace(listed, ids=ids, scores=listed.scores[order], sources=sources)

    @property
    def n_users(self) -> int:  # type: ignore[override]
        return len(self._users.rows)

    @property
    def n_items(self) -> int:  # type: ignore[override]
        return len(self._items.rows)

    @property
    def user_ids(self) -> list[Id]:  # type: ignore[override]
        return list(self._users.rows)

    @property
    def item_ids(self) -> list[Id]:  # type: ignore[override]
        return list(self._items.rows)

    def predict(self, users: Rows, items: Rows) -> Floats:
        return self.freeze().predict(users, items)

    def with_interactions(self, interactions: Sparse | None) -> BaseModel:
        return self.freeze()

    def freeze(self) -> Factors:
        """Return today's scores without context, as plain factors that later events leave alone."""
        if not self._items.trained:
            raise ModelError(
                f"This {type(self).__name__} has learned no event. "
                "Call its fit() or learn() first, then wrap it."
            )
        with _LOCK:
            weights = self._space.weights
            users, user_bias = kernels.fold(weights, self._users.packed, self.n_users)
            items, item_bias = kernels.fold(weights, self._items.packed, self.n_items)
            return Factors(
                users,
                items,
                user_bias,
                item_bias,
                weights[0, 0],
                user_ids=self.user_ids,
                item_ids=self.item_ids,
                trained_users=np.isin(np.arange(self.n_users), self._users.trained),
                trained_items=np.isin(np.arange(self.n_items), self._items.trained),
                feedback="implicit",
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to a folder, as arrays and JSON."""
        if storage.holds_a_part(path):
            raise StorageError(f"{path} holds a saved recommender. Choose another folder.")
        with _LOCK:
            state = copy.deepcopy(vars(self) | {"_rng": self._rng.bit_generator.state})
        storage.write(path, {type(self).__name__: state}, None)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved model, which goes on learning exactly as the original would."""
        saved, _ = storage.read(path)
        if not (isinstance(saved, dict) and cls.__name__ in saved):
            raise StorageError(f"{path} holds no {cls.__name__}. Give the folder that one saved.")
        model, state = cls(), copy.deepcopy(saved[cls.__name__])  # Loaded arrays are read-only.
        model._rng.bit_generator.state = state.pop("_rng")
        vars(model).update(state)
        return model

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.n_users:,} users, {self.n_items:,} items, "
            f"{len(self._space.rows) - 1:,} features, {len(self.penalties) - 2} factors)"
        )

    def _describe(self, side: str, profiles: Profiles, table: Any) -> None:
        read = {id_: read_features(side, row) for id_, row in records_by_id(table, side).items()}
        with _LOCK:
            for id_, features in read.items():
                self._put(side, profiles, id_, features)

    def _put(self, side: str, profiles: Profiles, id_: Id, features: Features) -> int:
        own = {(f"{side} id", id_): 1.0}
        return profiles.put(id_, self._space.admit(own | features, self._rng))

    def _activate(self, side: str, profiles: Profiles, id_: Id) -> int:
        if id_ not in profiles.active:
            row = profiles.rows[id_] if id_ in profiles.rows else self._put(side, profiles, id_, {})
            profiles.active[id_] = row
            profiles.trained.append(row)
        return profiles.active[id_]

    def _learn(self, user: Id, item: Id, context: Features) -> None:
        users, items = self._users, self._items
        with _LOCK:
            try:
                user_row, item_row = users.active[user], items.active[item]
            except (KeyError, TypeError):
                user, item = one_id(user, "user"), one_id(item, "item")
                user_row = self._activate("user", users, user)
                item_row = self._activate("item", items, item)
            x = self._space.admit(context, self._rng) if context else NO_INPUT
            self._step(user_row, item_row, x, 1.0)
            for _ in range(self.negatives):
                other = items.trained[int(self._rng.random() * len(items.trained))]
                if other != item_row:
                    self._step(user_row, other, x, 0.0)

    def _step(self, user: int, item: int, context: Floats, target: float) -> None:
        self._before = kernels.step(
            self._space.weights,
            self.penalties,
            self._users.packed,
            user,
            self._items.packed,
            item,
            context,
            target,
            self.learning_rate,
            self.linear,
            self._before,
        )

    def _item_rows(self, items: Iterable[Id]) -> Rows:
        try:
            if not isinstance(items, str):
                return np.fromiter(map(self._items.rows.get, items, repeat(NOBODY)), np.int64)
        except TypeError:
            pass
        raise IdError(f"The items are {quoted(items)}. Pass a list of ids.")

    def _score(self, user: Id, items: Rows, context: Context) -> Floats:
        user = None if user is None else one_id(user, "user")
        features = _read_context(context)
        with _LOCK:
            row, x = self._users.rows.get(user, NOBODY), self._space.encode(features)
            weights = self._space.weights
            return kernels.score(weights, self._users.packed, row, self._items.packed, items, x)


class IncrementalMF(IncrementalFM):
    """Incremental matrix factorization: the machine with no linear terms and a fixed penalty.

    Given ids alone, it scores `p_user . q_item`. Its settings and calls are `IncrementalFM`'s.
    """

    linear = False

    def __init__(
        self,
        factors: int = 16,
        *,
        learning_rate: float = 0.05,
        regularization: float = 0.01,
        negatives: int = 3,
        seed: int = 0,
    ) -> None:
        super().__init__(
            factors,
            learning_rate=learning_rate,
            regularization=regularization,
            adaptive=False,
            negatives=negatives,
            seed=seed,
        )


def _read_context(context: Context) -> Features:
    return {} if context is None else read_features("context", context)


def _penalties(regularization: Any, rate: float, factors: int) -> Floats:
    if not (isinstance(rate, Real) and 0 < rate <= 0.5):
        raise OptionError(f"learning_rate is {quoted(rate)}. Use a number above 0 and at most 0.5.")
    three = regularization if isinstance(regularization, tuple | list) else [regularization] * 3
    if len(three) != 3 or not all(isinstance(x, Real) and 0 <= x <= 0.5 / rate for x in three):
        raise OptionError(
            f"regularization is {quoted(regularization)}. Give one number or three, each from 0 to "
            f"{0.5 / rate:g}: at this learning rate, more would shrink a weight past zero."
        )
    return np.repeat(np.array(three, float), [1, 1, factors])

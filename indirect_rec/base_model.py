"""The contract that an adapter fulfils, and three ready-made ways to fulfil it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from indirect_rec.arrays import Floats, Id, Mask, Rows, Sparse
from indirect_rec.errors import ModelError, quoted
from indirect_rec.parts import part

Feedback = Literal["implicit", "ratings"]


class BaseModel(ABC):
    """A trained recommender, addressed by row and only ever read.

    A subclass sets `n_users` and `n_items` and writes `predict`. The rest is optional.

    Attributes:
        n_users: The number of user rows.
        n_items: The number of item rows.
        user_ids: The users' ids in row order, if the model carries them.
        item_ids: The same for the items.
        trained_users: A mask of the user rows that interactions trained.
        trained_items: The same for the items. Untrained items are served as new ones.
        feedback: `"implicit"` or `"ratings"`: what the model learned from.
        rating_range: A rating model's lowest and highest rating.
        scores_logits: Whether it scores the logit of a rating's place between those two.
    """

    n_users: int
    n_items: int
    user_ids: Sequence[Id] | None = None
    item_ids: Sequence[Id] | None = None
    trained_users: Mask | None = None
    trained_items: Mask | None = None
    feedback: Feedback = "implicit"
    rating_range: tuple[float, float] | None = None
    scores_logits: bool = False
    drops_integer_ids: bool = False  # whether its library takes such ids, and forgets them

    @abstractmethod
    def predict(self, users: Rows, items: Rows) -> Floats:
        """Return the scores of these user rows for these item rows, users by items."""

    def with_interactions(self, interactions: Sparse | None) -> BaseModel:
        """Return the model to serve, given the training matrix that `wrap` received, if any."""
        return self


@part("fold_in")
@dataclass(frozen=True)
class FoldIn:
    """How the model's own library solves for a user from a history, as plain numbers.

    Pass it as `Factors(fold_in=...)`, so that new users score as the library would score them.

    Args:
        kind: `"als"` is weighted least squares over all items, with a target of 1 for a like and
            0 otherwise. `"ratings"` is least squares on the rated items alone. `"projection"` is
            the weighted sum of the items' vectors.
        regularization: The ridge is
            `regularization * (ridge_floor + ridge_per_event * events) ** ridge_power`.
        alpha: Under `"als"`, an event of weight w has the confidence `offset + alpha * |w|`.
        offset: See `alpha`.
        unobserved: The confidence of an item with no event.
        ridge_floor: See `regularization`.
        ridge_per_event: See `regularization`.
        ridge_power: See `regularization`.
        discount: Comes off the confidence where it multiplies the target.
        counts_only_likes: Leave events of weight 0 or less out of the ridge's count.
        nonnegative: No factor may be negative.
    """

    kind: Literal["als", "ratings", "projection"] = "als"
    regularization: float = 0.0
    alpha: float = 1.0
    offset: float = 0.0
    unobserved: float = 1.0
    ridge_floor: float = 1.0
    ridge_per_event: float = 0.0
    ridge_power: float = 1.0
    discount: float = 0.0
    counts_only_likes: bool = False
    nonnegative: bool = False


@part("factors")
@dataclass(init=False, repr=False, eq=False)
class Factors(BaseModel):
    """A model that scores `users[u] @ items[i] + user_bias[u] + item_bias[i] + global_bias`.

    Args:
        users: One vector for each user. Every array is copied.
        items: One vector for each item, of the same width.
        user_bias: One number for each user.
        item_bias: One number for each item.
        global_bias: A number that is added to every score.
        user_ids: The users' ids in row order.
        item_ids: The items' ids in row order.
        trained_users: A mask of the rows that training reached. Without it, a row is untrained if
            its vector and bias are all zero, or if it has none of `wrap`'s interactions.
        trained_items: The same for the items.
        feedback: `"implicit"` or `"ratings"`; by default the latter if there is a global bias.
        fold_in: How the model's library solves for a new user.

    Raises:
        ModelError: The shapes disagree, or a number isn't finite.

    Examples:
        >>> model = Factors(users=[[1.0, 0.0]], items=[[2.0, 1.0], [0.5, 3.0]])
        >>> model.predict(np.array([0]), np.array([0, 1])).tolist()
        [[2.0, 0.5]]
    """

    users: Floats
    items: Floats
    user_bias: Floats
    item_bias: Floats
    global_bias: float
    user_ids: Sequence[Id] | None
    item_ids: Sequence[Id] | None
    trained_users: Mask
    trained_items: Mask
    guessed_masks: tuple[bool, bool]
    feedback: Feedback
    fold_in: FoldIn | None
    n_users: int
    n_items: int
    rating_range: tuple[float, float] | None = None
    scores_logits: bool = False

    def __init__(
        self,
        users: ArrayLike,
        items: ArrayLike,
        user_bias: ArrayLike | None = None,
        item_bias: ArrayLike | None = None,
        global_bias: float = 0.0,
        *,
        user_ids: Sequence[Id] | None = None,
        item_ids: Sequence[Id] | None = None,
        trained_users: ArrayLike | None = None,
        trained_items: ArrayLike | None = None,
        feedback: Feedback | None = None,
        fold_in: FoldIn | None = None,
    ) -> None:
        self.users, self.items = (
            _finite(users, "user factors", 2),
            _finite(items, "item factors", 2),
        )
        if self.users.shape[1] != self.items.shape[1]:
            raise ModelError(
                f"User factors are {self.users.shape} and item factors {self.items.shape}: their "
                "widths differ. Give one row per user and per item; one may need transposing (.T)."
            )
        self.n_users, self.n_items = len(self.users), len(self.items)
        self.user_bias, self.trained_users = _side("user", self.users, user_bias, trained_users)
        self.item_bias, self.trained_items = _side("item", self.items, item_bias, trained_items)
        self.guessed_masks = (trained_users is None, trained_items is None)
        self.global_bias = float(_finite(global_bias, "global_bias", 0))
        self.user_ids, self.item_ids, self.fold_in = user_ids, item_ids, fold_in
        self.feedback = _feedback(feedback or ("ratings" if self.global_bias else "implicit"))

    def predict(self, users: Rows, items: Rows) -> Floats:
        scores = self.users[users] @ self.items[items].T
        scores += self.item_bias[items]
        scores += self.user_bias[users, None] + self.global_bias
        return scores


class Predictor(BaseModel):
    """Any model that can predict. It isn't saved, so `load` needs it again.

    Args:
        fn: Takes an array of user rows and one of item rows, and returns scores, users by items.
        n_users: The number of user rows.
        n_items: The number of item rows.
        pairwise: `fn` takes two arrays of one length instead, and returns a score for each pair.
        feedback: `"implicit"` or `"ratings"`: what the model learned from.

    Raises:
        ModelError: `fn` can't be called, or a size isn't a positive integer.

    Examples:
        >>> model = Predictor(lambda users, items: users + items, 2, 3, pairwise=True)
        >>> model.predict(np.array([1]), np.array([0, 2])).tolist()
        [[1, 3]]
    """

    def __init__(
        self,
        fn: Callable[[Rows, Rows], Any],
        n_users: int,
        n_items: int,
        *,
        pairwise: bool = False,
        feedback: Feedback = "implicit",
    ) -> None:
        sizes_are_valid = all(isinstance(n, int | np.integer) and n > 0 for n in (n_users, n_items))
        if not (callable(fn) and sizes_are_valid):
            raise ModelError(
                f"Predictor got {quoted(fn)}, {n_users!r} and {n_items!r}. Pass a function "
                "fn(user_rows, item_rows) and the model's numbers of users and items."
            )
        self.fn, self.n_users, self.n_items = fn, int(n_users), int(n_items)
        self.pairwise, self.feedback = pairwise, _feedback(feedback)

    def predict(self, users: Rows, items: Rows) -> Floats:
        if self.pairwise:
            pairs = self.fn(np.repeat(users, len(items)), np.tile(items, len(users)))
            return np.reshape(pairs, (len(users), len(items)))
        return self.fn(users, items)


@part("item_similarities")
@dataclass(repr=False, eq=False)
class ItemSimilarities(BaseModel):
    """An item-item model, such as kNN or EASE, that scores `history @ similarity`.

    Args:
        similarity: The weights, items by items, dense or sparse. They are copied.
        histories: The users-by-items matrix to score from; by default, `wrap`'s interactions.
        user_ids: The users' ids in row order.
        item_ids: The items' ids in row order.
        trained_items: A mask of the items that training reached.
    """

    similarity: Sparse | Floats
    histories: Sparse | None = None
    user_ids: Sequence[Id] | None = None
    item_ids: Sequence[Id] | None = None
    trained_items: Mask | None = None

    def __post_init__(self) -> None:
        """Copy the matrices, as `Factors` copies its arrays."""
        if sp.issparse(self.similarity):
            self.similarity = sp.csr_matrix(self.similarity, copy=True)
        else:
            self.similarity = np.array(self.similarity)
        if self.histories is not None:
            self.histories = sp.csr_matrix(self.histories, copy=True)

    @property
    def n_users(self) -> int:  # type: ignore[override]
        return 0 if self.histories is None else self.histories.shape[0]

    @property
    def n_items(self) -> int:  # type: ignore[override]
        return self.similarity.shape[1]

    def with_interactions(self, interactions: Sparse | None) -> BaseModel:
        if self.histories is not None:
            return self
        if interactions is None:
            raise ModelError(
                "An item-item model scores from each user's history, which it doesn't keep.",
                "Pass the training matrix: wrap(model, items, interactions=...).",
                code="needs_interactions",
            )
        if interactions.shape[1] != self.n_items:
            raise ModelError(
                f"The interactions are {interactions.shape}, but the model has {self.n_items} "
                "items. Give users by items; the matrix may be transposed (.T)."
            )
        return replace(self, histories=interactions)

    def predict(self, users: Rows, items: Rows) -> Floats:
        assert self.histories is not None
        return self.predict_histories(self.histories[users], items)

    def predict_histories(self, histories: Sparse, items: Rows) -> Floats:
        """Score any histories, so that new users need no row."""
        scores = (histories @ self.similarity)[:, items]
        return scores.toarray() if sp.issparse(scores) else scores


def checked_predictions(model: BaseModel, users: Rows, items: Rows) -> Floats:
    """Call `predict`, and refuse an answer of the wrong shape or with holes in it."""
    scores = np.array(model.predict(users, items), np.float32)
    if scores.shape != (len(users), len(items)):
        raise ModelError(
            f"Asked for {len(users)} users by {len(items)} items, the model returned shape "
            f"{scores.shape}. Return users by items, or use Predictor(..., pairwise=True)."
        )
    if not np.isfinite(scores).all():
        user, item = np.argwhere(~np.isfinite(scores))[0]
        raise ModelError(
            f"The model predicted {scores[user, item]} for user row {users[user]} and item row "
            f"{items[item]}. Return finite scores, or pass interactions= to mark untrained rows."
        )
    return scores


def _finite(values: Any, name: str, ndim: int) -> Floats:
    try:
        array = np.array(values, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"The {name} must be numbers in a dense array: {error}") from None
    if values is None or array.ndim != ndim or not array.size:
        raise ModelError(
            f"The {name} must be a {ndim}-dimensional array, but got shape {array.shape}. "
            "Fit the model first, and pass its learned arrays."
        )
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise ModelError(
            f"The {name} hold NaN or infinity, first in row {row}. "
            "Training diverged: retrain with more regularisation or a lower learning rate."
        )
    return array


def _side(side: str, vectors: Floats, bias: Any, trained: Any) -> tuple[Floats, Mask]:
    bias = (
        np.zeros(len(vectors), np.float32) if bias is None else _finite(bias, f"{side} biases", 1)
    )
    for name, values in ((f"{side}_bias", bias), (f"trained_{side}s", trained)):
        if values is not None and len(values) != len(vectors):
            raise ModelError(
                f"{name} has {len(values)} entries for {len(vectors)} {side} rows. "
                "Give one per row, in row order."
            )
    return bias, vectors.any(axis=1) | (bias != 0) if trained is None else np.array(trained, bool)


def _feedback(kind: Feedback) -> Feedback:
    if kind not in ("implicit", "ratings"):
        raise ModelError(f'feedback is {quoted(kind)}. Use "implicit" or "ratings".')
    return kind

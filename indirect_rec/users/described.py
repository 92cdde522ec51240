"""Users who are described in a call, in place of an id."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats
from indirect_rec.data.event_reading import read_weights
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import one_id
from indirect_rec.errors import EventError, quoted


@dataclass(frozen=True, eq=False)
class Profile:
    """A profile record, held so that it can stand among ids."""

    record: Any


@dataclass(frozen=True, eq=False)
class Answers:
    """A new user's answers about some items, to pass in place of a user id.

    Args:
        by_item: For each item asked about, `True` for a like, a weight or rating in the units of
            training, or `False` if the user doesn't know it or isn't interested. Leave out a
            question that was skipped. Every item in it counts as seen.

    Examples:
        >>> first, second = rec.representative_items(2)
        >>> first in rec.recommend(Answers({first: True, second: False})).ids
        False
    """

    by_item: Mapping[Any, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.by_item, Mapping):
            raise EventError(
                f"Answers got {quoted(self.by_item)}. Give a dict of item id to True, False or a "
                "rating: the noes say something too."
            )

    def weights(self, feedback: FeedbackScale) -> Floats:
        """The answers in the units of training, with NaN for a no."""
        given = [
            (feedback.plain_like if answer else None)
            if isinstance(answer, bool | np.bool_)
            else answer
            for answer in self.by_item.values()
        ]
        weights = read_weights(given, "Answers")
        return weights if feedback.is_rating else np.where(weights == 0, np.nan, weights)


def is_unnamed(kind: type) -> bool:
    """Whether a user of this type is anonymous or described, as opposed to an id."""
    return issubclass(kind, (type(None), Answers, Mapping, pd.Series))


def read_user(user: Any, name: str) -> Any:
    """An id, None, `Answers`, or a record as a `Profile`."""
    if type(user) is str or user is None or isinstance(user, Answers):
        return user
    if type(user) is int:
        return one_id(user, name)
    return Profile(user) if is_unnamed(type(user)) else one_id(user, name)

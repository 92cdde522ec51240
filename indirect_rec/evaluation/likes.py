"""Which events are likes, when nothing but the events says so."""

from __future__ import annotations

import pandas as pd

from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.errors import OptionError

PAIR = ["user_id", "item_id"]
# 3.5 of 5, or 7 of 10, is a like even in a table that was cut down to the high ratings.
SURELY_LIKED = 0.7


def with_least_like(ratings: pd.DataFrame) -> pd.DataFrame:
    """Mark a table's weights as ratings, by adding the least of them that is a like."""
    weights = ratings["weight"].to_numpy()
    scale = FeedbackScale.fit(True, weights)
    return ratings.assign(
        least_like=min(scale.typical - scale.step / 2, SURELY_LIKED * weights.max())
    )


def is_liked(events: pd.DataFrame, min_weight: float | None) -> pd.Series:
    """Mark the events whose pair has a mean weight above zero, and not a low rating.

    `min_weight` takes the place of both rules.
    """
    if "weight" not in events:
        if min_weight is not None:
            raise OptionError(
                f"The least weight of a like is set to {min_weight}, but the interactions have no "
                "weight column. Name the ratings column `weight`, or leave the option out."
            )
        return pd.Series(True, events.index)
    means = events.groupby(PAIR, sort=False)["weight"].transform("mean")
    if min_weight is not None:
        return means >= min_weight
    return (means > 0) & (means >= events.get("least_like", 0))

"""The rule-based ad clicks of Kitazawa (2016), in which the popular ad changes halfway."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arguments import whole_number

AD_CATEGORIES = ["a", "a", "b", "b", "c"]
POPULAR_AD_BEFORE, POPULAR_AD_AFTER = 2, 3
BASE_RATE, POPULAR_RATE, NICHE_RATE = 0.001, 0.01, 0.30
NICHES = [(1980, 32, 0), (1950, 32, 1), (1980, 3, 1), (1950, 3, 0)]  # decade of birth, state, ad
FIRST_YEAR, LAST_YEAR, N_STATES = 1930, 2000, 50
MAX_IMPRESSIONS = 100_000_000


class AdClicks(NamedTuple):
    """Generated clicks, oldest first.

    Visitors are anonymous: every event has the same `user_id`, and who clicked is in the columns
    that `context` names. `timestamp` is the impression's number, and the rules change at `change`.
    """

    events: pd.DataFrame
    ads: pd.DataFrame
    context: list[str]
    change: int


def ad_clicks(impressions: int = 1_000_000, seed: int = 0) -> AdClicks:
    """Show random visitors one of five ads at random, and keep the clicks.

    Any ad has a click rate of 0.1%. One ad has 1% more: ad 2 in the first half, then ad 3. Four
    niches of age and state have 30% more on ad 0 or ad 1.

    >>> ad_clicks(10_000).events.columns.tolist()
    ['user_id', 'item_id', 'timestamp', 'birth_year', 'sex', 'state']
    """
    whole_number("impressions", impressions, 1, MAX_IMPRESSIONS)
    rng = np.random.default_rng(whole_number("seed", seed, 0, 2**63 - 1))
    year = rng.integers(FIRST_YEAR, LAST_YEAR + 1, impressions)
    sex = rng.integers(2, size=impressions)
    state = rng.integers(1, N_STATES + 1, impressions)
    ad = rng.integers(len(AD_CATEGORIES), size=impressions)

    change = impressions // 2
    popular = np.where(np.arange(impressions) < change, POPULAR_AD_BEFORE, POPULAR_AD_AFTER)
    rate = BASE_RATE + POPULAR_RATE * (ad == popular)
    for decade, niche_state, niche_ad in NICHES:
        rate += NICHE_RATE * (
            (year // 10 * 10 == decade) & (state == niche_state) & (ad == niche_ad)
        )
    clicked = np.flatnonzero(rng.random(impressions) < rate)

    visitors = {
        "birth_year": (year[clicked] - FIRST_YEAR) / (LAST_YEAR - FIRST_YEAR),
        "sex": sex[clicked],
        "state": state[clicked].astype(str),
    }
    events = {"user_id": "visitor", "item_id": ad[clicked], "timestamp": clicked, **visitors}
    ads = pd.DataFrame({"item_id": range(len(AD_CATEGORIES)), "category": AD_CATEGORIES})
    return AdClicks(pd.DataFrame(events), ads, list(visitors), change)

"""A planted shop: every item has one topic, and every user buys from one topic only."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from indirect_rec import Factors, Predictor, wrap

TOPICS = ["garden", "kitchen", "music", "sport", "travel"]
CITIES = ["Accra", "Bergen", "Cusco", "Delhi", "Evora"]
N_USERS, N_KNOWN, N_NEW, BOUGHT = 200, 150, 20, 12
USERS, KNOWN, NEW = np.arange(N_USERS), np.arange(N_KNOWN), N_KNOWN + np.arange(N_NEW)


def topic(rows):
    return np.asarray(rows) % len(TOPICS)


@dataclass
class Shop:
    model: Factors
    items: pd.DataFrame
    events: pd.DataFrame
    users: pd.DataFrame

    def wrap(self, model=None, items=None, **options):
        options = {"interactions": self.events, "strategy": "ridge"} | options
        return wrap(model or self.model, self.items if items is None else items, **options)

    @property
    def predictor(self):
        return Predictor(self.model.predict, N_USERS, N_KNOWN)


@cache
def shop(ratings=False):
    """With `ratings`, the model has biases, and users also give low ratings to other topics."""
    rng, rows = np.random.default_rng(0), np.arange(N_KNOWN + N_NEW)
    users, items = (
        np.eye(len(TOPICS), 8)[topic(own)] + rng.normal(0, 0.1, (len(own), 8))
        for own in (USERS, KNOWN)
    )
    bought = [
        (user, item, 5.0 if is_own else 1.0)
        for user in USERS
        for is_own in ([True, False] if ratings else [True])
        for item in rng.choice(KNOWN[(topic(KNOWN) == topic(user)) == is_own], BOUGHT, False)
    ]
    events = pd.DataFrame(bought, columns=["user_id", "item_id", "weight"])
    events["timestamp"] = np.arange(len(events))
    if ratings:
        model = Factors(
            2 * users, 2 * items, *(rng.normal(0, 0.1, n) for n in (N_USERS, N_KNOWN)), 1
        )
    else:
        model, events = Factors(users, items), events.drop(columns="weight")
    colours = rng.choice(["red", "green", "blue"], len(rows))
    records = {"item_id": rows, "topic": np.take(TOPICS, topic(rows)), "colour": colours}
    people = {"city": np.take(CITIES, topic(USERS)), "age": rng.integers(18, 80, N_USERS)}
    return Shop(model, pd.DataFrame(records), events, pd.DataFrame({"user_id": USERS, **people}))


def on_topic(lists, topics):
    """The share of the lists' entries that have their list's topic."""
    return np.mean([topic(own.ids) == wanted for own, wanted in zip(lists, topics, strict=True)])

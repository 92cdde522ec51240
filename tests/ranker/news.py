"""A news site whose right answers are known: readers prefer a topic, and stories fade in hours."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import FILLER, TOPICS, fit_als

from indirect_rec import Factors, FoldIn, wrap

HOUR, DAY, YEAR = 3600.0, 86_400.0, 365 * 86_400.0
START = 1_500_000_000.0
NOW, END = START + 8 * DAY, START + 10 * DAY  # The model is trained at NOW.
N_USERS, N_ITEMS, N_EVENTS = 400, 500, 14_000
HALF_LIFE, OWN_TOPIC = 10 * HOUR, 10.0
USERS = list(range(0, N_USERS, 7))
QUIET = 370  # published a day before NOW, and on hardly any list by then


def story(topic, **fields):
    """A record that is typical of its topic."""
    name = list(TOPICS)[topic % 5]
    return {"title": " ".join(TOPICS[name].split()[:4]), "section": name, **fields}


@dataclass(frozen=True)
class Site:
    """Item i and user u belong to topics i % 5 and u % 5. Items are published in id order."""

    items: pd.DataFrame
    events: pd.DataFrame

    def published(self, start, stop):
        return self.items[self.items.published_at.between(start, stop, inclusive="left")]

    def between(self, start, stop):
        return self.events[self.events.timestamp.between(start, stop, inclusive="left")]


@cache
def site():
    rng, topics = np.random.default_rng(0), np.arange(N_ITEMS) % 5
    published, names = np.linspace(START - DAY, END, N_ITEMS).round(), np.array(list(TOPICS))
    words = [rng.choice(TOPICS[name].split(), 3, replace=False) for name in names[topics]]
    titles = [" ".join([*own, rng.choice(FILLER)]) for own in words]
    items = {"title": titles, "section": names[topics], "published_at": published}

    users = rng.integers(N_USERS, size=N_EVENTS)
    times = np.sort(rng.uniform(START, END, N_EVENTS)).round()
    ages = times[:, None] - published
    odds = np.log(rng.lognormal(0, 1, N_ITEMS)) - np.log(2) * ages / HALF_LIFE
    odds += np.log(OWN_TOPIC) * (users[:, None] % 5 == topics) + rng.gumbel(size=ages.shape)
    chosen = np.where(ages > 0, odds, -np.inf).argmax(axis=1)
    events = pd.DataFrame({"user_id": users, "item_id": chosen, "timestamp": times})
    return Site(
        pd.DataFrame({"item_id": range(N_ITEMS), **items}),
        events.drop_duplicates(["user_id", "item_id"], ignore_index=True),
    )


SITE = site()


def as_matrix(events):
    cells = events.user_id, events.item_id
    return sp.csr_matrix((np.ones(len(events), np.float32), cells), (N_USERS, cells[1].max() + 1))


@cache
def model(until=NOW, factors=8):
    als = fit_als(as_matrix(SITE.between(START, until)), factors)
    return Factors(als.user_factors, als.item_factors, fold_in=FoldIn("als", 3.0, 4.0))


class Clock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now


def wrapped(base=None, **options):
    options = {"interactions": SITE.between(START, NOW), "clock": Clock()} | options
    return wrap(base or model(), SITE.published(0, NOW), **options)


_shared = cache(wrapped)


def fresh(now=NOW):
    """The site's recommender on its defaults, with a clock of its own."""
    return _shared().copy(clock=Clock(now))


@cache
def _untimed():
    rec = wrapped(model(NOW, 2), interactions=as_matrix(SITE.between(START, NOW)))
    assert rec.summary().ranking == "auto"
    return rec


def untimed():
    """From a matrix, which has no times, and a model that is too small for the five topics."""
    return _untimed().copy(clock=Clock())


def run_until(rec, stop):
    """Give the recommender the items and events from the time on its clock, and set the clock."""
    start, rec.clock.now = rec.clock.now, stop
    rec.add_items(SITE.published(start, stop))
    rec.observe(SITE.between(start, stop))
    return rec


def burst(item, n=60, time=None, **fields):
    """One event on the item from each of `n` strangers."""
    events = {"user_id": [f"stranger-{number}" for number in range(n)], "item_id": [item] * n}
    return pd.DataFrame(events | fields | ({} if time is None else {"timestamp": time}))


def lists(rec, users=USERS, n=10, **options):
    return [each.ids for each in rec.recommend_many(users, n, **options)]


def reach(rec, item, users=USERS, **options):
    """The share of the users who have the item on their list."""
    return np.mean([item in ids for ids in lists(rec, users, **options)])


def on_topic(by_topic):
    """Of five lists, one for each topic, the share that is on topic. Chance gives 0.2."""
    return np.mean(np.array(by_topic) % 5 == np.arange(5)[:, None])


def overlap(first, second):
    """The mean share of a list that is also on the same user's other list."""
    return np.mean([len({*a} & {*b}) / len(a) for a, b in zip(first, second, strict=True)])


def assert_same_lists(ours, theirs):
    """Rounding may swap two items whose scores are all but equal."""
    for first, second in zip(ours, theirs, strict=True):
        assert_allclose(first.scores, second.scores, atol=1e-3)
        scores = dict(zip(second.ids, second.scores, strict=True))
        expected = [scores.get(id_, second.scores[-1]) for id_ in first.ids]
        assert_allclose(first.scores, expected, atol=1e-3)


def ndcg(listed, wanted):
    """The mean over users of NDCG, where `wanted` holds each user's set of later choices."""
    gains = 1 / np.log2(np.arange(2, 102))
    return np.mean(
        [
            gains[: len(ids)] @ [id_ in own for id_ in ids] / gains[: min(len(own), 10)].sum()
            for ids, own in zip(listed, wanted, strict=True)
        ]
    )


def next_choices(start, hours=6):
    """The users who come in the next hours, and what each chooses of the items there are now."""
    later = SITE.between(start, start + hours * HOUR)
    later = later[later.item_id.isin(SITE.published(0, start).item_id)]
    wanted = later.groupby("user_id").item_id.agg(set)
    return wanted.index.tolist(), wanted.tolist()


def accuracy(rec, at=NOW, **options):
    users, wanted = next_choices(at)
    return ndcg(lists(rec, users, **options), wanted)


def trending(at=NOW):
    """The accuracy of the last hours' most chosen items, less what each user has seen."""
    past, (users, wanted) = SITE.between(START, at), next_choices(at)
    seen, found = past.groupby("user_id").item_id.agg(set), []
    for half_life in (2 * HOUR, 6 * HOUR, DAY):
        counts = (0.5 ** ((at - past.timestamp) / half_life)).groupby(past.item_id).sum()
        best = counts.nlargest(100).index
        found.append(ndcg([[i for i in best if i not in seen[u]][:10] for u in users], wanted))
    return max(found)

"""What a retrain must not change in a slow shop, and what it finds out about the earlier model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from ranker.news import DAY, START, Clock, lists, ndcg, story

from indirect_rec import Factors, Predictor, wrap

N_USERS, N_OLD, N_YOUNG, N_TOPICS = 900, 400, 40, 10
TRAINED, RETRAINED = START + 190 * DAY, START + 200 * DAY
USERS, PAIR = list(range(0, N_USERS, 4)), ["user_id", "item_id"]
TOPICS = np.arange(N_OLD + N_YOUNG) % N_TOPICS
ITEMS = pd.DataFrame({"item_id": range(len(TOPICS)), "topic": [f"t{topic}" for topic in TOPICS]})


@cache
def shop():
    """Items come out over time and never fade, and the young ones are twice as much in demand."""
    rng = np.random.default_rng(0)
    old = np.linspace(START - 150 * DAY, TRAINED - 10 * DAY, N_OLD)
    published, appeal = np.r_[old, [TRAINED] * N_YOUNG], rng.normal(0, 0.7, len(TOPICS))
    users, times = rng.integers(N_USERS, size=16_000), rng.uniform(START, RETRAINED, 16_000)
    ages = times[:, None] - published
    odds = appeal + 3 * (users[:, None] % N_TOPICS == TOPICS) + np.log(2) * (ages < 20 * DAY)
    chosen = np.where(ages > 0, odds + rng.gumbel(size=ages.shape), -np.inf).argmax(axis=1)
    events = pd.DataFrame({"user_id": users, "item_id": chosen, "timestamp": times.round()})
    return events.sort_values("timestamp").drop_duplicates(PAIR)


def trained_on(events):
    """Regularised, as is usual, so that an item with few events scores low for everyone."""
    als = AlternatingLeastSquares(N_TOPICS, regularization=30, alpha=5, random_state=0)
    cells = events.user_id, events.item_id
    als.fit(sp.csr_matrix((np.ones(len(events), np.float32), cells)), show_progress=False)
    return als


def young_share(rec):
    return np.mean(np.array(lists(rec, USERS)) >= N_OLD)


def before_the_retrain(columns):
    past, clock = shop()[shop().timestamp < TRAINED], Clock(TRAINED)
    rec = wrap(trained_on(past), ITEMS[:N_OLD], interactions=past[columns], clock=clock)
    assert rec.summary().ranking == "auto"
    rec.add_items(ITEMS[N_OLD:])
    clock.now = RETRAINED
    return rec


@pytest.mark.parametrize("columns", [[*PAIR, "timestamp"], PAIR], ids=["timed", "untimed"])
def test_young_items_keep_their_share_of_the_lists_through_two_retrains(columns):
    rec = before_the_retrain(columns)
    rec.observe(shop().loc[shop().timestamp >= TRAINED, columns])
    before, als = young_share(rec), trained_on(shop())
    assert before > 0.04
    for least in (0.85, 0.5):  # The second no longer knows which undated likes came last.
        rec = rec.rewrap(als, interactions=shop()[columns], keep_settings=True)
        assert least < young_share(rec) / before < 1.25
    young = np.unique(shop().item_id[shop().item_id >= N_OLD])
    products = als.user_factors[USERS] @ als.item_factors[young].T
    assert rec.score_matrix(USERS, young) == pytest.approx(products, abs=1e-5)


def test_a_repeat_does_not_date_an_undated_training_event():
    rec, past = before_the_retrain(PAIR), shop()[shop().timestamp < TRAINED]
    times = np.linspace(TRAINED, RETRAINED, len(past))
    rec.observe(past.assign(timestamp=times))
    new = rec.rewrap(trained_on(past), interactions=past[PAIR], keep_settings=True)
    assert new.summary().ranker == rec.summary().ranker


def test_a_crowd_stays_one_through_a_retrain_however_long_ago_it_came():
    rec = before_the_retrain([*PAIR, "timestamp"])
    rec.clock.now = TRAINED
    rec.add_items({("import", n): {"topic": f"t{n % N_TOPICS}"} for n in range(2000)})
    rec.clock.now = RETRAINED
    rec.observe(shop()[shop().timestamp >= TRAINED])
    new = rec.rewrap(trained_on(shop()), interactions=shop(), keep_settings=True)
    parts = [each.explain(0, ("import", 0)).rank_parts["freshness"] for each in (rec, new)]
    assert parts[1] == pytest.approx(parts[0], abs=0.3)


@cache
def tastes():
    """The true vectors, and each user's twelve choices, of which eight are in the log."""
    rng = np.random.default_rng(0)
    users, items = 0.8 * rng.normal(size=(1200, 16)), 0.8 * rng.normal(size=(600, 16))
    items[:, 0], users[:, 0] = 1.5 * rng.normal(size=600), 1
    best = np.argsort(-(users @ items.T + rng.gumbel(size=(1200, 600))))[:, :12]
    return users, items, rng.permuted(best, axis=1)


def as_events(chosen):
    users = np.arange(len(chosen)).repeat(chosen.shape[1])
    return pd.DataFrame({"user_id": users, "item_id": chosen.ravel()})


def after_unseen_events(base):
    chosen = tastes()[2]
    items = dict(enumerate(map(story, range(600))))
    rec = wrap(base, items, interactions=as_events(chosen[:, :8]), user_ids=range(1200))
    assert "with an ALS in place of your model" in repr(rec.summary())
    rec.observe(as_events(chosen[:600, 8:]))
    return rec


def retrained(rec, base):
    return rec.rewrap(base, interactions=as_events(tastes()[2][:, :8]), user_ids=range(1200))


def accuracy(rec, **options):
    """For the users whose later choices it hasn't been told."""
    return ndcg(lists(rec, range(600, 1200), **options), map(set, tastes()[2][600:, 8:]))


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
@pytest.mark.parametrize(("noise", "ranking"), [(0.0, "score"), (1.5, "auto")])
def test_a_retrain_lets_the_score_rule_if_the_model_knew_more_than_its_log(noise, ranking):
    users, items, _ = tastes()
    base = Factors(users + noise * np.random.default_rng(1).normal(size=users.shape), items)
    old = after_unseen_events(base)
    new = retrained(old, base)
    assert new.summary().ranking == ranking
    rivals = accuracy(old), accuracy(old, ranking="score")
    assert accuracy(new) > max(0.95 * max(rivals), 1.2 * min(rivals))
    # A retrain that has learned all the events leaves no evidence, and the finding stands.
    events = pd.concat([as_events(tastes()[2][:, :8]), as_events(tastes()[2][:600, 8:])])
    for _ in range(2):
        new = new.rewrap(base, interactions=events, user_ids=range(1200))
    assert new.summary().ranking == ranking


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
def test_a_model_that_was_fitted_again_in_place_is_not_judged_on_what_it_has_seen():
    users, items, _ = tastes()
    held = np.random.default_rng(1).normal(size=users.shape)
    base = Predictor(lambda u, i: held[u] @ items[i].T, 1200, 600)
    old = after_unseen_events(base)
    held[:] = users
    assert retrained(old, base).summary().ranking == "auto"

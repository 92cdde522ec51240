"""The regret of each policy started from content, beside mabwiser's started from nothing.

    python benchmarks/exploration.py [FOLDER...] [--seeds 4] [--visits 10000]

A fifth of the items is hidden, and 50 of those are the arms. Their true click rates come from a
second ALS model that has seen every interaction and no content. mabwiser (the `peers` extra) gets
the best of several settings, chosen in hindsight. Data with timestamps is also run with and without
the age term. Without a folder, it runs on a generated news site.
"""

from __future__ import annotations

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd
from datasets import add_sources, make_split, name_of, read_source
from mabwiser.mab import MAB, LearningPolicy
from sklearn.decomposition import PCA
from tables import Tables
from threadpoolctl import threadpool_limits

from indirect_rec import wrap
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import EventError
from indirect_rec.evaluation.simulator import Explorer, simulate
from indirect_rec.evaluation.splits import split_by_time
from indirect_rec.evaluation.training import train_als

ARMS, BATCH, TASTES = 50, 100, 8
LOWEST_RATE, HIGHEST_RATE = 0.01, 0.5

# Each grid starts with mabwiser's default.
PEER_SETTINGS = {
    "epsilon_greedy": [LearningPolicy.EpsilonGreedy(epsilon) for epsilon in (0.1, 0.03, 0.3)],
    "ucb1": [LearningPolicy.UCB1(alpha) for alpha in (1, 0.3, 0.1, 0.03)],
    "thompson": [LearningPolicy.ThompsonSampling()],
    "linucb": [LearningPolicy.LinUCB(alpha) for alpha in (1, 0.3, 0.1)],
    "linear_thompson": [LearningPolicy.LinTS(alpha) for alpha in (1, 0.3, 0.1, 0.03)],
}


class Mabwiser:
    """It needs data before it can choose, so its first batch goes round the items."""

    def __init__(self, policy, contexts: np.ndarray | None, seed: int) -> None:
        self.policy, self.contexts, self.seed, self.bandit = policy, contexts, seed, None

    def choose(self, users, items):
        if self.bandit is None:
            self.bandit = MAB(items, self.policy, seed=self.seed)
            return np.resize(items, len(users)).tolist()
        blank = np.zeros((len(users), 1))  # One row for each draw.
        return self.bandit.predict(blank if self.contexts is None else self.contexts[users])

    def learn(self, users, items, clicked):
        contexts = None if self.contexts is None else self.contexts[users]
        self.bandit.partial_fit(items, np.array(clicked, int), contexts)


def world(events: pd.DataFrame, items: pd.DataFrame, seed: int):
    """Return the wrapped model, the true click rates, and the users' contexts for mabwiser."""
    split, rng = make_split(events, items, seed=seed), np.random.default_rng(seed)
    arms = rng.permutation(split.new_rows)[:ARMS]
    truth = train_als((split.seen + split.matrix(split.test_events)).sign(), seed=seed + 1)
    liking = (truth.user_factors @ truth.item_factors[arms].T).clip(0, 1)
    rates = pd.DataFrame(LOWEST_RATE + (HIGHEST_RATE - LOWEST_RATE) * liking, columns=arms)

    als = train_als(split.train, seed=seed)
    rec = wrap(
        als, split.items.iloc[[*split.known_rows, *arms]], interactions=split.train, seed=seed
    )
    tastes = PCA(TASTES, whiten=True, random_state=seed).fit_transform(als.user_factors)
    return rec, rates, np.column_stack([np.ones(len(tastes)), tastes / np.sqrt(TASTES)])


def regrets(
    events: pd.DataFrame, items: pd.DataFrame, seeds: int, visits: int
) -> tuple[dict[str, str], dict[str, str]]:
    """Ours and mabwiser's, by policy."""
    ours, theirs = defaultdict(list), defaultdict(list)
    for seed in range(seeds):
        rec, rates, contexts = world(events, items, seed)
        run = {"click_rates": rates, "visits": visits, "batch": BATCH, "seed": seed}
        ours[None].append(simulate(Explorer(rec, None), **run).regret)
        for policy, settings in PEER_SETTINGS.items():
            ours[policy].append(simulate(Explorer(rec, policy), **run).regret)
            given = contexts if policy.startswith("lin") else None
            theirs[policy].append(
                [simulate(Mabwiser(s, given, seed), **run).regret for s in settings]
            )

    return (
        {f"`{policy}`": f"{np.mean(runs):,.0f}" for policy, runs in ours.items()},
        {f"`{policy}`": f"{np.mean(runs, axis=0).min():,.0f}" for policy, runs in theirs.items()},
    )


def freshness(events: pd.DataFrame, items: pd.DataFrame) -> dict[str, float]:
    """Train until a tenth of the items is still to come, and list 20 items at that moment."""
    split = split_by_time(events[["user_id", "item_id", "timestamp"]], items, hidden_share=0.1)
    now = as_seconds(split.train_events["timestamp"], "timestamp", EventError).max()
    als, truth = train_als(split.train), split.truth["mixed"]
    users = np.flatnonzero(truth.getnnz(axis=1))
    options = {"interactions": split.train_events, "ranking": SCORE_ONLY, "clock": lambda: now}
    cells = {}
    for fresh in (False, True):
        lists = (
            wrap(als, split.items, freshness=fresh, **options).recommend_many(users, 20).to_frame()
        )
        cells[f"`freshness={fresh}`"] = truth[
            lists["user_id"].values, lists["item_id"].values
        ].mean()
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sources(parser)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--visits", type=int, default=10_000)
    arguments, tables = parser.parse_args(), Tables()
    with threadpool_limits(1):
        for source in arguments.sources:
            name, (events, items) = name_of(source), read_source(source)
            ours, theirs = regrets(events, items, arguments.seeds, arguments.visits)
            title = f"Regret over {arguments.visits:,} visits"
            tables.add(title, f"{name}: ours", ours)
            tables.add(title, f"{name}: mabwiser", theirs)
            if "timestamp" in events:
                tables.add("Precision@20", name, freshness(events, items))
    print(tables)


if __name__ == "__main__":
    main()

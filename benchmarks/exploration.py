"""The regret of each policy started from content, beside mabwiser's started from nothing.

    python benchmarks/exploration.py [DATA_FOLDER...] [--seeds 4] [--visits 10000]

The generated news site is always run. A fifth of the items is hidden, and 50 of those are the
arms. Their true click rates come from a second ALS model that has seen every interaction and no
content. mabwiser runs on its defaults, and on the best of several settings, chosen in hindsight.
Data with timestamps is also run with and without the age term.
"""

from __future__ import annotations

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import make_split, read_folder
from mabwiser.mab import MAB, LearningPolicy
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

from indirect_rec import wrap
from indirect_rec.data.times import as_seconds
from indirect_rec.demo import news_site
from indirect_rec.errors import EventError
from indirect_rec.evaluation.simulator import Explorer, simulate
from indirect_rec.evaluation.splits import split_by_time
from indirect_rec.evaluation.training import train_als

ARMS, BATCH, TASTES = 50, 100, 8
LOWEST_RATE, HIGHEST_RATE = 0.01, 0.5

# The first of each is mabwiser's default.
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


def compare(name: str, events: pd.DataFrame, items: pd.DataFrame, seeds: int, visits: int) -> None:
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

    print(f"\n{name}: regret over {visits:,} visits, mean of {seeds} seeds")
    print(f"{'':16} {'ours':>6} {'mabwiser':>9} {'ratio':>6} {'tuned':>6} {'ratio':>6}  by seed")
    for policy in PEER_SETTINGS:
        own, tried = np.array(ours[policy]), np.array(theirs[policy])
        best = tried[:, tried.mean(axis=0).argmin()]
        mean, default, tuned = own.mean(), tried[:, 0].mean(), best.mean()
        figures = (
            f"{mean:6.0f} {default:9.0f} {mean / default:6.2f} {tuned:6.0f} {mean / tuned:6.2f}"
        )
        print(f"{policy:16} {figures}  {min(own / best):.2f} to {max(own / best):.2f}")
    print(f"{'no exploration':16} {np.mean(ours[None]):6.0f}", flush=True)


def freshness(name: str, events: pd.DataFrame, items: pd.DataFrame) -> None:
    """Train until a tenth of the items is still to come, and list 20 items at that moment."""
    split = split_by_time(events[["user_id", "item_id", "timestamp"]], items, hidden_share=0.1)
    now = as_seconds(split.train_events["timestamp"], "timestamp", EventError).max()
    als, truth = train_als(split.train), split.truth["mixed"]
    users = np.flatnonzero(truth.getnnz(axis=1))
    print(f"\n{name}: precision@20 after a split by time")
    for fresh in (False, True):
        rec = wrap(
            als, split.items, interactions=split.train_events, freshness=fresh, clock=lambda: now
        )
        line = f"freshness={fresh!s:6}"
        for label, candidates in (("all items", None), ("known items", split.known_rows)):
            lists = rec.recommend_many(users, 20, candidates=candidates, ranking="score").to_frame()
            line += f" {label} {truth[lists['user_id'].values, lists['item_id'].values].mean():.3f}"
        print(line, rec.summary().settings.get("freshness", ""), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--visits", type=int, default=10_000)
    options = parser.parse_args()
    site = news_site()
    cases = {"generated news site": (site.clicks, site.articles)}
    cases |= {folder.name: read_folder(folder) for folder in options.folders}
    with threadpool_limits(1):
        for name, (events, items) in cases.items():
            compare(name, events, items, options.seeds, options.visits)
            if "timestamp" in events:
                freshness(name, events, items)


if __name__ == "__main__":
    main()

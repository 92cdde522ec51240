"""A planted news log: stories fade in hours, a few are hits, and each reader has a topic."""

import numpy as np
import pandas as pd

START, HOUR = 1_700_000_000, 3600
N_READERS, N_STORIES, N_TOPICS = 300, 240, 6


def news(seed=1, n_clicks=9000):
    """A story an hour. Its content tells its topic, and nothing of whether it is a hit."""
    rng = np.random.default_rng(seed)
    topics, published = rng.integers(N_TOPICS, size=N_STORIES), np.arange(N_STORIES) * HOUR
    appeal = rng.normal(0, 1.2, N_STORIES)
    readers = rng.integers(N_READERS, size=n_clicks)
    times = np.sort(rng.choice(np.arange(1, N_STORIES * HOUR), n_clicks, replace=False))
    ages = (times[:, None] - published) / HOUR
    pull = appeal + 2.5 * (topics == readers[:, None] % N_TOPICS) - ages / 8
    chosen = np.where(ages > 0, pull + rng.gumbel(size=pull.shape), -np.inf).argmax(axis=1)
    clicks = pd.DataFrame({"user_id": readers, "item_id": chosen, "timestamp": START + times})
    stories = pd.DataFrame({"item_id": range(N_STORIES), "topic": [f"t{t}" for t in topics]})
    return clicks, stories, START + published

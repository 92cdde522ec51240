"""Lists in operation: a log is replayed in time order, with new items, events and retrains.

    python benchmarks/operation.py [FOLDER...] [--visits 4000] [--chart docs/operation.svg]

The replay is that of `evaluate`, with a LightGBM ranker (the `peers` extra) as a further peer.
Every event counts as a like. Without a folder, it runs on a generated news site.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from datasets import add_sources, name_of, read_source
from operation_peers import lightgbm_lists
from tables import Ratio, Tables
from threadpoolctl import threadpool_limits

from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.baselines import BASE_ALONE, TRENDING, by_score
from indirect_rec.evaluation.reading import as_tables
from indirect_rec.evaluation.replay.run import Trainer, replay
from indirect_rec.evaluation.replay.schedule import Schedule
from indirect_rec.evaluation.replay.timeline import Timeline

N, TITLE = 20, "NDCG@20 in operation"
BASE, TRENDS, LIGHTGBM, OURS = "Base model alone", "Trending items", "LightGBM", "**indirect-rec**"


@dataclass(eq=False, repr=False)
class SharedTrainer(Trainer):
    """Gives every method the very same base models."""

    models: dict[int, Any] = field(default_factory=dict)

    def fit(self, past: pd.DataFrame) -> Any:
        if len(past) not in self.models:
            self.models[len(past)] = super().fit(past)
        return self.models[len(past)]


def measure(source: str, max_visits: int, seed: int) -> dict[str, Any]:
    events, items = read_source(source)
    log = as_tables(events[["user_id", "item_id", "timestamp"]], items, None, None, "item_id")
    rng = np.random.default_rng(seed)
    line = Timeline.of(*log, None, rng)
    schedule, trainer = (
        Schedule.of(line, None, max_visits, rng),
        SharedTrainer(line, None, None, seed),
    )
    replayed = replay(schedule, trainer, OURS, N, {"seed": seed, "ranking": "auto"})
    table, ndcg = replayed.table, replayed.table["ndcg"]
    lightgbm = metrics.ndcg(lightgbm_lists(schedule, trainer, N, rng), schedule.visits.wanted)
    margin = (table["ndcg_high"] - ndcg).max()
    print(f"{name_of(source)}: {replayed.description} Within ±{margin:.3f}.", file=sys.stderr)
    return {
        BASE: ndcg[BASE_ALONE],
        TRENDS: ndcg[TRENDING],
        LIGHTGBM: lightgbm,
        'indirect-rec with `ranking="score"`': ndcg[by_score(OURS)],
        OURS: ndcg[OURS],
        "Ours over trending items": Ratio(ndcg[OURS] / ndcg[TRENDING]),
        "Ours over LightGBM": Ratio(ndcg[OURS] / lightgbm),
        "New items' share of our lists": f"{table.loc[OURS, 'new_share']:.0%}",
    }


def draw(columns: dict[str, dict[str, Any]], path: str) -> None:
    """One panel for each log, since their levels differ."""
    import matplotlib.pyplot as plt

    methods = [OURS, LIGHTGBM, TRENDS, BASE]
    labels, colours = [name.strip("*") for name in methods], ["#2563eb", *["#a1a1aa"] * 3]
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure, panels = plt.subplots(
            1, len(columns), figsize=(8, 1.5), sharey=True, squeeze=False, layout="constrained"
        )
        for panel, (name, cells) in zip(panels[0], columns.items(), strict=True):
            bars = panel.barh(labels, [cells[method] for method in methods], color=colours)
            panel.bar_label(bars, fmt="%.3f", padding=2)
            panel.set_title(name, loc="left", fontsize=9, fontweight="bold")
            panel.set(xticks=[], ylim=(len(methods) - 0.5, -0.5), frame_on=False)
            panel.margins(x=0.35)
            panel.tick_params(length=0)
        figure.supxlabel(f"{TITLE}; higher is better", fontsize=9)
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sources(parser)
    parser.add_argument("--visits", type=int, default=4000, help="the most visits to judge")
    parser.add_argument("--chart", metavar="FILE.svg")
    parser.add_argument("--seed", type=int, default=0)
    arguments, tables = parser.parse_args(), Tables()
    for source in arguments.sources:
        tables.add(TITLE, name_of(source), measure(source, arguments.visits, arguments.seed))
    print(tables)
    if arguments.chart:
        draw(tables.columns[TITLE], arguments.chart)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""What `evaluate` returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pandas as pd

from indirect_rec.arrays import Id
from indirect_rec.evaluation.replay.figures import Replay
from indirect_rec.evaluation.report import render
from indirect_rec.evaluation.verdict import Verdict

LIST_TITLES = {"new": "New items only", "known": "Known items only", "mixed": "Mixed list"}
METRIC_TITLES = {"ndcg": "NDCG", "recall": "recall", "precision": "precision", "map": "MAP"}


@dataclass(frozen=True)
class Sample:
    """A hidden item and its weightiest donors, each a mapping with `item_id`, `label` and more."""

    item_id: Id
    label: str
    donors: list[dict[str, Any]]


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The figures of one split. `print` it for the verdict and the main table.

    - `table`: by (list, method), each metric with its `_low` and `_high` bounds, `new_share`
      (Cold Items Precision) and `coverage`.
    - `share_curve`: by (method, floor), the mixed list's figures as `new_share=` rises.
    - `warm_up`: by (method, events), new-only figures after that many events on each new item.
    - `recall_by_popularity`: the mixed list's recall by method, for new items and then for each
      tenth of the known ones, least popular first.
    - `columns` and `samples`: what the first strategy made of the content.
    - `replay`: the log as a site would have run it, or None if it wasn't replayed.
    """

    description: str
    n: int
    verdict: Verdict
    table: pd.DataFrame
    share_curve: pd.DataFrame
    warm_up: pd.DataFrame
    recall_by_popularity: pd.DataFrame
    columns: pd.DataFrame
    samples: list[Sample]
    replay: Replay | None = None

    def to_html(self) -> str:
        """Return the report as one page that loads nothing else."""
        return render(self, LIST_TITLES, METRIC_TITLES)

    def __repr__(self) -> str:
        tables = [_as_text(self.table.loc[name], title) for name, title in LIST_TITLES.items()]
        note = f"Lists of {self.n}; +/- gives the 95% interval over users."
        parts = [f"{self.description}\n{note}", *tables]
        if self.replay:
            parts[:0] = [self.replay.description, _as_text(self.replay.table, "Replay")]
        return "\n\n".join([str(self.verdict), *parts])


def _as_text(rows: pd.DataFrame, title: str) -> str:
    shown = {
        heading: [
            f"{value:.3f} +/-{high - value:.3f}"
            for value, high in zip(rows[metric], rows[f"{metric}_high"], strict=True)
        ]
        for metric, heading in METRIC_TITLES.items()
    }
    shown["new"] = [f"{share:.0%}" for share in rows["new_share"]]
    shown["coverage"] = [f"{share:.0%}" for share in rows["coverage"]]
    return pd.DataFrame(shown, list(rows.index)).rename_axis(columns=title).to_string()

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
    """What `evaluate` measured. Print it for the verdict and the main tables.

    Attributes:
        description: The split and the base model, in a sentence.
        n: The length of a list.
        verdict: Whether the wrapper helps.
        table: By list and method, `ndcg`, `recall`, `precision` and `map` as trec_eval defines
            them, each with its 95% interval as `_low` and `_high`; `new_share`, the share of
            slots that go to new items; and `coverage`, the share of candidates in any list.
        share_curve: By method and floor, the mixed list's figures as `new_share=` rises.
        warm_up: By method and k, the figures among new items after each one's first k events.
            Every point ranks the items with more events than the largest k, so the level differs
            from that of `table`. It is empty unless there are more than `n` of them.
        recall_by_popularity: By method, the mixed list's recall of new items, and of each tenth
            of the known ones, from the least popular (1) to the most (10).
        columns: The first strategy's columns, with their kinds and weights.
        samples: Six hidden items, with the known items that they borrow from.
        replay: The log as a site would have run it, or None if it wasn't replayed.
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

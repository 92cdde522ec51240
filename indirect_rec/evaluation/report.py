"""The HTML report: this lays out the charts, and `report.html.jinja` draws them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from math import ceil, floor, log10
from typing import Any

import pandas as pd

from indirect_rec.evaluation.baselines import TRENDING, by_score

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
BY_SCORE_COLOUR, TRENDING_COLOUR, BASELINE_COLOUR = "#8fbfdc", "#8c6d4f", "#8a94a0"


@dataclass(frozen=True)
class Axis:
    """Round tick values from zero up, and where a value falls between the first and the last."""

    ticks: list[float]

    @classmethod
    def reaching(cls, most: float, least_step: float = 0.001) -> Axis:
        rough = max(most / 6, least_step)
        steps = (digit * 10.0**power for power in count(floor(log10(rough))) for digit in (1, 2, 5))
        step = next(step for step in steps if step >= rough)
        return cls([round(step * tick, 9) for tick in range(max(1, ceil(most / step)) + 1)])

    def share(self, value: float) -> float:
        return max(0.0, value / self.ticks[-1])


def render(result: Any, lists: dict[str, str], metrics: dict[str, str]) -> str:
    """Fill the template. It escapes every value, so item text stays text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    strategies = result.share_curve.index.unique("method")
    colours = {name: COLOURS[number % len(COLOURS)] for number, name in enumerate(strategies)}
    colours |= {by_score(result.verdict.strategy): BY_SCORE_COLOUR, TRENDING: TRENDING_COLOUR}
    return environment.get_template("report.html.jinja").render(
        result=result,
        lists=lists,
        metrics=metrics,
        colour=lambda method: colours.get(method, BASELINE_COLOUR),
        axis=Axis.reaching,
        isna=pd.isna,
    )

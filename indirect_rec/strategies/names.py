"""The strategies that can be asked for by name."""

from __future__ import annotations

from indirect_rec.errors import OptionError, examples
from indirect_rec.strategies.auto import Auto
from indirect_rec.strategies.contract import Strategy
from indirect_rec.strategies.dropoutnet import DropoutNet
from indirect_rec.strategies.neighbours import Nearest, WeightedAverage
from indirect_rec.strategies.ridge import Ridge
from indirect_rec.strategies.soft_clusters import SoftClusters

STRATEGIES: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (Auto, Nearest, WeightedAverage, Ridge, SoftClusters, DropoutNet)
}


def as_strategy(strategy: Strategy | str) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    if not isinstance(strategy, str) or strategy not in STRATEGIES:
        raise OptionError(
            f"strategy is {strategy!r:.60}. Use one of {examples(STRATEGIES, 20)}, or an object "
            "such as WeightedAverage(k=20)."
        )
    return STRATEGIES[strategy]()

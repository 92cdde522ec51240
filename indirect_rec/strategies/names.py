"""The strategies that can be asked for by name."""

from __future__ import annotations

from indirect_rec.arguments import by_name
from indirect_rec.model.strategy import Strategy
from indirect_rec.strategies.auto import Auto
from indirect_rec.strategies.dropoutnet import DropoutNet
from indirect_rec.strategies.neighbours import Nearest, WeightedAverage
from indirect_rec.strategies.ridge import Ridge
from indirect_rec.strategies.soft_clusters import SoftClusters

STRATEGIES: dict[str, type[Strategy]] = {
    kind.name: kind for kind in (Auto, Nearest, WeightedAverage, Ridge, SoftClusters, DropoutNet)
}


def as_strategy(strategy: Strategy | str) -> Strategy:
    return by_name("strategy", strategy, Strategy, STRATEGIES, "WeightedAverage(k=20)")

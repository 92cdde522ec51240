"""The default strategy, which tunes itself by hiding known items."""

from indirect_rec.strategies.auto.strategy import Auto

__all__ = ["Auto"]

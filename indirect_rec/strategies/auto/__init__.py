"""The default strategy, which tunes itself by hiding known items. docs/how-it-works.md has the maths."""

from indirect_rec.strategies.auto.strategy import Auto

__all__ = ["Auto"]

"""Models that learn one event at a time."""

from indirect_rec.streams.machine import IncrementalFM, IncrementalMF

__all__ = ["IncrementalFM", "IncrementalMF"]

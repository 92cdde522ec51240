"""What a state has taken in, so that nothing is applied to it twice."""

from __future__ import annotations

from dataclasses import dataclass, field

from indirect_rec.parts import part

# A writer needs its entry only if a copy of it saved its changes, and only until it next refreshes.
MAX_WRITERS = 1000


@part("retrain")
@dataclass(frozen=True)
class Retrain:
    """What `rewrap` knew of the events that its model had learned. Times are in seconds."""

    token: int  # random, to tell retrains apart
    began: float
    trained_until: float | None
    last_interaction: float | None
    n_events: int  # at the start of the log, which came from the interactions


@part("lineage")
@dataclass(frozen=True, eq=False)
class Lineage:
    """Each recommender object is a *writer*, which has a random number and counts its writes.

    So is a folder's journal file, whose number is negative.
    """

    last_calls: dict[int, int] = field(default_factory=dict)  # by writer, the latest writer last
    retrain: Retrain | None = None
    wrapped: float | None = None  # when `wrap` ran, unless release 0.1.0 ran it

    @property
    def has_journaled_writes(self) -> bool:
        return any(writer < 0 for writer in self.last_calls)

    @property
    def token(self) -> int:
        return self.retrain.token if self.retrain else 0

    def last_call(self, writer: int) -> int:
        return self.last_calls.get(writer, 0)

    def including(self, writer: int, call: int) -> Lineage:
        last_calls = self.last_calls.copy()
        last_calls[writer] = max(call, last_calls.pop(writer, 0))
        if len(last_calls) > MAX_WRITERS:
            del last_calls[next((each for each in last_calls if each >= 0), min(last_calls))]
        return Lineage(last_calls, self.retrain, self.wrapped)


UNCHANGED = Lineage()

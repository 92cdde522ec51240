"""Carrying a live catalogue and its events over to a retrained model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from indirect_rec.data.events import Events
from indirect_rec.data.table import Table
from indirect_rec.serving import writes
from indirect_rec.serving.forgetting import forget
from indirect_rec.serving.learned import are_later, marks, unlearned
from indirect_rec.serving.state import State


@dataclass(frozen=True, eq=False, repr=False)
class Handover:
    """A retrained model, fitted to the records of one moment but without removals and events."""

    fitted: State
    replaces: tuple[int, ...]  # the tokens of the models that it was meant to follow
    logged: NDArray[np.uint64]  # the marks of the events of that moment
    has_learned_log: bool  # those events and no others

    @classmethod
    def of(
        cls, fitted: State, old: State, replaces: tuple[int, ...], has_learned_log: bool
    ) -> Handover:
        if has_learned_log and (retrain := fitted.lineage.retrain):
            # No event that turns up later is to be taken for learned, whatever its time.
            retrain = replace(retrain, trained_until=-np.inf)
            fitted = replace(fitted, lineage=replace(fitted.lineage, retrain=retrain))
        return cls(fitted, replaces, marks(Events.stack(old.log.runs)), has_learned_log)

    def from_same_records(self, old: State, now: float) -> State:
        events = self._unlearned(Events.stack(old.log.runs), old)
        return _with_events_and_removals(self.fitted, old, events, now)

    def from_later(self, old: State, now: float) -> State:
        """For a state that has taken more writes since the fit."""
        catalogue, state = old.catalogue, self.fitted
        places = catalogue.current_places()[0]
        written = places[places >= len(catalogue.segments[0])]
        records: Table = catalogue.gather(written, lambda entries: entries.records)
        earlier = catalogue.published(records.ids, now)
        published = np.where(
            np.isfinite(earlier), earlier, state.catalogue.published(records.ids, now)
        )
        events = Events.stack(old.log.runs)
        if self.has_learned_log or old.lineage.has_journaled_writes:
            # A service took these after the interactions were read, whatever times they state.
            is_later = are_later(events, self.logged)
            kept = self._unlearned(events.take(~is_later), old)
            events = Events.stack([kept, events.take(is_later)])
        else:
            events = self._unlearned(events, old)
        state = writes.add(state, records, now, published)
        return _with_events_and_removals(state, old, events, now)

    def _unlearned(self, events: Events, old: State) -> Events:
        events = events.take(events.shown) if self.has_learned_log else events
        return unlearned(events, old, self.fitted)[0]


def _with_events_and_removals(state: State, old: State, events: Events, now: float) -> State:
    state = forget(state, old.forgotten.beyond(state.forgotten))
    state = replace(
        state,
        catalogue=replace(state.catalogue, forgotten=old.catalogue.forgotten),
        lineage=replace(old.lineage, retrain=state.lineage.retrain),
    )
    state = writes.observe(state, events, "skip", now)[0]

    places, is_removed = old.catalogue.current_places()
    stored = state.catalogue.labels(state.catalogue.current_places()[0])[0]
    gone = old.catalogue.labels(places[is_removed])[0], stored[old.catalogue.were_forgotten(stored)]
    return writes.swept(writes.remove(state, np.concatenate(gone), "skip"), now)

"""Carrying a live catalogue and its events over to a retrained model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.data.events import Events
from indirect_rec.data.table import Table
from indirect_rec.serving import writes
from indirect_rec.serving.forgetting import forget
from indirect_rec.serving.learned import unlearned
from indirect_rec.serving.state import State


@dataclass(frozen=True, eq=False, repr=False)
class Handover:
    """A retrained model, fitted to the records of one moment but without removals and events."""

    fitted: State
    replaces: tuple[int, ...]  # the tokens of the models that it was meant to follow

    def from_same_records(self, old: State, now: float) -> State:
        return _with_events_and_removals(self.fitted, old, now)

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
        return _with_events_and_removals(writes.add(state, records, now, published), old, now)


def _with_events_and_removals(state: State, old: State, now: float) -> State:
    state = forget(state, old.forgotten.beyond(state.forgotten))
    state = replace(
        state,
        catalogue=replace(state.catalogue, forgotten=old.catalogue.forgotten),
        lineage=replace(old.lineage, retrain=state.lineage.retrain),
    )
    events, _ = unlearned(Events.stack(old.log.runs), old, state)
    state = writes.observe(state, events, "skip", now)[0]

    places, is_removed = old.catalogue.current_places()
    stored = state.catalogue.labels(state.catalogue.current_places()[0])[0]
    gone = old.catalogue.labels(places[is_removed])[0], stored[old.catalogue.were_forgotten(stored)]
    return writes.swept(writes.remove(state, np.concatenate(gone), "skip"), now)

"""Accepted writes as data, which can be made again on another state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.data.events import Events
from indirect_rec.data.forgotten import NOBODY, Forgotten
from indirect_rec.data.ids import IdMap
from indirect_rec.data.table import Table
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.serving import writes
from indirect_rec.serving.edits import NO_EDITS, Edits, update
from indirect_rec.serving.forgetting import forget
from indirect_rec.serving.learned import unlearned
from indirect_rec.serving.lineage import Lineage
from indirect_rec.serving.state import State

# Merging less often than on every write makes its cost negligible.
CALLS_PER_MERGE = 256

_NO_IDS = np.zeros(0, int)
_NO_RECORDS, _NO_EVENTS, _NO_TIMES = Table(_NO_IDS, {}), Events.stack([]), np.zeros(0)


@dataclass(eq=False, repr=False)
class Changes:
    """The net effect of one writer's consecutive calls.

    It applies as forgotten users, then records, edits, events and removals.
    Each row has the number of its call, since a state may hold the earlier calls already.
    """

    writer: int
    last_call: int
    records: Table
    record_times: Floats
    record_calls: Rows
    events: Events
    event_calls: Rows
    removals: NDArray[Any]
    removal_calls: Rows
    edits: Edits
    edit_calls: Rows
    forgotten: Forgotten
    forgotten_calls: Rows

    @classmethod
    def of_call(
        cls,
        writer: int,
        call: int,
        now: float,
        records: Table = _NO_RECORDS,
        events: Events = _NO_EVENTS,
        removals: NDArray[Any] = _NO_IDS,
        edits: Edits = NO_EDITS,
        forgotten: Forgotten = NOBODY,
    ) -> Changes:
        n_records, n_events, n_removals = len(records.ids), len(events.items), len(removals)
        n_edits, n_forgotten = len(edits.ids), len(forgotten.times)
        calls = np.array([call]).repeat(n_records + n_events + n_removals + n_edits + n_forgotten)
        return cls(
            writer,
            call,
            records,
            np.array([now]).repeat(n_records) if n_records else _NO_TIMES,
            calls[:n_records],
            events,
            calls[:n_events],
            removals,
            calls[:n_removals],
            edits,
            calls[:n_edits],
            forgotten,
            calls[:n_forgotten],
        )

    def __len__(self) -> int:
        calls = self.record_calls, self.event_calls, self.removal_calls, self.edit_calls
        return sum(map(len, calls)) + len(self.forgotten_calls)

    @classmethod
    def merged(cls, pieces: Sequence[Changes]) -> Changes:
        """Keep each item's last record, and its last removal and edits if those came later."""
        if len(pieces) == 1:
            return pieces[0]

        def joined(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(piece, name) for piece in pieces])

        every = cls(
            writer=pieces[-1].writer,
            last_call=pieces[-1].last_call,
            records=Table.stack([piece.records for piece in pieces]),
            record_times=joined("record_times"),
            record_calls=joined("record_calls"),
            events=Events.stack([piece.events for piece in pieces]),
            event_calls=joined("event_calls"),
            removals=joined("removals"),
            removal_calls=joined("removal_calls"),
            edits=Edits.stack([piece.edits for piece in pieces]),
            edit_calls=joined("edit_calls"),
            forgotten=Forgotten.stack([piece.forgotten for piece in pieces]),
            forgotten_calls=joined("forgotten_calls"),
        )
        net = every._with_records(_is_last(every.records.ids))
        added, added_in = IdMap(net.records.ids), np.append(net.record_calls, 0)
        if len(net.edits):
            is_later = net.edit_calls > added_in[added.rows(net.edits.ids)]
            net = net._with_edits(net.edits.are_last() & is_later)
        is_later = net.removal_calls > added_in[added.rows(net.removals)]
        return net._with_removals(_is_last(net.removals) & is_later)

    def after(self, call: int) -> Changes:
        later = self._with_records(self.record_calls > call)._with_events(self.event_calls > call)
        later = later._with_removals(self.removal_calls > call)._with_edits(self.edit_calls > call)
        rows = np.flatnonzero(self.forgotten_calls > call)
        forgotten, calls = self.forgotten.take(rows), self.forgotten_calls[rows]
        return replace(later, forgotten=forgotten, forgotten_calls=calls)

    def unlearned(self, old: State, new: State) -> Changes:
        """Without the events that the model of `new`, retrained since `old`, has learned."""
        events, is_kept = unlearned(self.events, old, new)
        return replace(self, events=events, event_calls=self.event_calls[is_kept])

    def without_forgotten(self, catalogue: Catalogue) -> Changes:
        """Of an item that has departed for good, only the removal matters."""
        is_gone = catalogue.places(self.records.ids) < 0
        is_unnamed = is_gone & (IdMap(self.removals).rows(self.records.ids) < 0)
        return replace(
            self._with_records(~is_gone),
            removals=np.concatenate([self.removals, self.records.ids[is_unnamed]]),
            removal_calls=np.concatenate([self.removal_calls, self.record_calls[is_unnamed]]),
        )

    def applied(self, state: State, own: Catalogue, now: float) -> State:
        """`own` is the catalogue that accepted the changes, and dates their new items."""
        ids = self.records.ids
        published = state.catalogue.published(ids, own.published(ids, self.record_times))
        state = writes.add(forget(state, self.forgotten), self.records, now, published)
        state = update(state, self.edits, now)
        if len(self.events):
            state = _with_departed(state, pd.unique(self.events.items), own, now)
            state = writes.observe(state, self.events, "skip", now)[0]
        is_stored = state.catalogue.places(self.removals) >= 0
        state = writes.remove(state, self.removals[is_stored], "error")
        return replace(
            state,
            catalogue=state.catalogue.forgetting(self.removals[~is_stored]),
            lineage=state.lineage.including(self.writer, self.last_call),
        )

    def _with_records(self, kept: Mask) -> Changes:
        if kept.all():
            return self
        return replace(
            self,
            records=self.records.take(np.flatnonzero(kept)).without_empty_columns(),
            record_times=self.record_times[kept],
            record_calls=self.record_calls[kept],
        )

    def _with_events(self, kept: Mask) -> Changes:
        return replace(self, events=self.events.take(kept), event_calls=self.event_calls[kept])

    def _with_edits(self, kept: Mask) -> Changes:
        edits = self.edits.take(np.flatnonzero(kept))
        return replace(self, edits=edits, edit_calls=self.edit_calls[kept])

    def _with_removals(self, kept: Mask) -> Changes:
        return replace(self, removals=self.removals[kept], removal_calls=self.removal_calls[kept])


Journal = tuple[Changes, ...]


def extended(journal: Journal, changes: Changes, catalogue: Catalogue) -> Journal:
    """Add a call's changes. Calls merge as they pile up, so size follows their net effect."""
    journal = (*without_users(journal, changes.forgotten), changes)
    if changes.last_call % CALLS_PER_MERGE:
        return journal
    own = next(list(run) for _, run in groupby(reversed(journal), lambda each: each.writer))[::-1]
    sizes = [len(each) for each in own]
    first = first_to_merge([*sizes[:-CALLS_PER_MERGE], sum(sizes[-CALLS_PER_MERGE:])])
    merged = Changes.merged(own[first:]).without_forgotten(catalogue)
    return (*journal[: len(journal) - len(own) + first], merged)


def without_users(journal: Journal, forgotten: Forgotten) -> Journal:
    """Events that were accepted before their user was forgotten must not be made again."""
    if not len(forgotten.times) or not journal:
        return journal
    are_kept = ~forgotten.covers(np.concatenate([each.events.users for each in journal]))
    pieces = np.split(are_kept, np.cumsum([len(each.events) for each in journal]))
    return tuple(each._with_events(kept) for each, kept in zip(journal, pieces, strict=False))


def missing_from(lineage: Lineage, journal: Journal) -> Journal:
    """The changes that a state with this lineage doesn't hold, merged writer by writer."""
    lacking = (each for each in journal if each.last_call > lineage.last_call(each.writer))
    return tuple(
        Changes.merged(list(run)).after(lineage.last_call(writer))
        for writer, run in groupby(lacking, lambda each: each.writer)
    )


def replayed(journal: Journal, state: State, own: Catalogue, now: float) -> State:
    for changes in journal:
        state = changes.applied(state, own, now)
    return writes.swept(state, now) if journal else state


def _is_last(ids: NDArray[Any]) -> Mask:
    return ~pd.Series(ids).duplicated(keep="last").to_numpy()


def _with_departed(state: State, ids: NDArray[Any], own: Catalogue, now: float) -> State:
    """Another writer may have forgotten items, not knowing that they had events."""
    places = own.places(ids[state.catalogue.places(ids) < 0])
    if not len(places := places[places >= 0]):
        return state
    records = own.gather(places, lambda entries: entries.records)
    state = writes.add(state, records, now, own.published(records.ids, now))
    return writes.remove(state, records.ids, "error")

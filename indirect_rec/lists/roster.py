"""Everyone of whom something is known, ready to be scored for any item.

The first call that needs the roster builds it, so a site that never asks pays nothing. From then
on each write brings it up to date, by working out only the users whom that write concerns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import takewhile
from operator import is_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog
from indirect_rec.model.known import Known
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.kernels import Indices, Matrix, Vector
from indirect_rec.numerics.packed import PackedPostings
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.rows import Columns
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.users.batching import batch_of
from indirect_rec.users.directory import UserDirectory, Users
from indirect_rec.users.profiles import Profiles

NO_TIER = 255


@dataclass(eq=False, repr=False)
class Members(Columns):
    ids: NDArray[Any]
    numbers: Rows
    batch: UserBatch  # its `seen` holds item numbers, which outlast the merging of segments


@struct(
    vectors=Matrix,
    lengths=Vector,
    own=Matrix,
    history_scale=Vector,
    history_gain=Vector,
    fans=PackedPostings,
    seen=SparseRows,
    numbers=Indices,
)
@dataclass(eq=False, repr=False)
class Tier:
    """Some users, those with the longest vectors first."""

    members: Members
    vectors: Floats
    lengths: Floats
    seen: SparseRows
    numbers: Rows
    own: Floats  # the strategy's axes, which follow the base model's, by users
    history_scale: Floats
    history_gain: Floats
    fans: PackedPostings  # of each known item
    is_limited: bool  # by a rating scale

    @classmethod
    def of(cls, members: Members, holders: Rows, directory: UserDirectory) -> Tier:
        """Keep the members who have a tier in `holders`."""
        vectors, kept = members.batch.vectors, np.flatnonzero(holders != NO_TIER)
        lengths = np.sqrt(np.vecdot(vectors, vectors), dtype=np.float32)
        order = kept[np.argsort(-lengths[kept])]
        members = members.take(order)
        side = directory.items.estimator.scorer.user_side(members.batch)
        own, scale, gain = (
            np.ascontiguousarray(each, np.float32)
            for each in (side.vectors.T[vectors.shape[1] :], side.history_scale, side.history_gain)
        )
        fans = PackedPostings.of(Postings.of(members.batch.preferences))
        facts = members.batch.vectors, lengths[order], members.batch.seen, members.numbers
        return cls(members, *facts, own, scale, gain, fans, side.limits is not None)


class Roster(NamedTuple):
    """Immutable tiers of users, each far larger than the next. A user's latest entry counts."""

    tiers: tuple[Tier, ...]
    holders: Rows  # by user number: the tier that holds the user, if anything is known of them
    users: Numbering
    items: Numbering
    # What it was made from
    log: EventLog
    catalogue: Catalogue
    profiles: Profiles | None

    @classmethod
    def of(cls, directory: UserDirectory, ids: NDArray[Any], numbered: IdMap) -> Roster:
        """Just these users. Ties go to those who come first in `numbered`, and then in `ids`."""
        users, items = Numbering.of(numbered), Numbering.of(directory.known.ids)
        made_from = directory.log, directory.items.catalogue, directory.profiles
        return cls((), np.zeros(0, np.uint8), users, items, *made_from).with_users(directory, ids)

    def with_users(self, directory: UserDirectory, ids: NDArray[Any]) -> Roster:
        """Work these distinct users out afresh."""
        made = self._replace(log=directory.log, catalogue=directory.items.catalogue)
        if not len(ids):
            return made
        users, numbers = self.users.including(ids)
        batch, items = _numbered_batch(directory, ids, self.items)
        holders = np.full(users.size, NO_TIER, np.uint8)
        holders[: len(self.holders)] = self.holders
        holders[numbers] = np.where(batch.is_fallback, NO_TIER, len(self.tiers))

        pieces = [*(tier.members for tier in self.tiers), Members(ids, numbers, batch)]
        first = first_to_merge([len(piece) for piece in pieces])
        held = [
            np.where(holders[piece.numbers] == tier, first, NO_TIER)
            for tier, piece in enumerate(pieces[first:], first)
        ]
        merged = Tier.of(Members.stack(pieces[first:]), np.concatenate(held), directory)
        holders[merged.members.numbers] = first
        tiers = (*self.tiers[:first], merged)
        return made._replace(tiers=tiers, holders=holders, users=users, items=items)


def roster_of(directory: UserDirectory) -> Roster:
    return derived(directory, _brought_up_to_date)


def keep_up(earlier: UserDirectory, later: UserDirectory) -> None:
    """For a writer to call before it swaps a state in, so that no reader has to wait."""
    if derived(earlier.known, _latest):
        roster_of(later)


def _latest(_: Known) -> list[Roster]:
    """The roster that was last made for any state of a model. Writes may have overtaken it."""
    return []


def _brought_up_to_date(directory: UserDirectory) -> Roster:
    latest = derived(directory.known, _latest)
    earlier = latest[0] if latest else None
    if earlier and (changed := _changed_users(earlier, directory)) is not None:
        roster = earlier.with_users(directory, changed)
    else:
        profiled = [directory.profiles.table.ids] if directory.profiles else []
        everyone = [directory.ids.ids, *profiled, *(ids.ids for ids in directory.log.clickers)]
        roster = Roster.of(directory, pd.unique(np.concatenate(everyone)), directory.ids)
    latest[:] = [roster]
    return roster


def _numbered_batch(
    directory: UserDirectory, ids: NDArray[Any], items: Numbering
) -> tuple[UserBatch, Numbering]:
    users, known = Users(ids, directory.ids.rows(ids), None), directory.known
    size, threads = directory.items.estimator.scorer.users_at_once(1), bool(known.base.factors)

    def build(chunk: slice) -> UserBatch:
        return batch_of(directory, users.take(chunk))

    batch = UserBatch.stack(in_chunks(build, len(ids), size, "Reading users", threads=threads))
    seen = batch.seen.indices.copy()
    is_new = seen >= len(known)
    places, which = np.unique(seen[is_new], return_inverse=True)
    items, numbers = items.including(directory.items.catalogue.labels(places)[0])
    seen[is_new] = numbers[which]
    return replace(batch, seen=SparseRows(batch.seen.indptr, seen, batch.seen.data)), items


def _changed_users(roster: Roster, directory: UserDirectory) -> NDArray[Any] | None:
    """The users who may score differently by now, or None if the roster must be made anew."""
    if roster.users.trained is not directory.ids or roster.profiles is not directory.profiles:
        return None
    dropped, added = _differences(roster.log, directory.log)
    if not all(map(directory.has, set(dropped.tolist()))):  # Leave no trace of the forgotten.
        return None
    pieces = [added, dropped]
    if len(items := _with_other_neighbours(roster.catalogue, directory.items.catalogue)):
        if directory.known.ids.rows(items).max() >= 0:
            return None
        clicks = directory.log.clicks_on(items, len(directory.log))
        pieces += [clicks.users] if clicks else []
    return pd.unique(np.concatenate(pieces))


def _differences(old: EventLog, new: EventLog) -> tuple[NDArray[Any], NDArray[Any]]:
    """The users who click in each log, from the first event at which the two differ."""
    shared = sum(takewhile(bool, map(is_, old.runs, new.runs)))
    ours, theirs = (Events.stack(log.runs[shared:]) for log in (old, new))
    size = min(len(ours), len(theirs))
    is_same = (ours.weights[:size] == theirs.weights[:size]) | (
        np.isnan(ours.weights[:size]) & np.isnan(theirs.weights[:size])
    )
    for name in ("users", "items", "times", "shown"):
        is_same &= getattr(ours, name)[:size] == getattr(theirs, name)[:size]
    start = size if is_same.all() else is_same.argmin()
    return ours.users[start:][~ours.shown[start:]], theirs.users[start:][~theirs.shown[start:]]


def _with_other_neighbours(old: Catalogue, new: Catalogue) -> NDArray[Any]:
    """The items that now count differently in a history, as after an edit of their content."""
    changed = [np.zeros(0, int)]
    for segment in new.segments[1:]:
        if segment not in old.segments:
            ids = segment.ids.ids[old.places(segment.ids.ids) >= 0]
            changed.append(ids[_fingerprints(old, ids) != _fingerprints(new, ids)])
    return np.concatenate(changed)


def _fingerprints(catalogue: Catalogue, ids: NDArray[Any]) -> Floats:
    rows = catalogue.gather(catalogue.places(ids), lambda e: e.scoring.estimates.neighbours)
    return np.bincount(rows.owners, rows.data * np.sqrt(rows.indices + np.pi), len(rows))

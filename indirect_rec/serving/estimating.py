"""From records to catalogue entries: content first, then whatever events the items have."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from indirect_rec.arrays import Floats, Id, Mask, Rows
from indirect_rec.catalogue.entries import BASE, CONTENT, EVENTS, FALLBACK, Entries, Served
from indirect_rec.catalogue.table import Table
from indirect_rec.content.features import Features
from indirect_rec.errors import ContentError
from indirect_rec.feedback.log import combine_repeats
from indirect_rec.known import Known
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.serving.state import State
from indirect_rec.strategies.contract import Estimates, widened
from indirect_rec.times import as_seconds

CHUNK = 128
# An estimate goes by this many of the item's clicks, so that one more costs no more on a hit.
LATEST_CLICKS = 5000


def known_entries(known: Known, records: Table) -> Entries:
    """The known items, scored as the base model scores them."""
    ones, positions = np.ones(len(known), np.float32), np.arange(len(known), dtype=np.int32)
    themselves = SparseRows(np.arange(len(known) + 1), positions, ones)
    nothing = SparseRows.empty(len(known))
    if known.base.factors:
        estimates = Estimates(known.base.profiles, nothing, nothing, themselves, ones)
    else:
        estimates = Estimates(0 * ones[:, None], themselves, nothing, themselves, ones)
    sources, undated = np.full(len(known), BASE, np.uint8), np.full(len(known), np.nan)
    served = Served(estimates, sources, known.popularity, undated)
    return Entries(records, known.features, served, positions, expiry_times(records))


def entries_for(state: State, records: Table, features: Features) -> Entries:
    positions = state.known.ids.rows(records.ids).astype(np.int32)
    is_estimated = is_rescored(state, positions)
    rows, others = np.flatnonzero(is_estimated), np.flatnonzero(~is_estimated)

    def serve(chunk: slice) -> Served:
        own = features.take(rows[chunk])
        ids = records.ids[rows[chunk]].tolist()
        return _with_events(state, from_content(state, own), own, ids, positions[rows[chunk]])

    pieces = in_chunks(serve, len(rows), CHUNK, "Estimating") if len(rows) else []
    if len(others):
        pieces.append(state.catalogue.segments[0].entries.served.take(positions[others]))
    served = Served.stack(pieces)
    if len(rows) and len(others):
        served = served.take(np.argsort(np.concatenate([rows, others])))
    return Entries(records, features, served, positions, expiry_times(records))


def is_rescored(state: State, positions: Rows) -> Mask:
    """Whether we estimate these items ourselves: new ones, and the tail if that was asked for."""
    tail = state.tail_audiences
    if tail is None:
        return positions < 0
    return (positions < 0) | (tail.indptr[positions + 1] > tail.indptr[positions])


def from_content(state: State, features: Features) -> Served:
    if len(features) > CHUNK:
        chunks = in_chunks(
            lambda rows: from_content(state, features.take(rows)),
            len(features),
            CHUNK,
            "Estimating",
        )
        return Served.stack(chunks)
    known = state.known
    estimates = state.estimator.estimate(known, features)
    sources = np.full(len(features), CONTENT, np.uint8)
    if (unlike_anything := estimates.likeness.lengths == 0).any():
        sources[unlike_anything] = FALLBACK
        typical = widened(known.base.typical_item[None], estimates.vectors.shape[1])
        estimates.vectors[unlike_anything] = typical
    # It is as popular as its likeness, as far as that can be trusted.
    borrowed = (estimates.likeness @ known.popularity[:, None])[:, 0]
    floor = known.least_popularity
    popularity = floor + estimates.confidence * (borrowed - floor) / 2
    return Served(estimates, sources, popularity, np.full(len(features), np.nan))


def expiry_times(records: Table) -> Floats:
    if "expires_at" not in records.columns:
        return np.full(len(records), np.inf)
    seconds = as_seconds(records.columns["expires_at"], "expires_at", ContentError)
    return np.where(np.isnan(seconds), np.inf, seconds)


def _with_events(
    state: State, prior: Served, features: Features, ids: list[Id], positions: Rows
) -> Served:
    active = [row for row, id_ in enumerate(ids) if positions[row] >= 0 or state.log.has_item(id_)]
    if not active:
        return prior
    found = [_audience(state, ids[row], positions[row]) for row in active]
    popularity = prior.popularity.copy()
    if state.known.histories is not None:  # Only then is popularity a count.
        inherited = np.where(positions[active] >= 0, 0, popularity[active])
        popularity[active] = inherited + [n_fans for _, n_fans in found]
    audiences = SparseRows.stack([audience for audience, _ in found])
    informed = np.flatnonzero(audiences.lengths)
    rows = np.array(active)[informed]
    if not len(rows):
        return replace(prior, popularity=popularity)

    starts = _starting_points(state, prior.estimates.take(rows), positions[rows])
    updated = state.updater.update(
        state.known, starts, features.take(rows), audiences.take(informed)
    )
    order, sources = np.arange(len(ids)), prior.sources.copy()
    order[rows], sources[rows] = len(ids) + np.arange(len(rows)), EVENTS
    estimates = Estimates.stack([prior.estimates, updated]).take(order)
    return Served(estimates, sources, popularity, prior.published)


def _starting_points(state: State, from_content: Estimates, positions: Rows) -> Estimates:
    if not state.updater.builds_on_base:
        return from_content
    from_base = state.catalogue.segments[0].entries.served.estimates.take(positions.clip(0))
    order = np.arange(len(positions)) + len(positions) * (positions >= 0)
    return Estimates.stack([from_content, from_base]).take(order)


def _audience(state: State, id_: Id, position: int) -> tuple[SparseRows, int]:
    """The known users who met the item, by liking, and the number of all users who liked it."""
    (ids, weights, n_clicks), taste = state.log.audience_of(id_, LATEST_CLICKS), state.known.taste
    ids, weights = ids[~np.isnan(weights)], weights[~np.isnan(weights)]
    users = state.model_ids.users.rows(ids)
    if len(strangers := np.flatnonzero(users < 0)):
        numbers: dict[Id, int] = {}
        users[strangers] = [~numbers.setdefault(u, len(numbers)) for u in ids[strangers]]
    if position >= 0 and state.tail_audiences is not None:
        trained_users, trained_weights = state.tail_audiences.row(position)
        users, weights = np.r_[trained_users, users], np.r_[trained_weights, weights]
    users, weights, _ = combine_repeats(users, weights, taste)
    likes = taste.likes(weights)
    is_known = (users >= 0) & state.known.base.trained_users[users.clip(0)]
    n_fans = round((likes > 0).sum() * max(n_clicks / LATEST_CLICKS, 1))
    return SparseRows.from_padded(users[None], (likes * is_known)[None]), n_fans

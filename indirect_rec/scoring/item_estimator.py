"""From records to catalogue entries: content first, then whatever events the items have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Id, Mask, Positions
from indirect_rec.catalogue.dates import expiry_times, publication_times
from indirect_rec.catalogue.entries import (
    BASE,
    CONTENT,
    EVENTS,
    FALLBACK,
    SOURCES,
    Entries,
    ItemScoring,
)
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.gaps import comparable_shares
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog, combine_repeats
from indirect_rec.data.table import Table
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates, widened
from indirect_rec.model.term import Term, term_values
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.rows import with_rows
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.scorer import Scorer

ITEMS_AT_ONCE = 128
# An estimate goes by this many of the item's clicks, so that one more costs no more on a hit.
LATEST_CLICKS = 5000
# A new item is credited with at most this share of its neighbours' popularity, since a lookalike of
# a hit is seldom a hit itself.
INHERITED_POPULARITY = 0.5


def known_entries(known: TrainingView, terms: Sequence[Term]) -> Entries:
    """The known items, scored as the base model scores them."""
    ones, positions = np.ones(len(known), np.float32), np.arange(len(known), dtype=np.int32)
    themselves = SparseRows(np.arange(len(known) + 1), positions, ones)
    nothing, records = SparseRows.empty(len(known)), known.records
    if known.base.factors:
        estimates = Estimates(known.base.item_vectors, nothing, nothing, themselves, ones)
    else:
        estimates = Estimates(0 * ones[:, None], themselves, nothing, themselves, ones)
    source = max((SOURCES.index(term.source) for term in terms), default=BASE)
    values = term_values(terms, records, known.published)
    scoring = ItemScoring(
        estimates, np.full(len(known), source, np.uint8), known.popularity, values
    )
    return Entries(
        records, known.features, scoring, positions, known.published, expiry_times(records)
    )


def from_content(scorer: Scorer, items: Content) -> ItemScoring:
    """Items as their content alone has them, with no events and no terms."""
    if len(items) > ITEMS_AT_ONCE:
        return ItemScoring.stack(
            in_chunks(
                lambda rows: from_content(scorer, items.take(rows)),
                len(items),
                ITEMS_AT_ONCE,
                "Estimating",
            )
        )
    known = scorer.known
    estimates = scorer.estimator.estimate(known, items)
    sources = np.full(len(items), CONTENT, np.uint8)
    if (unlike_anything := estimates.neighbours.lengths == 0).any():
        sources[unlike_anything] = FALLBACK
        typical = widened(known.base.typical_item[None], estimates.vectors.shape[1])
        estimates.vectors[unlike_anything] = typical
    comparable = comparable_shares(items.features, known.features, estimates.neighbours)
    estimates.confidence = estimates.confidence * comparable
    above_floor = (estimates.neighbours @ known.popularity[:, None])[:, 0] - known.min_popularity
    popularity = known.min_popularity + INHERITED_POPULARITY * estimates.confidence * above_floor
    return ItemScoring(estimates, sources, popularity, np.zeros((len(items), len(scorer.terms))))


@dataclass(eq=False, repr=False)
class ItemEstimator:
    scorer: Scorer
    encoder: Encoder
    updater: Updater
    user_ids: IdMap  # of the base model's rows
    from_base: ItemScoring  # the known items, by position
    tail_audiences: SparseRows | None

    def encoded(self, records: Table) -> Content:
        return Content(records, self.encoder.encode(records))

    def unstored(self, items: Content, now: float) -> ItemScoring:
        """Records as they would score if they were added now, under new ids."""
        scoring, terms = from_content(self.scorer, items), self.scorer.terms
        if terms:
            published = publication_times(items.records, now)
            scoring.term_values = term_values(terms, items.records, published)
        return scoring

    def entries(self, items: Content, published: Floats, log: EventLog) -> Entries:
        records = items.records
        positions = self.scorer.known.ids.rows(records.ids).astype(np.int32)
        is_estimated = self.is_estimated(positions)
        rows, others = np.flatnonzero(is_estimated), np.flatnonzero(~is_estimated)

        def estimate(chunk: slice) -> ItemScoring:
            return self._with_events(items.take(rows[chunk]), positions[rows[chunk]], log)

        pieces = in_chunks(estimate, len(rows), ITEMS_AT_ONCE, "Estimating") if len(rows) else []
        if len(others):
            pieces.append(self.from_base.take(positions[others]))
        scoring = ItemScoring.stack(pieces)
        if len(rows) and len(others):
            scoring = scoring.take(np.argsort(np.concatenate([rows, others])))
        scoring.term_values = term_values(self.scorer.terms, records, published)
        return Entries(
            records, items.features, scoring, positions, published, expiry_times(records)
        )

    def is_estimated(self, positions: Positions) -> Mask:
        """Whether we estimate these items ourselves: new ones, and the tail under `warm_tail`."""
        if (tail := self.tail_audiences) is None:
            return positions < 0
        return (positions < 0) | (tail.indptr[positions + 1] > tail.indptr[positions])

    def _with_events(self, items: Content, positions: Positions, log: EventLog) -> ItemScoring:
        known, ids, prior = (
            self.scorer.known,
            items.records.ids.tolist(),
            from_content(self.scorer, items),
        )
        active = [row for row, id_ in enumerate(ids) if positions[row] >= 0 or log.has_item(id_)]
        if not active:
            return prior
        found = [self._audience(ids[row], positions[row], log) for row in active]
        popularity = prior.popularity.copy()
        if known.histories is not None:  # Only then is popularity a count.
            inherited = np.where(positions[active] >= 0, 0, popularity[active])
            popularity[active] = inherited + [n_fans for _, n_fans in found]
        audiences = SparseRows.stack([audience for audience, _ in found])
        informed = np.flatnonzero(audiences.lengths)
        rows = np.array(active)[informed]
        if not len(rows):
            return replace(prior, popularity=popularity)

        starts = prior.estimates.take(rows)
        if self.updater.builds_on_base:
            tail = np.flatnonzero(positions[rows] >= 0)
            starts = with_rows(starts, tail, self.from_base.estimates.take(positions[rows[tail]]))
        updated = self.updater.update(
            known, starts, items.features.take(rows), audiences.take(informed)
        )
        sources = prior.sources.copy()
        sources[rows] = EVENTS
        estimates = with_rows(prior.estimates, rows, updated)
        return ItemScoring(estimates, sources, popularity, prior.term_values)

    def _audience(self, id_: Id, position: int, log: EventLog) -> tuple[SparseRows, int]:
        """The known users who met the item, by liking, and the number of all users who liked it."""
        (ids, weights, n_clicks), known = log.audience_of(id_, LATEST_CLICKS), self.scorer.known
        ids, weights = ids[~np.isnan(weights)], weights[~np.isnan(weights)]
        users = self.user_ids.rows(ids)
        if len(strangers := np.flatnonzero(users < 0)):
            numbers: dict[Id, int] = {}
            users[strangers] = [~numbers.setdefault(u, len(numbers)) for u in ids[strangers]]
        if position >= 0 and self.tail_audiences is not None:
            trained_users, trained_weights = self.tail_audiences.row(position)
            users, weights = np.r_[trained_users, users], np.r_[trained_weights, weights]
        users, weights, _ = combine_repeats(users, weights, known.feedback)
        preferences = known.feedback.preferences(weights)
        is_known = (users >= 0) & known.base.trained_users[users.clip(0)]
        n_fans = round((preferences > 0).sum() * max(n_clicks / LATEST_CLICKS, 1))
        return SparseRows.from_padded(users[None], (preferences * is_known)[None]), n_fans

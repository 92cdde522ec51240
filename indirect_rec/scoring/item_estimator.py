"""From records to catalogue entries: content first, then whatever events the items have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Mask, Positions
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
from indirect_rec.content.gaps import scale_by_comparable
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog
from indirect_rec.data.table import Table
from indirect_rec.model.also_chosen import NO_VISITORS
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates, widened
from indirect_rec.model.known import Known
from indirect_rec.model.term import Term, term_values
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.rows import with_rows
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.audiences import Audiences
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.scoring.visitors import VisitorReader

ITEMS_AT_ONCE = 128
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
    popularity = known.fallback_scores(known.popularity)
    scoring = ItemScoring(estimates, np.full(len(known), source, np.uint8), popularity, values)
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
    if np.count_nonzero(n_neighbours := estimates.neighbours.lengths) < len(items):
        unlike_anything = n_neighbours == 0
        sources[unlike_anything] = FALLBACK
        typical = widened(known.base.typical_item[None], estimates.vectors.shape[1])
        estimates.vectors[unlike_anything] = typical
    estimates.confidence = np.array(estimates.confidence, np.float32)
    scale_by_comparable(items.features, known.features, estimates.neighbours, estimates.confidence)
    popularity = known.fallback_scores(_inherited_popularity(known, estimates))
    return ItemScoring(estimates, sources, popularity, np.zeros((len(items), len(scorer.terms))))


def _inherited_popularity(known: Known, estimates: Estimates) -> Floats:
    above_prior = (estimates.neighbours @ known.popularity[:, None])[:, 0] - known.prior_popularity
    return known.prior_popularity + INHERITED_POPULARITY * estimates.confidence * above_prior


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

    def visitors(self, log: EventLog) -> VisitorReader:
        return VisitorReader(self.scorer.known, self.user_ids, log)

    def _with_events(self, items: Content, positions: Positions, log: EventLog) -> ItemScoring:
        known, prior = self.scorer.known, from_content(self.scorer, items)
        if positions.max() < 0 and not log.were_clicked(items.records.ids).any():
            return prior
        reader = Audiences(known, self.user_ids, self.tail_audiences, self.is_estimated)
        audiences, fans = reader.of(items.records.ids, positions, log)
        popularity = prior.popularity
        if known.histories is not None:  # Only then is popularity a count.
            inherited = _inherited_popularity(known, prior.estimates) * (positions < 0)
            popularity = known.fallback_scores(inherited + fans).astype(popularity.dtype)
        visitors = [NO_VISITORS] * len(items)
        if self.updater.reads_visitors:
            visitors = self.visitors(log).of(items.records.ids)
        rows = np.flatnonzero(audiences.lengths + [len(own.preferences) for own in visitors])
        if not len(rows):
            return replace(prior, popularity=popularity)

        starts = prior.estimates.take(rows)
        if self.updater.builds_on_base:
            tail = np.flatnonzero(positions[rows] >= 0)
            starts = with_rows(starts, tail, self.from_base.estimates.take(positions[rows[tail]]))
        updated = self.updater.update(
            known,
            starts,
            items.features.take(rows),
            audiences.take(rows),
            [visitors[r] for r in rows],
        )
        sources = prior.sources.copy()
        sources[rows] = EVENTS
        estimates = with_rows(prior.estimates, rows, updated)
        return ItemScoring(estimates, sources, popularity, prior.term_values)

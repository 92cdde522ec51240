"""Building a recommender's first state from a model, its items and its interactions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arguments import SCORE_ONLY, refuse_shared_names
from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.dates import publication_times
from indirect_rec.catalogue.entries import Segment
from indirect_rec.content.weighting import MAX_ITEMS
from indirect_rec.data.arrivals import first_event_times
from indirect_rec.data.events import Events, matrix_events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap, id_hashes, type_hint
from indirect_rec.data.joining import check_join, refuse_ids_with_gaps
from indirect_rec.data.log import EventLog
from indirect_rec.data.model_ids import ModelIds
from indirect_rec.data.table import Table
from indirect_rec.errors import ContentError, OptionError, UnknownIdError
from indirect_rec.index.choice import build_index
from indirect_rec.model.history_encoder import FoldInEncoder, HistoryEncoder
from indirect_rec.model.known import Known
from indirect_rec.model.rating_feedback import rating_feedback
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.ahead import compile_ahead
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.item_estimator import known_entries
from indirect_rec.serving import writes
from indirect_rec.serving.options import Options
from indirect_rec.serving.state import State
from indirect_rec.wrapping.alignment import content_signal
from indirect_rec.wrapping.encoding import Tuned, fit_encoder
from indirect_rec.wrapping.ranking import fit_ranker
from indirect_rec.wrapping.training import Training, by_position


def fit(
    training: Training,
    table: Table,
    options: Options,
    now: float,
    *,
    excused: Mask | None = None,
    kept: Tuned | None = None,
    earlier: State | None = None,
    side: str = "item",
) -> State:
    """`excused` rows need no record. `kept` is an earlier fit whose tuned settings to reuse.

    Items keep the dates that they have in an `earlier` state, and so do events that the training
    data gives no time. `side` is what a warning calls the table's rows.
    """
    compile_ahead()
    ids, trained, in_table = training.ids, training.trained_items, IdMap(table.ids)
    expected = trained if excused is None else trained & ~excused
    check_join(in_table, ids.items, ids.items_are_rows, expected, len(ids.users))
    if training.may_have_lost_ids:
        refuse_ids_with_gaps(in_table, expected)

    item_rows, trained_users = _in_hash_order(ids.items, trained), training.trained_users
    base = ModelView.of(
        training.model, item_rows, trained_users, _in_hash_order(ids.users, trained_users)
    )
    known_ids = IdMap(ids.items.ids[item_rows])
    table_rows = in_table.rows(known_ids.ids)
    described = table.take(table_rows[table_rows >= 0])
    sampled = base.item_vectors[np.flatnonzero(table_rows >= 0)[:MAX_ITEMS]]
    encoder, kernel = fit_encoder(described, sampled, options, earlier, kept)
    for column in encoder.embedded:  # all at once, under one progress bar
        column.vectors(table.column(column.name))
    records = _with_blanks(described, known_ids, table_rows >= 0)
    features = encoder.encode(records)
    if not features.has_content.any():
        raise ContentError(
            "No known item has usable content. Give words, tags, numbers or vectors."
        )
    index, recall = build_index(features, options.index, options.seed)

    histories, times = None, None
    if training.matrix is not None:
        histories, times = by_position(training.matrix, training.times, item_rows)
    feedback = _feedback_scale(training, base)
    if side == "user":  # A profile must reproduce the model's scores, and not the ratings.
        feedback = feedback.without_stated_ratings()
    if histories is not None and feedback.is_rating and len(np.unique(histories.data)) == 1:
        # These interactions say what was seen, and not how it was rated.
        histories = histories.with_data(np.full(len(histories.data), feedback.plain_like))
    published = np.full(len(base), -np.inf)
    if histories is not None and times is not None:
        published = first_event_times(histories.indices, times, len(base))
    view = TrainingView(
        base=base,
        ids=known_ids,
        index=index,
        kernel=kernel,
        feedback=feedback,
        histories=histories,
        popularity=_popularity(base, histories, feedback),
        times=times,
        encoder=encoder,
        records=records,
        published=publication_times(records, _earlier_dates(earlier, known_ids.ids, published)),
        signals=options.item_signals,
    )
    checks = {"index_recall": recall, "content_signal": content_signal(view, options.seed, side)}
    state = _fitted_state(view, ids, options, checks, kept.estimator if kept else None)
    if side == "item" and options.ranking is not SCORE_ONLY:
        state = replace(state, ranker=fit_ranker(view, state, earlier, kept is not None, now))

    new = table.take(np.flatnonzero(known_ids.rows(table.ids) < 0))
    state = writes.add(state, new, now, _earlier_dates(earlier, new.ids, np.full(len(new), now)))
    if state.tail_audiences is not None:
        state = writes.add(state, records.take(np.flatnonzero(state.tail_audiences.lengths)), now)
    for column in encoder.embedded:
        column.release()
    return _with_unlearned_interactions(state, training, now)


def _fitted_state(
    view: TrainingView,
    ids: ModelIds,
    options: Options,
    checks: dict[str, float],
    kept: Estimator | None,
) -> State:
    """Fit each method to the known items, which are all that the catalogue holds so far."""
    seed = options.seed
    estimator = options.strategy.fit(view, seed, kept)
    history_encoder: HistoryEncoder | None = FoldInEncoder.of(view) if view.base.factors else None
    if options.history_encoder:
        view.require("history_encoder=", factors=True)
        history_encoder = options.history_encoder.fit(view, seed)
    terms = tuple(term for each in options.all_terms if (term := each.fit(view, seed)) is not None)
    refuse_shared_names("terms", terms)
    return State(
        options=options,
        model_ids=ids,
        encoder=view.encoder,
        known=view.for_serving(),
        estimator=estimator,
        updater=options.updater.fit(view, estimator, seed),
        history_encoder=history_encoder,
        tail_audiences=_tail_audiences(view, options.warm_tail),
        checks=checks,
        catalogue=Catalogue.of(Segment.of(known_entries(view, terms), view.ids)),
        log=EventLog(),
        terms=terms,
    )


def _earlier_dates(earlier: State | None, ids: NDArray[Any], otherwise: Floats) -> Floats:
    if earlier is None:
        return otherwise
    published = earlier.catalogue.published(ids, -np.inf)
    return np.where(np.isfinite(published), published, otherwise)


def _in_hash_order(ids: IdMap, chosen: Mask) -> Rows:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(id_hashes(ids.ids[rows]), kind="stable")]


def _with_blanks(described: Table, known_ids: IdMap, is_described: Mask) -> Table:
    """A record for every position, empty where the table has none."""
    if is_described.all():
        return Table(known_ids.ids, described.columns)
    joined = Table.stack([described, Table(known_ids.ids[~is_described], {})])
    return joined.take(np.argsort(np.argsort(~is_described, kind="stable")))


def _feedback_scale(training: Training, base: ModelView) -> FeedbackScale:
    if training.model.feedback == "ratings":
        return rating_feedback(base, training.matrix)
    if training.matrix is None:
        return FeedbackScale()
    return FeedbackScale.fit(False, training.matrix.data)


def _popularity(base: ModelView, histories: SparseRows | None, feedback: FeedbackScale) -> Floats:
    if histories is not None:
        liked = histories.indices[feedback.preferences(histories.data) > 0]
        return np.bincount(liked, minlength=len(base)).astype(np.float32)
    if not base.factors:
        return base.item_vectors.mean(axis=1)
    return base.item_vectors @ base.user_vectors(np.flatnonzero(base.trained_users)).mean(axis=0)


def _tail_audiences(known: Known, fewer_than: int) -> SparseRows | None:
    if not fewer_than:
        return None
    if known.histories is None:
        raise OptionError("warm_tail needs each item's events. Pass interactions= as well.")
    audiences = known.histories.transposed(len(known))
    is_tail = audiences.lengths < fewer_than
    stacked = SparseRows.stack([audiences, SparseRows.empty(1)])
    return stacked.take(np.where(is_tail, np.arange(len(known)), -1))


def _with_unlearned_interactions(state: State, training: Training, now: float) -> State:
    """Interactions with items that the model didn't learn are those items' first events."""
    pieces, ids = [training.beyond_the_model], training.ids
    unknown = pieces[0].items[state.catalogue.places(pieces[0].items) < 0]
    if len(unknown):
        raise UnknownIdError(
            f"Item {unknown.item(0)!r} in the interactions is in neither the model nor the items."
            f"{type_hint(unknown.item(0), ids.items)}",
            "Pass item_ids=, or add its record.",
            code="item_without_row",
        )
    untrained = np.flatnonzero(~training.trained_items)
    if training.matrix is not None and len(untrained):
        columns = training.matrix[:, untrained]
        pieces.append(matrix_events(columns, ids.users.ids, ids.items.ids[untrained]))
    # Without a time they precede every event, or a later `trained_until` would keep them too.
    events = writes.filled_in(state.known.feedback, Events.stack(pieces), 0.0)
    return writes.observe(state, events, "skip", now)[0] if len(events) else state

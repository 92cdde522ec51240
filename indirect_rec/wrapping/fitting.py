"""Building a recommender's first state from a model, its items and its interactions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import Segment
from indirect_rec.catalogue.ids import IdMap, id_hashes, type_hint
from indirect_rec.catalogue.joining import check_join
from indirect_rec.catalogue.table import Table
from indirect_rec.content.alignment import content_signal
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.weighting import Kernel, sample_size, tune_similarity
from indirect_rec.errors import ContentError, OptionError, UnknownIdError
from indirect_rec.feedback.events import Events, matrix_events
from indirect_rec.feedback.log import EventLog
from indirect_rec.feedback.taste import Taste
from indirect_rec.index.choice import build_index
from indirect_rec.known import Base, Known
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranking.publication import with_age_term
from indirect_rec.serving import writes
from indirect_rec.serving.estimating import known_entries
from indirect_rec.serving.state import State
from indirect_rec.visitors.fold_in import FoldInEncoder, HistoryEncoder
from indirect_rec.wrapping.options import Options
from indirect_rec.wrapping.training import Training


def fit(
    training: Training,
    table: Table,
    options: Options,
    now: float,
    *,
    excused: Mask | None = None,
    kept: State | None = None,
    side: str = "item",
) -> State:
    """`excused` rows need no record. `kept` is an earlier state whose tuned settings to reuse.

    `side` is what a warning calls the table's rows.
    """
    ids, trained, in_table = training.ids, training.trained_items, IdMap(table.ids)
    expected = trained if excused is None else trained & ~excused
    check_join(in_table, ids.items, ids.items_are_rows, expected, len(ids.users))

    item_rows, trained_users = _in_hash_order(ids.items, trained), training.trained_users
    base = Base.of(
        training.model, item_rows, trained_users, _in_hash_order(ids.users, trained_users)
    )
    known_ids = IdMap(ids.items.ids[item_rows])
    table_rows = in_table.rows(known_ids.ids)
    described = table.take(table_rows[table_rows >= 0])
    encoder, kernel = _fit_encoder(described, base.profiles, table_rows >= 0, options, kept)
    records = _with_blanks(described, known_ids, table_rows >= 0)
    features = encoder.encode(records)
    if not features.has_content.any():
        raise ContentError(
            "No known item has usable content. Give words, tags, numbers or vectors."
        )
    index, recall = build_index(features, options.index, options.seed)

    histories, times = _by_position(training, item_rows)
    taste = _taste(training, base)
    if histories is not None and taste.is_rating and len(np.unique(histories.data)) == 1:
        # These interactions say what was seen, and not how it was rated.
        histories = histories.with_data(np.full(len(histories.data), taste.plain_like))
    known = Known(
        base, known_ids, index, kernel, taste, histories, times, _popularity(base, histories, taste)
    )
    known = replace(known, encoder=encoder, records=records)
    checks = {"index_recall": recall, "content_signal": content_signal(known, options.seed, side)}
    estimator = options.strategy.fit(known, options.seed, kept.estimator if kept else None)
    updater = options.updater.fit(known, estimator, options.seed)
    history_encoder: HistoryEncoder | None = FoldInEncoder.of(known) if base.factors else None
    if options.history_encoder:
        known.require("history_encoder=", factors=True)
        history_encoder = options.history_encoder.fit(known, options.seed)
    timed, known = known, replace(known, times=None, encoder=None, records=None)
    state = State(
        options,
        ids,
        encoder,
        known,
        estimator,
        updater,
        history_encoder,
        _tail_audiences(known, options.warm_tail),
        checks,
        Catalogue.of(Segment.of(known_entries(known, records), known_ids)),
        EventLog(),
    )
    if options.freshness:
        state = with_age_term(state, timed, table)

    state = writes.add(state, table.take(np.flatnonzero(known_ids.rows(table.ids) < 0)), now)
    if state.tail_audiences is not None:
        state = writes.add(state, records.take(np.flatnonzero(state.tail_audiences.lengths)), now)
    return _with_unlearned_interactions(state, training, now)


def _in_hash_order(ids: IdMap, chosen: Mask) -> Rows:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(id_hashes(ids.ids[rows]), kind="stable")]


def _fit_encoder(
    described: Table, profiles: Floats, is_described: Mask, options: Options, kept: State | None
) -> tuple[Encoder, Kernel]:
    encoder = Encoder.fit(described, options.columns)
    if kept and kept.encoder.block_names == encoder.block_names:
        return encoder.weighted(kept.encoder.weights), kept.known.kernel
    if not options.strategy.tunes_similarity:
        return encoder, Kernel()
    rng = np.random.default_rng(options.seed)
    sample = rng.permutation(len(described))[: sample_size(len(encoder.weights))]
    vectors = profiles[np.flatnonzero(is_described)[sample]]
    blocks = encoder.blocks(described.take(sample))
    weights, kernel = tune_similarity(blocks, vectors - vectors.mean(axis=0))
    return encoder.weighted(weights), kernel


def _with_blanks(described: Table, known_ids: IdMap, is_described: Mask) -> Table:
    """A record for every position, empty where the table has none."""
    if is_described.all():
        return Table(known_ids.ids, described.columns)
    joined = Table.stack([described, Table(known_ids.ids[~is_described], {})])
    return joined.take(np.argsort(np.argsort(~is_described, kind="stable")))


def _by_position(training: Training, item_rows: Rows) -> tuple[SparseRows | None, Floats | None]:
    if (matrix := training.matrix) is None:
        return None, None
    if training.times is None:
        return SparseRows.of(matrix[:, item_rows].sorted_indices()), None
    numbered = sp.csr_matrix((np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    moved = numbered[:, item_rows].sorted_indices()
    return SparseRows.of(moved).with_data(matrix.data[moved.data]), training.times[moved.data]


def _taste(training: Training, base: Base) -> Taste:
    is_rating = training.model.feedback == "ratings"
    if training.matrix is not None and (not is_rating or np.ptp(training.matrix.data)):
        return Taste.fit(is_rating, training.matrix.data)
    if not is_rating:
        return Taste()
    # Predictions stand in for the ratings, which spread about twice as wide.
    predicted = base.predict(np.flatnonzero(base.trained_users)[:256], np.arange(len(base))[:256])
    return Taste(True, float(predicted.mean()), 2 * float(predicted.std()) or 1.0)


def _popularity(base: Base, histories: SparseRows | None, taste: Taste) -> Floats:
    if histories is not None:
        liked = histories.indices[taste.likes(histories.data) > 0]
        return np.bincount(liked, minlength=len(base)).astype(np.float32)
    if not base.factors:
        return base.profiles.mean(axis=1)
    return base.profiles @ base.user_vectors(np.flatnonzero(base.trained_users)).mean(axis=0)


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
            f"{type_hint(unknown.item(0), ids.items)} Pass item_ids=, or add its record."
        )
    untrained = np.flatnonzero(~training.trained_items)
    if training.matrix is not None and len(untrained):
        columns = training.matrix[:, untrained]
        pieces.append(matrix_events(columns, ids.users.ids, ids.items.ids[untrained]))
    # Without a time they precede every event, or a later `trained_until` would keep them too.
    events = writes.filled_in(state, Events.stack(pieces), 0.0)
    return writes.observe(state, events, "skip", now)[0] if len(events) else state

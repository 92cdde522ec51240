"""The two ways to make a recommender: from a trained model, and from a saved folder."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from indirect_rec.arguments import Ranking
from indirect_rec.catalogue.dates import check_expiry
from indirect_rec.content.embeddings import EmbeddingChoice
from indirect_rec.data.joining import with_model_ids
from indirect_rec.data.reading import read_table
from indirect_rec.inputs import (
    Clock,
    Events,
    Id,
    Items,
    Matrix,
    Path,
)
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.model.strategy import Strategy
from indirect_rec.model.term import TermSettings
from indirect_rec.model.updater import Updater
from indirect_rec.ranker.contract import RankSignal
from indirect_rec.recommender import Recommender, serving_from
from indirect_rec.serving.lineage import Lineage
from indirect_rec.serving.live import Live
from indirect_rec.serving.options import Options
from indirect_rec.terms.freshness import Freshness
from indirect_rec.wrapping.fitting import fit
from indirect_rec.wrapping.profiles import with_fresh_profiles, with_profiles
from indirect_rec.wrapping.training import Training


def wrap(
    model: object,
    items: Items | Sequence[str] | Matrix,
    *,
    interactions: Events | None = None,
    user_ids: Iterable[Id] | None = None,
    item_ids: Iterable[Id] | None = None,
    id_column: str = "item_id",
    columns: Mapping[str, Any] | None = None,
    embeddings: EmbeddingChoice = False,
    strategy: Strategy | str = "auto",
    ranking: Ranking = "auto",
    index: str = "auto",
    updater: Updater | None = None,
    warm_tail: int = 0,
    freshness: Freshness | bool | None = None,
    signals: Sequence[ItemSignal | RankSignal] = (),
    terms: Sequence[TermSettings] = (),
    history_encoder: HistoryEncoder | None = None,
    users: Items | None = None,
    user_columns: Mapping[str, Any] | None = None,
    user_strategy: Strategy | str = "ridge",
    seed: int = 0,
    clock: Clock = time.time,
) -> Recommender:
    """Teach a trained model to score items that it has never seen. The model is only read.

    Args:
        model: The base model: a trained model of a library that has an adapter, or a
            `Factors`, `Predictor`, `ItemSimilarities` or other `BaseModel`.
        items: The catalogue, whose columns are the items' content. Items that the model doesn't
            know become new items. A list of texts or a matrix is read in the model's row order.
        interactions: The model's whole training data. It teaches the ranker, makes scores more
            accurate and says what each user has seen. Give it timestamps if you have them.
        user_ids: The users' ids in the model's row order. By default they are the ids that the
            model carries, or else the rows' numbers.
        item_ids: The same for the items.
        id_column: The column of `items` that holds the ids.
        columns: Kinds that override the inferred ones, by column: `"text"`, `"category"`,
            `"tags"`, `"number"`, `"date"`, `"vector"`, `"embedding"` or `"ignore"`.
        embeddings: `True`, or a model's name or folder, adds a sentence embedding to the texts
            where it helps.
        strategy: How new items are estimated: `"auto"`, `"ridge"`, `"nearest"`,
            `"weighted_average"`, `"soft_clusters"`, `"dropoutnet"`, or an object with settings.
        ranking: `"auto"` orders lists with the learned ranker, and `"score"` by the score alone.
            A list call can override it.
        index: How similar known items are found: `"auto"`, `"exact"`, `"pruned"`, `"hnsw"` or
            `"annoy"`.
        updater: Replaces the way in which an item's first events move its estimate.
        warm_tail: Known items with fewer training events than this are scored from their content
            and events, as new items are. It needs `interactions`.
        freshness: Adds a term for young items to every score. `True` learns it from timestamps.
        signals: Your own inputs to the ranker or to the default strategy.
        terms: Your own addends to every score.
        history_encoder: Replaces the way in which a new user's history becomes a vector.
        users: Profiles of users, in any form that items come in, with the id column `user_id`.
            New users can then be scored from a profile.
        user_columns: As `columns`, for the profiles.
        user_strategy: As `strategy`, for the profiles.
        seed: For one seed on one machine, results don't depend on row order, threads or
            batching, beyond rounding.
        clock: Tells the time, for expiry and ages.

    Returns:
        A recommender that scores and lists known and new items together.

    Raises:
        ModelError: The model is unsupported or untrained, or lacks what an option needs.
        IdError: The ids are malformed, repeated or out of step with the model.
        ContentError: The items or profiles can't be read.
        EventError: The interactions can't be read.
        OptionError: An option is out of range, or conflicts with another.
        MissingExtraError: An option needs a library that is not installed.

    Warns:
        IndirectRecWarning: Content predicts the model no better than shuffled content does, which
            usually means that the ids are misaligned; or a part of the input was passed over.

    Examples:
        >>> from indirect_rec import demo, wrap
        >>> site = demo.news_site()
        >>> ids = {"user_ids": site.user_ids, "item_ids": site.item_ids}
        >>> rec = wrap(site.train_als(), site.articles, interactions=site.clicks, **ids)
        >>> rec.add_items(site.new_articles)
        >>> rec.summary().headline
        '600 users, 400 known items, 40 new items, 0 events'
    """
    options = Options(
        id_column=id_column,
        columns=columns,
        embeddings=embeddings,
        strategy=strategy,
        ranking=ranking,
        index=index,
        updater=updater,
        warm_tail=warm_tail,
        freshness=freshness,
        signals=signals,
        terms=terms,
        history_encoder=history_encoder,
        user_columns=user_columns,
        user_strategy=user_strategy,
        seed=seed,
    )
    training = Training.read(model, interactions, user_ids, item_ids, id_column)
    ids = training.ids
    table = with_model_ids(*read_table(items, id_column), ids.items, ids.items_are_rows)
    now = clock()
    check_expiry(table, now)
    state = with_profiles(fit(training, table, options, now), training, users, now)
    return Recommender(serving_from(replace(state, lineage=Lineage(wrapped=float(now)))), clock)


def load(path: Path, model: object = None, *, clock: Clock = time.time) -> Recommender:
    """Open a saved folder. Its arrays are memory-mapped, so that processes share one copy.

    Args:
        path: A folder that `Recommender.save` wrote.
        model: The base model, if it is a predict function, which isn't saved. Factor and
            item-item models load without it, and without their library.
        clock: Tells the time, for expiry and ages.

    Returns:
        The recommender as it was saved, with every write that a service has acknowledged since.
        Its `refresh` follows this folder.

    Raises:
        StorageError: The folder is missing, damaged or from a later release.
        ModelError: A predict function is needed, or doesn't give the scores that were saved.

    Examples:
        >>> rec.save("model")
        >>> load("model").recommend("reader-001") == rec.recommend("reader-001")
        True
    """
    return Recommender(Live.of_folder(path, model, with_fresh_profiles), clock)

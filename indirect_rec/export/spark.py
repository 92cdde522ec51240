"""New items for a Spark ALS model, at the scale of the cluster.

The item side is broadcast. User factors and histories stay in their partitions, where each batch
of users is served by `spark_workers`, with the code that serves them on one machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from indirect_rec.adapters.spark import adapt
from indirect_rec.arguments import flag, whole_number
from indirect_rec.base_model import Factors, Feedback
from indirect_rec.constructors import wrap
from indirect_rec.errors import (
    ContentError,
    EventError,
    IdError,
    ModelError,
    OptionError,
    StorageError,
    examples,
    quoted,
)
from indirect_rec.export import spark_workers
from indirect_rec.extras import import_extra
from indirect_rec.inputs import Items
from indirect_rec.recommender import Recommender

if TYPE_CHECKING:
    from pyspark.ml.recommendation import ALS, ALSModel
    from pyspark.sql import DataFrame

JAVA_CLASS = "org.apache.spark.ml.recommendation.ALSModel"
FACTORS = "id int, features array<float>"


def wrap_als(
    model: ALSModel,
    items: Items | DataFrame,
    *,
    interactions: DataFrame | None = None,
    als: ALS | None = None,
    sample_users: int = 20_000,
    **options: Any,
) -> Recommender:
    """Wrap a model with too many users for the driver, by tuning on a sample of them.

    The driver receives the items' factors and records, and the sample's factors and events.

    Args:
        model: The trained model.
        items: The catalogue, with an `item_id` column. A DataFrame is collected.
        interactions: The training data, under the model's column names.
        als: The estimator that trained the model, whose settings the model doesn't keep.
        sample_users: The size of the sample.
        **options: Options of `wrap`.

    Returns:
        A recommender that knows only the sampled users. Serve the rest through `recommend`.

    Raises:
        IndirectRecError: For the same causes as `wrap`.
    """
    sql, size = _functions(), whole_number("sample_users", sample_users)
    _check_is_als(model)
    sample = model.userFactors.orderBy(sql.xxhash64("id")).limit(size).select("id")
    users = sample.toArrow()["id"].to_pylist()
    settings = {}
    if als is not None:
        settings = {
            "implicit_prefs": als.getImplicitPrefs(),
            "reg_param": als.getRegParam(),
            "alpha": als.getAlpha(),
            "nonnegative": als.getNonnegative(),
        }
    base, events = adapt(model, users=users, **settings), None
    if interactions is not None:
        trained = model.itemFactors.select(sql.col("id").alias("item_id"))
        events = _events(model, interactions, als, base.feedback)
        events = events.where(sql.col("user_id").isin(users))
        events = events.join(trained, "item_id", "semi").toArrow()
    table = items.toArrow() if hasattr(items, "toArrow") else items
    return wrap(base, table, interactions=events, **options)


def item_vectors(rec: Recommender, items: DataFrame) -> DataFrame:
    """Estimate new items on the workers, as `add_items` would, without storing them.

    Args:
        rec: The recommender, which is broadcast.
        items: The items' records.

    Returns:
        The id and the `features` of each unexpired item.
    """
    id_column = rec.schema.id_column
    if id_column not in items.columns:
        raise ContentError(
            f"The items have the columns {examples(items.columns, 10)}. Name the ids {id_column}."
        )
    rec.item_vectors([])  # A model without factors is refused here, not on the workers.
    schema = f"`{id_column}` {items.schema[id_column].dataType.simpleString()}, "
    return _on_workers(rec, items, spark_workers.item_vectors, schema + "features array<float>")


def recommend(
    rec: Recommender,
    model: ALSModel,
    users: DataFrame | None = None,
    n: int = 10,
    *,
    interactions: DataFrame | None = None,
    als: ALS | None = None,
    **options: Any,
) -> DataFrame:
    """List the best items for many users, whose factors and events stay on the workers.

    Args:
        rec: The recommender, which is broadcast.
        model: The model that it wraps.
        users: The users, under the model's column name; by default, all the model's.
        n: The length of each list.
        interactions: The users' events, under the model's column names.
        als: The estimator that trained the model, which names the column of ratings.
        **options: Options of `Recommender.recommend_many`, which hold for every user.

    Returns:
        A table of `user_id`, `rank`, `item_id`, `score`, `source` and `reason`.
    """
    sql = _functions()
    _check_is_wrapped(rec, model)
    if interactions is None and flag("exclude_seen", options.get("exclude_seen", True)):
        raise OptionError(
            "Nothing says which items users have already seen. Pass the training DataFrame as "
            "interactions=, or accept repeats with exclude_seen=False."
        )
    rec.recommend_many([], n, **options)  # Bad options are refused here, not on the workers.

    frame = model.userFactors.withColumnRenamed("id", "user_id")
    if users is not None:
        asked = _renamed(users, "users", {"user_id": model.getUserCol()})
        frame = asked.distinct().join(frame, "user_id", "left")
    if interactions is not None:
        events = _events(model, interactions, als, rec.model.feedback)
        histories = events.groupBy("user_id").agg(sql.collect_list(sql.struct("*")).alias("events"))
        frame = frame.join(histories, "user_id", "left")
    item_type = "bigint" if rec.schema.has_integer_item_ids else "string"
    schema = (
        f"user_id bigint, rank int, item_id {item_type}, score float, source string, reason string"
    )
    return _on_workers(rec, frame, partial(spark_workers.recommend, n=n, **options), schema)


def save_als(
    rec: Recommender, model: ALSModel, path: str, *, new_items: DataFrame | None = None
) -> None:
    """Write an ALS model of the live catalogue, for `ALSModel.load` to open.

    Its factors are `user_vectors` and `item_vectors`, so its rank may exceed the original's.

    Args:
        rec: The recommender.
        model: The model that it wraps.
        path: Where to write. A path that holds a model is refused.
        new_items: The records of further items to include.
    """
    _check_is_wrapped(rec, model)
    from pyspark.errors import AnalysisException
    from pyspark.ml.util import DefaultParamsWriter

    spark, path = model.itemFactors.sparkSession, str(path)
    ids, vectors = rec.item_vectors()
    _check_fit_als(ids)
    items = spark.createDataFrame(spark_workers.vector_table("id", ids, vectors), FACTORS)
    if new_items is not None:
        added = item_vectors(rec, new_items).toDF("id", "features")
        added_ids = new_items.select(rec.schema.id_column).toDF("id")
        _check_new_ids(added_ids)
        added = added.withColumn("id", added["id"].cast("int"))
        items = items.join(added_ids, "id", "anti").union(added)
    users = model.userFactors.withColumnRenamed("id", "user_id")
    try:
        items.write.parquet(f"{path}/itemFactors")
    except AnalysisException as error:
        if error.getCondition() != "PATH_ALREADY_EXISTS":
            raise
        raise StorageError(f"{path!r} already holds a model. Choose a new path.") from None
    _on_workers(rec, users, spark_workers.user_vectors, FACTORS).write.parquet(
        f"{path}/userFactors"
    )
    # Last, so that a copy which was cut short doesn't load.
    metadata = {"class": JAVA_CLASS, "rank": vectors.shape[1]}
    DefaultParamsWriter.saveMetadata(model, path, spark, metadata)


def _functions() -> Any:
    return import_extra("pyspark.sql.functions", "spark")


def _on_workers(
    rec: Recommender, frame: DataFrame, job: Callable[..., Any], schema: str
) -> DataFrame:
    snapshot = frame.sparkSession.sparkContext.broadcast(spark_workers.frozen(rec))
    columns = frame.sparkSession.createDataFrame([], schema).toArrow().schema

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            yield from job(snapshot.value, batch).cast(columns).to_batches()

    return frame.mapInArrow(run, schema)


def _events(model: ALSModel, interactions: DataFrame, als: Any, feedback: Feedback) -> DataFrame:
    columns = {"user_id": model.getUserCol(), "item_id": model.getItemCol()}
    if "timestamp" in interactions.columns:
        columns["timestamp"] = "timestamp"
    usual = [name for name in ("weight", "rating") if name in interactions.columns]
    if als is not None and (als.getRatingCol() != "rating" or "rating" in usual):
        if als.getRatingCol():  # Without one, Spark weighs every event alike.
            columns["weight"] = als.getRatingCol()
    elif usual:
        columns["weight"] = usual[0]
    elif feedback == "ratings":
        _refuse_unread_numbers(interactions.drop(*columns.values()))
    return _renamed(interactions, "interactions", columns)


def _refuse_unread_numbers(unread: DataFrame) -> None:
    from pyspark.sql.types import NumericType

    if numbers := [f.name for f in unread.schema.fields if isinstance(f.dataType, NumericType)]:
        raise EventError(
            f"The model predicts ratings, and the interactions may hold them in "
            f"{examples(numbers)}. Pass the estimator as als=, name the column rating, or drop it."
        )


def _renamed(frame: DataFrame, name: str, columns: dict[str, str]) -> DataFrame:
    if missing := [column for column in columns.values() if column not in frame.columns]:
        raise EventError(
            f"The {name} lack {examples(missing)}, and have {examples(frame.columns, 10)}. "
            "Use the column names that the model was trained with."
        )
    return frame.select(*(frame[column].alias(new) for new, column in columns.items()))


def _check_is_als(model: Any) -> None:
    if not hasattr(model, "itemFactors"):
        raise ModelError(
            f"The model is {quoted(model)}. Pass a fitted ALSModel, or ALSModel.load()."
        )


def _check_is_wrapped(rec: Recommender, model: ALSModel) -> None:
    _check_is_als(model)
    item, features = model.itemFactors.take(1)[0]
    factors, rows = rec.model, np.flatnonzero(rec.schema.item_ids == item)
    if not (isinstance(factors, Factors) and np.array_equal(factors.items[rows], [features])):
        raise ModelError(
            f"The recommender wraps another model: they differ on item {item}. "
            "After a retrain, wrap the new model first."
        )


def _check_fit_als(ids: list[Any]) -> None:
    if unfit := [id_ for id_ in ids if type(id_) is not int or not -(2**31) <= id_ < 2**31]:
        raise IdError(f"ALS ids are 32-bit integers, unlike {examples(unfit)}. Number the items.")


def _check_new_ids(ids: DataFrame) -> None:
    extremes = ids.selectExpr("min(id)", "max(id)").collect()[0]
    _check_fit_als([id_ for id_ in extremes if id_ is not None])
    if repeated := ids.groupBy("id").count().where("count > 1").take(4):
        listed = examples(id_ for id_, _ in repeated)
        raise IdError(f"Duplicate ids in new_items: {listed}. Keep one entry for each id.")

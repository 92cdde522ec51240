import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from ranker import news

from indirect_rec import wrap
from indirect_rec.adapters.spark import adapt
from indirect_rec.errors import EventError, IdError, ModelError, OptionError, StorageError
from indirect_rec.export import spark as on_spark
from indirect_rec.testing import ACTIVE_USERS, TOPICS, AdapterContract, planted

pytest.importorskip("pyarrow")
sql = pytest.importorskip("pyspark.sql")
ml = pytest.importorskip("pyspark.ml.recommendation")
pytestmark = [
    pytest.mark.usefixtures("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
    pytest.mark.filterwarnings("ignore:The copy keyword is deprecated"),
]

DATA = planted()
USERS = np.take(DATA.user_ids, ACTIVE_USERS).tolist()
NEW = pd.DataFrame({"item_id": range(6), "title": [*TOPICS, "lions", "orbit market", "unheard of"]})
COLUMNS = {"user_id": "user", "item_id": "item", "weight": "rating"}


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.codegen.wholeStage": "false",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "20",
        }
        session = sql.SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        yield session
        session.stop()


def frame(table):
    return sql.SparkSession.active().createDataFrame(table)


def events_frame(events=DATA.events):
    return frame(events.rename(columns=COLUMNS))


def estimator(implicit=True):
    blocks = {"numUserBlocks": 1, "numItemBlocks": 1}
    return ml.ALS(rank=4, maxIter=4, regParam=0.1, alpha=2, implicitPrefs=implicit, **blocks)


@cache
def trained(feedback="implicit"):
    return estimator(feedback == "implicit").setSeed(0).fit(events_frame(planted(feedback).events))


def predicted(model, users, items):
    pairs = pd.MultiIndex.from_product([sorted({*users}), sorted({*items})], names=["user", "item"])
    scores = model.transform(frame(pairs.to_frame(index=False))).toPandas()
    return scores.pivot(index="user", columns="item", values="prediction").loc[users, items].values


def grown(rec):
    rec.add_items(NEW)
    return rec


@pytest.fixture(scope="module")
def sampled(spark):
    """A recommender that holds a third of the users."""
    options = {"interactions": events_frame(), "als": estimator(), "sample_users": 30}
    return grown(on_spark.wrap_als(trained(), frame(DATA.items), **options))


@pytest.fixture(scope="module")
def whole(spark):
    base = adapt(trained(), implicit_prefs=True, reg_param=0.1, alpha=2)
    return grown(wrap(base, DATA.items, interactions=DATA.events))


def assert_same_lists(ours, theirs):
    ours, theirs = (
        lists.sort_values(["user_id", "rank"]).reset_index(drop=True)
        for lists in (ours.toPandas(), theirs.to_frame())
    )
    assert_allclose(ours.pop("score"), theirs.pop("score"), atol=1e-4)
    assert ours.to_dict("list") == theirs.to_dict("list")


class TestALS(AdapterContract):
    def create(self, data):
        return estimator()

    def fit(self, model, data):
        return trained()

    def library_scores(self, model, data, users, items):
        return predicted(model, np.take(data.user_ids, users), np.take(data.item_ids, items))

    def state(self, model):
        return model.userFactors.collect(), model.itemFactors.collect(), model.extractParamMap()


@pytest.mark.parametrize("feedback", ["implicit", "ratings"])
def test_a_new_user_is_solved_as_spark_solves_its_own(feedback):
    data, model = planted(feedback), trained(feedback)
    assert adapt(model).feedback == feedback
    base = adapt(model, reg_param=0.1, alpha=2)
    rec = wrap(base, data.items, interactions=data.events, strategy="nearest")
    user = data.user_ids[0]
    history = dict(data.events.query("user_id == @user")[["item_id", "weight"]].values)
    # Spark's last step solves the users from the final items.
    own = rec.score_matrix([user], base.item_ids)
    assert_allclose(rec.score_matrix([None], base.item_ids, history=[history]), own, atol=1e-3)


@pytest.mark.parametrize(
    ("implicit", "nonnegative"), [(True, False), (True, True), (False, True), (False, False)]
)
def test_the_estimators_rating_column_and_solver_are_followed(implicit, nonnegative):
    data = planted("ratings")
    # An implicit model gets zeros and dislikes, which Spark leaves out of its ridge.
    events = data.events.assign(weight=data.events["weight"] - 2 * implicit)
    table = frame(events.rename(columns=COLUMNS | {"weight": "stars"}).assign(weight=9.0))
    als = estimator(implicit).setSeed(0).setRatingCol("stars").setNonnegative(nonnegative)
    model = als.fit(table)
    rec = grown(on_spark.wrap_als(model, data.items, interactions=table, als=als))
    items, users = rec.schema.item_ids.tolist(), USERS[:5]
    histories = [events[events["user_id"] == u].set_index("item_id")["weight"] for u in users]
    visitors = rec.score_matrix([None] * 5, items, history=histories)
    assert_allclose(visitors, rec.score_matrix(users, items), atol=2e-3)
    if nonnegative:
        return

    settings = {"implicit_prefs": implicit, "reg_param": 0.1, "alpha": 2}
    expected = grown(wrap(adapt(model, **settings), data.items, interactions=events))
    lists = on_spark.recommend(rec, model, n=5, interactions=table, als=als, new_share=0.4)
    assert_same_lists(lists, expected.recommend_many(USERS, 5, new_share=0.4))
    if not implicit:
        with pytest.raises(EventError, match=r"'stars'.*als="):
            on_spark.recommend(rec, model, interactions=table.drop("weight"))


def test_a_saved_model_is_read_without_spark(tmp_path):
    trained().save(str(tmp_path / "als"))
    code = (
        "import sys; from indirect_rec.adapting import as_base_model; base = as_base_model('als');"
        "print(base.item_ids, base.users.tolist(), 'pyspark' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    live = adapt(trained())
    assert printed == f"{live.item_ids} {live.users.tolist()} False\n"
    assert adapt(tmp_path / "als", users=USERS[:2]).user_ids == sorted(USERS[:2])

    for file in (tmp_path / "als" / "itemFactors").glob("*.parquet"):
        os.truncate(file, 20)
    with pytest.raises(ModelError, match="Can't read the Spark ALS model"):
        adapt(tmp_path / "als")


def test_item_vectors_equal_those_of_one_machine(whole):
    items = NEW.assign(item_id=NEW["item_id"] + 10)
    vectors = on_spark.item_vectors(whole, frame(items).repartition(2)).toPandas()
    assert_allclose(
        np.stack(vectors.sort_values("item_id")["features"]),
        whole.item_vectors(NEW["item_id"]).vectors,
        atol=1e-6,
    )
    assert not whole.has_item(10)


@pytest.mark.parametrize("options", [{}, {"new_share": 0.4, "exclude": [0, DATA.item_ids[0]]}])
def test_lists_equal_those_of_one_machine(whole, options):
    lists = on_spark.recommend(whole, trained(), n=5, interactions=events_frame(), **options)
    assert_same_lists(lists, whole.recommend_many(USERS, 5, **options))


def test_ranked_lists_equal_those_of_one_machine():
    past = news.SITE.between(news.START, news.NOW)
    times = pd.to_datetime(past.timestamp, unit="s", utc=True)
    events, als = events_frame(past.assign(timestamp=times, weight=1.0)), estimator().setSeed(0)
    model, items = als.fit(events), news.SITE.published(0, news.NOW)
    rec = on_spark.wrap_als(model, items, interactions=events, als=als, clock=news.Clock())
    news.run_until(rec, news.NOW + news.HOUR)
    assert rec.summary().ranker["tick_seconds"]
    users = frame(pd.DataFrame({"user": news.USERS}))
    lists = on_spark.recommend(rec, model, users, 5, interactions=events, als=als)
    assert_same_lists(lists, rec.recommend_many(news.USERS, 5))


def test_users_outside_the_drivers_sample_are_served(sampled, whole):
    assert sum(map(sampled.has_user, USERS)) == 30
    lists = on_spark.recommend(sampled, trained(), n=70, interactions=events_frame()).toPandas()
    assert set(lists["user_id"]) == set(USERS)
    assert lists.merge(DATA.events).empty
    known = lists.query("source == 'base'")
    own = [whole.score(*pair) for pair in zip(known["user_id"], known["item_id"], strict=True)]
    assert_allclose(known["score"], own, atol=1e-5)
    firsts = lists.query("item_id < 3").sort_values("rank").groupby("user_id")["item_id"].first()
    assert np.mean(firsts[USERS] == ACTIVE_USERS % 3) > 0.8


def test_users_without_factors_are_solved_from_their_events_or_get_the_fallback(whole):
    history = {DATA.item_ids[0]: 2.0, 3: 1.0}
    events = pd.DataFrame({"user_id": 1, "item_id": [*history], "weight": [*history.values()]})
    options = {"n": 3, "on_unknown": "fallback"}
    users = frame(pd.DataFrame({"user": [1, 2, 2]}))
    lists = on_spark.recommend(
        whole, trained(), users, interactions=events_frame(events), **options
    )
    assert_same_lists(lists, whole.recommend_many([1, 2], history={1: history}, **options))


def test_a_saved_copy_scores_new_items_in_spark(whole, tmp_path):
    path = str(tmp_path / "grown")
    later = pd.DataFrame({"item_id": [10, 1], "title": TOPICS[0]})
    on_spark.save_als(whole, trained(), path, new_items=frame(later))
    copy = ml.ALSModel.load(path)
    items = [*DATA.item_ids, 0, 2]
    products = whole.user_vectors(USERS).vectors @ whole.item_vectors([*items, 0, 0]).vectors.T
    scores = predicted(copy, USERS, [*items, 10, 1])
    assert_allclose(scores, products, atol=1e-5)
    assert_allclose(scores[:, :5], predicted(trained(), USERS, items[:5]), atol=1e-5)
    assert copy.recommendForAllUsers(2).count() == len(USERS)
    with pytest.raises(StorageError, match="already holds"):
        on_spark.save_als(whole, trained(), path)


def test_bad_input_is_refused_on_the_driver(whole, tmp_path):
    model, path = trained(), tmp_path / "copy"
    with pytest.raises(OptionError, match="interactions="):
        on_spark.recommend(whole, model)
    with pytest.raises(OptionError, match="new_share"):
        on_spark.recommend(whole, model, exclude_seen=False, new_share=2)
    with pytest.raises(EventError, match="lack 'user', 'item'"):
        on_spark.recommend(whole, model, interactions=frame(DATA.events))
    with pytest.raises(ModelError, match="another model"):
        on_spark.recommend(whole, trained("ratings"), exclude_seen=False)
    for ids, fact in ((["a"], "32-bit"), ([2**40], "32-bit"), ([9, 9], "Duplicate")):
        with pytest.raises(IdError, match=fact):
            items = frame(pd.DataFrame({"item_id": ids, "title": "lions"}))
            on_spark.save_als(whole, model, path, new_items=items)
    assert not path.exists()


def test_the_job_takes_the_rules_and_leaves_out_forgotten_users(whole):
    rec = whole.copy()
    rec.update_items({id_: {"shelf": n % 4} for n, id_ in enumerate(rec.item_vectors().ids)})
    best = rec.recommend(USERS[1], 1, where={"shelf": 1}).ids[0]
    rec.observe([{"user_id": USERS[1], "item_id": best, "kind": "shown"}])
    rec.forget_users(USERS[:1])
    rules = {"where": {"shelf": {"not": 0}}, "max_per": {"shelf": 2}, "diversity": 0.2}
    rules |= {"boost": [({"shelf": 1}, 0.5)], "max_showings": 1}
    lists = on_spark.recommend(rec, trained(), n=5, interactions=events_frame(), **rules)
    assert_same_lists(lists, rec.recommend_many(USERS[1:], 5, **rules))


def test_the_examples_in_the_manual(tmp_path):
    page = (Path(__file__).parents[2] / "docs/export.md").read_text()
    # Java has its own working directory.
    code = "\n".join(re.findall(r"```py\n(.*?)```", page, re.S)).replace("models/", f"{tmp_path}/")
    names = {"events": events_frame(), "items": DATA.items, "new_items": frame(NEW)}
    names["wrap"] = wrap
    exec(code, names)
    assert names["lists"].count() == 10 * len(USERS)
    assert names["vectors"].count() == len(NEW)
    assert names["grown"].itemFactors.count() == len(DATA.items) + len(NEW)
    assert names["rec"].has_user(USERS[0])

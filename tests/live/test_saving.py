"""`save`, `load` and `refresh`, as a site with several workers uses them."""

import subprocess
import sys
from datetime import date, datetime
from enum import StrEnum
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from live import world
from live.world import ITEMS, USERS, answers, clicks, opened, record, reloaded, shop
from storage.trees import data_files

from indirect_rec import Factors, Predictor, load, wrap
from indirect_rec.errors import StorageError


@pytest.mark.parametrize("kind", world.KINDS)
def test_a_loaded_recommender_answers_exactly_as_the_saved_one(kind, tmp_path):
    rec = shop(kind)
    rec.add_items({"n0": record(0), "n1": record(1), "i2": record(3)})
    rec.observe([("u0", "n0"), ("u6", "n0"), ("visitor", "n1")])
    rec.remove_items(["i1"])
    loaded = reloaded(rec, tmp_path, kind)
    assert answers(loaded) == answers(rec)
    assert loaded.explain("u12", "n0") == rec.explain("u12", "n0")
    assert loaded.summary() == rec.summary()


@pytest.mark.parametrize(
    "make_ids",
    [
        lambda n: range(1000, 1000 + n),
        lambda n: pd.Index([f"{i:03}" for i in range(n)]),
        lambda n: pd.Series(np.arange(n, dtype=np.uint64) + 2**63),
        lambda n: np.array([f"x{i}" for i in range(n)]),
        lambda n: [UUID(int=i) for i in range(n)],
        lambda n: [("shop", date(2024, 1, 1), i) for i in range(n)],
    ],
    ids=["range", "index", "series", "array", "uuids", "tuples"],
)
def test_a_models_own_ids_are_saved_in_whatever_held_them(make_ids, tmp_path):
    trained, users, items = world.factorise(clicks()), make_ids(len(USERS)), make_ids(len(ITEMS))
    model = Factors(trained.users, trained.items, user_ids=users, item_ids=items)
    titles = [content["title"] for content in world.records().values()]
    rec = wrap(model, titles, interactions=clicks(), strategy="nearest")
    before, after = (each.recommend(users[0]).ids for each in (rec, reloaded(rec, tmp_path)))
    assert [(id_, type(id_)) for id_ in after] == [(id_, type(id_)) for id_ in before]


def test_an_id_of_a_derived_type_does_not_block_saving(tmp_path):
    item, user = StrEnum("Page", ["home"]).home, type("DriverUUID", (UUID,), {})(int=7)
    rec = shop()
    rec.add_items({item: record(0)})
    rec.observe([(user, item)])
    loaded = reloaded(rec, tmp_path)
    assert loaded.has_item(item) and loaded.has_user(user)


def test_every_kind_of_column_is_kept_for_the_next_retrain(tmp_path):
    numbers = np.arange(len(ITEMS))
    table = pd.DataFrame(world.records().values()).assign(
        item_id=ITEMS,
        tags=[[world.TOPICS[n % 6], "all"] if n % 9 else None for n in numbers],
        price=np.where(numbers % 8, numbers % 6 * 2.5, np.nan),
        day=pd.date_range("2024-01-01", periods=len(ITEMS), tz="Europe/Paris"),
        shape=list(np.eye(6)[numbers % 6]),
        expires_at=datetime(2100, 1, 1),
    )
    model, training = world.factorise(clicks()), {"interactions": clicks(), **world.IDS}
    rec = wrap(model, table, strategy="weighted_average", **training)
    rec.add_items(table[:3].assign(item_id=["n0", "n1", "n2"]))
    loaded = reloaded(rec, tmp_path)
    assert answers(loaded.rewrap(model, **training)) == answers(rec.rewrap(model, **training))


def test_a_factor_model_loads_without_its_library(tmp_path):
    from implicit.cpu.als import AlternatingLeastSquares

    als = AlternatingLeastSquares(6, iterations=3, random_state=0)
    als.fit(clicks(), show_progress=False)
    rec = wrap(als, world.records(), interactions=clicks(), **world.IDS)
    rec.save(tmp_path)
    script = (
        "import sys; sys.modules['implicit'] = None; from indirect_rec import load;"
        "rec = load(sys.argv[1]); print(rec.recommend(None, history=['i0', 'i6']).ids)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.strip() == str(rec.recommend(None, history=["i0", "i6"]).ids)


def test_a_predict_function_is_asked_for_and_checked(tmp_path):
    shop("predictor").save(tmp_path)
    with pytest.raises(StorageError, match=r"load\(path, model\)"):
        load(tmp_path)
    scores = world.factorise(clicks()).predict
    for other in (
        Predictor(lambda users, items: scores(users, items) * 1.01, len(USERS), len(ITEMS)),
        Predictor(scores, len(USERS), len(ITEMS) - 1),
    ):
        with pytest.raises(StorageError, match="fingerprint"):
            load(tmp_path, other)


@pytest.mark.parametrize("kind", world.KINDS)
def test_saving_a_few_changes_leaves_the_model_alone(kind, tmp_path):
    rec = reloaded(shop(kind), tmp_path, kind)
    reader, before = opened(tmp_path, kind), data_files(tmp_path)
    index = reader.state.known.index
    rec.add_items({"n0": record(0)})
    rec.observe([("u0", "n0")])
    rec.save(tmp_path)
    after = data_files(tmp_path)
    assert before.items() < after.items()
    assert sum(after.values()) - sum(before.values()) < sum(before.values()) / 3
    assert reader.refresh() and not reader.refresh()
    assert reader.version == 2 and reader.state.known.index is index


def test_a_stale_writer_is_refused_and_refresh_merges_both_writes_once(tmp_path):
    first = shop()
    second = reloaded(first, tmp_path)
    for number, writer in enumerate((first, second)):
        writer.add_items({f"n{number}": record(number)})
        writer.observe([("u0", f"n{number}")])
        writer.remove_items([f"i{number}"])
    first.save(tmp_path)
    with pytest.raises(StorageError, match="stale"):
        second.save(tmp_path)
    assert second.refresh()
    first.save(tmp_path)
    assert second.refresh()
    summary = reloaded(second, tmp_path).summary()
    assert (summary.new_items, summary.known_items, summary.events) == (2, len(ITEMS) - 2, 2)


def test_refresh_never_drops_changes_unless_told_to(tmp_path):
    first = shop()
    second = reloaded(first, tmp_path)
    second.add_items({"n0": record(0), "n1": record(1)})
    first.save(tmp_path)
    assert second.refresh() and second.has_item("n0")
    assert second.refresh(discard_changes=True) and not second.has_item("n0")


def test_a_failed_refresh_leaves_the_reader_serving(tmp_path):
    writer = shop()
    reader, known = reloaded(writer, tmp_path), data_files(tmp_path)
    before = answers(reader)
    writer.add_items({"n0": record(0)})
    writer.save(tmp_path)
    (name,) = data_files(tmp_path).keys() - known
    (tmp_path / name).write_bytes(b"cut")
    with pytest.raises(StorageError, match=name):
        reader.refresh()
    assert reader.version == 1 and answers(reader) == before
    writer.save(tmp_path)
    assert reader.refresh() and reader.has_item("n0")

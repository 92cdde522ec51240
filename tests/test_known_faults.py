"""Faults reported by users of other recommenders. Each docstring names the project and report."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from implicit.cpu.lmf import LogisticMatrixFactorization
from live import world
from live.world import (
    IDS,
    ITEMS,
    START,
    USERS,
    Clock,
    answers,
    by_id,
    clicks,
    every_list,
    record,
    records,
    topic_of,
    wrap_shop,
)

from indirect_rec import Factors, IndirectRecWarning, load, wrap
from indirect_rec.errors import ContentError, IdError, ModelError, StorageError, UnknownIdError
from indirect_rec.evaluation import evaluate
from indirect_rec.index import choice
from indirect_rec.index.approximate import PrunedIndex

INDEXES = {"exact": "numpy", "pruned": "numpy", "annoy": "annoy", "hnsw": "faiss"}


@pytest.fixture(params=world.KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=INDEXES)
def index(request):
    pytest.importorskip(INDEXES[request.param])
    return request.param


@pytest.fixture
def rec(kind):
    return world.shop(kind)


@pytest.fixture
def with_loaded(kind, tmp_path):
    """A recommender as it stands, and as another worker would load it."""
    return lambda rec, clock=None: [rec, world.reloaded(rec, tmp_path, kind, clock)]


def test_new_items_neither_vanish_nor_flood(kind):
    """cmfrec 36. A sixth of the items are new, and a third of what each user has left to like."""
    matrix = clicks()[:, :60]
    ids = {"user_ids": USERS, "item_ids": ITEMS[:60]}
    rec = wrap(world.train(kind, matrix), records(), interactions=matrix, **ids)
    lists = rec.recommend_many(USERS, 4).to_frame()
    new = lists[lists.source == "content"]
    assert set(new.item_id) <= set(ITEMS[60:])
    assert 0.05 < len(new) / len(lists) < 0.7
    assert (new.item_id.map(topic_of) == new.user_id.map(topic_of)).mean() > 0.9


def test_a_new_item_needs_no_dummy_id(rec):
    """LightFM 556."""
    rec.add_items({"added": record(0)})
    calls = [
        lambda item: rec.score("u0", item),
        lambda item: rec.score_matrix(["u0"], [item]).item(),
        lambda item: rec.explain("u0", item).score,
        lambda item: rec.similar_items(item, exclude=["added"]).scores[0],
        lambda item: rec.recommend_users(item).scores[0],
    ]
    for call in calls:
        assert np.isfinite(call("i0"))
        assert call("added") == pytest.approx(call(record(0)), rel=1e-4)
        for unknown in ("absent", 0):  # a number is no row, where the items have ids
            with pytest.raises(UnknownIdError, match=repr(unknown)):
                call(unknown)


def test_an_added_item_is_on_every_path_at_once(rec, with_loaded):
    """Gorse 613."""
    prepared = rec.candidates(["i0", "added"], on_unknown="skip")
    every_list(rec), every_list(rec, candidates=prepared)  # fill whatever is cached
    rec.add_items({"added": record(0)})
    for each in with_loaded(rec):
        for filters in ({}, {"candidates": prepared}):
            assert all("added" in ranked.ids for ranked in every_list(each, **filters).values())
        assert each.similar_items("i0", 1, ranking="score").ids == ["added"]
        assert "added" in each.similar_items("i0", 12).ids
    rec.add_items({"added": record(1)})
    assert rec.similar_items("i1", 1, ranking="score").ids == ["added"]
    assert set(map(topic_of, rec.recommend_users("added", 5))) == {1}


def test_swapped_axes_are_refused(kind):
    """implicit 655."""
    matrix = clicks()
    model, swapped = world.train(kind, matrix), {"user_ids": ITEMS, "item_ids": USERS}
    for build in (
        lambda **given: wrap(model, records(), **given),
        lambda **given: world.shop().rewrap(model, **given),
    ):
        with pytest.raises(IdError, match=r"120 user rows and 72 item rows.*swapped"):
            build(interactions=matrix, **swapped)
        with pytest.raises(ValueError, match="transposed"):
            build(interactions=matrix.T, **IDS)
    with pytest.raises(IdError, match="transposed"):
        wrap(
            world.train(kind, matrix.T.tocsr()),
            dict(enumerate(records().values())),
            interactions=matrix.T,
        )


def test_an_untrained_row_is_no_donor_and_is_scored_from_content(kind):
    """implicit 165. Its row holds the random numbers that it started with."""
    matrix = clicks().multiply(np.arange(len(ITEMS)) > 0).tocsr()
    matrix.eliminate_zeros()
    model = world.train(kind, matrix)
    if kind != "item-item":
        trained = world.factorise(matrix)
        trained = Factors(trained.users, np.vstack([np.full(8, 5.0), trained.items[1:]]))
        model = trained if kind == "factors" else type(model)(trained.predict, *matrix.shape)
    rec = wrap_shop(records(), model, matrix)
    donors = [donor.id for donor in rec.explain("u0", record(0)).donors]
    assert donors and "i0" not in donors
    assert rec.explain("u0", "i0").source == "content"
    assert by_id(rec.recommend("u0", 500))["i0"] == pytest.approx(rec.score("u0", record(0)), 1e-4)


def test_awkward_events_are_taken_by_a_stated_rule_and_counted(rec, kind, with_loaded):
    """implicit 700."""
    summed = world.shop(kind)
    for each in (rec, summed):
        each.add_items({"added": record(0)})
    events = [("u1", "added"), ("u1", "added"), ("stranger", "added"), ("u2", "absent")]
    with pytest.raises(UnknownIdError, match="'absent'"):
        rec.observe(events)
    counts = rec.observe(events, on_unknown="skip")
    assert (counts.taken, counts.skipped, counts.new_users, counts.items_updated) == (3, 1, 1, 1)
    summed.observe([("u1", "added", 2.0), ("stranger", "added", 1.0)])
    for each in with_loaded(rec):
        scores = [r.score_matrix([*USERS, "stranger"], ["added", "i0"]) for r in (each, summed)]
        np.testing.assert_allclose(*scores, rtol=1e-4, atol=1e-5)
        assert each.explain("u7", "added").source == "events"
        assert {"u1", "stranger"}.isdisjoint(each.recommend_users("added", 500))


def test_filters_combine_and_nothing_is_padded(rec):
    """implicit 507."""
    rec.add_items({id_: record(0) for id_ in ("seen", "excluded", "left")})
    rec.observe([("u0", "seen")])
    for candidates, expected in [(["seen", "excluded", "left"], ["left"]), ([], [])]:
        for given in (candidates, np.array(candidates, object), rec.candidates(candidates)):
            filters = {"candidates": given, "exclude": ["excluded"]}
            for ranked in (
                rec.recommend("u0", **filters),
                rec.recommend("u0", new_share=1, **filters),
                rec.recommend_many(["u0", "u1"], **filters)[0],
                rec.recommend(None, history=["seen"], **filters),
                rec.similar_items("seen", **filters),
            ):
                assert ranked.ids == expected and np.isfinite(ranked.scores).all()
    assert not any(every_list(rec, candidates=[]).values())
    assert rec.recommend_users("seen", candidates=["u0", "u1", "u2"], exclude=["u1"]).ids == ["u2"]
    assert rec.recommend_users("seen", candidates=[]).ids == []
    assert len(rec.recommend_many([])) == 0


@pytest.mark.parametrize(("removed", "expired"), [("i6", "n1"), ("n0", "i12")])
def test_removed_and_expired_items_appear_nowhere(removed, expired, kind, with_loaded):
    """Gorse 1192."""
    rec = world.shop(kind, clock := Clock())
    rec.add_items({"n0": record(0), "n1": record(0), "n2": record(0)})
    rec.add_items({expired: record(0, expires_at=START + 60)})
    prepared = rec.candidates(everything := [*ITEMS, "n0", "n1", "n2"])
    assert all(expired in ranked.ids for ranked in every_list(rec, candidates=prepared).values())
    rec.remove_items([removed])
    clock.now += 60
    rec.observe([("u1", removed), ("u1", expired)])  # late clicks bring neither back
    rewrapped = rec.rewrap(
        world.train(kind, clicks()), interactions=clicks(), keep_settings=True, **IDS
    )
    for each in [*with_loaded(rec, clock), rewrapped]:
        assert not each.has_item(removed) and not each.has_item(expired)
        for candidates in (None, prepared, everything):
            for path, ranked in every_list(each, candidates=candidates).items():
                assert set(everything) - set(ranked) == {removed, expired}, path
        if kind == "factors":
            assert set(everything) - set(each.item_vectors().ids) == {removed, expired}


def test_a_degenerate_user_gets_a_labelled_fallback(kind):
    """implicit 134. User u0 has no clicks, and so a zero vector."""
    matrix = clicks().multiply((np.arange(len(USERS)) > 0)[:, None]).tocsr()
    matrix.eliminate_zeros()
    rec = wrap_shop(
        records() | {"n2": record(2), "n8": record(8)}, world.train(kind, matrix), matrix
    )
    most_clicks = np.sort(matrix.getnnz(axis=0))[::-1][:10]
    for ranked in (
        rec.recommend("u0"),
        rec.recommend(None, history=[]),
        *rec.recommend_many(["u0", None]),
    ):
        assert set(ranked.sources) == {"fallback"}
        assert (
            matrix.getnnz(axis=0)[[ITEMS.index(id_) for id_ in ranked]].tolist()
            == most_clicks.tolist()
        )
    assert rec.explain("u0", "i0").source == "fallback"
    assert "u0" not in rec.recommend_users("i0", 500).ids
    for user in ("u0", None):
        personal = rec.recommend(user, 5, history=["n2", "n8"])
        assert "fallback" not in personal.sources and set(map(topic_of, personal)) == {2}


def test_unseen_vocabulary_is_ordinary(rec, with_loaded):
    """LightFM 667."""
    partly, unknown = {"topic": "bread", "brand": "Zyx"}, {"topic": "qqq", "brand": "Wvv"}
    rec.add_items({"partly": partly, "unknown": unknown})
    for each in with_loaded(rec):
        assert set(map(topic_of, each.recommend_users("partly", 5))) == {3}
        assert set(map(topic_of, each.similar_items(partly, 5, exclude=["partly"]))) == {3}
        ranked = each.recommend("u0", candidates=["partly", "unknown"])
        assert dict(zip(ranked, ranked.sources, strict=True)) == {
            "partly": "content",
            "unknown": "fallback",
        }
        for item in ("unknown", {"topic": "kkk"}, {}):
            assert each.explain("u0", item).source == "fallback"
            assert set(each.similar_items(item).sources) == {"fallback"}
            assert set(each.recommend_users(item).sources) == {"fallback"}


def test_features_are_the_same_in_a_serving_process(tmp_path):
    """LightFM 235."""
    shapes = {id_: record(n, shape=np.eye(6)[n % 6]) for n, id_ in enumerate(ITEMS)}
    rec, item = wrap_shop(shapes), record(1, shape=[0.0, 0.6, 0.8, 0.0, 0.0, 0.0])
    rec.save(tmp_path)
    reordered = dict(reversed(item.items()))
    script = f"import indirect_rec; print(indirect_rec.load('.').score('u1', {reordered}))"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == rec.score("u1", item)

    loaded, short = load(tmp_path), item | {"shape": item["shape"][:-1]}
    assert loaded.score_matrix(["u1"], pd.DataFrame([reordered])) == pytest.approx(float(printed))
    for call in (
        lambda: loaded.score("u1", short),
        lambda: loaded.score_matrix(["u1"], [item, short]),
        lambda: loaded.similar_items(short),
        lambda: loaded.recommend_users(short),
        lambda: loaded.add_items({"whole": item, "short": short}),
    ):
        with pytest.raises(ContentError, match=r"(?=.*'shape')(?=.*\b5\b)(?=.*\b6\b)"):
            call()
    assert not loaded.has_item("whole")


def test_content_that_says_nothing_is_shown_to_say_nothing():
    """LightFM 551."""
    shuffled = np.random.default_rng(0).permutation(list(records().values()))
    with pytest.warns(IndirectRecWarning, match="shuffled"):
        useless = wrap_shop(dict(zip(ITEMS, shuffled, strict=True)))
    assert useless.summary().content_signal < 3 < world.shop().summary().content_signal


@pytest.mark.filterwarnings("ignore:The items' content")
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_an_evaluation_shows_baselines_and_no_gain_from_shuffled_content(is_shuffled):
    """LightFM 551."""
    ids = np.random.default_rng(0).permutation(ITEMS).tolist() if is_shuffled else ITEMS
    items = dict(zip(ids, records().values(), strict=True))
    result = evaluate(world.table_of(clicks()), items, train=world.factorise, n=5, shots=())
    assert result.verdict.content_helps != is_shuffled
    assert "random" in result.table.loc["new"].index


def test_empty_content_stays_out_of_the_index(index):
    """annoy 249."""
    empty = {"i0": {"title": ""}, "i1": {"title": float("nan")}, "i2": {}}
    rec = wrap_shop(records() | empty, index=index, strategy="weighted_average")
    rec.add_items({"blank": {"title": " "}})
    assert rec.summary().index == index
    for number in range(3):
        similar = rec.similar_items(record(number), 500)
        assert {*empty, "blank"}.isdisjoint(similar) and np.isfinite(similar.scores).all()
        donors = [donor.id for donor in rec.explain("u0", record(number)).donors]
        assert donors and empty.keys().isdisjoint(donors)
    for query in ("i0", "blank", {"title": ""}):
        assert set(rec.similar_items(query, ranking="score").sources) == {"fallback"}
    assert rec.explain("u0", "blank").source == "fallback"


def test_items_added_later_find_each_other(index, tmp_path):
    """annoy 537."""
    rec = world.shop(index=index, strategy="weighted_average")
    rec.add_items({"a": {"title": "quiet lions and young bread", "topic": "tennis"}})
    rec = world.reloaded(rec, tmp_path)
    rec.add_items({"b": {"title": "quiet lions and young bread too", "topic": "tennis"}})
    for each in (rec, world.reloaded(rec, tmp_path)):
        assert each.similar_items("a", 1).ids == ["b"] and each.similar_items("b", 1).ids == ["a"]


def test_an_index_that_answers_wrongly_is_caught_when_it_is_built(monkeypatch):
    """annoy 682."""
    monkeypatch.setattr(choice, "LARGE_CATALOGUE", 1)
    assert wrap_shop(records(), strategy="weighted_average").summary().index == "pruned"
    sound = PrunedIndex.shortlist

    def one_neighbour(self, queries, size):
        return np.where(np.arange(size) == 0, sound(self, queries, size), -1)

    monkeypatch.setattr(PrunedIndex, "shortlist", one_neighbour)
    rec, exact = (
        wrap_shop(records(), strategy="weighted_average", index=i) for i in ("auto", "exact")
    )
    assert rec.summary().index == "exact"
    assert rec.score("u0", record(0)) == exact.score("u0", record(0))
    with pytest.warns(IndirectRecWarning, match="recall"):
        asked = wrap_shop(records(), strategy="weighted_average", index="pruned")
    assert asked.summary().index == "exact"


@pytest.mark.filterwarnings("ignore:The pruned index")  # it can't search vectors, and gives way
def test_similarity_is_never_a_distance(index):
    """annoy 390."""
    vectors = world.factorise(clicks()).items[:, :4]
    vectors[:3] = [[2, 0, 0, 0], [0, 3, 0, 0], [-1, 0, 0, 0]]
    rec = wrap_shop(vectors, index=index, strategy="nearest")
    rec.add_items({f"n{row}": vectors[row] for row in range(3)})
    similar = by_id(rec.similar_items([5.0, 0, 0, 0], 500))
    for prefix in "in":
        assert [similar[f"{prefix}{row}"] for row in range(3)] == pytest.approx(
            [1, 0, -1], abs=1e-5
        )
    donor = rec.explain("u0", "n0").donors[0]
    assert (donor.id, donor.similarity) == ("i0", pytest.approx(1))


def test_mismatched_saved_parts_are_refused(rec, kind, tmp_path):
    """annoy 394."""
    world.shop(kind, seed=1, strategy="nearest").save(tmp_path / "yesterday")
    rec.save(today := tmp_path / "today")
    (theirs,), (ours,) = (list(folder.glob("*.data")) for folder in (tmp_path / "yesterday", today))
    whole = ours.read_bytes()
    for content in (whole[:-1], theirs.read_bytes().ljust(len(whole))[: len(whole)]):
        ours.write_bytes(content)
        with pytest.raises(StorageError, match=ours.name):
            world.opened(today, kind)
    with pytest.raises(StorageError, match="fingerprint"):
        load(tmp_path / "yesterday", world.train(kind, clicks()[::-1, ::-1]))


@world.needs_fork
def test_a_reader_keeps_its_state_when_another_process_replaces_the_folder(index, tmp_path):
    """annoy 335. The reader asks nothing until its files are gone."""
    rec, other = world.shop(index=index, strategy="weighted_average"), world.shop()
    reader, mapped = world.reloaded(rec, tmp_path), set(tmp_path.glob("*.data"))
    other.remove_items(["i1"])
    assert world.passes_in_a_fork(lambda: other.save(tmp_path, overwrite=True))
    assert not any(file.exists() for file in mapped)
    assert answers(reader) == answers(rec)
    assert reader.score("u0", record(0)) == rec.score("u0", record(0))
    assert reader.refresh() and not reader.has_item("i1")


@pytest.mark.parametrize(
    "variant", [AlternatingLeastSquares, BayesianPersonalizedRanking, LogisticMatrixFactorization]
)
def test_each_variant_of_a_model_keeps_its_own_scores(variant):
    """implicit 646."""
    model = variant(6, random_state=0)
    with pytest.raises(ModelError, match=r"[Ff]it"):
        wrap_shop(records(), model)
    model.fit(clicks(), show_progress=False)
    rec = wrap_shop(records(), model, strategy="nearest")
    rows, scores = model.recommend(3, clicks()[3])
    for ranked in (rec.recommend("u3"), rec.recommend_many(["u3"])[0]):
        assert ranked.ids == [ITEMS[row] for row in rows]
        np.testing.assert_allclose(ranked.scores, scores, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(rec.score_matrix(["u3"], ranked.ids)[0], scores, 1e-4, 1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_memory_is_bounded_however_many_users_and_items():
    """LightFM 354."""
    subprocess.run([sys.executable, Path(__file__).parent / "live" / "under_a_cap.py"], check=True)

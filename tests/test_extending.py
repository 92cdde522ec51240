"""Two signals, a term, a filter and a policy that the package has never heard of."""

import pickle
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import fit_als, shop

import indirect_rec
from indirect_rec import Filter, IndirectRecError, ItemSignal, Policy, RankSignal, Term, load, wrap
from indirect_rec.parts import part
from indirect_rec.strategies.auto import blend

SHOP = shop()


@part("test_award")
@dataclass(frozen=True)
class Award(ItemSignal):
    name = "award"

    def values(self, items, donors):
        return items.records.column("award") == "gold"


@part("test_awarded")
@dataclass(eq=False)
class Awarded(RankSignal):
    name = "awarded"

    gold: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    def with_items(self, items):
        gold = items.numbers[items.content.records.column("award") == "gold"]
        return Awarded(np.union1d(np.setdiff1d(self.gold, items.numbers), gold))

    def values(self, visits, shortlists):
        return shortlists.spread(np.isin(shortlists.items, self.gold)[None])


@part("test_bargain")
@dataclass(frozen=True)
class Bargain(Term):
    name = "bargain"

    def read(self, records, published):
        return records.column("price") < 3

    def lifts(self, values, users, now):
        return 2 * values


class Cheap(Filter):
    def allowed(self, records):
        return records.column("price") < 6


class CheapestFirst(Policy):
    def depth(self, n):
        return 3 * n

    def apply(self, lists, request):
        prices = request.column("price", lists.places)
        return lists.take(np.argsort(np.where(lists.places < 0, np.inf, prices), axis=1))


def awards():
    """Items with an award are chosen four times as often, which their content doesn't show."""
    rng, topics = np.random.default_rng(0), np.arange(400) % 5
    is_gold = rng.random(400) < 0.3
    chances = np.where(np.arange(500)[:, None] % 5 == topics, 0.08, 0.003) * (1 + 3 * is_gold)
    matrix = sp.csr_matrix(rng.random(chances.shape) < chances, dtype=np.float32)
    items = pd.DataFrame({"topic": topics.astype(str), "award": np.where(is_gold, "gold", "no")})
    options = {"interactions": matrix, "columns": {"award": "ignore", "topic": "category"}}
    return matrix, items, options


def test_a_rank_signal_is_learned_explained_saved_and_kept_by_a_retrain(tmp_path):
    matrix, items, options = awards()
    als = fit_als(matrix, 2)
    wrap(als, items, signals=[Awarded()], **options).save(tmp_path)
    rec = load(tmp_path)
    rec.add_items({award: {"topic": "0", "award": award} for award in ("gold", "no")})
    for each in (rec, rec.rewrap(als, interactions=matrix, keep_settings=True)):
        lists = each.recommend_many(range(0, 500, 5), candidates=["gold", "no"])
        assert all(listed.scores[0] > listed.scores[1] for listed in lists)
        assert all(listed.ids == ["gold", "no"] for listed in lists)
    gold, plain = (rec.explain(0, item) for item in ("gold", "no"))
    assert gold.score == plain.score
    assert gold.rank_parts["awarded"] > plain.rank_parts["awarded"]
    assert rec.summary().ranker["signals"]["awarded"] > 0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda shortlists: shortlists.scores, "inputs by visits by columns"),
        (lambda shortlists: shortlists.scores[None, :, 1:], "inputs by visits by columns"),
        (lambda shortlists: np.full((1, 1, 1), np.nan), "finite"),
    ],
)
def test_a_rank_signal_that_breaks_its_contract_is_named(values, message):
    class Broken(RankSignal):
        name = "broken"

        def values(self, visits, shortlists):
            return values(shortlists)

    with pytest.raises(IndirectRecError, match=f"'broken'.*{message}"):
        SHOP.wrap(strategy="nearest", signals=[Broken()])


def test_a_signal_is_learned_and_saved(tmp_path):
    matrix, items, options = awards()
    pair = [{"topic": "0", "award": "gold"}, {"topic": "0", "award": "no"}]

    assert np.ptp(wrap(fit_als(matrix), items, **options).score_matrix([0], pair)) == 0
    rec = wrap(fit_als(matrix), items, signals=[Award()], **options)
    rec.save(tmp_path)
    scores = load(tmp_path).score_matrix(range(0, 500, 5), pair)
    assert (scores[:, 0] > scores[:, 1]).all()
    assert_allclose(scores, rec.score_matrix(range(0, 500, 5), pair))


def test_a_term_lifts_scores_and_lists_and_is_explained_and_saved(tmp_path):
    SHOP.wrap(terms=[Bargain()]).save(tmp_path)
    rec, plain, ids = load(tmp_path), SHOP.wrap(), SHOP.items.item_id
    before, after = plain.score_matrix([0], ids)[0], rec.score_matrix([0], ids)[0]
    lift = 2 * before[: SHOP.n_known].std()
    assert_allclose(after - before, lift * (SHOP.items.price < 3), atol=1e-4)
    assert rec.explain(0, SHOP.items.price.idxmin()).parts["bargain"] == pytest.approx(lift, 1e-3)
    listed = rec.recommend(0, 20, exclude_seen=False, ranking="score")
    assert_allclose(listed.scores, np.sort(after)[::-1][:20], atol=1e-5)


def test_a_filter_and_a_policy_shape_single_lists_and_batches(tmp_path):
    SHOP.wrap().save(tmp_path)
    rec, prices, where = load(tmp_path), SHOP.items.price, Cheap()
    best = rec.recommend(0, 12, candidates=prices.index[prices < 6]).ids
    listed = rec.recommend(0, 4, where=where, policies=[CheapestFirst()])
    assert listed.ids == sorted(best, key=prices.get)[:4]
    rules = {"where": pickle.loads(pickle.dumps(where)), "policies": [CheapestFirst()]}
    assert rec.recommend_many([1, 0], 4, **rules)[1] == listed
    assert set(rec.recommend(0, 99, where=where, candidates=[*best[:3], prices.idxmax()])) == {
        *best[:3]
    }


def test_a_saved_blend_is_unmoved_by_a_later_change_in_the_signals(tmp_path, monkeypatch):
    rec, record = SHOP.wrap(), {"title": "lion otter", "price": 3}
    rec.save(tmp_path)
    monkeypatch.setattr(blend, "ITEM_SIGNALS", blend.ITEM_SIGNALS[:0:-1])
    monkeypatch.setattr(blend, "DONOR_SIGNALS", blend.DONOR_SIGNALS[::-1])
    assert load(tmp_path).score(0, record) == rec.score(0, record)


def test_an_explanation_would_show_a_stored_estimate_that_is_wrong():
    rec, item = SHOP.wrap(), SHOP.n_known
    why = rec.explain(0, item)
    assert "content" not in why.parts
    assert sum(why.parts.values()) == pytest.approx(why.score, abs=1e-5)
    rec.state.catalogue.segments[1].entries.scoring.estimates.vectors[0] *= 2
    why = rec.explain(0, item)
    assert sum(why.parts.values()) != pytest.approx(why.score, abs=1e-3)


def test_a_part_is_upgraded_from_each_earlier_version(tmp_path):
    def define(version, name, upgrades=None):
        body = {"__annotations__": {name: int}, "read": Bargain.read, "lifts": Bargain.lifts}
        cls = type("Versioned", (Term,), body | {"name": "versioned"})
        return part("test_versioned", version, upgrades)(dataclass(cls))

    SHOP.wrap(strategy="nearest", terms=[define(1, "metres")(2)]).save(tmp_path)
    upgrades = {1: lambda v: {"cm": 100 * v["metres"]}, 2: lambda v: {"mm": 10 * v["cm"]}}
    newest = define(3, "mm", upgrades)
    assert load(tmp_path).state.terms == (newest(2000),)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: part("kernel")(Cheap), "belongs to indirect_rec"),
        (lambda: SHOP.wrap(signals=[Award(), Award()]), "Two of the signals"),
        (lambda: SHOP.wrap(terms=[Bargain(), replace(Bargain())]), "Two of the terms"),
        (lambda: SHOP.wrap(signals=[Award()], strategy="ridge"), "weighs no signals"),
        (lambda: SHOP.wrap(terms=Bargain()), "Give a list"),
        (lambda: SHOP.wrap().recommend(0, policies=["quota"]), "Give a list"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(IndirectRecError, match=message):
        call()


def test_a_copy_is_independent_and_has_its_own_clock():
    rec = SHOP.wrap(clock=lambda: 0)
    rec.add_items({"offer": {"title": "lion", "expires_at": 10}})
    later = rec.copy(clock=lambda: 20)
    later.remove_items([0])
    assert [rec.has_item(0), rec.has_item("offer")] == [True, True]
    assert [later.has_item(0), later.has_item("offer")] == [False, False]


def test_what_is_built_on_the_recommender_uses_only_its_public_calls():
    package = Path(indirect_rec.__file__).parent
    files = [f for name in ("cli", "evaluation", "export") for f in package.glob(f"{name}/*.py")]
    inside = re.compile(r"\.state\b|rec(ommender)?\._|import Live")
    assert files and not [file.name for file in files if inside.search(file.read_text())]

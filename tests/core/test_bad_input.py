import numpy as np
import pandas as pd
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from planted import fit_als, shop

from indirect_rec import Factors, IndirectRecError, Predictor, wrap

SHOP = shop()
ALS, ITEMS, KNOWN, MATRIX = SHOP.als, SHOP.items, SHOP.known, SHOP.matrix
NAMES = [f"item-{row}" for row in range(150)]
U, V = ALS.user_factors, ALS.item_factors


def events(**columns):
    return pd.DataFrame({"user_id": [0, 1], "item_id": [150, 151]} | columns)


AT_WRAP = {
    "not fitted": lambda: wrap(AlternatingLeastSquares(), ITEMS),
    "transposed: fit it": lambda: wrap(fit_als(MATRIX.T.tocsr()), KNOWN),
    "is transposed": lambda: wrap(ALS, ITEMS, interactions=MATRIX.T),
    "may be swapped": lambda: wrap(ALS, ITEMS, user_ids=range(150), item_ids=range(200)),
    "item_ids lists 3": lambda: wrap(ALS, ITEMS, item_ids=[1, 2, 3]),
    "row order": lambda: wrap(ALS, ITEMS, item_ids=dict.fromkeys(NAMES, 0)),
    "Duplicate ids in item_ids: 0": lambda: wrap(ALS, ITEMS, item_ids=[0, *range(149)]),
    "Duplicate ids in the table: 3": lambda: wrap(ALS, pd.concat([ITEMS, ITEMS[3:4]])),
    "NaN or infinity, first in row 2": lambda: Factors(U, np.where(V[2, 0] == V, np.nan, V)),
    "widths differ": lambda: Factors(U, V.T),
    "Without item_ids=": lambda: wrap(ALS, KNOWN.assign(item_id=NAMES)),
    "There is '0'": lambda: wrap(ALS, KNOWN.astype({"item_id": str})),
    "off by one": lambda: wrap(ALS, KNOWN.assign(item_id=range(1, 151))),
    "Name the id column": lambda: wrap(ALS, KNOWN.drop(columns="item_id"), item_ids=NAMES),
    "id_column='sku'": lambda: wrap(
        ALS,
        KNOWN.rename(columns={"item_id": "sku"}).eval("sku = sku + 9")[3:],
        item_ids=range(9, 159),
    ),
    "Negative item id -1": lambda: wrap(ALS, ITEMS.replace({"item_id": {174: -1}})),
    "100 of the model's 150": lambda: wrap(ALS, ITEMS[:50]),
    "149 entries for 150": lambda: wrap(ALS, KNOWN.title.tolist()[1:]),
    "No column describes": lambda: wrap(ALS, ITEMS[["item_id"]]),
    "columns names 'titel'": lambda: wrap(ALS, ITEMS, columns={"titel": "text"}),
    "'words' is no kind": lambda: wrap(ALS, ITEMS, columns={"title": "words"}),
    "strategy is 'best'": lambda: wrap(ALS, ITEMS, strategy="best"),
    "index is 'fast'": lambda: wrap(ALS, ITEMS, index="fast"),
    "User 999": lambda: wrap(ALS, ITEMS, interactions=events(user_id=[0, 999])),
    "Item 999": lambda: wrap(ALS, ITEMS, interactions=events(item_id=[0, 999])),
    "pairwise=True": lambda: wrap(Predictor(lambda u, i: np.ones(3), 200, 150), ITEMS),
    "the limit is 1,000": lambda: wrap(ALS, pd.DataFrame(np.ones((150, 1001)))),
    "width 2, but the known items' have width 8": lambda: wrap(ALS, V).score(0, [1, 2]),
}
ON_A_RECOMMENDER = {
    "There is 7": lambda rec: rec.score(0, "7"),
    "Unknown user '7'. There is 7": lambda rec: rec.recommend("7", on_unknown="fallback"),
    "Unknown item -1": lambda rec: rec.score(0, -1),
    "Unknown user -1": lambda rec: rec.recommend_many([0, -1]),
    "True in user": lambda rec: rec.score(True, 1),
    "Unknown item 999": lambda rec: rec.recommend(0, candidates=[1, 999]),
    "Unknown item 'x'": lambda rec: rec.recommend(None, history=["x"]),
    "Pass a list of ids": lambda rec: rec.recommend(0, exclude="abc"),
    "'7' in exclude": lambda rec: rec.recommend(0, exclude=["7"]),
    "n is -1": lambda rec: rec.recommend(0, -1),
    "n is 2.5": lambda rec: rec.similar_items(0, 2.5),
    "n is 10000000": lambda rec: rec.recommend_many([0], 10**7),
    "new_share is 20": lambda rec: rec.recommend(0, new_share=20),
    "on_unknown is 'ignore'": lambda rec: rec.recommend(0, on_unknown="ignore"),
    "2 lists for 3 users": lambda rec: rec.recommend_many([0, 1, 2], exclude=[[1], [2]]),
    "catalogue's columns": lambda rec: rec.score(0, {"heading": "lion"}),
    "would overwrite": lambda rec: rec.add_items(pd.DataFrame({"title": ["lion"]})),
    "'id' looks like": lambda rec: rec.add_items(pd.DataFrame({"id": [8, 9], "title": "a"})[1:]),
    "one record": lambda rec: rec.add_items({"id": "a", "title": "lion"}),
    "only 'titel'": lambda rec: rec.add_items({"a": {"title": "lion"}, "b": {"titel": "lion"}}),
    "duration": lambda rec: rec.add_items({"a": {"expires_at": pd.Timedelta(days=2)}}),
    "User '0' in exclude": lambda rec: rec.recommend_many([0], exclude={"0": [1]}),
    "User '5' in exclude": lambda rec: rec.recommend_users(150, exclude=["5"]),
    "exclude is a dict": lambda rec: rec.recommend(0, exclude={0: [1]}),
    "'7' in the items": lambda rec: rec.add_items({"7": {"title": "lion"}}),
    "'cheap' in column 'price'": lambda rec: rec.add_items({"a": {}, "b": {"price": "cheap"}}),
    "'soon' in expires_at": lambda rec: rec.add_items({"a": {"expires_at": "soon"}}),
    "the limit is 1,000,000": lambda rec: rec.add_items({"a": {"title": "x" * 1_000_001}}),
    "Unknown item 'gone'": lambda rec: rec.remove_items([1, "gone"]),
    "Unknown item 998": lambda rec: rec.observe(events(item_id=[150, 998])),
    "User '1' in the events": lambda rec: rec.observe(events(user_id=["1", "2"])),
    "the weight nan": lambda rec: rec.observe(events(weight=[1, np.nan])),
    "kind of event: 'view'": lambda rec: rec.observe(events(kind=["click", "view"])),
    "need user_id and item_id": lambda rec: rec.observe([{"who": 1, "what": 2}]),
    "Unknown option 'stratgy'": lambda rec: rec.rewrap(ALS, stratgy="nearest"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cause", AT_WRAP)
def test_wrap_names_the_cause(cause):
    with pytest.raises(IndirectRecError) as raised:
        AT_WRAP[cause]()
    assert cause in str(raised.value)


@pytest.mark.parametrize("cause", ON_A_RECOMMENDER)
def test_a_refused_call_names_the_cause_and_changes_nothing(cause):
    rec = SHOP.wrap(strategy="nearest")
    before = rec.state
    with pytest.raises(IndirectRecError) as raised:
        ON_A_RECOMMENDER[cause](rec)
    assert cause in str(raised.value)
    assert rec.state is before


def test_a_trained_item_without_a_record_is_served_but_no_donor():
    rec = wrap(ALS, ITEMS[ITEMS.item_id != 5], interactions=MATRIX)
    assert rec.score(0, 5) == pytest.approx(U[0] @ V[5], abs=1e-5)
    assert 5 not in rec.explain(0, 150).to_frame().id.tolist()
    assert "(1 without content)" in repr(rec)

"""Columns are typed alike from a table and from its file, and missing content is noticed."""

import numpy as np
import pytest
from planted import shop

from indirect_rec import IndirectRecWarning, evaluate, wrap
from indirect_rec.cli.inputs import Reader
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.reading import read_table

SHOP = shop()
COLUMNS = {
    "price": ("number", lambda n: f"{n * n / 7:.2f} EUR"),
    "cost": ("number", lambda n: f"${n * n * 9.5:,.2f}"),
    "mass": ("number", lambda n: f"{n * n % 17} kg"),
    "brandId": ("category", lambda n: 100 + n % 4),
    "Category ID": ("category", lambda n: n % 4),
    "zip": ("category", lambda n: 10115 + n % 4),
    "barcode": ("ignore", lambda n: 4006381333931 + n**3),
    "serial": ("ignore", lambda n: f"X-{n * 7919}"),
    "photo": ("ignore", lambda n: f"https://example.org/{n if n % 5 else 'blank'}.png"),
    "released": ("date", lambda n: f"{n % 28 + 1} Mar {1990 + n}"),
    "picture": ("vector", lambda n: [n / 7, 0.5, -1.25]),
    "genres": ("tags", lambda n: ["war", f"genre {n % 3}"]),
    "tags": ("tags", lambda n: f"war, genre {n % 3}"),
    "blurb": ("text", lambda n: [f"The tale of {n} lions in the rain.", "Read it."]),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_table_and_its_file_give_one_kind_and_the_same_features(tmp_path, name):
    kind, cell = COLUMNS[name]
    frame = SHOP.items[:40][["item_id", "title"]].assign(**{name: [*map(cell, range(40))]})
    frame.to_csv(tmp_path / "items.csv", index=False)
    cosines = []
    for items, columns in [(frame, None), Reader().items(tmp_path / "items.csv", {})]:
        table = read_table(items, "item_id")[0]
        encoder = Encoder.fit(table, columns)
        assert [found for key, found in encoder.kinds.items() if key != "title"] == [kind]
        features, rows = encoder.encode(table), np.tile(np.arange(40), (40, 1))
        cosines.append(features.block_products(features, rows).sum(axis=2))
    np.testing.assert_allclose(*cosines, atol=1e-5)


def test_markup_changes_no_score():
    page = '<div class="x"><style>p {{color: red}}</style><p>{}&nbsp;</p></div>'.format
    marked = SHOP.items.assign(title=[page(t) if len(t) % 2 else t for t in SHOP.items["title"]])
    plain, other = (wrap(SHOP.als, items, strategy="nearest") for items in (SHOP.items, marked))
    np.testing.assert_allclose(
        *(rec.score_matrix(SHOP.users, SHOP.new["item_id"]) for rec in (plain, other)), atol=1e-5
    )


@pytest.fixture
def rec():
    items = SHOP.known.assign(tags=SHOP.known["tags"].str.split("|").str[1])
    return wrap(SHOP.als, items, interactions=SHOP.matrix)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Title", "TITLE "])
def test_the_case_of_a_name_makes_no_difference(rec, name):
    batch, expected = SHOP.new.rename(columns={"title": name}), rec.score_matrix([0, 1], SHOP.new)
    np.testing.assert_array_equal(rec.score_matrix([0, 1], batch), expected)
    rec.add_items(batch)
    np.testing.assert_allclose(rec.score_matrix([0, 1], batch["item_id"]), expected, atol=1e-6)


def test_a_batch_without_the_main_content_is_reported_and_has_low_confidence(rec):
    rec.add_items(SHOP.new)
    whole = np.mean([rec.confidence(id_) for id_ in SHOP.new["item_id"]])
    batch = SHOP.new.rename(columns={"title": "name"})
    for call in (lambda: rec.score_matrix([0], batch), lambda: rec.add_items(batch)):
        with pytest.warns(IndirectRecWarning, match="lack 'title'.* They have 'name'"):
            call()
    assert np.mean([rec.confidence(id_) for id_ in batch["item_id"]]) < whole / 2


@pytest.mark.filterwarnings("error")
def test_a_text_that_known_items_often_lack_is_missed_only_in_a_whole_batch():
    items = SHOP.items.assign(title=SHOP.items.title.where(SHOP.items.item_id % 2 > 0))
    rec = wrap(SHOP.als, items.iloc[: SHOP.n_known], strategy="nearest")
    untitled = SHOP.new.drop(columns="title")
    rec.add_items(untitled.iloc[:1])
    with pytest.warns(IndirectRecWarning, match="lack 'title'"):
        rec.add_items(untitled)


@pytest.mark.parametrize("name", ["contact", "Contact"])
def test_an_ignored_column_is_nowhere_in_an_evaluation(name):
    items = SHOP.known.rename(columns={"title": "summary"})
    items["contact"] = [f"ask secret person {number}" for number in items["item_id"]]
    result = evaluate(SHOP.matrix, items, columns={name: "ignore"}, strategies="nearest", shots=())
    page = result.to_html()
    assert any(summary in page for summary in items["summary"])
    assert "secret" not in page + str(result) + str(result.samples)

import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from planted import shop
from sklearn.feature_extraction.text import TfidfVectorizer

from indirect_rec import Embedding, IndirectRecError, IndirectRecWarning, load, wrap
from indirect_rec.content import weighting
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.terms import Texts, Vocabulary
from indirect_rec.data.reading import read_records
from indirect_rec.index.exact import ExactIndex

SHOP = shop()
NEW = SHOP.new.item_id.tolist()


def cosines(known, queries, **columns):
    encoder = Encoder.fit(read_records(known, "item_id"), columns)
    known, queries = (encoder.encode(read_records(each, "item_id")) for each in (known, queries))
    return ExactIndex.build(known).cosines(queries)


@given(st.lists(st.text("ab c", min_size=1, max_size=20), min_size=1, max_size=8))
def test_word_tf_idf_matches_scikit_learn(texts):
    texts = [*texts, "abc"]
    theirs = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True).fit_transform(texts)
    vocabulary = Vocabulary.fit(texts, "words")
    ours = vocabulary.encode(Texts.of(texts)).to_scipy(vocabulary.width)
    assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


@given(st.text(max_size=40))
def test_case_and_unicode_form_do_not_matter(text):
    text = f"Straße é {text}"
    forms = [text, unicodedata.normalize("NFD", text), text.replace("Straße é", "STRASSE É")]
    assert_allclose(cosines([text, "other"], forms)[:, 0], 1, atol=1e-5)


@pytest.mark.parametrize(
    ("related", "unrelated", "query"),
    [
        ("東京の天気予報", "株式市場が急落", "明日の天気"),
        ("พยากรณ์อากาศวันนี้", "ตลาดหุ้นตก", "อากาศร้อน"),
        ("Погода в Москве", "Цены валют", "погоду обещают"),
        ("मौसम की जानकारी", "शेयर बाजार", "आज का मौसम"),
        ("running shoes", "garden hose", "runner"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 40], ids=["short", "long"])
def test_any_script_finds_its_match(related, unrelated, query, repeats):
    if repeats > 1:  # Long text matches on whole words.
        query += " " + related.split()[0][:8]
    found = cosines([f"{related} " * repeats, f"{unrelated} " * repeats], [query])[0]
    assert found[0] > found[1] + 0.05


def test_kinds_are_inferred():
    rows = np.arange(60)
    table = pd.DataFrame(
        {
            "title": SHOP.items.title[:60],
            "brand": [f"Brand {row % 4}" for row in rows],
            "shelf_id": rows % 7,
            "joined": SHOP.items.tags[:60],
            "listed": [["a", f"b{row % 3}"] for row in rows],
            "price": SHOP.items.price[:60],
            "typed_price": [f"{price:.2f}" for price in SHOP.items.price[:60]],
            "day": pd.date_range("2024-01-01", periods=60),
            "typed_day": [date(2024, 1, 1 + row % 28).isoformat() for row in rows],
            "image": list(np.random.default_rng(0).normal(size=(60, 4))),
            "on_sale": rows % 2 == 0,
            "sku": [f"X-{row * 7919}" for row in rows],
            "line": rows + 1,
            "shop": "ours",
            "empty": None,
            "expires_at": pd.Timestamp("2100-01-01"),
        }
    )
    assert Encoder.fit(read_records(table, "item_id")).kinds == {
        "title": "text",
        **dict.fromkeys(["brand", "shelf_id", "on_sale"], "category"),
        **dict.fromkeys(["joined", "listed"], "tags"),
        **dict.fromkeys(["price", "typed_price"], "number"),
        **dict.fromkeys(["day", "typed_day"], "date"),
        "image": "vector",
        **dict.fromkeys(["sku", "line", "shop", "empty"], "ignore"),
    }


def test_near_numbers_are_alike_and_missing_is_not_zero():
    known = [{"size": float(size)} for size in range(-10, 11)] * 2
    at_zero, near, missing = cosines(known, [{"size": 0}, {"size": 0.4}, {"size": None}])
    assert at_zero[10] == pytest.approx(1) and 0.9 < near[10] < 1 and near[0] == 0
    assert not missing.any()


def test_units_ids_and_constants_change_nothing():
    expected = SHOP.wrap().score_matrix(SHOP.users, NEW)
    noisy = SHOP.items.assign(
        price=SHOP.items.price * 100, sku=lambda t: "S" + t.index.astype(str), n=1
    )
    rec = wrap(SHOP.als, noisy, interactions=SHOP.matrix)
    assert_allclose(rec.score_matrix(SHOP.users, NEW), expected, atol=1e-3)


@pytest.mark.parametrize("form", ["polars", "pyarrow", "records", "mapping", "index", "id_column"])
def test_every_form_of_table_gives_the_same_scores(form):
    items, options = SHOP.items.assign(tags=SHOP.items.tags.str.split("|")), {}
    if form in ("polars", "pyarrow"):
        library, columns = pytest.importorskip(form), items.to_dict("list")
        items = library.DataFrame(columns) if form == "polars" else library.table(columns)
    elif form == "id_column":
        items, options = items.rename(columns={"item_id": "sku"}), {"id_column": "sku"}
    else:
        indexed = items.set_index("item_id")[::-1]
        forms = {"records": items.to_dict("records"), "mapping": indexed.to_dict("index")}
        items = forms.get(form, indexed)
    rec = wrap(SHOP.als, items, strategy="weighted_average", **options)
    expected = SHOP.wrap(strategy="weighted_average").score_matrix([0, 1], NEW)
    assert_allclose(rec.score_matrix([0, 1], NEW), expected, atol=1e-6)


def test_a_list_of_texts_is_in_row_order():
    rec = wrap(SHOP.als, SHOP.known.title.tolist())
    rec.add_items({"fresh": "a comet in orbit"})
    assert rec.score(2, "fresh") == pytest.approx(
        rec.score(2, {"text": "a comet in orbit"}), abs=1e-5
    )
    assert rec.score(2, "fresh") > rec.score(3, "fresh")


def test_tuning_turns_down_a_column_of_noise():
    noise = np.random.default_rng(0).choice(list("abcdef"), len(SHOP.items))
    weights = wrap(SHOP.als, SHOP.items.assign(noise=noise)).summary().column_weights
    assert max(weights["noise"], weights["price"]) < weights["tags"] / 2


def test_the_similarity_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(3, 30, 4)) * (rng.random((3, 30, 1)) > 0.2)
    blocks /= np.linalg.norm(blocks, axis=2, keepdims=True) + 1e-12
    data = np.float32(blocks @ blocks.transpose(0, 2, 1)), np.float32(rng.normal(size=(30, 5)))
    point = rng.normal(0, 0.3, 7)

    def error(settings):
        return weighting._errors_and_gradient(settings, *data)[0].sum(dtype=float)

    numeric = [(error(point + step) - error(point - step)) / 0.04 for step in 0.02 * np.eye(7)]
    assert_allclose(weighting._errors_and_gradient(point, *data)[1], numeric, rtol=0.02, atol=0.02)


def test_misaligned_ids_draw_a_warning():
    shuffled = SHOP.known.assign(item_id=np.random.default_rng(0).permutation(150))
    with pytest.warns(IndirectRecWarning, match="no better than shuffled"):
        wrap(SHOP.als, shuffled)


def test_embeddings_match_meaning_where_no_word_is_shared(tmp_path):
    pytest.importorskip("tokenizers")
    items, record = SHOP.items[["item_id", "title"]], {"title": "Astronomy"}
    wrap(SHOP.als, items, columns={"title": "embedding"}).save(tmp_path / "rec")
    rec = load(tmp_path / "rec")
    assert {id_ % 5 for id_ in rec.similar_items(record, 5)} == {2}
    assert rec.score_matrix(range(5), [record]).argmax() == 2
    with pytest.raises(IndirectRecError, match=r"tokenizer\.json"):
        wrap(SHOP.als, items, columns={"title": Embedding(str(tmp_path))})

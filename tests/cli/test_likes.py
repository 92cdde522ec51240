"""What a model that the command line trains takes for a like."""

import numpy as np
import pandas as pd
import pytest
from planted import shop

from indirect_rec import evaluate, load
from indirect_rec.cli import main

SHOP = shop()
USERS, ITEMS = SHOP.matrix.nonzero()
OWN = pd.DataFrame({"user_id": USERS, "item_id": ITEMS})
# As many events again, on the next topic.
OTHER = OWN.assign(item_id=(ITEMS + 1) % SHOP.n_known)


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOP.known.to_csv("items.csv", index=False)

    def train(*tables, options=""):
        pd.concat(tables).to_csv("events.csv", index=False)
        command = f"wrap items.csv rec --interactions events.csv --strategy nearest {options}"
        assert main([*command.split(), "--replace"]) == 0
        return load("rec")

    return train


def other_over_own(rec):
    """The mean score of the second set of events, over that of the first."""
    scores = rec.score_matrix(SHOP.users, range(SHOP.n_known))
    return scores[USERS, OTHER["item_id"]].mean() / scores[USERS, ITEMS].mean()


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("kind", "click", "shown"),
        ("eventType", "purchase", "remove_from_cart"),
        ("action", "click", "impression"),
        ("label", 1, 0),
        ("liked", True, False),
        ("is_returned", "no", "yes"),
        ("rating", 5, 1),
        ("Stars", 9, 2),
        ("quantity", 2, -2),
    ],
)
def test_rows_that_say_no_do_not_train_as_likes(trained, capsys, column, yes, no):
    assert other_over_own(trained(OWN.assign(**{column: yes}), OTHER.assign(**{column: no}))) < 0.3
    assert repr(column) in capsys.readouterr().err


def test_without_such_a_column_both_sets_are_liked(trained):
    assert other_over_own(trained(OWN, OTHER)) == pytest.approx(1, abs=0.1)


def test_a_user_who_liked_nothing_gets_the_fallback(trained):
    sour = pd.DataFrame({"user_id": 999, "item_id": [1, 2, 3], "rating": 0})
    rec = trained(OWN.assign(rating=4 + ITEMS % 2), sour)
    ranked = rec.recommend(999)
    assert set(ranked.sources) == {"fallback"} and {1, 2, 3}.isdisjoint(ranked.ids)


def test_hours_played_are_confidence(trained):
    tables = OWN.assign(weight=200.0), OTHER.assign(weight=0.5)
    assert 0 < other_over_own(trained(*tables)) < 0.8
    assert other_over_own(trained(*tables, options="--weight-column none")) > 0.9


def test_python_evaluates_ratings_as_the_command_line_trains_on_them():
    ratings = pd.concat([OWN.assign(rating=5), OTHER.assign(rating=1)])
    ratings = ratings.drop_duplicates(["user_id", "item_id"])
    tables = [
        evaluate(ratings, SHOP.known, strategies="nearest", shots=(), **least).table
        for least in ({}, {"min_weight": 3})
    ]
    np.testing.assert_allclose(*(table["ndcg"] for table in tables))

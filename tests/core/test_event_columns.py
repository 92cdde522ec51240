import numpy as np
import pandas as pd
import pytest
from planted import shop

from indirect_rec import IndirectRecWarning
from indirect_rec.cli.errors import FileError
from indirect_rec.cli.inputs import Reader
from indirect_rec.data.event_reading import as_frame, read_events
from indirect_rec.errors import EventError

SHOP = shop()
PAIRS = pd.DataFrame({"user_id": ["a", "b"], "item_id": ["x", "y"]})


def read(events):
    return read_events(events, "events", "item_id", is_rating=False)


def test_observe_reads_a_quantity_as_the_weight():
    def score(**weight):
        rec = SHOP.wrap(strategy="nearest")
        rec.observe([{"user_id": 1, "item_id": 150, **weight}])
        return rec.score(6, 150)

    assert score(quantity=9) == score(weight=9) != score()


@pytest.mark.filterwarnings("ignore:Events whose")
@pytest.mark.parametrize(
    "columns",
    [
        {"Quantity": [2, 3], "created_at": ["2026-01-31", "2026-02-01T10:00+01:00"]},
        {"plays": [2, None], "date": [20260131, 20260201]},
        {"kind": ["Shown", "click"]},
        {"event": ["view", "dislike"], "count": [3, 4]},
        {"clicked": [0, 1]},
    ],
)
def test_a_table_and_its_file_are_the_same_events(tmp_path, columns):
    table = PAIRS.set_axis(["customerId", "SKU"], axis=1).assign(**columns)
    table.to_csv(tmp_path / "events.csv", index=False)
    in_python = as_frame(read(table), are_ratings=False)
    assert in_python.to_dict("list") != PAIRS.to_dict("list")
    from_file = Reader().interactions(tmp_path / "events.csv")
    assert from_file.to_dict("list") == in_python.to_dict("list")


@pytest.mark.parametrize(
    "columns",
    [
        {"event_type": ["buy", "zap"]},
        {"behavior_type": [1, 4]},
        {"review_score": [5, 1]},
        {"purchased": [1, 0]},
        {"what": ["bought", "refunded"]},
        {"event_type": ["buy", "impression_click"]},
        {"impressions": [3, 40]},
        {"direction": [1, -1]},
        {"watched": ["Y", "N"]},
    ],
)
def test_a_column_that_may_mean_no_is_named(columns):
    with pytest.warns(IndirectRecWarning, match=f"{next(iter(columns))!r} isn't read"):
        read(PAIRS.assign(**columns))


@pytest.mark.filterwarnings("error")
def test_columns_that_cannot_mean_no_pass_without_remark():
    events = read(PAIRS.assign(price=[0, 2.5], country=["NO", "FR"], event=["view", "purchase"]))
    assert np.isnan(events.weights).all() and not events.shown.any()


@pytest.mark.filterwarnings("error")
def test_ids_and_shows_are_no_refusals():
    table = PAIRS.assign(impression_id=1, brand_id=-1, show=1, sex=["f", "n"], delta=[-1, 5])
    assert not read(table).shown.any()


@pytest.mark.parametrize(
    ("columns", "shown"),
    [
        ({"is_impression": [True, False]}, [True, False]),
        ({"impression": 1}, [True, True]),
        ({"shown": [1, None]}, [True, False]),
        ({"adShownFlag": ["Y", "N"]}, [True, False]),
        ({"event_type": ["impression_view", "view"]}, [True, False]),
        ({"impression": 1, "clicked": [0, 1]}, [True, False]),
        ({"clicked": 1, "impression": 1}, [False, False]),
        ({"impression": 1, "clicked": [None, True]}, [True, False]),
        ({"impression": 1, "purchased": [0, 1]}, [True, False]),
        ({"impression": 1, "clicks": [0, 2]}, [True, False]),
        ({"impression": 1, "plays": [0, 3]}, [True, False]),
        ({"impression": 1, "kind": ["shown", "click"]}, [True, False]),
    ],
    ids=str,
)
def test_an_impression_is_no_like_unless_it_met_a_response(columns, shown):
    table = PAIRS.assign(**columns)
    for events in (table, table.to_dict("records")):
        with pytest.warns(IndirectRecWarning) as warned:
            assert read(events).shown.tolist() == shown
        assert any("count as no likes" in str(each.message) for each in warned)


def test_a_negative_polarity_is_no_like():
    with pytest.warns(IndirectRecWarning, match="'polarity' is '-1'"):
        np.testing.assert_equal(read(PAIRS.assign(polarity=[-1, 1])).weights, [0, np.nan])


def test_a_removal_does_not_draw_a_visitor_to_its_topic():
    rec = SHOP.wrap(strategy="nearest")
    events = [(0, "purchase"), (1, "remove_from_cart"), (6, "remove_from_cart")]
    with pytest.warns(IndirectRecWarning, match="remove_from_cart"):
        rec.observe([{"user_id": "v", "item_id": i, "event_type": what} for i, what in events])
    assert {id_ % 5 for id_ in rec.recommend("v", 5)} == {0}


@pytest.mark.parametrize(
    "columns",
    [
        {"date": "2026-01-31", "time": "12:30:00"},
        {"time": "12:30"},
        {"time": "evening"},
        {"time": pd.Timedelta(minutes=3)},
        {"time": -5},
        {"date": "01/02/2026"},
        {"count": 1, "quantity": 2},
        {"quantity": "a dozen"},
        {"Weight": "2 kg"},
        {"Kind": "book"},
    ],
    ids=str,
)
def test_a_guessed_column_that_cannot_be_read_is_named_and_passed_over(columns):
    table = PAIRS.assign(**columns)
    for events in (table, table.rename(columns={"user_id": "user"}).to_dict("list")):
        with pytest.warns(IndirectRecWarning, match=next(iter(columns))):
            assert as_frame(read(events), False).to_dict("list") == PAIRS.to_dict("list")


@pytest.mark.parametrize("column", ["weight", "timestamp", "kind", "rating"])
def test_a_column_under_its_own_name_must_be_readable(column):
    with pytest.raises(EventError, match="'evening'"):
        read_events(PAIRS.assign(**{column: "evening"}), "events", "item_id", is_rating=True)


@pytest.mark.filterwarnings("ignore:The column 'stars'")
def test_a_rating_model_takes_the_column_named_rating():
    events = read_events(PAIRS.assign(stars=1, rating=4), "events", "item_id", is_rating=True)
    assert events.weights.tolist() == [4, 4]


def test_two_columns_for_an_id_or_in_a_file_are_refused(tmp_path):
    with pytest.raises(EventError, match="'user', 'uid' could each be the user_id"):
        read(PAIRS.rename(columns={"user_id": "user"}).assign(uid=1))
    PAIRS.assign(qty=1, plays=2).to_csv(tmp_path / "events.csv", index=False)
    with pytest.raises(FileError, match=r"'qty', 'plays' could each be .* --weight-column"):
        Reader().interactions(tmp_path / "events.csv")

import numpy as np
import pandas as pd
import pytest
from planted import shop

from indirect_rec import IndirectRecWarning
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
    ],
)
def test_a_column_that_may_mean_no_is_named(columns):
    with pytest.warns(IndirectRecWarning, match=f"{next(iter(columns))!r} isn't read"):
        read(PAIRS.assign(**columns))


@pytest.mark.filterwarnings("error")
def test_columns_that_cannot_mean_no_pass_without_remark():
    events = read(PAIRS.assign(price=[0, 2.5], country=["NO", "FR"], event=["view", "purchase"]))
    assert np.isnan(events.weights).all() and not events.shown.any()


def test_a_removal_does_not_draw_a_visitor_to_its_topic():
    rec = SHOP.wrap(strategy="nearest")
    events = [(0, "purchase"), (1, "remove_from_cart"), (6, "remove_from_cart")]
    with pytest.warns(IndirectRecWarning, match="remove_from_cart"):
        rec.observe([{"user_id": "v", "item_id": i, "event_type": what} for i, what in events])
    assert {id_ % 5 for id_ in rec.recommend("v", 5)} == {0}


def test_two_columns_for_one_role_are_refused():
    with pytest.raises(EventError, match="'qty', 'plays' could each be the weight"):
        read(PAIRS.assign(qty=1, plays=2))

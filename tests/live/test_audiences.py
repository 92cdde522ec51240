"""An item's warm-up goes by who clicked it, whatever the number, order and batches of events."""

import numpy as np
import pandas as pd
import pytest
from live.world import START, USERS, record, shop

from indirect_rec.scoring import audiences

FANS = USERS[1::6]


def clicks_by(users, time=START):
    return pd.DataFrame({"user_id": users, "item_id": "n0", "timestamp": time})


def scores_after(*batches):
    rec = shop()
    rec.add_items({"n0": record(0)})
    for batch in batches:
        rec.observe(batch)
    return rec.score_matrix([*USERS, None], ["n0"])[:, 0]


@pytest.mark.parametrize("time", [START - 10, START + 10])
@pytest.mark.parametrize(
    "flood", [["bot"] * 6000, [f"v{n}" for n in range(6000)]], ids=["one visitor", "many"]
)
def test_visitors_never_erase_what_known_users_taught(flood, time):
    fans, flood = clicks_by(FANS), clicks_by(flood, time)
    expected = scores_after(fans)[:-1]
    for batches in ([fans, flood], [flood, fans], [pd.concat([fans, flood])]):
        np.testing.assert_allclose(scores_after(*batches)[:-1], expected, atol=1e-5)


def test_a_known_users_repeats_count_as_one_strong_like():
    repeated = scores_after(clicks_by(FANS), clicks_by(["u2"] * 6000, START + 10))
    summed = scores_after(clicks_by(FANS), clicks_by(["u2"]).assign(weight=6000))
    np.testing.assert_allclose(repeated, summed, atol=1e-5)
    assert repeated[1::6].mean() > repeated[2::6].mean()


def test_a_sampled_audience_is_the_same_in_any_order_and_near_its_true_size(monkeypatch):
    monkeypatch.setattr(audiences, "MAX_AUDIENCE", 100)
    events = clicks_by([*USERS, *(f"v{n}" for n in range(1880))] * 2)
    shuffled = events.sample(frac=1, random_state=0)
    expected = scores_after(events)
    found = scores_after(shuffled[:3600], shuffled[3600:3990], shuffled[3990:])
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    assert expected[-1] == pytest.approx(2000, rel=0.25)  # The fallback score is popularity.

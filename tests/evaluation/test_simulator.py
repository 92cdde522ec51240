import numpy as np
import pandas as pd
import pytest

from indirect_rec import Factors, IndirectRecError, wrap
from indirect_rec.evaluation.simulator import Explorer, simulate
from indirect_rec.lists.policies.exploration import POLICIES

RATES = pd.DataFrame({"good": [0.5, 0.1], "poor": [0.2, 0.3]}, index=["ann", "bob"])


class Always:
    def __init__(self, item):
        self.item, self.clicks = item, 0

    def choose(self, users, items):
        return [self.item] * len(users)

    def learn(self, users, items, clicked):
        self.clicks += sum(clicked)


def test_regret_is_the_rate_forgone_and_clicks_follow_the_rates():
    agent = Always("poor")
    run = simulate(agent, RATES, 4001, batch=64)
    by_user = run.visits.groupby("user_id")
    assert run.regret == pytest.approx(0.3 * by_user.size()["ann"])
    assert by_user["clicked"].mean().tolist() == pytest.approx([0.2, 0.3], abs=0.03)
    assert agent.clicks == run.clicks


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_finds_the_hit_that_content_ranks_second(name):
    topics = ["lions", "zebras", "rockets"]
    model = Factors(np.tile([1.0, 0.8, 0.0], (200, 1)), np.eye(3))
    new = {"dud": "lions", "hit": "zebras", "other": "rockets"}
    rec = wrap(model, dict(enumerate(topics)) | new, strategy="nearest")
    rates = pd.DataFrame({"dud": 0.02, "hit": 0.3, "other": 0.02}, index=range(200))
    run = simulate(Explorer(rec, name), rates, 1000)
    assert run.visits["item_id"][:50].mode()[0] == "dud"
    assert (run.visits["item_id"][-200:] == "hit").mean() > 0.9
    assert rec.summary().events == 0


@pytest.mark.parametrize(
    ("item", "rates", "message"),
    [
        ("good", RATES * 3, "probability from 0 to 1"),
        ("good", RATES.to_numpy(), "pandas table"),
        ("missing", RATES, "'missing'"),
    ],
)
def test_bad_input_is_refused(item, rates, message):
    with pytest.raises(IndirectRecError, match=message):
        simulate(Always(item), rates)

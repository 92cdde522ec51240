"""A predict function whose model is trained again while a recommender holds it."""

import numpy as np
import pytest
from live import world
from live.world import IDS, ITEMS, USERS, clicks, record, records, wrap_shop

from indirect_rec import Predictor, load
from indirect_rec.errors import ModelError
from indirect_rec.model import refits


@pytest.fixture(autouse=True)
def checks_on_every_call(monkeypatch):
    monkeypatch.setattr(refits, "SPACING", 0)


def wrapped(predict):
    model = Predictor(predict, len(USERS), len(ITEMS))
    return model, wrap_shop(records(), model, strategy="nearest")


@pytest.mark.parametrize(
    "refit",
    [
        lambda trained: setattr(trained, "items", trained.items[::-1]),
        lambda trained: setattr(trained, "users", np.roll(trained.users, 1, axis=0)),
        lambda trained: setattr(trained, "users", 3 * trained.users),
    ],
    ids=["items reordered", "users reordered", "another scale"],
)
def test_a_refit_is_refused_until_a_rewrap_which_keeps_the_writes(refit, tmp_path):
    trained = world.factorise(clicks())
    model, rec = wrapped(trained.predict)
    rec.add_items({"n0": record(0)})
    refit(trained)
    for call in (
        lambda: rec.save(tmp_path),
        lambda: rec.score("u0", "i0"),
        lambda: rec.score("u0", "n0"),
        lambda: rec.recommend("u0"),
    ):
        with pytest.raises(ModelError, match=r"in place.*rewrap"):
            call()
    rec.rewrap(model, interactions=clicks(), **IDS).save(tmp_path)
    assert load(tmp_path, model).has_item("n0")


@pytest.mark.filterwarnings("ignore:The items' content")
@pytest.mark.parametrize("quirk", ["scaled by call", "drifting"])
def test_a_model_that_was_not_refitted_keeps_serving(quirk, tmp_path):
    trained = world.factorise(clicks())

    def predict(users, items):
        scores = trained.predict(users, items)
        return scores - scores.mean() if quirk == "scaled by call" else scores

    _, rec = wrapped(predict)
    trained.users = trained.users * 1.01
    assert all(len(rec.recommend(user)) == 10 for user in USERS[:5])
    rec.save(tmp_path)

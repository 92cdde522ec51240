"""The contract suite catches the faults that it is meant to."""

import numpy as np
import pytest

from indirect_rec import Factors
from indirect_rec.testing import AdapterContract, planted

DATA = planted()


class Case(AdapterContract):
    def create(self, data):
        return {}

    def fit(self, model, data):
        items = np.linalg.svd(data.matrix.toarray())[2][:4].T.round(9)
        return {"users": data.matrix @ items, "items": items}

    def library_scores(self, model, data, users, items):
        return model["users"][users] @ model["items"][items].T

    def adapt(self, model, data):
        return Factors(model["users"], model["items"])


MODEL = Case().fit({}, DATA)


def test_a_slightly_wrong_score_is_caught():
    exact, biased = Factors(**MODEL), Factors(**MODEL, global_bias=1e-4)
    Case().test_predictions_are_the_librarys_own(exact, MODEL, DATA)
    with pytest.raises(AssertionError):
        Case().test_predictions_are_the_librarys_own(biased, MODEL, DATA)


def test_an_untrained_row_that_passes_for_trained_is_caught():
    Case().test_rows_without_events_are_marked_untrained(Factors(**MODEL), DATA)
    noisy = Factors(MODEL["users"], MODEL["items"] + 1e-3)
    with pytest.raises(AssertionError, match="marked trained"):
        Case().test_rows_without_events_are_marked_untrained(noisy, DATA)


def test_a_filled_cache_is_caught():
    class Caching(Case):
        def adapt(self, model, data):
            model["norms"] = np.linalg.norm(model["items"], axis=1)
            return super().adapt(model, data)

    Case().test_the_model_is_left_unchanged(DATA)
    with pytest.raises(AssertionError, match="wrote to the model"):
        Caching().test_the_model_is_left_unchanged(DATA)

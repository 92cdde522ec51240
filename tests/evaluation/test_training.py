import numpy as np
import pandas as pd

from indirect_rec.demo import news_site
from indirect_rec.evaluation.training import as_likes, train_als


def test_the_chosen_alpha_makes_up_for_small_weights_and_the_matrix_is_left_alone():
    matrix = news_site().matrix
    before = matrix.data.copy()
    assert train_als(matrix * 0.1, factors=8).alpha > train_als(matrix, factors=8).alpha
    assert np.array_equal(matrix.data, before)


def test_each_pair_becomes_one_like_or_dislike_at_its_first_time():
    events = pd.DataFrame(
        {"user_id": "a", "item_id": [1, 1, 2], "weight": [5, 4, 2], "timestamp": [9, 3, 7]}
    )
    assert as_likes(events, 4).to_numpy().tolist() == [["a", 1, 1, 3], ["a", 2, -1, 7]]
    assert as_likes(events.drop(columns="weight"))["weight"].tolist() == [1, 1]
    more, less = as_likes(events)["weight"]
    assert 2 > more > 1 > less > 0

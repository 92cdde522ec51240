"""A planted shop: user u and item i belong to topic number % 6, and users pick their own topic."""

import copy
import inspect
import itertools
import multiprocessing
import os
import sys
import traceback
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from indirect_rec import Factors, FoldIn, ItemSimilarities, Predictor, load, wrap

TOPICS = ["lions", "rockets", "violins", "bread", "tennis", "glaciers"]
WORDS = ["early", "grand", "plain", "quiet", "young"]
USERS = [f"u{number}" for number in range(120)]
ITEMS = [f"i{number}" for number in range(72)]
IDS = {"user_ids": USERS, "item_ids": ITEMS}
KINDS = ["factors", "predictor", "item-item"]
START = 1_800_000_000.0

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform can't fork")


@dataclass
class Clock:
    now: float = START

    def __call__(self):
        return self.now


_FITTING_CLOCK = Clock()


def record(number, **fields):
    topic = TOPICS[number % 6]
    title = f"{WORDS[number % 5]} {topic} {WORDS[number // 5 % 5]}"
    return {"title": title, "topic": topic, "brand": f"brand {number % 7}", **fields}


def records():
    return {id_: record(number) for number, id_ in enumerate(ITEMS)}


def topic_of(id_):
    return int(id_[1:]) % 6


def clicks():
    shared = np.arange(len(USERS))[:, None] % 6 == np.arange(len(ITEMS)) % 6
    chosen = np.random.default_rng(0).random(shared.shape) < np.where(shared, 0.55, 0.02)
    return sp.csr_matrix(chosen, dtype=np.float32)


def table_of(matrix, users=USERS, items=ITEMS):
    rows, columns = matrix.nonzero()
    return pd.DataFrame({"user_id": np.take(users, rows), "item_id": np.take(items, columns)})


def factorise(matrix):
    left, sizes, right = np.linalg.svd(matrix.toarray(), full_matrices=False)
    roots = np.sqrt(sizes[:8])
    return Factors(left[:, :8] * roots, right[:8].T * roots, fold_in=FoldIn("als", 0.1))


def train(kind, matrix):
    if kind == "item-item":
        together = (matrix.T @ matrix).toarray()
        return ItemSimilarities(sp.csr_matrix((together - np.diag(together.diagonal())) / 50))
    factors = factorise(matrix)
    return factors if kind == "factors" else Predictor(factors.predict, *matrix.shape)


def wrap_shop(items, model=None, matrix=None, **options):
    matrix = clicks() if matrix is None else matrix
    return wrap(model or factorise(matrix), items, interactions=matrix, **IDS, **options)


@cache
def _fitted(kind, **options):
    return wrap_shop(records(), train(kind, clicks()), clock=_FITTING_CLOCK, **options)


def shop(kind="factors", clock=None, **options):
    """A recommender of one's own, without fitting it again."""
    fitted = _fitted(kind, **options)
    # The memo makes the copy share the immutable state, and use this clock.
    memo = {id(fitted.state): fitted.state, id(_FITTING_CLOCK): clock or Clock()}
    return copy.deepcopy(fitted, memo)


def opened(folder, kind="factors", clock=None):
    model = train(kind, clicks()) if kind == "predictor" else None
    return load(folder, model, clock=clock or Clock())


def reloaded(rec, folder, kind="factors", clock=None):
    rec.save(folder)
    return opened(folder, kind, clock)


def passes_in_a_fork(job):
    process = multiprocessing.get_context("fork").Process(target=job)
    process.start()
    process.join(30)
    process.kill()
    return process.exitcode == 0


def by_id(ranked):
    return dict(zip(ranked.ids, ranked.scores.tolist(), strict=True))


def assert_same_list(found, expected):
    """Equal entries in an order that differs at most among near-ties."""
    assert len(found) == len(expected)
    sources = [dict(zip(each, each.sources, strict=True)) for each in (found, expected)]
    assert sources[0] == sources[1]
    scores = by_id(found)
    for ordered in (found.scores, [scores[id_] for id_ in expected]):
        assert np.allclose(ordered, expected.scores, rtol=1e-3, atol=1e-4)


def every_list(rec, user="u0", n=500, **filters):
    """The items that each path lists when nothing but `filters` stands in their way."""
    feed = {"n": n, "exclude_seen": False, **filters}
    return {
        "feed": rec.recommend(user, **feed),
        "batch": rec.recommend_many([user, "u1", None], **feed)[0],
        "batch fallback": rec.recommend_many([user, "u1", None], **feed)[2],
        "fallback": rec.recommend(None, **feed),
        "visitor": rec.recommend(None, history=["i0", "i6"], **feed),
        "quota": rec.recommend(user, new_share=0.5, **feed),
        "explore": rec.recommend(user, explore="thompson", **feed),
        "similar": rec.similar_items(record(0), n, **filters),
        "similar fallback": rec.similar_items({}, n, **filters),
    }


def answers(rec):
    """Enough of a recommender's behaviour to tell any two states apart."""
    return {path: ranked.to_dict() for path, ranked in every_list(rec).items()} | {
        "unseen": rec.recommend_many(USERS[:6], 500).to_frame().to_dict("list"),
        "events": rec.summary().events,
    }


def logged(rec):
    """The stored events, as sorted (user, item, weight) triples."""
    runs = [(run.users, run.items, run.weights) for run in rec.state.log.runs]
    triples = (zip(*(column.tolist() for column in run), strict=True) for run in runs)
    return sorted(itertools.chain(*triples), key=str)


def retrained(rec, meanwhile=lambda: None, **options):
    """`rewrap` on the same data, with `meanwhile` called once it is under way."""

    def user_ids():
        meanwhile()
        yield from USERS

    given = {"interactions": clicks(), "item_ids": ITEMS, "keep_settings": True} | options
    return rec.rewrap(factorise(clicks()), user_ids=user_ids(), **given)


def is_interrupted(job, step):
    """Run `job`, with Ctrl-C at the `step`th moment at which Python would deliver it."""
    steps = itertools.count()

    def profile(frame, event, _):
        is_step = event in ("call", "c_return") and frame.f_code is not is_interrupted.__code__
        if is_step and next(steps) >= step and not _is_in_a_finaliser(frame):
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        job()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def _is_in_a_finaliser(frame):
    """An exception there, or in a generator that is being closed, would only be printed."""
    return frame.f_code.co_flags & inspect.CO_GENERATOR or any(
        each.f_code.co_name == "__del__" or "weakref" in each.f_code.co_filename
        for each, _ in traceback.walk_stack(frame)
    )


def interrupt_after_commit(monkeypatch):
    """Press Ctrl-C as soon as a save has taken effect."""
    replace = os.replace

    def interrupted(*paths):
        replace(*paths)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)

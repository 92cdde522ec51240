"""The folders that a release saved, how each was made, and the questions that each must answer.

    python tests/storage/released.py FOLDER [CASE...]

Run it with the release installed, once for each released format. After that, a failing
test_released.py means that users' folders no longer open, and it is the code that must change.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import indirect_rec as ir
from indirect_rec.streams import IncrementalFM, IncrementalMF

TOPICS = ["lions", "rockets", "violins"]
NOW, DAY = 1_800_000_000.0, 86_400
# What a case needs in order to answer, beyond the bare install.
LIBRARIES = {"annoy": "annoy", "hnsw": "faiss", "embedding": "onnxruntime"}


def clock():
    return NOW


def record(number):
    topic = TOPICS[number % 3]
    return {"title": f"More on {topic}", "tags": [topic, f"t{number % 2}"], "price": number % 3}


def site(n_users=9, n_items=12):
    """Factors, records and timed clicks, in which row r of either side has topic r modulo 3."""
    rng = np.random.default_rng(0)
    users, items = (
        np.eye(3)[np.arange(n) % 3] + rng.random((n, 3)) / 10 for n in (n_users, n_items)
    )
    rows, columns = np.nonzero((users @ items.T > 0.5) & (rng.random((n_users, n_items)) < 0.75))
    times = NOW - DAY * rng.uniform(0, 1, len(rows)) * (n_items - columns)
    clicks = pd.DataFrame({"user_id": rows, "item_id": [f"i{c}" for c in columns]})
    records = {f"i{number}": record(number) for number in range(n_items)}
    return users, items, records, clicks.assign(timestamp=times)


def predict_function():
    users, items, _, _ = site()
    return ir.Predictor(lambda rows, columns: users[rows] @ items[columns].T, 9, 12)


def wrapped(model=None, size=(9, 12), describe=dict, **options):
    users, items, records, clicks = site(*size)
    return ir.wrap(
        model or ir.Factors(users, items, fold_in=ir.FoldIn("als", 0.1)),
        {id_: describe(own) for id_, own in records.items()},
        interactions=clicks,
        item_ids=list(records),
        clock=clock,
        **options,
    )


def with_vector(own):
    return own | {"picture": np.eye(3)[own["price"]].tolist()}


PROFILES = {user: {"club": TOPICS[user % 3]} for user in range(11)}
RECOMMENDERS = {
    "plain": wrapped,
    "tuned": lambda: wrapped(size=(45, 120)),
    "freshness": lambda: wrapped(freshness=ir.Freshness(2, 1), warm_tail=2),
    "profiles": lambda: wrapped(users=PROFILES, strategy="ridge", index="pruned"),
    "predictor": lambda: wrapped(predict_function(), strategy="nearest"),
    "item_item": lambda: wrapped(
        ir.ItemSimilarities(site()[1] @ site()[1].T), strategy="weighted_average"
    ),
    "soft_clusters": lambda: wrapped(strategy=ir.SoftClusters(3)),
    "networks": lambda: wrapped(
        strategy=ir.DropoutNet(steps=20, hidden=4),
        updater=ir.ProtoCF(episodes=5),
        history_encoder=ir.SessionGRU(steps=5, hidden=4),
    ),
    "annoy": lambda: wrapped(describe=with_vector, index="annoy"),
    "hnsw": lambda: wrapped(describe=with_vector, index="hnsw"),
    "embedding": lambda: wrapped(columns={"title": ir.Embedding()}),
}
STREAMS = {"incremental_fm": IncrementalFM, "incremental_mf": IncrementalMF}


def make(name):
    if name in STREAMS:
        model, (_, _, records, clicks) = STREAMS[name](factors=3), site()
        model.add_items({id_: {"tags": own["tags"]} for id_, own in records.items()})
        model.fit(clicks)
        return model
    rec, expired = RECOMMENDERS[name](), record(2) | {"expires_at": "2020-01-01"}
    rec.add_items({"clicked": record(0), ("shop", 1): record(1), "expired": expired})
    rec.observe([(0, "clicked"), ("visitor", "i1")])
    rec.remove_items(["i2"])
    return rec


def opened(folder):
    if folder.name in STREAMS:
        return STREAMS[folder.name].load(folder)
    return ir.load(folder, predict_function() if folder.name == "predictor" else None, clock=clock)


def answers(model, name):
    """Scores from stored vectors, from content, from events and from a fold-in, and lists."""
    if name in STREAMS:
        before = model.score(0, ["i0", "i1"]).tolist()
        model.learn(0, "i1")
        return {"scores": [before, model.score(0, ["i0", "i1"]).tolist()]}
    users, items = [0, 1, "visitor"], ["i0", "i1", "clicked", ("shop", 1), record(2)]
    found = {
        "scores": model.score_matrix(users, items).tolist(),
        "live": [model.has_item(id_) for id_ in ("i1", "i2", "expired")],
        "unseen": sorted(map(str, model.recommend(0, 100))),
        "listed": [model.recommend(user, 4).scores.tolist() for user in (*users, None)],
        "sources": [model.explain(1, item).source for item in items],
    }
    if name == "profiles":
        found["described"] = model.score_matrix([9, {"club": "rockets"}], items).tolist()
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore", ir.IndirectRecWarning)
    for case in sys.argv[2:] or [*RECOMMENDERS, *STREAMS]:
        folder, made = Path(sys.argv[1], case), make(case)
        made.save(folder)
        (folder / "writer.lock").unlink(missing_ok=True)
        (folder / "answers.json").write_text(json.dumps(answers(made, case)) + "\n")

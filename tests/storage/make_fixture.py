"""Write the saved folder that later releases must open, and the answers that it gives.

    python tests/storage/make_fixture.py

Run it only before the first release of a format. After that, a failing test_fixture.py means that
users' folders no longer open, and it is the code that must change.
"""

import json
import shutil
from pathlib import Path

import numpy as np

from indirect_rec import Factors, FoldIn, wrap

FIXTURE = Path(__file__).parent / "fixture"
TOPICS = ["lions", "rockets", "violins"]


def clock():
    return 1_800_000_000.0


def record(number):
    topic = TOPICS[number % 3]
    return {"title": f"More on {topic}", "tags": [topic, f"t{number % 2}"], "price": number % 3}


def answers(rec):
    """Scores from stored vectors, from content, from events and from a fold-in."""
    items = ["i0", "i1", "clicked", ("shop", 1), record(2)]
    return {
        "scores": rec.score_matrix([0, 1, "visitor"], items).tolist(),
        "live": [rec.has_item(id_) for id_ in ("i1", "i2", "expired")],
        "unseen": sorted(map(str, rec.recommend(0, 100))),
    }


def main():
    rng = np.random.default_rng(0)
    users, items = (np.eye(3)[np.arange(n) % 3] + rng.random((n, 3)) / 10 for n in (9, 12))
    clicks = (users @ items.T > 0.5) & (rng.random((9, 12)) < 0.75)
    records = {f"i{number}": record(number) for number in range(12)}
    model = Factors(users, items, fold_in=FoldIn("als", 0.1))
    rec = wrap(model, records, interactions=clicks, item_ids=list(records), clock=clock)

    shutil.rmtree(FIXTURE, ignore_errors=True)
    expired = record(2) | {"expires_at": "2020-01-01"}
    rec.add_items({"clicked": record(0), ("shop", 1): record(1), "expired": expired})
    rec.observe([(0, "clicked"), ("visitor", "i1")])
    rec.remove_items(["i2"])
    rec.save(FIXTURE)
    (FIXTURE / "writer.lock").unlink(missing_ok=True)
    (FIXTURE / "answers.json").write_text(json.dumps(answers(rec), indent=1) + "\n")


if __name__ == "__main__":
    main()

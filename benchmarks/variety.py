"""What varied lists cost in accuracy.

    python benchmarks/variety.py [FOLDER:COLUMN...]

COLUMN is the one that `max_per` caps. The model is trained on the first four fifths of the log, and
returning users' lists are judged on what they choose in the rest. Without a folder, it runs on a
generated news site.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from datasets import GENERATED, name_of, read_source
from tables import Tables
from threadpoolctl import threadpool_limits

from indirect_rec import wrap
from indirect_rec.evaluation.replay.timeline import Timeline
from indirect_rec.evaluation.training import train_als

N, JUDGED_USERS, HELD_OUT_SHARE = 10, 1500, 0.2


def measure(source: str, column: str) -> Iterator[tuple[str, float, float]]:
    """Yield each rule with its lists' NDCG, and the mean content distance within a list."""
    events, items = read_source(source)
    line = Timeline.of(
        events[["user_id", "item_id", "timestamp"]], items, None, np.random.default_rng(0)
    )
    events, items = line.events[line.is_first], line.items.sort_values("item_id")
    past = events[: int((1 - HELD_OUT_SHARE) * len(events))]
    items, now = items[: past.item_id.max() + 1], float(past.timestamp.max())
    matrix = sp.csr_matrix((np.ones(len(past)), (past.user_id, past.item_id)))
    rec = wrap(train_als(matrix), items, interactions=past, clock=lambda: now)
    later = events[len(past) :].query(
        "user_id <= @past.user_id.max() and item_id < @items.shape[0]"
    )
    wanted = later.groupby("user_id", sort=False).item_id.agg(set)[:JUDGED_USERS]
    cosines: dict[int, np.ndarray] = {}

    def distance(ids: list[int]) -> float:
        for item in set(ids) - cosines.keys():
            similar = rec.similar_items(item, len(items), ranking="score")
            cosines[item] = np.zeros(len(items), np.float32)
            cosines[item][similar.ids] = similar.scores * (similar.sources[0] == "content")
        return 1 - np.mean([cosines[a][b] for a, b in itertools.combinations(ids, 2)])

    rules = {"No policy": {}} | {f"`diversity={x}`": {"diversity": x} for x in (0.3, 0.5, 0.7)}
    rules |= {f"`max_per` of {most}": {"max_per": {column: most}} for most in (3, 2)}
    gains = 1 / np.log2(np.arange(N) + 2)
    for name, options in rules.items():
        lists = [each.ids for each in rec.recommend_many(wanted.index, N, **options)]
        ndcg = [
            gains[: len(ids)] @ [item in own for item in ids] / gains[: len(own)].sum()
            for ids, own in zip(lists, wanted, strict=True)
        ]
        yield name, np.mean(ndcg), np.mean([distance(ids) for ids in lists])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="*", default=[f"{GENERATED}:category"], metavar="FOLDER:COLUMN"
    )
    tables = Tables()
    for argument in parser.parse_args().sources:
        source, _, column = argument.rpartition(":")
        for rule, ndcg, distance in measure(source, column):
            tables.add("Lists of ten", f"{name_of(source)}: NDCG", {rule: ndcg})
            tables.add("Lists of ten", f"{name_of(source)}: distance", {rule: distance})
    print(tables)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

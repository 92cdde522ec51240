"""What the rules of a list cost, in time and in accuracy.

    python benchmarks/rules.py speed FOLDER 100000     # a number is a generated catalogue's size
    python benchmarks/rules.py variety FOLDER:COLUMN   # COLUMN is the one to cap

Times are compared within one run, in turns, so that other work on the machine cancels out.
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from related import read_log, train_als
from speed import Case, seconds
from threadpoolctl import threadpool_limits

from indirect_rec import Recommender, wrap

N, CALLS, ROUNDS, JUDGED_USERS, HELD_OUT_SHARE = 10, 50, 31, 1500, 0.2
FILTERS = {
    "80%": ({"stock": {"gt": 0}}, "stock > 0"),
    "40%": ({"stock": {"gt": 0}, "cost": {"lt": 50}}, "stock > 0 and cost < 50"),
    "10%": ({"shelf": ["s1", "s2"]}, "shelf in ['s1', 's2']"),
    "1%": ({"shelf": "s1", "cost": {"lt": 20}}, "shelf == 's1' and cost < 20"),
}
POLICIES = {
    "max_per": {"max_per": {"shelf": 2}},
    "diversity": {"diversity": 0.3},
    "boost": {"boost": [({"shelf": "s1"}, 1.0)]},
    "max_showings": {"max_showings": 3},
}


def in_turns(jobs: dict[Any, Callable[[int], object]], arguments: list[int]) -> pd.DataFrame:
    """Rounds by jobs, in microseconds. The first round, which fills caches, is left out."""
    rounds = []
    for _ in range(ROUNDS + 1):
        rounds.append({})
        for name, job in jobs.items():
            start = time.perf_counter()
            for argument in arguments:
                job(argument)
            rounds[-1][name] = (time.perf_counter() - start) / len(arguments) * 1e6
    return pd.DataFrame(rounds[1:])


def stocked(source: str) -> tuple[Case, Recommender, pd.DataFrame]:
    """The catalogue, with three random fields that are stored and ignored."""
    case, rng = Case.of(source), np.random.default_rng(0)
    size = len(case.known)
    fields = {
        "stock": rng.integers(5, size=size),
        "cost": rng.uniform(0, 100, size).round(2),
        "shelf": [f"s{number}" for number in rng.integers(20, size=size)],
    }
    items, ignored = case.known.assign(**fields), dict.fromkeys(fields, "ignore")
    return case, wrap(case.als, items, interactions=case.matrix, columns=ignored), items


def filter_times(case: Case, rec: Recommender, items: pd.DataFrame) -> pd.DataFrame:
    users, rows = case.users[:CALLS].tolist(), {}
    seen = {user: case.matrix[user] for user in users}
    rec.recommend(users[0])
    for share, (where, query) in FILTERS.items():
        passing = items.query(query).item_id.to_numpy()
        failing = np.setdiff1d(items.item_id, passing)

        def ours(**options: Any) -> Callable[[int], object]:
            return lambda user: rec.recommend(user, N, **options)

        def theirs(**options: Any) -> Callable[[int], object]:
            return lambda user: case.als.recommend(user, seen[user], N, **options)

        jobs = {"items": theirs(items=passing), "filter_items": theirs(filter_items=failing)}
        for ranking in ("auto", "score"):
            jobs[f"{ranking} plain"] = ours(ranking=ranking)
            jobs[ranking] = ours(ranking=ranking, where=where)
        first = seconds(lambda jobs=jobs: jobs["auto"](users[0]))
        with threadpool_limits(1, "blas"):
            times = in_turns(jobs, users)
        implicit = times[times[["items", "filter_items"]].median().idxmin()]
        for ranking in ("auto", "score"):
            rows[ranking, share] = {
                "us": times[ranking].median(),
                "over unfiltered": (times[ranking] / times[f"{ranking} plain"]).median(),
                "implicit over ours": (implicit / times[ranking]).median(),
                "first call, ms": first * 1e3,
            }
    return pd.DataFrame(rows).T.sort_index(level=0, sort_remaining=False)


def speed(sources: list[str]) -> None:
    updates, stock, where = {}, itertools.count(), FILTERS["40%"][0]
    for source in sources:
        case, rec, items = stocked(source)
        name = f"{Path(source).name} ({len(items):,} items, ranking {rec.summary().ranking})"
        print(f"\n{name}\n{filter_times(case, rec, items).round(2).to_string()}")
        jobs = {
            policy: lambda user, rec=rec, options=options: rec.recommend(user, N, **options)
            for policy, options in ({"none": {}} | POLICIES).items()
        }
        print(
            "Microseconds with a policy:",
            in_turns(jobs, case.users[:CALLS].tolist()).median().round().to_dict(),
        )

        def update(_: int, rec: Recommender = rec, size: int = len(items)) -> None:
            count = next(stock)
            rec.update_items({count * 7919 % size: {"stock": count % 5}})

        def then_list(
            _: int, rec: Recommender = rec, user: int = int(case.users[0]), update: Any = update
        ) -> None:
            update(0)
            rec.recommend(user, N, where=where)

        updates |= {f"{name}: update": update, f"{name}: update and list": then_list}
    print(f"\nMicroseconds\n{in_turns(updates, [*range(CALLS)]).median().round().to_string()}")


def variety(argument: str) -> pd.DataFrame:
    """Lists for the users of the last fifth of the log, judged on their first later choices."""
    folder, _, column = argument.rpartition(":")
    events, items = read_log(folder)
    past = events[: int((1 - HELD_OUT_SHARE) * len(events))]
    items, now = items[: past.item_id.max() + 1], float(past.timestamp.max())
    rec = wrap(train_als(past), items, interactions=past, clock=lambda: now)
    later = events[len(past) :].query(
        "user_id <= @past.user_id.max() and item_id < @items.shape[0]"
    )
    wanted = later.groupby("user_id", sort=False).item_id.agg(set)[:JUDGED_USERS]
    labels = items[column].fillna("").astype(str).str.split("|").tolist()
    cosines: dict[int, np.ndarray] = {}

    def distance(ids: list[int]) -> float:
        for item in set(ids) - cosines.keys():
            similar = rec.similar_items(item, len(items), ranking="score")
            cosines[item] = np.zeros(len(items), np.float32)
            cosines[item][similar.ids] = similar.scores * (similar.sources[0] == "content")
        return 1 - np.mean([cosines[a][b] for a, b in itertools.combinations(ids, 2)])

    rules = {"none": {}} | {f"diversity={x}": {"diversity": x} for x in (0.3, 0.5, 0.7)}
    rules |= {f"max_per={most}": {"max_per": {column: most}} for most in (3, 2)}
    gains, rows = 1 / np.log2(np.arange(N) + 2), {}
    for name, options in rules.items():
        lists = [each.ids for each in rec.recommend_many(wanted.index, N, **options)]
        ndcg = [
            gains[: len(ids)] @ [item in own for item in ids] / gains[: len(own)].sum()
            for ids, own in zip(lists, wanted, strict=True)
        ]
        rows[name] = {
            "NDCG": np.mean(ndcg),
            "distance": np.mean([distance(ids) for ids in lists]),
            "values": np.mean([len({v for i in ids for v in labels[i] if v}) for ids in lists]),
            "length": np.mean([len(ids) for ids in lists]),
        }
    table = pd.DataFrame(rows).T
    return table.assign(change=table.NDCG / table.NDCG["none"] - 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["speed", "variety"])
    parser.add_argument("sources", nargs="+")
    arguments = parser.parse_args()
    if arguments.job == "speed":
        speed(arguments.sources)
    for source in arguments.sources if arguments.job == "variety" else ():
        print(f"\n{Path(source).name}\n{variety(source).round(3).to_string()}")

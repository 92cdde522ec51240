"""How fast the library is. Run it on an otherwise idle machine.

    python benchmarks/speed.py fresh FOLDER... 10000   # straight after wrap, beside the peers
    python benchmarks/speed.py live FOLDER... 100000   # after many events, beside implicit
    python benchmarks/speed.py scale 10000 100000      # time and memory as the data grow

A number is the size of a generated catalogue, with as many users and as many later events. LightFM
comes with the `peers` extra.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import GENERATED, name_of
from speed_cases import USERS_AT_ONCE, Case, Race, as_duration, each, matrix_of, seconds, warm_up
from speed_peers import HandWritten, grown, train_lightfm
from tables import Tables
from threadpoolctl import threadpool_limits

from indirect_rec import Recommender, load
from indirect_rec.numerics.parallel import cores

# implicit has threads of its own, and advises this.
one_blas_thread = partial(threadpool_limits, 1, "blas")


def in_batches(users: np.ndarray) -> list[np.ndarray]:
    return [users[turn::3][:USERS_AT_ONCE] for turn in range(3)]


def fresh(source: str, tables: Tables) -> None:
    case, recs, vectors = Case.of(source), [], []
    matrix, records = matrix_of(case.past), case.new.to_dict("records")
    users = np.random.default_rng(0).permutation(matrix.shape[0])
    recipe, user = HandWritten(case.known, case.als.item_factors), int(users[0])
    lightfm = seconds(lambda: train_lightfm(matrix, case.known, cores()))
    cells = {
        "`wrap`, against training LightFM": Race.of(
            lightfm, seconds(lambda: recs.append(case.wrap()))
        )
    }
    rec = recs[0]
    cells["`score` of a record, against the recipe"] = Race.of(
        each(lambda record: recipe.estimate([record]) @ case.als.user_factors[user], records),
        each(partial(rec.score, user), records),
    )
    cells["`add_items`, per item, against the recipe"] = Race.of(
        seconds(lambda: vectors.append(recipe.estimate(records))) / len(records),
        seconds(lambda: (rec.add_items(case.new), rec.recommend(user))) / len(records),
    )

    als, seen = grown(case.als, matrix, vectors[0])
    rows, batches = {user: seen[user] for user in users[:1000].tolist()}, in_batches(users)
    with one_blas_thread():
        single = each(lambda user: als.recommend(user, rows[user]), rows, 9)
        many = each(lambda pair: als.recommend(*pair), [(batch, seen[batch]) for batch in batches])
    cells["`recommend` by score, against implicit"] = Race.of(
        single, each(partial(rec.recommend, ranking="score"), rows, 9)
    )
    ours = each(lambda batch: rec.recommend_many(batch, ranking="score").to_frame(), batches)
    cells["`recommend_many` by score, per user"] = Race.of(
        many / len(batches[0]), ours / len(batches[0])
    )
    tables.add("Straight after `wrap`", name_of(source), cells)


def observed(case: Case, rec: Recommender) -> float:
    """The seconds for all the later events, with a list after each batch."""
    rec.add_items(case.new)
    return sum(
        seconds(lambda batch=batch: (rec.observe(batch), rec.recommend(batch.user_id.iloc[0])))
        for batch in case.batches()
    )


def refitted(case: Case) -> float:
    """The seconds that implicit takes to fit the users and the items of each batch again."""
    als, total, seen = case.als, 0.0, matrix_of(case.past)
    for batch in case.batches():
        users, items = np.unique(batch.user_id), np.unique(batch.item_id)
        seen.resize(max(seen.shape[0], users[-1] + 1), max(seen.shape[1], items[-1] + 1))
        seen += matrix_of(batch, seen.shape)
        by_user, by_item = seen[users][:, : len(als.item_factors)], seen[:, items].T.tocsr()
        total += seconds(partial(als.partial_fit_users, users, by_user))
        total += seconds(partial(als.partial_fit_items, items, by_item))
    return total


def live(source: str, tables: Tables) -> None:
    case = Case.of(source)
    rec, als, new = case.wrap(), case.als, case.new
    ours = {"`observe`, per event": observed(case, rec) / len(case.later)}
    users, items = (case.later[name][::-1].unique() for name in ("user_id", "item_id"))
    seen, batches = matrix_of(pd.concat([case.past, case.later])), in_batches(users)
    rows, items, size = [seen[user] for user in users[:900]], items.tolist(), len(batches[0])
    ours |= {
        "`recommend`": each(rec.recommend, users.tolist(), 9),
        "`recommend`, anonymous": each(
            lambda history: rec.recommend(None, history=history),
            [row.indices.tolist() for row in rows],
            9,
        ),
        "`recommend_many`, per user": each(
            lambda batch: rec.recommend_many(batch).to_frame(), batches
        )
        / size,
        "`similar_items`": each(rec.similar_items, items),
        "`recommend_users`": each(rec.recommend_users, items),
    }
    with one_blas_thread():
        theirs = [refitted(case) / len(case.later)]
        theirs += [each(lambda row: als.recommend(0, row, recalculate_user=True), rows, 9)] * 2
        pairs = [(batch, seen[batch]) for batch in batches]
        theirs += [
            each(lambda pair: als.recommend(*pair, recalculate_user=True), pairs) / size,
            each(als.similar_items, items),
            each(
                lambda item: np.argpartition(als.user_factors @ als.item_factors[item], -10), items
            ),
        ]
    cells = {job: Race.of(peer, ours[job]) for job, peer in zip(ours, theirs, strict=True)}
    tables.add("In operation, against implicit", name_of(source), cells)
    others = other_calls(rec, users.tolist(), items, new.to_dict("records"))
    tables.add(
        "Other calls in operation",
        name_of(source),
        {job: as_duration(took) for job, took in others.items()},
    )


def other_calls(
    rec: Recommender, users: list[int], items: list[int], records: list[dict]
) -> dict[str, float]:
    user, ids = users[0], np.array(rec.item_vectors().ids)
    rec.update_items(pd.DataFrame({"item_id": ids, "shelf": ids % 20}))
    rules = {
        "`where` for half the items": {"where": {"shelf": {"lt": 10}}},
        "100 excluded": {"exclude": items[:100]},
        "a list of 200 candidates": {"candidates": items[:200]},
        "`max_per`": {"max_per": {"shelf": 2}},
        "`diversity`": {"diversity": 0.3},
        "`new_share`": {"new_share": 0.5},
    }
    figures = {
        "`score`": each(partial(rec.score, user), items),
        "`explain`": each(partial(rec.explain, user), items[:30]),
        '`recommend` with `ranking="score"`': each(partial(rec.recommend, ranking="score"), users),
        **{
            f"`recommend` with {name}": each(partial(rec.recommend, **rule), users)
            for name, rule in rules.items()
        },
        "`observe` one event, then `recommend`": each(
            lambda pair: (rec.observe([pair]), rec.recommend(user)), zip(users, items, strict=False)
        ),
        "Add one item, then `recommend`": each(
            lambda record: (rec.add_items([record]), rec.recommend(user)), records
        ),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "rec")
        figures["`save`, whole"] = seconds(lambda: rec.save(folder))
        figures["Add one item, then `save`"] = each(
            lambda record: (rec.add_items([record]), rec.save(folder)), records[:9]
        )
    return figures


def at_scale(case: Case) -> dict[str, str]:
    """Run in a new process, so that its peak memory is this job's."""
    warm_up()
    recs, users = [], case.later.user_id.unique()
    figures = {"`wrap`": seconds(lambda: recs.append(case.wrap()))}
    rec, batches = recs.pop(), in_batches(users)
    figures["`add_items`, per item"] = seconds(lambda: rec.add_items(case.new)) / len(case.new)
    figures["`observe`, per event"] = sum(
        seconds(partial(rec.observe, batch)) for batch in case.batches()
    ) / len(case.later)
    figures["`recommend`"] = each(rec.recommend, users.tolist())
    figures["`recommend_many`, per user"] = each(rec.recommend_many, batches) / len(batches[0])
    with tempfile.TemporaryDirectory() as scratch:
        rec.save(folder := Path(scratch, "rec"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        figures["`load`, to the first list"] = seconds(lambda: load(folder).recommend(users[0]))
    return {job: as_duration(took) for job, took in figures.items()} | {
        "Peak memory": f"{peak:.1f} GB"
    }


def scale(source: str, tables: Tables) -> None:
    # A server that is started first is small, and a process that it forks starts with its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        pool.submit(int).result()
        tables.add(
            "Items, users and later events",
            name_of(source),
            pool.submit(at_scale, Case.of(source)).result(),
        )


def main() -> None:
    parts = {part.__name__: part for part in (fresh, live, scale)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("sources", nargs="*", default=[GENERATED], metavar="FOLDER|SIZE")
    args, tables = parser.parse_args(), Tables()
    warm_up()
    for source in args.sources:
        print(f"Measuring {source}", file=sys.stderr)
        parts[args.part](source, tables)
    print(tables)


if __name__ == "__main__":
    main()

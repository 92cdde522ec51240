"""How fast the library is. Run it on an otherwise idle machine.

    python benchmarks/speed.py peers FOLDER 10000 100000   # ratios to the peers, in one run
    python benchmarks/speed.py calls 100000                # every call, on four kinds of content
    python benchmarks/speed.py scale 10000 100000 1000000  # time and memory as the data grow

A number is the size of a generated catalogue, with as many users. LightFM comes with the `peers`
extra.
"""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from datasets import generate, read_folder
from implicit.cpu.als import AlternatingLeastSquares
from speed_peers import HandWritten, grown, train_lightfm
from threadpoolctl import threadpool_limits

from indirect_rec import Recommender, load, wrap
from indirect_rec.demo import news_site
from indirect_rec.numerics.parallel import cores

MAX_NEW, SINGLE_CALLS, BATCH = 10_000, 100, 3000
RANKINGS = {"": "auto", " by score": "score"}


@dataclass
class Case:
    """Item ids are row numbers: the known items, then the new ones."""

    als: Any
    matrix: sp.csr_matrix
    known: pd.DataFrame
    new: pd.DataFrame

    @classmethod
    def of(cls, source: str) -> Case:
        is_size = source.isdigit()
        n_new = min(MAX_NEW, int(source) // 5) if is_size else 0
        events, items = generate(int(source) + n_new) if is_size else read_folder(source)
        items = items.sample(frac=1, random_state=0)
        n_known = len(items) - (n_new or len(items) // 5)
        users, columns = (
            pd.factorize(events.user_id)[0],
            pd.Index(items.item_id).get_indexer(events.item_id),
        )
        matrix = sp.csr_matrix(
            (np.ones(len(events), bool), (users, columns)), (users.max() + 1, len(items))
        )
        matrix = matrix[:, :n_known].astype(np.float32)
        items = items.assign(item_id=np.arange(len(items)))
        # An item without events would be a new one, so each gets one from some user.
        unmet = np.flatnonzero(matrix.getnnz(axis=0) == 0)
        ones = np.ones(len(unmet), np.float32)
        matrix += sp.csr_matrix((ones, (unmet % matrix.shape[0], unmet)), matrix.shape)
        with threadpool_limits(1, "blas"):
            als = AlternatingLeastSquares(64, 30, 20, iterations=5, random_state=0)
            als.fit(matrix, show_progress=False)
        return cls(als, matrix, items[:n_known], items[n_known:])

    @property
    def users(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(np.flatnonzero(self.matrix.getnnz(1)))[:BATCH]

    def wrap(self) -> Recommender:
        return wrap(self.als, self.known, interactions=self.matrix)


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """The median time of a job."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def each(call: Callable[[Any], object], arguments: Iterable[Any], repeats: int = 3) -> float:
    """The time of one call, on average over the arguments."""
    arguments = list(arguments)[:SINGLE_CALLS]
    return seconds(lambda: [call(argument) for argument in arguments], repeats) / len(arguments)


def compile_loops() -> None:
    """Load the compiled loops, which happens once in a process, before anything is timed."""
    site = news_site()
    options = {"interactions": site.matrix, "user_ids": site.user_ids, "item_ids": site.item_ids}
    rec = wrap(
        site.train_als(), site.articles.assign(n=np.arange(len(site.articles)) % 9), **options
    )
    rec.add_items(site.new_articles)
    rec.recommend(site.user_ids[0])


def against_peers(source: str) -> dict[str, float]:
    """Each peer's time over ours."""
    case = Case.of(source)
    users, records, recs = case.users, case.new.to_dict("records"), []
    recipe, user = HandWritten(case.known, case.als.item_factors), int(users[0])
    lightfm = seconds(lambda: train_lightfm(case.matrix, case.known, cores()))
    ratios = {"wrap / LightFM": lightfm / seconds(lambda: recs.append(case.wrap()))}
    rec, vectors = recs[0], []
    theirs = each(lambda record: recipe.estimate([record]) @ case.als.user_factors[user], records)
    ratios["score a record / recipe"] = theirs / each(
        lambda record: rec.score(user, record), records
    )
    theirs = seconds(lambda: vectors.append(recipe.estimate(records)))
    ratios["add_items / recipe"] = theirs / seconds(lambda: rec.add_items(case.new))

    als, seen = grown(case.als, case.matrix, vectors[0])
    rows, batch = {user: seen[user] for user in users[:SINGLE_CALLS].tolist()}, seen[users]
    with threadpool_limits(1, "blas"):  # As implicit advises: it has threads of its own.
        single = each(lambda user: als.recommend(user, rows[user]), rows, 5)
        many = seconds(lambda: als.recommend(users, batch), 5)
    for name, ranking in RANKINGS.items():
        one, all_ = (partial(call, ranking=ranking) for call in (rec.recommend, rec.recommend_many))
        ratios[f"recommend{name} / implicit"] = single / each(one, rows, 5)
        ratios[f"recommend_many{name} / implicit"] = many / seconds(
            lambda lists=all_: lists(users).to_frame(), 5
        )
    return ratios


def contents(items: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The same items described in four ways."""
    rng, ids, titles = np.random.default_rng(0), items[["item_id"]], items.title.to_numpy()
    padding = [" ".join(others) for others in rng.choice(titles, (len(items), 8))]
    words = items.title.str.split().explode()
    codes, vocabulary = pd.factorize(words)
    counts = sp.csr_matrix((np.ones(len(codes), np.float32), (pd.factorize(words.index)[0], codes)))
    vectors = counts @ rng.standard_normal((len(vocabulary), 128), np.float32)
    return {
        "short text": items,
        "long text": ids.assign(text=items.title + " " + items.title + " " + padding),
        "tags only": items[["item_id", "tags", "category"]],
        "vectors": ids.assign(vector=list(vectors)),
    }


def every_call(case: Case) -> dict[str, Any]:
    """Milliseconds for one call, or for one item or user of a batch."""
    recs, users = [], case.users
    figures = {"wrap": seconds(lambda: recs.append(case.wrap()))}
    rec, user, few = recs[0], int(users[0]), users.tolist()
    records, new_ids = case.new.to_dict("records"), case.new.item_id.tolist()
    figures["add_items, per item"] = seconds(lambda: rec.add_items(case.new)) / len(new_ids)
    known_ids = case.known.item_id[case.matrix.getnnz(0) > 0].tolist()
    half = rec.candidates([*known_ids[::2], *new_ids[::2]])
    figures |= {
        "score, id": each(lambda item: rec.score(user, item), new_ids),
        "score, record": each(lambda record: rec.score(user, record), records),
        "score_matrix, per user": seconds(lambda: rec.score_matrix(users, new_ids)) / len(users),
        "explain": each(lambda item: rec.explain(user, item), new_ids),
        "recommend": each(rec.recommend, few),
        "recommend by score": each(partial(rec.recommend, ranking="score"), few),
        "recommend, new_share": each(lambda u: rec.recommend(u, new_share=0.5), few),
        "recommend, exclude 100": each(lambda u: rec.recommend(u, exclude=known_ids[:100]), few),
        "recommend, 200 candidates": each(
            lambda u: rec.recommend(u, candidates=known_ids[:200]), few
        ),
        "recommend, prepared half": each(lambda u: rec.recommend(u, candidates=half), few),
        "recommend, anonymous": each(
            lambda i: rec.recommend(None, history=[i, *known_ids[:9]]), new_ids
        ),
        "recommend_many, per user": seconds(lambda: rec.recommend_many(users), 3) / len(users),
        "recommend_many by score, per user": seconds(
            lambda: rec.recommend_many(users, ranking="score"), 3
        )
        / len(users),
        "similar_items": each(rec.similar_items, new_ids[:20]),
        "recommend_users": each(rec.recommend_users, new_ids[:3]),
        "add one item": each(lambda record: rec.add_items([record]), records),
        "add one, then recommend": each(
            lambda r: (rec.add_items([r]), rec.recommend(user)), records
        ),
        "observe one event": each(
            rec.observe, ([pair] for pair in zip(few, new_ids, strict=False))
        ),
        "recommend, with events": each(rec.recommend, few),
        "remove one item": each(lambda item: rec.remove_items([item]), new_ids, 1),
    }
    with tempfile.TemporaryDirectory() as folder:
        figures["save"] = seconds(lambda: rec.save(f"{folder}/rec"))
        figures["add one, then save"] = each(
            lambda r: (rec.add_items([r]), rec.save(f"{folder}/rec")), records[:5]
        )
    return {name: f"{1000 * value:.3g}" for name, value in figures.items()} | {
        "index": rec.summary().index
    }


def at_scale(case: Case, folder: str) -> dict[str, float]:
    """Run in a new process, so that its peak memory is this job's."""
    compile_loops()
    recs, user = [], int(case.users[0])
    figures = {"wrap, s": seconds(lambda: recs.append(case.wrap()))}
    figures["add_items, ms per item"] = (
        1000 * seconds(lambda: recs[0].add_items(case.new)) / len(case.new)
    )
    for name, ranking in RANKINGS.items():
        one = each(partial(recs[0].recommend, ranking=ranking), case.users.tolist())
        many = seconds(partial(recs[0].recommend_many, case.users, ranking=ranking))
        figures[f"recommend{name}, ms"] = 1000 * one
        figures[f"recommend_many{name}, ms per user"] = 1000 * many / len(case.users)
    recs.pop().save(folder)
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line
    )
    figures["peak memory, GB"] = int(peak.split()[1]) * 1024 / 1e9
    figures["load to first answer, s"] = seconds(lambda: load(folder).recommend(user))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["peers", "calls", "scale"])
    parser.add_argument("sources", nargs="+", metavar="FOLDER|SIZE")
    args, results = parser.parse_args(), {}
    compile_loops()
    for source in args.sources:
        print(f"Measuring {source}", file=sys.stderr)
        if args.part == "peers":
            results[Path(source).name] = against_peers(source)
        elif args.part == "scale":
            pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            with pool, tempfile.TemporaryDirectory() as folder:
                results[source] = pool.submit(at_scale, Case.of(source), f"{folder}/rec").result()
        else:
            case = Case.of(source)
            for name, items in contents(pd.concat([case.known, case.new])).items():
                known, new = items[: len(case.known)], items[len(case.known) :]
                results[name] = every_call(Case(case.als, case.matrix, known, new))
    print(pd.DataFrame(results).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()

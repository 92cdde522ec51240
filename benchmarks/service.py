"""The service over loopback, under wrk. Run it on an otherwise idle machine.

    python benchmarks/service.py events --data FOLDER --old CHECKOUT  # rates of durable events
    python benchmarks/service.py lists --data FOLDER    # /recommend: rate, and p99 under writes
    python benchmarks/service.py kills --data FOLDER    # nothing lost or doubled in 100 kills
    python benchmarks/service.py memory --data FOLDER   # a million events with retrains
    python benchmarks/service.py schema --data FOLDER   # generated requests cause no 5xx
    python benchmarks/service.py replay --data FOLDER   # the same lists as in process

Several names may be given at once. FOLDER holds interactions.csv and items.csv; without it the
data is generated. CHECKOUT is release 0.1.0, whose example is the peer for single events. It needs
wrk on the path, and psutil and schemathesis from the `dev` extra.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import psutil
import scipy.sparse as sp
from service_tools import COMMAND, Client, Server, Site, Wrk, batches, running, serving
from threadpoolctl import threadpool_limits

from indirect_rec import load
from indirect_rec.data.events import Events
from indirect_rec.server.processes import serve
from indirect_rec.server.warming import compile_kernels

CLIENTS, WRITING_CLIENTS, BATCH = 16, 4, 100
SECONDS, WINDOW = 6, 3  # of a run, and of one of the runs that follow a retrain along
N_KILLS, N_EVENTS, N_RETRAINS = 100, 1_000_000, 8


def events(site: Site, arguments: argparse.Namespace) -> None:
    stream = site.events(N_EVENTS)
    singles = stream[:100_000]
    with serving(site.folder()) as server:
        run = Wrk(server, "/events", site.bodies(batches(singles, 1)), CLIENTS, SECONDS).result()
    print(f"Single events: {run.rate:,.0f} a second, p99 {run.p99:.1f} ms, {run.failures} failed")
    if arguments.old:
        theirs = _old_rate(site, arguments.old.resolve(), site.bodies(singles))
        print(f"  0.1.0's example: {theirs:,.1f} a second; ours is {run.rate / theirs:.1f}x")

    with serving(site.folder()) as server:
        run = Wrk(server, "/events", site.bodies(batches(stream, BATCH)), CLIENTS, SECONDS).result()
    print(f"Batches of {BATCH}: {BATCH * run.rate:,.0f} events a second, {run.failures} failed")
    sent = batches(stream, BATCH)[: run.requests]
    for form, given in {"records": sent, "DataFrames": list(map(pd.DataFrame, sent))}.items():
        compile_kernels(rec := load(site.folder()))
        began = time.perf_counter()
        for batch in given:
            rec.observe(batch)
        rate = len(given) / (time.perf_counter() - began)
        print(f"  observe, on {form}: {BATCH * rate:,.0f} a second; ours is {run.rate / rate:.2f}x")


def _old_rate(site: Site, checkout: Path, bodies: Path) -> float:
    there: Any = {"cwd": site.scratch, "env": os.environ | {"PYTHONPATH": str(checkout)}}
    wrapping = "indirect_rec.wrap(**pickle.load(sys.stdin.buffer)).save('old')"
    command = [sys.executable, "-c", f"import indirect_rec, pickle, sys; {wrapping}"]
    given = pickle.dumps(site.base | {"items": site.items})
    subprocess.run(command, input=given, check=True, **there)
    example = [sys.executable, checkout / "examples/web_service.py", "old", "--port", 0]
    with running(*example, stderr=subprocess.DEVNULL, **there) as server:
        Wrk(server, "/click", bodies, CLIENTS, WINDOW).result()  # Its workers compile on first use.
        run = Wrk(server, "/click", bodies, CLIENTS, SECONDS).result()
    assert not run.refusals, run  # It closes each connection, which wrk counts as a failure.
    return run.rate


def lists(site: Site, _: argparse.Namespace) -> None:
    base, future = site.base, site.future
    visitors = future.user_id[future.user_id.isin(base["user_ids"])][:20_000]
    visits = site.bodies({"user_id": user, "n": 10} for user in visitors)
    stream = site.events(N_EVENTS // 2)

    def reading(server: Server, seconds: int = SECONDS) -> Any:
        return Wrk(server, "/recommend", visits, CLIENTS, seconds).result()

    def report(name: str, run: Any, events_a_second: float, failures: int) -> None:
        print(
            f"  {name}: {run.rate:,.0f} lists and {events_a_second:,.0f} events a second, "
            f"p99 {run.p99:.1f} ms ({run.p99 / quiet:.2f}x), slowest {run.slowest:.0f} ms, "
            f"{failures} failed"
        )

    with serving(site.folder()) as server, running(*_peer(site)) as peer:
        Client(peer.port)("/recommend", {"user_id": visitors.iloc[0]})
        pairs = [(reading(server, WINDOW), reading(peer, WINDOW)) for _ in range(3)]
    ours, theirs = (median(run.rate for run in runs) for runs in zip(*pairs, strict=True))
    quiet, failures = (
        median(run.p99 for run, _ in pairs),
        sum(a.failures + b.failures for a, b in pairs),
    )
    print(f"Lists: {ours:,.0f} a second, p99 {quiet:.1f} ms, {failures} failed")
    print(f"  implicit: {theirs:,.0f} a second; ours is {ours / theirs:.2f}x")

    singles = site.bodies(batches(stream[:100_000], 1))
    for name, size, bodies, clients in (
        (f"{WRITING_CLIENTS} clients send single events", 1, singles, WRITING_CLIENTS),
        (f"A client sends batches of {BATCH}", BATCH, site.bodies(batches(stream, BATCH)), 1),
    ):
        with serving(site.folder(), "--checkpoint-seconds", SECONDS / 2) as server:
            writing = Wrk(server, "/events", bodies, clients, 3600)
            run, written = reading(server), writing.result(now=True)
        report(name, run, size * written.rate, run.failures + written.failures)

    with serving(folder := site.folder()) as server:
        writing, runs = Wrk(server, "/events", singles, WRITING_CLIENTS, 3600), []
        client = Client(server.port)
        before = client("/info")["wrapped_at"]
        with subprocess.Popen([*COMMAND, "retrain", folder], stdout=subprocess.DEVNULL) as retrain:
            while client("/info")["wrapped_at"] == before:
                assert not retrain.poll(), "The retrain failed."
                runs.append(reading(server, WINDOW))
        written = writing.result(now=True)
    failures = written.failures + sum(run.failures for run in runs)
    report(f"Single events, in the {WINDOW} s of a switch", runs[-1], written.rate, failures)
    worst = max(runs, key=lambda run: run.p99)
    report(
        f"The worst {WINDOW} s of the retrain's {WINDOW * len(runs)}", worst, written.rate, failures
    )


def _peer(site: Site) -> list[Any]:
    base = site.base
    likes, users, items = base["interactions"], base["user_ids"], base["item_ids"]
    cells = users.get_indexer(likes.user_id), items.get_indexer(likes.item_id)
    matrix = sp.csr_matrix((likes.weight.astype(np.float32), cells))
    saved = site.scratch / "peer.pickle"
    saved.write_bytes(pickle.dumps((base["model"], matrix, list(users), items.to_numpy())))
    return [sys.executable, Path(__file__).with_name("service_peer.py"), saved]


def kills(site: Site, _: argparse.Namespace) -> None:
    """Each request has a user of its own, and 1 to 20 events. One in 50 first adds an item."""
    folder, rng, turns = site.folder(), random.Random(0), count()
    chosen, record = site.future.item_id.tolist(), site.items.iloc[0].dropna().to_dict()
    compile_kernels(load(folder))
    acknowledged: dict[str, int] = {}
    added, unanswered, lost, doubled, n_retried = [], {}, 0, 0, 0

    def send(client: Client, turn: int) -> None:
        user, items = f"visitor-{turn}", chosen[turn % 10_000 : turn % 10_000 + 1 + turn % 20]
        unanswered[user] = turn
        if turn % 50 == 0:
            client("/items", [record | {"item_id": f"item-{turn}"}], f"item-{turn}")
            added.append(f"item-{turn}")
            items.append(f"item-{turn}")
        client("/events", [{"user_id": user, "item_id": item} for item in items], user)
        acknowledged[user] = len(items)
        del unanswered[user]

    def until_killed(port: int) -> None:
        with suppress(OSError, HTTPException):
            client = Client(port)
            while True:
                send(client, next(turns))

    for _ in range(N_KILLS):
        process, port = _forked_service(folder)
        try:
            client, n_retried = Client(port), n_retried + len(unanswered)
            for turn in list(unanswered.values()):
                send(client, turn)
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(until_killed, port) for _ in range(CLIENTS)]
                time.sleep(rng.uniform(0.02, 0.5))
                os.killpg(process.pid, signal.SIGKILL)
            for each in clients:
                each.result()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()
        rec = load(folder)
        found = Counter(Events.stack(rec.state.log.runs).users.tolist())
        missing = sum(found[user] < size for user, size in acknowledged.items())
        lost = max(lost, missing + sum(not rec.has_item(item) for item in added))
        doubled = max(doubled, sum(found[user] > size for user, size in acknowledged.items()))
    print(
        f"{N_KILLS} kills: {len(acknowledged):,} batches of {sum(acknowledged.values()):,} events "
        f"and {len(set(added)):,} items acknowledged, {n_retried:,} retried, "
        f"{rec.version - 1} checkpoints; {lost} lost, {doubled} doubled"
    )


def _forked_service(folder: Path) -> tuple[Any, int]:
    """A fork starts in a fraction of the time, as the libraries are already imported."""
    context = multiprocessing.get_context("fork")
    announced, announce = context.Pipe(duplex=False)

    def run() -> None:
        os.setsid()
        options: Any = {"host": "127.0.0.1", "port": 0, "token": None, "workers": 2}
        serve(folder, **options, checkpoint_seconds=0.1, announce=announce.send)

    (process := context.Process(target=run)).start()
    announce.close()
    return process, int(announced.recv().rpartition(":")[2])


def memory(site: Site, _: argparse.Namespace) -> None:
    """Each retrain keeps a window as long as the first model's, as a site of steady size would."""
    days = np.ptp(site.past.timestamp) / 86_400
    retrain = [*COMMAND, "retrain", folder := site.folder(), "--keep-settings", f"--days={days}"]
    with serving(folder, "--checkpoint-seconds", 2) as server:
        client, main, sent = Client(server.port), psutil.Process(server.pid), 0
        print("Events, then MB: of memory before and after the retrain, and of the folder")

        def megabytes() -> str:
            return f"{sum(p.memory_full_info().pss for p in [main, *main.children()]) / 1e6:6.0f}"

        for piece in batches(site.events(N_EVENTS), N_EVENTS // N_RETRAINS):
            for batch in batches(piece, 10 * BATCH):
                sent += client("/events", batch)["taken"]
                client("/recommend", {"user_id": batch[0]["user_id"]})
            before = megabytes()
            subprocess.run(retrain, check=True, stdout=subprocess.DEVNULL)
            while client("/info")["events"]:
                time.sleep(0.2)
            time.sleep(1)
            size = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
            print(f"{sent:>11,} {before} {megabytes()} {size:6.0f}", flush=True)


def schema(site: Site, arguments: argparse.Namespace) -> None:
    with serving(site.folder()) as server:
        url = f"http://127.0.0.1:{server.port}/openapi.json"
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        options = f"--checks {checks} --phases coverage,fuzzing --max-examples {arguments.examples}"
        (site.scratch / "schemathesis.toml").write_text(_real_ids(site))
        command = [sys.executable, "-m", "schemathesis.cli", "run", url, *options.split()]
        run = subprocess.run(command, cwd=site.scratch, capture_output=True, text=True)
        counts = {n: server.metric(f'requests_total.*status="{n}xx"') for n in (2, 4, 5)}
    print(run.stdout * bool(run.returncode) + "Generated requests: ", end="")
    print(", ".join(f"{total:,.0f} with {n}xx" for n, total in counts.items()))


def _real_ids(site: Site) -> str:
    """Most requests get ids that exist, or few would pass the first check."""
    users, items = (site.past[role].unique()[:200].tolist() for role in ("user_id", "item_id"))
    fields = {
        "user_id": "users",
        "item_id": "items",
        "[*].user_id": "users",
        "[*].item_id": "items",
    }
    return "\n".join(
        [
            f"dictionaries.users.values = {users}\ndictionaries.items.values = {items}",
            "[parameters]",
            *(f'"body.{f}" = {{dictionary = "{d}", probability = 0.8}}' for f, d in fields.items()),
        ]
    )


def replay(site: Site, _: argparse.Namespace) -> None:
    """Items arrive before their first events. Two workers answer, and checkpoints come and go."""
    rec, rng = load(site.folder(with_new_items=False)).copy(), random.Random(0)
    records, same, differences = site.items.set_index("item_id", drop=False), [], []
    options = [{}, {"new_share": 0.3, "diversity": 0.3}, {"ranking": "score"}]
    with serving(
        site.folder(with_new_items=False), "--workers", 2, "--checkpoint-seconds", 2
    ) as server:
        clients = [Client(server.port) for _ in range(8)]
        for step in batches(site.events(min(len(site.future), 20_000)), 1000):
            firsts = {
                e["item_id"]: e["timestamp"] for e in step[::-1] if not rec.has_item(e["item_id"])
            }
            if new := [
                records.loc[i].dropna().to_dict() | {"published_at": t} for i, t in firsts.items()
            ]:
                rec.add_items(new)
                rng.choice(clients)("/items", new)
            for batch in batches(step, BATCH):
                rec.observe(batch)
                rng.choice(clients)("/events", batch)
            time.sleep(0.5)  # for the other worker
            for event in rng.sample(step, 100):
                user, rules = event["user_id"], rng.choice(options)
                ours = rec.recommend(user, 20, **rules)
                theirs = rng.choice(clients)("/recommend", {"user_id": user, "n": 20, **rules})
                same.append(ours.ids == theirs["ids"])
                differences.append(np.abs(ours.scores - theirs["scores"]).max())
    print(
        f"Replay: {sum(same):,} of {len(same):,} lists have the same items in the same order; "
        f"scores differ by at most {max(differences):.1g}"
    )


def main() -> None:
    runs = {run.__name__: run for run in (events, lists, kills, memory, schema, replay)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="+", choices=runs)
    parser.add_argument("--data", type=Path, metavar="FOLDER")
    parser.add_argument("--old", type=Path, metavar="CHECKOUT")
    parser.add_argument("--examples", type=int, default=100, help="for each route, in `schema`")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped too
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        site = Site.of(arguments.data, Path(scratch))
        for name in arguments.names:
            began = time.perf_counter()
            runs[name](site, arguments)
            print(f"({name} took {time.perf_counter() - began:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()

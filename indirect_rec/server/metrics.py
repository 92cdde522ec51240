"""Counts that all workers share, and their form for Prometheus. They name no user and no item.

The counts are in anonymous shared memory, so they need no files, and a full disk can't stop them.
"""

from __future__ import annotations

import mmap
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric

from indirect_rec.catalogue.entries import SOURCES
from indirect_rec.lists.results import Recommendations
from indirect_rec.serving.summary import Summary

PREFIX = "indirect_rec_"
# Any other path counts as "other", so that no request can put a text of its own in a label.
ROUTES = (
    *("/recommend", "/recommend-many", "/recommend-users", "/similar", "/score", "/explain"),
    *("/events", "/items", "/items/update", "/items/remove", "/items/get", "/users/forget"),
    *("/health", "/metrics", "/info", "other"),
)
BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, float("inf"))
COUNTERS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "requests": ("Requests answered.", {"route": ROUTES, "status": ("2xx", "3xx", "4xx", "5xx")}),
    "events": ("Events acknowledged.", {"outcome": ("taken", "skipped")}),
    "listed_items": ("Entries of lists, by the source of their score.", {"source": SOURCES}),
    "offered_items": ("Items newly listed for a user with an id.", {"source": SOURCES}),
    "chosen_items": ("Offered items that their user then clicked.", {"source": SOURCES}),
    "checkpoints": ("Saves of the journal into the folder.", {"outcome": ("saved", "failed")}),
    "worker_restarts": ("Workers that were replaced after they died.", {}),
}
_KEYS = [
    *(
        (name, *each)
        for name, (_, labels) in COUNTERS.items()
        for each in product(*labels.values())
    ),
    *(("seconds", route, bound) for route in ROUTES for bound in (*BUCKETS, "sum")),
]
_CELLS = {key: cell for cell, key in enumerate(_KEYS)}
# An offer is remembered, as a hash, until a later one takes its slot: for about this many offers.
OFFER_SLOTS = 1 << 20
_SOURCE_BITS = 7  # the low bits of a slot


class Metrics:
    """Made before the workers fork. Each adds to its own row, and each cell from one thread."""

    def __init__(self, n_processes: int) -> None:
        self._table = np.frombuffer(mmap.mmap(-1, 8 * n_processes * len(_KEYS))).reshape(
            n_processes, -1
        )
        self._offers = memoryview(mmap.mmap(-1, 8 * OFFER_SLOTS)).cast("q")
        np.asarray(self._offers).fill(0)  # or the first requests would wait for its pages
        self.use_row(0)

    def use_row(self, row: int) -> None:
        """Say which process this is."""
        self._row: Any = self._table[row].data

    def count(self, *key: Any, by: float = 1) -> None:
        """Add to a counter, given by its name and its labels' values."""
        self._row[_CELLS[key]] += by

    def count_request(self, path: str, status: int, seconds: float) -> None:
        """Count an answered request, and its time."""
        route = path if path in ROUTES else "other"
        self.count("requests", route, f"{max(status // 100, 2)}xx")
        self.count("seconds", route, BUCKETS[bisect_left(BUCKETS, seconds)])
        self.count("seconds", route, "sum", by=seconds)

    def count_list(self, user: Any, listed: Recommendations) -> None:
        """Count a list's entries, and remember that they were offered to this user, if any."""
        row, offers = self._row, self._offers
        for item, source in zip(listed.ids, listed.sources, strict=True):
            row[_CELLS["listed_items", source]] += 1
            if user is not None:
                mark = hash((user, item))
                if offers[slot := mark % OFFER_SLOTS] | _SOURCE_BITS != mark | _SOURCE_BITS:
                    offers[slot] = mark & ~_SOURCE_BITS | SOURCES.index(source)
                    row[_CELLS["offered_items", source]] += 1

    def count_choices(self, events: Iterable[Mapping[str, Any]]) -> None:
        """Count the clicks that take up an offer."""
        offers = self._offers
        for event in events:
            mark = hash((event["user_id"], event["item_id"]))
            offer = offers[mark % OFFER_SLOTS]
            if offer | _SOURCE_BITS == mark | _SOURCE_BITS and event.get("kind") != "shown":
                offers[mark % OFFER_SLOTS] = 0
                self.count("chosen_items", SOURCES[offer & _SOURCE_BITS])

    def exposition(self, summary: Summary, version: int) -> bytes:
        """All the processes' counts, and the state's gauges, in Prometheus's text format."""
        totals = dict(zip(_KEYS, self._table.sum(axis=0).tolist(), strict=True))
        return generate_latest(_Scrape([*_counters(totals), *_gauges(summary, version)]))


@dataclass
class _Scrape:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def _counters(totals: dict[Any, float]) -> Iterator[Metric]:
    for name, (meaning, labels) in COUNTERS.items():
        counter = CounterMetricFamily(PREFIX + name, meaning, labels=list(labels))
        for values in product(*labels.values()):
            counter.add_metric(values, totals[name, *values])
        yield counter
    latency = HistogramMetricFamily(PREFIX + "request_seconds", "Time to answer.", labels=["route"])
    bounds = [str(float(bound)).replace("inf", "+Inf") for bound in BUCKETS]
    for route in ROUTES:
        counts = accumulate(totals["seconds", route, bound] for bound in BUCKETS)
        buckets = list(zip(bounds, counts, strict=True))
        latency.add_metric([route], buckets, totals["seconds", route, "sum"])
    yield latency


def _gauges(summary: Summary, version: int) -> Iterator[Metric]:
    items = GaugeMetricFamily(PREFIX + "catalogue_items", "Live items.", labels=["kind"])
    items.add_metric(["known"], summary.known_items)
    items.add_metric(["new"], summary.new_items)
    yield items
    age = time.time() - summary.wrapped_at if summary.wrapped_at is not None else float("nan")
    for name, meaning, value in (
        ("model_age_seconds", "Time since the latest wrap or retrain.", age),
        ("events_since_training", "Events that the base model hasn't learned.", summary.events),
        ("folder_version", "The saved version that is being served.", version),
    ):
        yield GaugeMetricFamily(PREFIX + name, meaning, value)

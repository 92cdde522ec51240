"""What exploration learns from: each impression's affinity, context and outcome, summed by item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Places
from indirect_rec.caching import derived
from indirect_rec.catalogue.entries import EVENTS, FALLBACK, Entries, ItemScoring
from indirect_rec.data.events import Events
from indirect_rec.data.log import EventLog
from indirect_rec.data.run_sums import summed
from indirect_rec.model.known import Known
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.rows import with_rows
from indirect_rec.numerics.statistics import standardised
from indirect_rec.scoring.item_estimator import from_content
from indirect_rec.scoring.lookup import ItemLookup
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.batching import batch_of
from indirect_rec.users.directory import UserDirectory, Users

# A few directions of taste are all that an item's first hundreds of impressions can tell apart.
TASTES, TASTE_USERS, REFERENCE_ITEMS = 8, 1024, 128
# How sharply affinity bends from nothing to a straight line, around the user's average item.
BEND = 3
EVENTS_AT_ONCE = 1024


class ImpressionStats(NamedTuple):
    """Sums over each item's impressions, where x is the context and r is [affinity, 1, clicked]."""

    affinities: Floats  # r r'
    contexts: Floats  # affinity * x x', then x x'
    clicks: Floats  # clicked * x

    @classmethod
    def of(cls, directory: UserDirectory, places: Places) -> ImpressionStats:
        """The whole log's sums for the new items at these places."""
        row_at, total = np.full(len(directory.items.catalogue) + 1, -1), cls._zeros(len(places))
        row_at[places] = np.arange(len(places))
        for run in directory.log.runs:
            ids, stats = summed(run, "impressions", partial(cls._of_run, directory), cls._total)
            rows = row_at[directory.items.catalogue.places(ids)]
            for sums, own in zip(total, stats, strict=True):
                sums[rows[rows >= 0]] += own[rows >= 0]
        return total

    @classmethod
    def _zeros(cls, n_items: int) -> ImpressionStats:
        width = 1 + TASTES
        return cls(
            *(np.zeros((n_items, *shape)) for shape in ((3, 3), (2, width, width), (width,)))
        )

    @classmethod
    def _of_run(cls, directory: UserDirectory, run: Events) -> tuple[Any, ImpressionStats]:
        places = directory.items.catalogue.places(run.items)
        rows = np.flatnonzero((places >= 0) & (directory.known.ids.rows(run.items) < 0))
        codes, ids = pd.factorize(run.items[rows])
        total = cls._zeros(len(ids))
        for start in range(0, len(rows), EVENTS_AT_ONCE):
            chunk = slice(start, start + EVENTS_AT_ONCE)
            each = cls._of_each(directory, run.take(rows[chunk]), places[rows[chunk]])
            for sums, own in zip(total, each, strict=True):
                np.add.at(sums, codes[chunk], own)
        return ids, total

    @classmethod
    def _total(cls, terms: Sequence[tuple[Any, ImpressionStats]]) -> tuple[Any, ImpressionStats]:
        codes, ids = pd.factorize(np.concatenate([ids for ids, _ in terms]))
        total, start = cls._zeros(len(ids)), 0
        for own_ids, stats in terms:
            for sums, own in zip(total, stats, strict=True):
                sums[codes[start : start + len(own_ids)]] += own
            start += len(own_ids)
        return ids, total

    @classmethod
    def _of_each(cls, directory: UserDirectory, events: Events, places: Places) -> ImpressionStats:
        distinct, columns = np.unique(places, return_inverse=True)
        users = _as_trained(directory, events.users)
        affinities, x = affinities_and_contexts(
            directory, users, content_estimates(directory.items, distinct.astype(int))
        )
        clicked = ~events.shown & (directory.known.feedback.preferences(events.weights) > 0)
        r = np.column_stack([affinities[range(len(x)), columns], np.ones(len(x)), clicked])
        squares = x[:, :, None] * x[:, None, :]
        return cls(
            r[:, :, None] * r[:, None, :],
            r[:, :2, None, None] * squares[:, None],
            clicked[:, None] * x,
        )


def content_estimates(items: ItemLookup, places: Places) -> ItemScoring:
    """These items' estimates without the warm-up, which would count their clicks a second time."""
    scorer = items.estimator.scorer
    return items.catalogue.gather(places, lambda entries: derived(entries, _unwarmed, scorer))


def _unwarmed(entries: Entries, scorer: Scorer) -> ItemScoring:
    if not len(warmed := np.flatnonzero(entries.scoring.sources == EVENTS)):
        return entries.scoring
    return with_rows(entries.scoring, warmed, from_content(scorer, entries.content.take(warmed)))


def affinities_and_contexts(
    directory: UserDirectory, users: UserBatch, items: ItemScoring
) -> tuple[Floats, Floats]:
    """Each user's affinity for each item, and each user's context: 1, then tastes.

    Affinity is near 0 for what the user would pass over, and grows in line with higher scores.
    """
    reference, scorer = (
        derived(directory.known, _Reference.of, directory),
        directory.items.estimator.scorer,
    )
    usual = scorer.scores(users, reference.items).astype(float)
    standard = standardised(scorer.scores(users, items), usual).clip(-10, 10)
    standard[:, items.sources == FALLBACK] = 0
    tastes = (standardised(usual) - reference.centre) @ reference.axes * ~users.is_fallback[:, None]
    return np.logaddexp(0, BEND * standard), np.column_stack([np.ones(len(users)), tastes])


class _Reference(NamedTuple):
    """Some known items, estimated as if they were new, and the main ways users differ on them.

    Scores are measured against these, which cancels any gain or offset that new items are given.
    """

    items: ItemScoring
    centre: Floats
    axes: Floats  # scaled so that a user's tastes are of length 1 on average

    @classmethod
    def of(cls, known: Known, directory: UserDirectory) -> _Reference:
        scorer, entries = (
            directory.items.estimator.scorer,
            directory.items.catalogue.segments[0].entries,
        )
        items = from_content(scorer, entries.content.take(known.donors[:REFERENCE_ITEMS]))
        ids = directory.ids.ids[known.base.sampled_users[:TASTE_USERS]]
        profiles = standardised(scorer.scores(_as_trained(directory, ids), items).astype(float))
        centre, axes = profiles.mean(axis=0), np.zeros((TASTES, len(items)))
        _, sizes, directions = np.linalg.svd(profiles - centre, full_matrices=False)
        axes[: len(directions)] = directions[:TASTES]
        return cls(items, centre, axes.T / max(np.linalg.norm(sizes[:TASTES]) / len(ids) ** 0.5, 1))


def _as_trained(directory: UserDirectory, ids: Any) -> UserBatch:
    """Users without their later clicks, each of which would raise the affinity it is judged by."""
    users = Users(ids, directory.ids.rows(ids), None)
    return batch_of(replace(directory, log=EventLog()), users)

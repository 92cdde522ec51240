"""Training the network on a bounded sample of the log, and judging it against the score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.ranking import ideal_dcg
from indirect_rec.numerics.sparse import offsets
from indirect_rec.numerics.statistics import is_clear_gain
from indirect_rec.ranker.contract import RankSignal, Setting
from indirect_rec.ranker.likes import Likes
from indirect_rec.ranker.network import Examples, train
from indirect_rec.ranker.practice.held_out import TOP, HeldOut
from indirect_rec.ranker.practice.plan import Plan, at_random, by_time
from indirect_rec.ranker.practice.replay import Served, replay
from indirect_rec.ranker.practice.world import World
from indirect_rec.ranker.ranker import Lesson, NoRanker
from indirect_rec.ranker.tracker import Tracker

# Practice takes the latest events of a long log, then a sample of their users, then the items that
# those chose most. These bound its time to a few seconds.
MAX_LATEST, MAX_EVENTS, MAX_USERS, MAX_ITEMS = 3_000_000, 500_000, 60_000, 15_000
# With less, the held-out visits couldn't show a gain.
MIN_VISITS, MIN_ITEMS = 100, 30
# One user in this many is kept out of a network's training, to judge it.
JUDGED_ONE_IN = 5

TOO_LITTLE = NoRanker("there are too few events or items to learn from")


def learn(
    known: TrainingView,
    estimator: Estimator,
    likes: Likes,
    published: Floats | None,
    signals: Sequence[RankSignal],
    seed: int,
) -> Lesson | NoRanker:
    """`published` is given, by position, if the likes are dated. They are then in time order."""
    rng = np.random.default_rng(seed)
    n_events, (likes, sampled) = len(likes), _sample(likes, known, published is not None)
    if len(likes) < MIN_VISITS:
        return TOO_LITTLE
    plan = (
        at_random(likes, len(known), rng) if published is None else by_time(likes, published, rng)
    )
    if plan is None or len(plan.users) < MIN_VISITS or len(plan.positions) < MIN_ITEMS:
        return TOO_LITTLE
    past = plan.likes.take(plan.rounds[0].events)
    if not known.features.has_content[plan.positions[: past.items.max() + 1]].any():
        return NoRanker("none of the items that were chosen early on has content")
    world = World.of(known, estimator, plan.positions, past, likes.users.max() + 1, rng)
    span = None if published is None else max(plan.clock.advanced(likes.times).latest, 2.0)
    setting = Setting(span, 1.0, n_events, plan.arrivals, plan.novelty)
    start = plan.clock.times.item(0)
    tracker = Tracker.start(signals, setting, world.scorer.known.base, plan.clock, start)
    served = replay(plan, world, tracker)

    # Each network is judged on users whom it never met. Averaged, two even out their luck.
    judged = [plan.users % JUDGED_ONE_IN == fold for fold in range(JUDGED_ONE_IN)]
    examples, visits = _examples(served, plan)
    if any(is_judged[visits].all() for is_judged in judged):
        return TOO_LITTLE
    networks, folds = [], []
    for more in (judged[:2], judged[2:]):  # The other folds are for a gain that is still in doubt.
        networks += train(examples, [~is_judged[visits] for is_judged in more], rng)
        folds += [HeldOut.of(served, plan, is_judged) for is_judged in more]
        ours = np.concatenate(list(map(HeldOut.ndcg, folds, networks)))
        by_score = np.concatenate([fold.ndcg(None) for fold in folds])
        # One user's visits overlap and share their choices, so they are one piece of evidence.
        judges = np.unique(np.concatenate([fold.users for fold in folds]), return_inverse=True)[1]
        is_better = is_clear_gain(np.bincount(judges, ours - by_score))
        if is_better or ours.sum() <= by_score.sum():
            break
    if not is_better:
        return NoRanker("the ranker didn't clearly beat the score on held-out events")
    network, names = networks[0].averaged(networks[1]), [signal.name for signal in tracker.signals]
    influence = max(folds, key=lambda fold: len(fold.users)).influence(network, served.counts)
    return Lesson(
        network=network,
        setting=replace(setting, sampled=sampled),
        tempo=plan.clock.tempo,
        influence={name: share for name, share in zip(names, influence, strict=True) if share},
        ndcg=float(ours.mean()),
        score_ndcg=float(by_score.mean()),
        n_judged=len(ours),
    )


def _sample(likes: Likes, known: TrainingView, is_timed: bool) -> tuple[Likes, float]:
    """A sample whose users are numbered anew, and the share of the events that those users have."""
    likes = likes.take(slice(-MAX_LATEST, None)) if is_timed else likes
    ranks = known.base.user_ranks[likes.users]
    counts = np.bincount(ranks)
    n_ranks = min(
        counts.cumsum().searchsorted(MAX_EVENTS), (counts > 0).cumsum().searchsorted(MAX_USERS)
    )
    is_kept = ranks <= n_ranks
    likes = Likes(ranks, likes.items, likes.weights, likes.times).take(np.flatnonzero(is_kept))
    # Recent events count for more, since the replay is about them.
    worth = np.linspace(0, 1, len(likes)) ** 2 if is_timed else None
    most_chosen = np.argsort(-np.bincount(likes.items, worth), kind="stable")[:MAX_ITEMS]
    likes = likes.take(np.flatnonzero(np.isin(likes.items, most_chosen)))
    likes.users = np.unique(likes.users, return_inverse=True)[1]
    # The order must not depend on that of the model's rows.
    pairs = likes.users * len(known) + likes.items
    order = np.lexsort((pairs, likes.times)) if is_timed else pairs.argsort()
    return likes.take(order), float(is_kept.mean())


def _examples(served: Served, plan: Plan) -> tuple[Examples, Rows]:
    """The visits that tell chosen items from others, and which of the plan's they are."""
    lengths = served.lengths
    visits = np.arange(len(lengths)).repeat(lengths)
    n_chosen = np.bincount(visits, served.is_chosen, len(lengths)).astype(int)
    kept = np.flatnonzero((n_chosen > 0) & (n_chosen < lengths))
    worth = np.minimum(n_chosen[kept], TOP) / ideal_dcg(plan.wanted.lengths[kept], TOP)
    order = np.argsort(2 * visits + ~served.is_chosen, kind="stable")
    starts = offsets(lengths)[kept]
    return Examples(served.inputs, order, starts, n_chosen[kept], lengths[kept], worth), kept

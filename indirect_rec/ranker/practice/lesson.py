"""Training the network on a bounded sample of the log, and judging it against the score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.ranking import ideal_dcg, ndcg_of_hits, top_n
from indirect_rec.numerics.sparse import offsets
from indirect_rec.numerics.statistics import is_clear_gain
from indirect_rec.ranker.contract import RankSignal, Setting
from indirect_rec.ranker.likes import Likes
from indirect_rec.ranker.network import Examples, Network, train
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
# One user in this many is kept out of training, to judge the result.
JUDGED_ONE_IN = 5
TOP = 20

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
    setting = Setting(span, 1.0, n_events, plan.arrivals)
    start = plan.clock.times.item(0)
    tracker = Tracker.start(signals, setting, world.scorer.known.base, plan.clock, start)
    served = replay(plan, world, tracker)

    is_judged = plan.users % JUDGED_ONE_IN == 0
    examples, visits = _examples(served, plan)
    if is_judged[visits].all():
        return TOO_LITTLE
    # A second network learns from the judged visits too, and the two even out each other's luck.
    network, second = train(examples, [~is_judged[visits], visits >= 0], rng)
    held_out = _HeldOut.of(served, plan, is_judged)
    ours, by_score = (
        held_out.ndcg(network.scores(held_out.inputs.T)),
        held_out.ndcg(held_out.scores),
    )
    if not is_clear_gain(ours - by_score):
        return NoRanker("the ranker didn't clearly beat the score on held-out events")
    names = [signal.name for signal in tracker.signals]
    return Lesson(
        network=network.averaged(second),
        setting=replace(setting, sampled=sampled),
        tempo=plan.clock.tempo,
        influence=dict(zip(names, held_out.influence(network, served.counts), strict=True)),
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


@dataclass(eq=False, repr=False)
class _HeldOut:
    inputs: Floats
    scores: Floats
    is_listed: Mask  # visits by columns; the arrays above hold these cells in order
    is_chosen: Floats  # the same shape
    n_wanted: Rows

    @classmethod
    def of(cls, served: Served, plan: Plan, is_judged: Mask) -> _HeldOut:
        is_judged = is_judged & (plan.wanted.lengths > 0) & (served.lengths > 0)
        rows = is_judged.repeat(served.lengths)
        is_listed = np.arange(served.lengths.max()) < served.lengths[is_judged, None]
        is_chosen = np.zeros((len(is_listed), is_listed.shape[1] + 1))
        is_chosen[:, :-1][is_listed] = served.is_chosen[rows]
        n_wanted = plan.wanted.lengths[is_judged]
        return cls(served.inputs[rows], served.scores[rows], is_listed, is_chosen, n_wanted)

    def ndcg(self, scores: Floats) -> Floats:
        matrix = np.full(self.is_listed.shape, -np.inf, np.float32)
        matrix[self.is_listed] = scores
        hits = np.take_along_axis(self.is_chosen, top_n(matrix, TOP)[0], 1)
        return ndcg_of_hits(hits, self.n_wanted)

    def influence(self, network: Network, counts: list[int]) -> list[float]:
        """Each signal's share of how far the signals set the items of a shortlist apart."""
        starts, lengths = offsets(np.array(counts))[:-1], self.is_listed.sum(axis=1)
        parts = np.add.reduceat(network.contributions(self.inputs)[0], starts, axis=1)
        means = np.add.reduceat(parts, offsets(lengths)[:-1]) / lengths[:, None]
        spreads = np.abs(parts - means.repeat(lengths, axis=0)).mean(axis=0)
        return (spreads / spreads.sum()).tolist()

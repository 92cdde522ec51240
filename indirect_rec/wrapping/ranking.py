"""Learning the ranker at `wrap`, and bringing its signals up to the end of the training log."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.data.arrivals import first_event_times
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap
from indirect_rec.errors import OptionError
from indirect_rec.model.known import Known
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.clock import LogClock
from indirect_rec.ranker.likes import Likes, likes_among
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.ranker.practice.hindsight import OUTRANKED, outranks
from indirect_rec.ranker.practice.lesson import learn
from indirect_rec.ranker.ranker import BASELINE, Lesson, NoRanker, Ranker
from indirect_rec.ranker.tracker import Tracker
from indirect_rec.serving.state import State
from indirect_rec.strategies.auto.proxy import own_als_rule

EVENTS_AT_ONCE = 2_000_000  # bounds the memory


def fit_ranker(
    known: TrainingView, state: State, earlier: State | None, keep_lesson: bool, now: float
) -> Ranker | NoRanker:
    users, signals, kept = state.model_ids.users, state.options.rank_signals, None
    if BASELINE in [signal.name for signal in signals] + [term.name for term in state.terms]:
        raise OptionError(
            f"A signal or a term is named {BASELINE!r}, as a part of every rank score is.",
            "Rename it.",
        )
    if earlier and keep_lesson and isinstance(earlier.ranker, Ranker):
        kept = earlier.ranker.lesson if earlier.options.signals == state.options.signals else None
    needs_times = earlier is not None and known.times is None
    likes = _training_likes(known, users, _earlier_likes(earlier if needs_times else None))
    if not len(likes):
        return NoRanker("there are no interactions to learn from")
    published = None
    if (dated := likes.dated(now)) is not None:
        published = _published(known, dated)
        likes = dated.not_before(published)
    if kept is not None and (kept.setting.span is None) == (dated is None):
        lesson: Lesson | NoRanker = kept
    else:
        lesson = learn(known, state.estimator, likes, published, signals, state.options.seed)
    if isinstance(lesson, NoRanker):
        return lesson
    if earlier and lesson is not kept and _is_outranked(known, earlier, lesson, state.options.seed):
        return OUTRANKED

    times = np.zeros(len(likes)) if dated is None else likes.times
    # The clock runs to the end first, or all the items would seem to have arrived in one crowd.
    clock = LogClock.starting(lesson.tempo, times[0]).advanced(times)
    tracker = Tracker.start(signals, lesson.setting, known.base, clock, times[-1])
    positions, ones = np.arange(len(known), dtype=np.int32), np.ones(len(known), np.float32)
    themselves = SparseRows(np.arange(len(known) + 1), positions, ones)
    published = known.published if published is None else published
    tracker = tracker.with_items(positions, ones > 0, known.content, published, themselves)
    if dated is None and needs_times:  # Observed likes stay their users' latest, as they were.
        times = np.nan_to_num(likes.times)
    for start in range(0, len(likes), EVENTS_AT_ONCE):
        rows = slice(start, start + EVENTS_AT_ONCE)
        tracker = tracker.with_events(likes.users[rows], likes.items[rows], times[rows])
    if earlier and isinstance(earlier.ranker, Ranker):
        tracker = _following(tracker, earlier.ranker, known.ids)
    ahead = 0.0 if dated is None else max(float(clock.times[-1] - now), 0.0)
    ranker = Ranker(lesson, tracker, Numbering.of(users), Numbering.of(known.ids), ahead)
    if earlier is None or known.histories is not None:
        return ranker
    # Without interactions, the log's events on known items will count as learned, and be dropped.
    logged = Events.stack(earlier.log.runs)
    by_strangers = logged.take((users.rows(logged.users) < 0) & (known.ids.rows(logged.items) >= 0))
    return ranker.with_events(by_strangers, state.log, known.feedback, now)


def _is_outranked(known: TrainingView, earlier: State, lesson: Lesson, seed: int) -> bool:
    """The retrained model is taken to be as strong as the earlier one. Practice imitates an ALS."""
    if own_als_rule(known):
        return False
    later = _by_rows(earlier.known, earlier.model_ids.users, _observed_likes(earlier))
    verdict = outranks(earlier.known, later, lesson, seed)
    return earlier.ranker == OUTRANKED if verdict is None else verdict


def _following(tracker: Tracker, earlier: Ranker, ids: IdMap) -> Tracker:
    numbers, olds = earlier.items.numbers(ids.ids), {s.name: s for s in earlier.tracker.signals}
    signals = (
        new.following(old, numbers) if isinstance(old := olds.get(new.name), type(new)) else new
        for new in tracker.signals
    )
    return replace(tracker, signals=tuple(signals))


def _earlier_likes(state: State | None) -> Events:
    """The likes that an earlier recommender was told of."""
    return Events.stack([_observed_likes(state), state.ranker.latest_likes()] if state else [])


def _observed_likes(state: State) -> Events:
    """The likes since training, without repeats of training events. A time of 0 means none."""
    logged = likes_among(Events.stack(state.log.runs), state.known.feedback)
    is_kept, histories = logged.times > 0, state.known.histories
    rows, positions = state.model_ids.users.rows(logged.users), state.known.ids.rows(logged.items)
    if histories is not None and len(both := np.flatnonzero((rows >= 0) & (positions >= 0))):
        trained = histories.to_scipy(len(state.known))[rows[both], positions[both]]
        is_kept[both] &= np.asarray(trained).ravel() == 0
    return logged.take(is_kept)


def _training_likes(known: TrainingView, users: IdMap, observed: Events) -> Likes:
    """By the model's user rows and by positions."""
    earlier = _by_rows(known, users, observed)
    if (histories := known.histories) is None:
        return earlier
    times = known.times
    if times is None and len(earlier):
        pairs = earlier.users * len(known) + earlier.items
        wanted = histories.owners * len(known) + histories.indices
        found = pairs.searchsorted(wanted).clip(max=len(pairs) - 1)
        times = np.where(pairs[found] == wanted, earlier.times[found], np.nan)
    return Likes.of_histories(histories, times, known.feedback)


def _by_rows(known: Known, users: IdMap, events: Events) -> Likes:
    """The first event of each pair that the model knows, in the order of the pairs."""
    rows, positions = users.rows(events.users), known.ids.rows(events.items)
    order = events.times.argsort(kind="stable")
    order = order[(rows[order] >= 0) & (positions[order] >= 0)]
    order = order[np.unique((rows * len(known) + positions)[order], return_index=True)[1]]
    weights = np.full(len(order), known.feedback.plain_like, np.float32)
    return Likes(rows[order], positions[order], weights, events.times[order])


def _published(known: TrainingView, likes: Likes) -> Floats:
    """No item was published after its first event, but an undated event says nothing of that."""
    stated, dated = known.published, likes.take(np.flatnonzero(likes.times > likes.times[0]))
    first, first_dated = (
        first_event_times(of.items, of.times, len(known)) for of in (likes, dated)
    )
    published = np.where(np.isinf(stated) | (stated > likes.times[-1]), first, stated)
    is_later = np.isfinite(first_dated) & (first_dated < stated)
    return np.where(is_later, first_dated, published)

"""The checks that decide whether a strategy is fit to serve."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.evaluation.baselines import BASE_ALONE
from indirect_rec.evaluation.metrics import (
    EMPTY,
    Interval,
    mean_interval,
    ndcg,
    ranking_metrics,
    ratio_interval,
)
from indirect_rec.evaluation.replay.figures import Replay
from indirect_rec.evaluation.trial import Trial

N_SHUFFLES = 199
MAX_P_VALUE = 0.01
MIN_MIXED_RATIO = 0.98


@dataclass(frozen=True)
class Verdict:
    """Whether the wrapper helps. It is true if all three of its checks pass.

    Attributes:
        strategy: The strategy that is judged.
        new_ndcg: The NDCG of lists of hidden items alone.
        shuffled_ndcg: The same, on average, when the hidden items swap content at random.
        p_value: The chance that such a swap does as well as the real content, in 199 shuffles.
        mixed_ratio: The NDCG of lists of all items, over that of the base model alone.
        replay_ndcg: The NDCG of the lists in the replay, if there was one.
        gains: By baseline, the paired difference in NDCG in the replay.
        not_replayed: Why a log that was split by time couldn't be replayed.
    """

    strategy: str
    new_ndcg: Interval
    shuffled_ndcg: float
    p_value: float
    mixed_ratio: Interval
    replay_ndcg: float | None = None
    gains: dict[str, Interval] = field(default_factory=dict, hash=False)
    not_replayed: str | None = None  # why, if a replay was asked for

    def after(self, replay: Replay) -> Verdict:
        ndcg = float(replay.table.loc[self.strategy, "ndcg"])
        return replace(self, replay_ndcg=ndcg, gains=replay.gains)

    @property
    def strongest_baseline(self) -> str | None:
        """The baseline with the highest NDCG in the replay, if there was one."""
        return next(iter(self._strongest_first), None)

    @property
    def beats_baselines(self) -> bool:
        """Whether the interval of each of `gains` is above zero, and no replay fell through."""
        return not (self.not_replayed or self._unbeaten)

    @property
    def _unbeaten(self) -> list[str]:
        return [name for name in self._strongest_first if not self.gains[name].low > 0]

    @property
    def _strongest_first(self) -> list[str]:
        return sorted(self.gains, key=lambda name: self.gains[name].value)

    @property
    def content_helps(self) -> bool:
        """Whether real content beats shuffled content, at a `p_value` of 0.01 or less."""
        return self.p_value <= MAX_P_VALUE

    @property
    def mixing_is_safe(self) -> bool:
        """Whether `mixed_ratio` is at least 0.98, or its interval reaches 1."""
        if self.gains and np.isnan(self.mixed_ratio.value):
            return True  # A stale model that finds nothing can't be harmed; the replay has rivals.
        return self.mixed_ratio.value >= MIN_MIXED_RATIO or self.mixed_ratio.high >= 1

    @property
    def passed(self) -> bool:
        """Whether every check passes."""
        return self.beats_baselines and self.content_helps and self.mixing_is_safe

    @property
    def headline(self) -> str:
        """The verdict in a sentence."""
        if self.not_replayed:
            return (
                f"FAIL: the log can't be replayed, as {self.not_replayed}. Give more events, or "
                "split at random."
            )
        if self._unbeaten:
            rival = self._unbeaten[0]
            outcome = "lose to" if self.gains[rival].high < 0 else "don't clearly beat"
            strongest = ", the strongest baseline" * (rival == self.strongest_baseline)
            return (
                f"FAIL: in a replay, the lists of {self.strategy} {outcome} "
                f"{_the(rival)}{strongest}."
            )
        if not self.content_helps:
            return (
                f"FAIL: {self.strategy} does not rank new items clearly better than chance. Check "
                "that the content belongs to its ids, or add columns or interactions."
            )
        if not self.mixing_is_safe and np.isnan(self.mixed_ratio.value):
            return "FAIL: the base model finds no test event, so there is nothing to compare with."
        if not self.mixing_is_safe:
            return (
                f"FAIL: {self.strategy} ranks new items better than chance, but they make the "
                "mixed list worse. Show them in a list of their own, or try another strategy."
            )
        if self.strongest_baseline:
            return (
                f"PASS: {self.strategy} beats {_the(self.strongest_baseline)}, the strongest "
                "baseline in a replay, and ranks new items better than chance."
            )
        return (
            f"PASS: {self.strategy} ranks new items better than chance, with no clear harm to "
            "the mixed list."
        )

    @property
    def evidence(self) -> list[str]:
        """The figures behind it, in a sentence each."""
        value, low, high = (f"{ratio - 1:+.1%}" for ratio in self.mixed_ratio)
        lines = [
            *map(self._against, self._strongest_first),
            f"Among new items, NDCG is {self.new_ndcg.value:.3f}, against {self.shuffled_ndcg:.3f} "
            f"with their content shuffled (p = {self.p_value:.3f}).",
            f"In the mixed list, NDCG is {value} against the base model alone ({low} to {high}).",
        ]
        # Beside a replay, a gain over a model that is never retrained would only mislead.
        return lines[:-1] if self.gains and self.mixing_is_safe else lines

    def _against(self, baseline: str) -> str:
        ours, (gain, low, high) = self.replay_ndcg or 0.0, self.gains[baseline]
        return (
            f"In the replay, NDCG is {ours:.3f}, against {abs(ours - gain):.3f} for "
            f"{_the(baseline)} (a difference of {low:+.3f} to {high:+.3f})."
        )

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.evidence])


def _the(baseline: str) -> str:
    return f"the {baseline}" if baseline == BASE_ALONE else baseline


def judge(trial: Trial, strategy: str, lists: dict[str, Rows], base_alone: Rows) -> Verdict:
    """Judge a strategy by its new-only and mixed lists.

    Intervals over users can't tell skill from luck with the few hidden items that most test
    events fall on, so the first check is a permutation test over items.
    """
    truth, split, new = trial.truth, trial.split, lists["new"]
    new_ndcg = mean_interval(ranking_metrics(new, truth["new"])["ndcg"])
    rng = np.random.default_rng(trial.seed)
    shuffled = np.empty(N_SHUFFLES)
    for number in range(N_SHUFFLES):
        swapped = np.concatenate([split.known_rows, rng.permutation(split.new_rows), [EMPTY]])
        shuffled[number] = ndcg(swapped[new], truth["new"])
    ours, theirs = (
        ranking_metrics(mixed, truth["mixed"])["ndcg"] for mixed in (lists["mixed"], base_alone)
    )
    return Verdict(
        strategy,
        new_ndcg,
        shuffled_ndcg=float(shuffled.mean()),
        p_value=float((1 + np.sum(shuffled >= new_ndcg.value - 1e-12)) / (1 + N_SHUFFLES)),
        mixed_ratio=ratio_interval(ours, theirs),
    )

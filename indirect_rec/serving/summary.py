"""What a recommender holds and what it chose."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from indirect_rec.content.columns import TermColumn
from indirect_rec.serving.state import State


@dataclass(frozen=True)
class Summary:
    """What a recommender holds, and what `wrap` chose and learned. Print it for a report.

    Attributes:
        users: The number of users with a row in the base model.
        known_items: The number of live items that the base model knows.
        new_items: The number of other live items.
        without_content: The number of known items that have no content to lend.
        events: The number of events that are held from `observe`.
        columns: Each column's kind.
        column_weights: Each column's weight in the similarity of two items.
        strategy: The name of the strategy for new items.
        settings: What the strategy and the terms chose in fitting.
        validated_gain: The tuned NDCG@20 over the fixed settings', on hidden known items. It is
            None where nothing was tuned.
        content_signal: The standard deviations by which content predicts the model better than
            shuffled content does.
        index: The index that finds similar known items.
        index_recall: Its recall of exact search's nearest.
        ranking: What orders a list by default: `"auto"` or `"score"`.
        ranker: The ranker's `ndcg` and the `score_ndcg` on held-out `visits`, each of the
            `signals`' share of the order, and `tick_seconds`; or else the `reason` why there is
            no ranker. Both are measured with an ALS in place of the base model, which has seen
            those visits.
        advice: Options that are worth a try.
        wrapped_at: The Unix time of the `wrap` or of the latest `rewrap`. A folder from release
            0.1.0 doesn't know it.
    """

    users: int
    known_items: int
    new_items: int
    without_content: int
    events: int
    columns: dict[str, str]
    column_weights: dict[str, float]
    strategy: str
    settings: dict[str, Any]
    validated_gain: float | None
    content_signal: float
    index: str
    index_recall: float
    ranking: str
    ranker: dict[str, Any]
    advice: list[str]
    wrapped_at: float | None = field(default=None, compare=False)

    @classmethod
    def of(cls, state: State, now: float) -> Summary:
        known, catalogue, lineage = state.known, state.catalogue, state.lineage
        is_known = catalogue.keys(catalogue.live_places(now)) < len(known)
        settings = dict(state.estimator.settings)
        settings |= {term.name: term.settings for term in state.terms}
        return cls(
            users=int((~state.model_ids.users.is_vacant).sum()),
            known_items=int(is_known.sum()),
            new_items=int((~is_known).sum()),
            without_content=len(known) - len(known.donors),
            events=len(state.log),
            columns=dict(state.encoder.kinds),
            column_weights=state.encoder.column_weights,
            strategy=state.options.strategy.name,
            validated_gain=settings.pop("validated_gain", None),
            settings=settings,
            content_signal=state.checks["content_signal"],
            index=known.index.name,
            index_recall=state.checks["index_recall"],
            ranking="auto" if state.ranker_for(None) else "score",
            ranker=state.ranker.report,
            advice=_advice(state),
            wrapped_at=lineage.retrain.began if lineage.retrain else lineage.wrapped,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return asdict(self)

    @property
    def headline(self) -> str:
        lacking = f" ({self.without_content:,} without content)" if self.without_content else ""
        return (
            f"{self.users:,} users, {self.known_items:,} known items{lacking}, "
            f"{self.new_items:,} new items, {self.events:,} events"
        )

    def __repr__(self) -> str:
        lines = [self.headline, "columns:"]
        lines += [
            f"  {name}: {kind}, weight {self.column_weights[name]:.2f}"
            for name, kind in self.columns.items()
        ]
        lines += [f"strategy: {self.strategy}"]
        lines += [f"  {name}: {_short(value)}" for name, value in self.settings.items()]
        if self.validated_gain is not None:
            lines += [f"validated gain: {self.validated_gain:.3f}x the fixed settings' NDCG@20"]
        lines += [
            f"content signal: {self.content_signal:.1f} standard deviations above shuffled",
            f"index: {self.index}, recall {self.index_recall:.2f}",
        ]
        return "\n".join(lines + self._ranker_lines() + [f"tip: {tip}" for tip in self.advice])

    def _ranker_lines(self) -> list[str]:
        ranker = self.ranker
        if "reason" in ranker:
            return [f"ranking: by score, since {ranker['reason']}"]
        tempo = ranker["tick_seconds"]
        return [
            "ranking: " + ("learned" if self.ranking == "auto" else "by score, unless asked"),
            f"  NDCG@20 {ranker['ndcg']:.3f}, against the score's {ranker['score_ndcg']:.3f}, "
            f"on {ranker['visits']:,} held-out visits, with an ALS in place of your model",
            f"  signals: {_short({k: round(v, 2) for k, v in ranker['signals'].items()})}",
            f"  tick: {timedelta(seconds=round(tempo))}" if tempo else "  no timestamps, no trends",
        ]


def _advice(state: State) -> list[str]:
    columns = state.encoder.columns
    texts = [each for each in columns if isinstance(each, TermColumn) and each.kind == "text"]
    has_vectors = any(is_dense for each in columns for is_dense, _ in each.blocks)
    is_all_short = texts and all(each.is_short for each in texts)
    if not is_all_short or has_vectors or state.options.embeddings:
        return []
    return ["the only text is short, so embeddings=True (--embeddings) may find better donors"]


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_short(inner)}" for name, inner in value.items())
    return f"{value:.3g}" if isinstance(value, float) else str(value)

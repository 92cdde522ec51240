"""The choices made at `wrap`, which `rewrap` makes again unless told otherwise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from indirect_rec.arguments import (
    Ranking,
    checked_ranking,
    objects,
    refuse_shared_names,
    whole_number,
)
from indirect_rec.content.embeddings import Embedding, EmbeddingChoice, as_embedding
from indirect_rec.errors import OptionError, examples, quoted
from indirect_rec.index.choice import check_index_name
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.model.strategy import Strategy
from indirect_rec.model.term import TermSettings
from indirect_rec.model.updater import Updater
from indirect_rec.parts import part
from indirect_rec.ranker.contract import RankSignal
from indirect_rec.ranker.signals import SIGNALS
from indirect_rec.strategies.names import as_strategy
from indirect_rec.terms.freshness import Freshness, as_freshness
from indirect_rec.updaters.warm_up import WarmUp


@part("options", 2)
@dataclass(init=False)
class Options:
    id_column: str
    columns: dict[str, Any] | None
    strategy: Strategy
    index: str
    updater: Updater
    warm_tail: int
    seed: int
    freshness: Freshness | None
    history_encoder: HistoryEncoder | None
    user_columns: dict[str, Any] | None
    user_strategy: Strategy
    signals: tuple[ItemSignal | RankSignal, ...] = ()
    terms: tuple[TermSettings, ...] = ()
    ranking: Ranking = "auto"
    embeddings: Embedding | None = None

    def __init__(
        self,
        *,
        id_column: str,
        columns: Mapping[str, Any] | None,
        strategy: Strategy | str,
        index: str,
        seed: int,
        updater: Updater | None = None,
        warm_tail: int = 0,
        freshness: Freshness | bool | None = None,
        history_encoder: HistoryEncoder | None = None,
        user_columns: Mapping[str, Any] | None = None,
        user_strategy: Strategy | str = "ridge",
        signals: Sequence[ItemSignal | RankSignal] = (),
        terms: Sequence[TermSettings] = (),
        ranking: Ranking = "auto",
        embeddings: EmbeddingChoice = False,
    ) -> None:
        for name, kinds in (("columns", columns), ("user_columns", user_columns)):
            if not isinstance(kinds, Mapping | None):
                raise OptionError(
                    f'{name} is {quoted(kinds)}. Give a dict such as {{"title": "text"}}.'
                )
        if not isinstance(history_encoder, HistoryEncoder | None):
            raise OptionError(
                f"history_encoder is {quoted(history_encoder)}. Give an object such as "
                "SessionGRU(), or None."
            )
        if not isinstance(updater, Updater | None):
            raise OptionError(
                f"updater is {quoted(updater)}. Give an object such as ProtoCF(), or None."
            )
        check_index_name(index)
        self.id_column, self.index = id_column, index
        self.columns = None if columns is None else dict(columns)
        self.strategy, self.updater = as_strategy(strategy), updater or WarmUp()
        self.warm_tail = whole_number("warm_tail", warm_tail, 0)
        self.seed = whole_number("seed", seed, 0, 2**63 - 1)
        self.freshness = as_freshness(freshness)
        self.history_encoder, self.user_strategy = history_encoder, as_strategy(user_strategy)
        self.user_columns = None if user_columns is None else dict(user_columns)
        self.signals = objects(
            "signals", signals, ItemSignal | RankSignal, "ItemSignal or RankSignal"
        )
        self.terms = objects("terms", terms, TermSettings, "Term")
        self.ranking = checked_ranking(ranking)
        self.embeddings = as_embedding(embeddings)
        refuse_shared_names("signals", self.item_signals)
        refuse_shared_names("signals", self.rank_signals)
        if self.item_signals and not self.strategy.takes_signals:
            raise OptionError(
                f'The strategy {self.strategy.name!r} weighs no signals. Use "auto", or give none.'
            )

    @property
    def item_signals(self) -> tuple[ItemSignal, ...]:
        return tuple(each for each in self.signals if isinstance(each, ItemSignal))

    @property
    def rank_signals(self) -> tuple[RankSignal, ...]:
        return (*SIGNALS, *(each for each in self.signals if isinstance(each, RankSignal)))

    @property
    def all_terms(self) -> tuple[TermSettings, ...]:
        return (self.freshness, *self.terms) if self.freshness else self.terms

    def changed(self, changes: dict[str, Any]) -> Options:
        current = {field.name: getattr(self, field.name) for field in fields(self)}
        if unknown := changes.keys() - current.keys():
            raise OptionError(
                f"Unknown option {examples(unknown)}. There are {examples(current, 20)}."
            )
        return Options(**current | changes)

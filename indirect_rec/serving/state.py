"""Everything a recommender knows at one moment. A write makes a new state and shares the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from indirect_rec.arguments import Ranking, checked_ranking
from indirect_rec.arrays import Mask
from indirect_rec.caching import lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.forgotten import NOBODY, Forgotten
from indirect_rec.data.log import EventLog
from indirect_rec.data.model_ids import ModelIds
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.term import Term
from indirect_rec.model.updater import Updater
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import Fields, part
from indirect_rec.ranker.ranker import NoRanker, Ranker
from indirect_rec.scoring.item_estimator import ItemEstimator
from indirect_rec.scoring.lookup import ItemLookup
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.serving.lineage import UNCHANGED, Lineage
from indirect_rec.serving.options import Options
from indirect_rec.users.directory import UserDirectory
from indirect_rec.users.profiles import Profiles

NOT_LEARNED = NoRanker("it was saved by a release that had no ranker; rewrap learns one")


def _with_terms(saved: Fields) -> Fields:
    """Version 1 had one possible term, whose column was among the options."""
    term = saved.pop("age_term")
    terms = (replace(term, column=saved["options"].freshness.column),) if term else ()
    return saved | {"terms": terms}


@part("state", 2, {1: _with_terms})
@dataclass(eq=False, repr=False)
class State:
    """The saved parts. The layers below take only `scorer`, `items` or `users`."""

    options: Options
    model_ids: ModelIds
    encoder: Encoder
    known: Known
    estimator: Estimator
    updater: Updater
    history_encoder: HistoryEncoder | None  # for a factor model
    tail_audiences: SparseRows | None  # with `warm_tail`: each tail item's users, by position
    checks: dict[str, float]
    catalogue: Catalogue
    log: EventLog
    lineage: Lineage = UNCHANGED
    terms: tuple[Term, ...] = ()
    profiles: Profiles | None = None
    ranker: Ranker | NoRanker = NOT_LEARNED
    forgotten: Forgotten = NOBODY

    def are_forgotten(self, users: NDArray[Any]) -> Mask:
        """Which of these users were forgotten, and have no row in a model trained since."""
        return self.forgotten.covers(users) & (self.model_ids.users.rows(users) < 0)

    def ranker_for(self, ranking: Ranking | None) -> Ranker | None:
        """The ranker that orders a list, or None if the score does."""
        ranking = self.options.ranking if ranking is None else checked_ranking(ranking)
        return self.ranker if ranking == "auto" and isinstance(self.ranker, Ranker) else None

    @lazy
    def scorer(self) -> Scorer:
        return Scorer(self.known, self.estimator, self.terms)

    @lazy
    def items(self) -> ItemLookup:
        estimator = ItemEstimator(
            scorer=self.scorer,
            encoder=self.encoder,
            updater=self.updater,
            user_ids=self.model_ids.users,
            from_base=self.catalogue.segments[0].entries.scoring,
            tail_audiences=self.tail_audiences,
        )
        return ItemLookup(self.catalogue, estimator, self.model_ids.items, self.options.id_column)

    @lazy
    def users(self) -> UserDirectory:
        return UserDirectory(
            known=self.known,
            ids=self.model_ids.users,
            items=self.items,
            log=self.log,
            history_encoder=self.history_encoder,
            profiles=self.profiles,
        )

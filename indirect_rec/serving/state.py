"""Everything a recommender knows at one moment. A write makes a new state and shares the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.ids import IdMap
from indirect_rec.content.encoder import Encoder
from indirect_rec.feedback.log import EventLog
from indirect_rec.feedback.updater import Updater
from indirect_rec.known import Known
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranking.freshness import AgeTerm
from indirect_rec.strategies.contract import Estimator
from indirect_rec.visitors.fold_in import HistoryEncoder
from indirect_rec.wrapping.options import Options

if TYPE_CHECKING:  # Profiles hold a state of their own.
    from indirect_rec.visitors.profiles import Profiles


@part("model_ids")
@dataclass(eq=False, repr=False)
class ModelIds:
    """The id of each of the base model's rows, and whether those are just the row numbers."""

    users: IdMap
    items: IdMap
    users_are_rows: bool
    items_are_rows: bool


@part("state")
@dataclass(eq=False, repr=False)
class State:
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
    age_term: AgeTerm | None = None
    profiles: Profiles | None = None

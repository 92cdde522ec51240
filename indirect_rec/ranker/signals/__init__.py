"""The ranker's own signals."""

from __future__ import annotations

from indirect_rec.ranker.contract import RankSignal
from indirect_rec.ranker.signals.attention import Attention
from indirect_rec.ranker.signals.audience import Audience
from indirect_rec.ranker.signals.choosers import Choosers
from indirect_rec.ranker.signals.content import ContentMatch
from indirect_rec.ranker.signals.freshness import Age
from indirect_rec.ranker.signals.popularity import Popularity
from indirect_rec.ranker.signals.score import Score
from indirect_rec.ranker.signals.surge import Surge
from indirect_rec.ranker.signals.transitions import ChosenNext, ChosenTogether
from indirect_rec.ranker.signals.visit import VisitContext

SIGNALS: tuple[RankSignal, ...] = (
    Score(),
    Popularity(),
    Age(),
    Attention(),
    Choosers(),
    ContentMatch(),
    Audience(),
    ChosenTogether(),
    ChosenNext(),
    VisitContext(),
    Surge(),
)

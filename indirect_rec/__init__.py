"""Score and recommend new items with a trained recommender that has never seen them."""

from pkgutil import extend_path

# In a checkout, `indirect_rec.adapters` lives beside this folder.
__path__ = extend_path(__path__, __name__)

from indirect_rec.numerics.collector import without_collecting

with without_collecting():
    from indirect_rec.base_model import BaseModel, Factors, FoldIn, ItemSimilarities, Predictor
    from indirect_rec.constructors import load, wrap
    from indirect_rec.content.embeddings import Embedding
    from indirect_rec.errors import IndirectRecError, IndirectRecWarning
    from indirect_rec.evaluation import evaluate
    from indirect_rec.lists.explanation import Explanation
    from indirect_rec.lists.filters import Filter
    from indirect_rec.lists.policies.contract import Policy
    from indirect_rec.lists.policies.exploration import (
        UCB1,
        EpsilonGreedy,
        LinearThompson,
        LinUCB,
        Thompson,
    )
    from indirect_rec.lists.results import Recommendations
    from indirect_rec.model.item_signal import ItemSignal
    from indirect_rec.model.term import Term
    from indirect_rec.ranker.contract import RankSignal
    from indirect_rec.recommender import Recommender
    from indirect_rec.strategies.auto import Auto
    from indirect_rec.strategies.dropoutnet import DropoutNet
    from indirect_rec.strategies.neighbours import Nearest, WeightedAverage
    from indirect_rec.strategies.ridge import Ridge
    from indirect_rec.strategies.soft_clusters import SoftClusters
    from indirect_rec.terms.freshness import Freshness
    from indirect_rec.updaters.protocf import ProtoCF
    from indirect_rec.users.described import Answers
    from indirect_rec.users.session import SessionGRU

__all__ = [
    "UCB1",
    "Answers",
    "Auto",
    "BaseModel",
    "DropoutNet",
    "Embedding",
    "EpsilonGreedy",
    "Explanation",
    "Factors",
    "Filter",
    "FoldIn",
    "Freshness",
    "IndirectRecError",
    "IndirectRecWarning",
    "ItemSignal",
    "ItemSimilarities",
    "LinUCB",
    "LinearThompson",
    "Nearest",
    "Policy",
    "Predictor",
    "ProtoCF",
    "RankSignal",
    "Recommendations",
    "Recommender",
    "Ridge",
    "SessionGRU",
    "SoftClusters",
    "Term",
    "Thompson",
    "WeightedAverage",
    "evaluate",
    "load",
    "wrap",
]

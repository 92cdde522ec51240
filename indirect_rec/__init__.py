"""Score and recommend new items with a trained recommender that has never seen them."""

from pkgutil import extend_path

# In a checkout, `indirect_rec.adapters` lives beside this folder.
__path__ = extend_path(__path__, __name__)

from indirect_rec.base_model import BaseModel, Factors, FoldIn, ItemSimilarities, Predictor
from indirect_rec.content.embeddings import Embedding
from indirect_rec.errors import IndirectRecError, IndirectRecWarning
from indirect_rec.explanation import Explanation
from indirect_rec.ranking.results import Recommendations
from indirect_rec.recommender import Recommender, load, wrap
from indirect_rec.strategies.auto import Auto
from indirect_rec.strategies.neighbours import Nearest, WeightedAverage

__all__ = [
    "Auto",
    "BaseModel",
    "Embedding",
    "Explanation",
    "Factors",
    "FoldIn",
    "IndirectRecError",
    "IndirectRecWarning",
    "ItemSimilarities",
    "Nearest",
    "Predictor",
    "Recommendations",
    "Recommender",
    "WeightedAverage",
    "load",
    "wrap",
]

"""Score and recommend new items with a trained recommender that has never seen them."""

from pkgutil import extend_path

# In a checkout, `indirect_rec.adapters` lives beside this folder.
__path__ = extend_path(__path__, __name__)

from indirect_rec.base_model import BaseModel, Factors, FoldIn, ItemSimilarities, Predictor
from indirect_rec.errors import IndirectRecError

__all__ = ["BaseModel", "Factors", "FoldIn", "IndirectRecError", "ItemSimilarities", "Predictor"]

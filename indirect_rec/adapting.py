"""Finding the adapter for a model, and the checks that adapters share."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from indirect_rec.arrays import Mask, Rows
from indirect_rec.base_model import BaseModel, Factors
from indirect_rec.errors import ModelError
from indirect_rec.forks import importing

Model = TypeVar("Model", bound=BaseModel)

SAMPLED_USERS, SAMPLED_ITEMS = 4, 32
# Relative to the largest sampled score: well above float32 rounding, well below a wrong formula.
TOLERANCE = 1e-4


def as_base_model(model: Any) -> BaseModel:
    """Read a library's model, a saved Spark ALS folder or a saved implicit `.npz` file.

    The adapter is the entry point in the group `indirect_rec.adapters` that is named after the
    top-level module of the model's class, or of its nearest base. No other library is imported.
    """
    if isinstance(model, BaseModel):
        return model
    if isinstance(model, str | os.PathLike):
        model = Path(model)
        libraries = [_library_that_saved(model)]
    else:
        libraries = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    for library in libraries:
        if library in _adapters():
            with importing:
                adapt = _adapters()[library].load()
            return adapt(model)
    raise unsupported(model)


@cache
def _adapters() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="indirect_rec.adapters")}


def _library_that_saved(path: Path) -> str:
    if (path / "itemFactors").is_dir():
        return "pyspark"
    if path.suffix == ".npz" and path.is_file():
        return "implicit"
    raise ModelError(
        f"There is no saved model at {str(path)!r}. Give the folder of a Spark ALSModel (it holds "
        "itemFactors/) or an .npz file that implicit saved, or load the model and pass the object."
    )


def unsupported(model: object, reason: str = "no adapter reads it") -> ModelError:
    """Return the error for a model that can't be adapted, with the two ways around it."""
    name = f"{type(model).__module__}.{type(model).__qualname__}"
    return ModelError(
        f"Can't wrap a {name}: {reason}. Pass its factors, or a function that predicts:\n"
        "    wrap(Factors(user_vectors, item_vectors), items)\n"
        "    wrap(Predictor(lambda user_rows, item_rows: ..., n_users, n_items), items)\n"
        "The function returns a users-by-items array. Import both classes from indirect_rec."
    )


def unfitted(model: object, method: str = "fit") -> ModelError:
    """Return the error for a model that has not been trained."""
    return ModelError(
        f"This {type(model).__name__} is not fitted. Call its {method}() first, then wrap it."
    )


def mark_trained(base: BaseModel, users: ArrayLike = True, items: ArrayLike = True) -> None:
    """State which rows training reached, so that `wrap` needn't guess from its interactions.

    Args:
        base: The model to mark, in place.
        users: A mask of the user rows, or True for all.
        items: The same for the item rows.
    """
    base.trained_users = np.full(base.n_users, users, bool)
    base.trained_items = np.full(base.n_items, items, bool)
    if isinstance(base, Factors):
        base.guessed_masks = (False, False)


def verified(base: Model, library_scores: Callable[[Rows, Rows], ArrayLike]) -> Model:
    """Check an adapter's result against the library, on a sample of trained users and items.

    Args:
        base: The model as the adapter read it.
        library_scores: Gives the library's own scores for user rows and item rows, users by items.

    Returns:
        `base` itself.

    Raises:
        ModelError: The scores disagree.
    """
    users = _spread(base.trained_users, base.n_users, SAMPLED_USERS)
    items = _spread(base.trained_items, base.n_items, SAMPLED_ITEMS)
    if not (len(users) and len(items)):
        raise ModelError(
            "No user or no item of this model is trained. Fit it on interactions first; if you "
            "did, its regularisation may have shrunk every factor to zero."
        )
    ours = np.asarray(base.predict(users, items))
    theirs = np.reshape(library_scores(users, items), ours.shape)
    agree = np.abs(ours - theirs) <= TOLERANCE * np.abs(ours).max()
    if not agree.all():
        user, item = np.argwhere(~agree)[0]
        raise ModelError(
            f"The model scores user row {users[user]} and item row {items[item]} as "
            f"{theirs[user, item]:.6g}, but its adapter computes {ours[user, item]:.6g}, so this "
            "variant is not one the adapter knows. Wrap the model's own scoring instead: "
            "wrap(Predictor(fn, n_users, n_items), items)."
        )
    return base


def _spread(trained: Mask | None, size: int, most: int) -> Rows:
    rows = np.arange(size) if trained is None else np.flatnonzero(trained)
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]

"""Training small networks with torch, whose weights come in and go out as plain arrays.

A network is a function of `xp`, which is torch in training and NumPy in serving, so that it is
written once. All chance comes from the caller's NumPy generator, never from torch's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.extras import import_extra
from indirect_rec.numerics.parallel import with_progress

Weights = dict[str, Any]

STEPS_BETWEEN_CHECKS, PATIENCE = 25, 4


def layer(name: str, inputs: int, outputs: int, rng: np.random.Generator) -> Weights:
    """A linear layer's first weights."""
    matrix = rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5
    return {name: matrix, f"{name}_bias": np.zeros(outputs, np.float32)}


def linear(weights: Weights, name: str, inputs: Any) -> Any:
    return inputs @ weights[name] + weights[f"{name}_bias"]


def sigmoid(xp: Any, values: Any) -> Any:
    return (1 + xp.tanh(values / 2)) / 2


def unit(rows: Any) -> Any:
    return rows / ((rows * rows).sum(-1)[..., None] + 1e-20) ** 0.5


def whitening(covariance: Floats) -> Floats:
    """A map to uncorrelated axes of variance one, leaving out those that never vary."""
    variances, axes = np.linalg.eigh(covariance.astype(float))
    varies = variances > 1e-6 * variances[-1]
    return (axes[:, varies] / np.sqrt(variances[varies])).astype(np.float32)


def train(
    weights: Weights,
    loss: Callable[[Any, Weights], Any],
    steps: int,
    rate: float,
    held_out_loss: Callable[[Weights], float] | None = None,
) -> Weights:
    """Minimise `loss(torch, weights)` with Adam, at a rate that falls to zero.

    Given a `held_out_loss`, stop once it no longer falls, and return the weights at its lowest.
    """
    torch = import_extra("torch", "torch")
    best, lowest, misses = weights, np.inf, 0
    # The caller may have turned gradients off; this puts that setting back afterwards.
    with torch.inference_mode(False), torch.enable_grad():
        live = {name: torch.from_numpy(a.copy()).requires_grad_() for name, a in weights.items()}
        adam = torch.optim.Adam(live.values())
        for step in with_progress(range(1, steps + 1), steps, "Training"):
            adam.param_groups[0]["lr"] = rate * min(1, 2 * (steps + 1 - step) / steps)
            adam.zero_grad()
            loss(torch, live).backward()
            adam.step()
            if step % STEPS_BETWEEN_CHECKS and step < steps:
                continue
            arrays = {name: tensor.detach().numpy().copy() for name, tensor in live.items()}
            error = held_out_loss(arrays) if held_out_loss else -step
            best, lowest, misses = (
                (arrays, error, 0) if error < lowest else (best, lowest, misses + 1)
            )
            if misses == PATIENCE:
                break
    return best

"""`MLP`: a small ReLU network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gibbspost._support.checks import check_count
from gibbspost.data import Prepared, require_memory
from gibbspost.models.base import (
    ModelSpec,
    Predictor,
    Shapes,
    StandardNormal,
    TargetParts,
    View,
    as_batches_of_one,
    score_count,
    times_rows,
    unflatten,
)
from gibbspost.models.losses.loss import Loss
from gibbspost.models.scaling import Scaling, fit_scaling, fit_target_scaling
from gibbspost.models.target import BLOCK_ROWS

# The particles that move at once. Each holds its weights and its activations on a block of rows, in float32,
# about three times over for the gradient.
_BATCH = 128


@dataclass(frozen=True)
class MLP(ModelSpec):
    """A ReLU network on standardized columns, with a standard normal prior on every weight and bias.

    Each layer divides its sum by the square root of its number of inputs. `hidden` is the width of the one
    hidden layer, or a sequence of widths.

    Raises:
        ValueError: If a width is not a positive whole number.

    Examples:
        >>> gp.MLP([16, 8]).hidden
        (16, 8)
    """

    hidden: int | Sequence[int]

    def __post_init__(self) -> None:
        widths = tuple(check_count("hidden", width, 1) for width in np.ravel(self.hidden).tolist())
        if not widths:
            raise ValueError("MLP needs at least one hidden layer; use Linear for none")
        self._set(hidden=widths)

    def fit(self, data: Prepared, loss: Loss) -> "NetworkPredictor":
        self._require_columns(data)
        regression = data.schema.classes is None
        widths = (data.X.shape[1], *np.ravel(self.hidden).tolist(), score_count(data, loss))
        size = sum(map(math.prod, layer_shapes(widths).values()))
        require_memory(
            3 * 4 * _BATCH * (size + min(len(data.X), BLOCK_ROWS) * sum(widths[1:])),
            f"a network of {size:,} parameters",
            "use narrower layers",
        )
        return NetworkPredictor(
            fit_scaling(data.prior_rows.X, standardize=True, clip=not regression),
            widths,
            fit_target_scaling(data, standardize=regression, center=True),
        )


@dataclass(frozen=True)
class NetworkPredictor(Predictor):
    """A ReLU network. `widths` runs from the inputs to the outputs; `target` scales a regression's output."""

    scaling: Scaling
    widths: tuple[int, ...]
    target: Scaling

    @property
    def site_shapes(self) -> Shapes:
        return layer_shapes(self.widths)

    def at(self, X: np.ndarray) -> View:
        rows = self.scaling.transform(X)
        center = self.target.center
        unit = self.target.scale
        return View(lambda draws: as_batches_of_one(center + unit * network_scores(np, draws, rows)))

    def target_parts(self, X: np.ndarray) -> TargetParts:
        ones = np.ones((len(X), 1))
        units = {"offset": ones * self.target.center, "unit": ones * self.target.scale}
        rows = {"X": self.scaling.transform(X), **units}
        return TargetParts(StandardNormal(self.draw_size), NetworkScorer(self.widths), rows)


@dataclass(frozen=True)
class NetworkScorer:
    widths: tuple[int, ...]

    def __call__(self, z: Any, rows: dict[str, Any]) -> Any:
        import jax.numpy as jnp

        scores = network_scores(jnp, unflatten(z, layer_shapes(self.widths)), rows["X"].T)
        return as_batches_of_one(rows["offset"].T + rows["unit"].T * scores)


def layer_shapes(widths: tuple[int, ...]) -> Shapes:
    """The shape of each weight and bias, in the order of the sampler's coordinates."""
    shapes: Shapes = {}
    for layer in range(1, len(widths)):
        shapes |= {f"w{layer}": widths[layer - 1 : layer + 1], f"b{layer}": (widths[layer],)}
    return dict(sorted(shapes.items()))


def network_scores(xp: Any, draws: dict[str, Any], rows: Any) -> Any:
    """draws × rows × outputs."""
    hidden = rows
    for layer in range(1, len(draws) // 2 + 1):
        weights = draws[f"w{layer}"]
        biases = draws[f"b{layer}"]
        sums = times_rows(weights, rows.T) if layer == 1 else weights.swapaxes(1, 2) @ xp.maximum(hidden, 0)
        hidden = (sums + biases[:, :, None]) / math.sqrt(weights.shape[1])
    return hidden.swapaxes(1, 2)

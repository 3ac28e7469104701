"""A predictor, a loss and some rows become a `Target`."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gibbspost.data import Rows
from gibbspost.models.base import Predictor, StandardNormal
from gibbspost.models.blocks import in_blocks, no_weights
from gibbspost.models.factored import Factored, largest
from gibbspost.models.families.linear_scores import LinearPredictor, LinearScorer
from gibbspost.models.losses.loss import Loss, loss_targets
from gibbspost.models.target import BLOCK_ROWS, TRIAL_ROWS, Array, Target, register_pytree

# With one linear score a row there is little to hold, and slicing out fewer blocks is faster.
_LINEAR_BLOCKS = 8
# float32 holds numbers up to this size, and down to its inverse, with room for their sums and products.
_SINGLE_RANGE = 1e30


def _require_single(name: str, values: np.ndarray) -> None:
    """Beyond float32's range every value would become 0, or some infinite."""
    size = largest(values)
    if size and not 1 / _SINGLE_RANGE < size < _SINGLE_RANGE:
        raise ValueError(
            f"{name} is at most {size:.3g} in size, and this loss is sampled in float32, which needs that "
            f"to lie between {1 / _SINGLE_RANGE:g} and {_SINGLE_RANGE:g}; rescale it"
        )


def make_target(predictor: Predictor, loss: Loss, data: Rows) -> Target:
    """The target of `predictor` under `loss` on these rows.

    Error rates of the built-in models are sampled in float32, and everything else in float64.
    """
    data = data.with_stand_ins()
    prior, scorer, rows = predictor.target_parts(data.X)
    rows = {**rows, "y": loss_targets(loss, data.y)}
    scale_free = predictor.is_linear and loss.kind.is_stepped and "offset" not in rows
    dtype = np.float32 if loss.kind.is_chance and isinstance(prior, StandardNormal) else np.float64
    if dtype == np.float32:
        _require_single("sample_weight", data.energy_weights)
        if predictor.is_linear:
            _require_single("prior_scale times a row's features", rows["X"])
    block_rows = BLOCK_ROWS * (_LINEAR_BLOCKS if scorer == LinearScorer(1) else 1)
    # Only the 0-1 loss has moves that read sparse rows.
    stays_sparse = loss.kind.is_stepped and isinstance(rows.get("X"), Factored)
    blocks = {
        name: values if stays_sparse and name == "X" else in_blocks(np.asarray(values), dtype, block_rows)
        for name, values in rows.items()
    }
    target = Target(blocks, no_weights(blocks, dtype), prior, scorer, loss, scale_free)
    target = target.reweighted(data.energy_weights)
    if isinstance(predictor, LinearPredictor) and not isinstance(rows["X"], Factored):
        target = replace(target, sparse_rows=partial(predictor.sparse_design, data.X))
    return _with_behaviour(target) if target.is_users else target


def _with_behaviour(target: Target) -> Target:
    import jax
    import jax.numpy as jnp

    from gibbspost.models.user.behaviour import behaviour, behaviour_if_differentiable
    from gibbspost.models.user.functions import precision

    register_pytree()

    def values(target: Target, z: Array) -> Any:
        rows = jax.tree.map(lambda values: values[0, ..., :TRIAL_ROWS], target.rows)
        trials = target.trial_losses(z, rows) if callable(target.loss.fn) else ()
        guide, losses = target.surrogate(z, rows, jnp.ones(TRIAL_ROWS))
        return guide, (losses, trials, target.scorer(z, rows))

    def force(target: Target, z: Array) -> Any:
        """A custom derivative shows only here."""
        rows = jax.tree.map(lambda values: values[0, ..., :1], target.rows)
        return jax.grad(lambda at: target.surrogate(at, rows, jnp.ones(1))[0].sum().astype(float))(z)

    loss = target.loss
    point = np.zeros((1, target.dim), target.dtype)
    key: tuple[Hashable, ...] = (
        loss.kind.name,
        loss.task,
        loss.value_range,
        loss.kind.tau,
        loss.kind.costs,
        loss.steer is None,
        target.is_smoothed,
    )
    with precision(target.dtype == np.float64):
        key += (behaviour(values, target, point), behaviour_if_differentiable(force, target, point))
        if target.has_users_prior:
            user = target.prior.with_behaviour()
            target = replace(target, prior=user, scorer=user)
    return replace(target, behaviour=key)

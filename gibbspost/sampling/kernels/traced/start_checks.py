"""Checks of the user's prior and loss before a run, and whether there is a force."""

from dataclasses import replace

import jax
import numpy as np
from jax import Array

from gibbspost.models.base import unflatten
from gibbspost.models.target import Target
from gibbspost.models.user.behaviour import NO_GRADIENT
from gibbspost.models.user.functions import precision
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.traced.loss_checks import check_loss_values
from gibbspost.sampling.kernels.traced.potential import smooth_values

# Enough to meet a fault that would spoil the first rung.
_PRIOR_DRAWS = 64
_REMEDY = "jnp.where, sqrt, log and abs are the usual causes"

_energy = jax.jit(Target.energy)


@jax.jit
def _energy_and_force(target: Target, z: Array) -> tuple[Array, Array]:
    # With so wide a step, every row of a 0-1 loss pulls.
    return target.energy_and_force(
        z, 1e6 + 0 * target.weights if target.loss.kind.is_stepped else 1 + 0 * target.weights
    )


def has_gradient(target: Target) -> bool:
    try:
        with precision(target.dtype == np.float64):
            jax.eval_shape(_energy_and_force, target, np.zeros((_PRIOR_DRAWS, target.dim), target.dtype))
    except NO_GRADIENT:
        return False
    return True


def probe(target: Target) -> np.ndarray:
    """Fixed prior draws and their energies: they tell the user's functions apart."""
    with precision(target.dtype == np.float64):
        z = target.draw_prior(np.random.default_rng(0), _PRIOR_DRAWS)
        return np.column_stack([z, _energy(target, z)])


def check_start(target: Target, rng: np.random.Generator, *, with_force: bool) -> np.ndarray:
    """Refuse user's functions that fail on prior draws. Return the force there, or zeros without it."""
    with precision(target.dtype == np.float64):
        z = target.draw_prior(rng, _PRIOR_DRAWS)
        target.check_prior()
        if target.loss.kind.is_likelihood:
            return _check_likelihood(target, target.draw_prior(rng, costs.BATCH), with_force)
        values = _energy_and_force(target, z) if with_force else (_energy(target, z), np.zeros_like(z))
        energy, force = (np.asarray(value) for value in values)
        if np.isnan(energy).any():
            draw = z[np.isnan(energy)][:1]
            raise ValueError(
                f"the loss is NaN at the start, on {_first_nan_row(target, draw)} for a draw from the prior"
            )
        if callable(target.loss.fn):
            check_loss_values(target, z, energy)
        broken = np.isnan(force).any(axis=1) & np.isfinite(energy)
        if broken.any():
            raise ValueError(
                "the gradient of the loss is NaN at the start, "
                f"on {_first_nan_row(target, z[broken][:1], force=True)} for a draw from the prior, "
                f'though the loss is not; {_REMEDY}. Give a steer, or use sampler="slice"'
            )
    return force


def _check_likelihood(target: Target, z: np.ndarray, with_force: bool) -> np.ndarray:
    """A NumPyro function may fail at some draws of its prior, but not at all of them."""
    if with_force:  # The run needs this very program, so the check compiles nothing more.
        packed = np.asarray(smooth_values(jax.device_put(target), z, np.float64(1)))
        energy = packed[:, 0]
        gradient = packed[:, 2:]
    else:
        energy = np.asarray(_energy(target, z))
        gradient = np.zeros_like(z)
    if not np.isfinite(energy).any():
        sites = jax.jit(jax.vmap(target.scorer.log_likelihoods))(z)
        name = min(sites, key=lambda name: np.isfinite(sites[name]).sum())
        raise ValueError(
            f"the model's site {name!r} has a density of 0 or NaN at each of {len(z)} draws from the prior. "
            "Check that its observed values lie in its support, and that its parameters are valid"
        )
    if with_force and not (moved := gradient[np.isfinite(energy)].any(axis=0)).all():
        sites = unflatten(moved, dict(target.prior.sites))
        name = next(name for name in sites if not sites[name].all())
        raise ValueError(
            f"the gradient for the site {name!r} is NaN at every draw from the prior, though the density is "
            f'not; {_REMEDY}. Repair that, or use sampler="slice"'
        )
    return gradient


def _first_nan_row(target: Target, z: np.ndarray, *, force: bool = False) -> str:
    """Bisect on the rows. The later ones are replaced by copies of row 0, so no shape changes."""
    low = -1
    high = target.count - 1
    while high - low > 1:
        middle = (low + high) // 2
        kept = np.arange(target.weights.size).reshape(target.weights.shape) <= middle
        rows = {
            name: np.where(kept if values.ndim == 2 else kept[:, None], values, values[0, ..., :1])
            for name, values in target.rows.items()
        }
        part = replace(target, rows=rows)
        value = _energy_and_force(part, z)[1] if force else _energy(part, z)
        if np.isnan(value).any():
            high = middle
        else:
            low = middle
    return f"row {high}"

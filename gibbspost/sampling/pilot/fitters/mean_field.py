"""A normal fit with independent coordinates, for a large problem whose potential is not convex.

It minimises lam × the mean energy plus KL from the prior, by stochastic gradients on batches of rows. A
jump in the loss is smoothed over a score's spread. Only the pilot sees batches: the chains weigh all rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gibbspost.models.target import Target
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.fitted_hmc import FittedHMC
from gibbspost.sampling.pilot.fitters.searching import kernel_of, searched
from gibbspost.sampling.pilot.state import Fitted, Pilot
from gibbspost.sampling.plan import Tuning, unit_tuning

_BATCH_SIZE = 512
_ANTITHETIC_PAIRS = 2
_STEPS = 1500
# Ctrl-C is seen between two compiled calls.
_STEPS_PER_CALL = 50
# Adam's first rate, in the prior's standard deviations. It falls to 0 along a cosine.
_LEARNING_RATE = 0.05
_ADAM_BETA1 = 0.9
_ADAM_BETA2 = 0.999
# The fit starts this much narrower than the prior, since at its width the signal is lost in the noise.
_FIRST_SCALE = 0.3


class _State(NamedTuple):
    """`position` is 2 × dim: the centre in the prior's deviations, and the log of each scale in them."""

    position: Array
    first_moment: Array
    second_moment: Array
    steps: Array
    width: Array


def fit(pilot: Pilot) -> Fitted:
    """It covers one mode. A second fit from another start gives points that the draws must reach."""
    kernel = kernel_of(pilot)
    first = first_fit(pilot)
    lam = first.lam
    other = Fit.of(optimised(kernel, lam, pilot.rng, steps=_STEPS // 4))
    tuning = optimised(kernel, lam, pilot.rng, first.tuning, 2 * _STEPS)
    points = other.draw(pilot.rng, 16)  # Too many to be excused as strays.
    return first._replace(tuning=tuning, max_squared_length=math.inf, other_points=[points])


def first_fit(pilot: Pilot) -> Fitted:
    return searched(pilot, lambda lam, start: optimised(kernel_of(pilot), lam, pilot.rng, start))


def optimised(
    sampler: FittedHMC, lam: float, rng: np.random.Generator, start: Tuning | None = None, steps: int = _STEPS
) -> Tuning:
    """From a draw of the prior, or from an earlier fit."""
    target = sampler.rough
    draws = sampler.target.draw_prior(rng, 64)
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    unit = (high - low) / 2 if target.has_users_prior else np.ones(target.dim)
    center = middle + _FIRST_SCALE * (draws[0] - middle) if start is None else start.center
    scale = _FIRST_SCALE * unit if start is None else start.scale
    flat, weights = sampler.target.flat_rows()
    with sampler.settings():
        position = jnp.asarray([center / unit, np.log(scale / unit)], target.dtype)
        state = _State(position, 0 * position, 0 * position, *jnp.zeros(2, target.dtype))
        for first in range(0, steps, _STEPS_PER_CALL):
            sampler.placement.check()
            chosen = rng.integers(len(weights), size=(_STEPS_PER_CALL, _BATCH_SIZE))
            rows = {name: np.moveaxis(values[chosen], 1, -1)[:, None] for name, values in flat.items()}
            batches = replace(
                target, rows=rows, weights=weights[chosen][:, None] * (len(weights) / _BATCH_SIZE)
            )
            noise = rng.standard_normal((_STEPS_PER_CALL, _ANTITHETIC_PAIRS, target.dim), np.float32)
            rate = _LEARNING_RATE * (1 + math.cos(math.pi * first / steps)) / 2
            inputs = (batches, noise, unit, np.float64(lam), np.float64(rate))
            state = _steps(state, *jax.tree.map(lambda a: _cast(a, target.dtype), inputs))
        center, log_scale = np.asarray(jax.block_until_ready(state.position), np.float64)
        center = center * unit
        scale = np.exp(log_scale) * unit
        width = np.asarray(state.width)
    own = unit_tuning(sampler.target, widths=target.is_users).at(lam)
    dtype = own.step.dtype
    return own._replace(
        factor=np.zeros((0, 0), dtype),
        center=center.astype(dtype),
        scale=scale.astype(dtype),
        width=(own.width * width).astype(dtype),
    )


@jax.jit
def mean_spread(target: Target, z: Array, velocity: Array) -> Array:
    return jnp.sqrt((target.score_spread(z, velocity) ** 2).mean()) + 1e-20


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return values.astype(dtype, copy=False) if values.dtype.kind == "f" else values


def _adam(state: _State, gradient: Array, rate: Array) -> _State:
    """One step of Kingma and Ba's (2015) optimiser."""
    steps = state.steps + 1
    first = _ADAM_BETA1 * state.first_moment + (1 - _ADAM_BETA1) * gradient
    second = _ADAM_BETA2 * state.second_moment + (1 - _ADAM_BETA2) * gradient**2
    change = first / (1 - _ADAM_BETA1**steps) / (jnp.sqrt(second / (1 - _ADAM_BETA2**steps)) + 1e-8)
    return _State(state.position - rate * change, first, second, steps, state.width)


@jax.jit
def _steps(state: _State, batches: Target, noise: Array, unit: Array, lam: Array, rate: Array) -> _State:
    def step(state: _State, inputs: tuple[Target, Array]) -> tuple[_State, None]:
        batch, white = inputs
        offsets = jnp.concatenate([white, -white]) * jnp.exp(state.position[1]) * unit
        z = state.position[0] * unit + offsets
        width = jnp.ones_like(batch.weights)
        if batch.is_smoothed:
            width *= mean_spread(batch, z[:1], offsets[1:2])
        pull = lam * batch.energy_and_force(z, width)[1] - jax.grad(lambda z: batch.log_prior(z).sum())(z)
        pull = jnp.nan_to_num(pull, posinf=0, neginf=0)
        gradient = jnp.stack([pull.mean(axis=0) * unit, (pull * offsets).mean(axis=0) - 1])
        return _adam(state, gradient, rate)._replace(width=width[0, 0]), None

    return jax.lax.scan(step, state, (batches, noise))[0]

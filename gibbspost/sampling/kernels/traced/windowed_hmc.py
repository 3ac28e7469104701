"""The annealing's move: steered HMC on a batch of particles, tested by windows.

The random numbers come in as arrays, so a particle's path does not depend on the batch that it is in.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gibbspost.models.target import Target
from gibbspost.sampling.kernels.traced.potential import (
    State,
    evaluate,
    infinite_if_nan,
    met_nan,
    packed,
    select,
    tempered,
)
from gibbspost.sampling.plan import Tuning

# Each move's step varies by this share, so that no trajectory length resonates with the posterior.
_JITTER = 0.3
# A third of the longest path, with room to spare.
_MAX_WINDOW = 16
# One for the step, one for the start's place, one for the test, and one for each point of the last window.
UNIFORMS = 3 + _MAX_WINDOW


class _Path(NamedTuple):
    """An HMC trajectory under way. Velocities are whitened, and have had the next step's first half kick."""

    z: Array
    velocity: Array
    forward: Array  # the velocity with which the path leaves its start, once it has been backward
    start: State
    chosen: State  # the pick from the last window so far
    first: Array  # the log weight of the first window so far
    last: Array


@jax.jit
def hmc_move(target: Target, tuning: Tuning, z: Array, momentum: Array, uniform: Array) -> Array:
    """One steered HMC move, from n × `UNIFORMS` uniform numbers. With no steps, it only evaluates `z`.

    A leapfrog step is reversible and keeps volume under any force, so exact energies in the test are all that
    invariance needs. The test compares the first and the last third of the path, not two points (Neal's
    windows, 1994). That averages out the gap between the exact and the smoothed energy, and allows several
    times the step. `z` takes a random place in the first window, and moves to a point of the last, picked by
    weight.
    """
    step = tuning.step * (1 + _JITTER * (2 * uniform[:, :1] - 1))
    window = jnp.minimum(tuning.leapfrog_steps // 3 + 1, _MAX_WINDOW)
    backward = jnp.minimum((uniform[:, 1:2] * window).astype(jnp.int32), window - 1)
    thresholds = jnp.log1p(-uniform[:, 2:]).T

    def leapfrog(index: Array, path: _Path) -> _Path:
        # Pass 0 evaluates the start, so that the target is compiled once. The passes up to `backward` go
        # backward from there, and the rest forward.
        turn = index == backward + 1
        stride = jnp.where(index > 0, step, 0)
        velocity = jnp.where(turn, path.forward, path.velocity)
        there = jnp.where(turn, z, path.z) + stride * tuning.colour(jnp, velocity)
        energy, log_prior, gradient = evaluate(target, tuning, there)
        kick = 0.5 * tuning.pull_back(jnp, gradient)
        velocity = velocity - stride * kick
        start = path.start._replace(
            energy=jnp.where(index == 0, infinite_if_nan(energy), path.start.energy),
            log_prior=jnp.where(index == 0, log_prior, path.start.log_prior),
        )
        kinetic = 0.5 * (momentum**2 - velocity**2).sum(axis=1)
        weight = tempered(tuning.lam, start.energy - energy) + (log_prior - start.log_prior) + kinetic
        weight = jnp.where(jnp.isnan(weight), -jnp.inf, weight)
        left = tuning.leapfrog_steps - index
        last = jnp.where(left < window, jnp.logaddexp(path.last, weight), path.last)
        picked = (left < window) & (thresholds[1 + jnp.minimum(left, window - 1)] + last <= weight)
        nans = path.chosen.nans + met_nan(energy, log_prior, start.log_prior)
        return _Path(
            z=there,
            velocity=velocity - step * kick,
            forward=jnp.where(index == 0, -velocity - step * kick, path.forward),
            start=start,
            chosen=select(picked, State(there, energy, log_prior, nans), path.chosen),
            first=jnp.where(index < window, jnp.logaddexp(path.first, weight), path.first),
            last=last,
        )

    zeros = jnp.zeros(len(z), z.dtype)
    blank = State(z, zeros, zeros, zeros)
    nothing = zeros - jnp.inf
    path = jax.lax.fori_loop(
        0, tuning.leapfrog_steps + 1, leapfrog, _Path(z, momentum, momentum, blank, blank, nothing, nothing)
    )
    gain = jnp.where(jnp.isnan(path.last - path.first), -jnp.inf, path.last - path.first)
    state = select(thresholds[0] < gain, path.chosen, path.start._replace(z=z))
    return packed(state, jnp.exp(jnp.minimum(gain, 0)))

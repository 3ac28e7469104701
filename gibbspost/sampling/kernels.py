"""Compiled moves of a batch of particles. Each leaves the posterior at `tuning.lam` exactly invariant.

The random numbers come in as arrays, so the kernels are pure and a particle's path does not depend on the
batch that it is in.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gibbspost.models.target import Target
from gibbspost.sampling.tuning import Tuning

SLICE_UPDATES = 8
SLICE_TRIES = 24
_LINE_LENGTH = 12.0
# A point this many nats down the prior is reached only by a trajectory that has diverged.
_DIVERGED = 700.0


class Points(NamedTuple):
    """Particles with what is known at each. `nans` counts the NaN losses met on the way."""

    z: Array
    energy: Array
    log_prior: Array
    gradient: Array  # of the steered potential, in whitened coordinates
    nans: Array


def tempered(lam: Array, change: Array) -> Array:
    """lam × a change of energy, which is 0 at lam = 0 even if the change is infinite."""
    return jnp.where(lam > 0, lam * change, 0)


def evaluate(target: Target, tuning: Tuning, z: Array) -> tuple[Array, Array, Array]:
    """(exact energy, log prior, steered gradient of the potential). A gradient that is not finite is 0."""
    energy, force = target.energy_and_force(z, tuning.width)
    log_prior, pull_back = jax.vjp(target.log_prior, z)
    gradient = tuning.lam * force - pull_back(jnp.ones_like(log_prior))[0]
    if target.is_users or not target.loss._is_error_rate:
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
    return energy, log_prior, gradient


def met_nan(energy: Array, log_prior: Array, start_log_prior: Array) -> Array:
    return jnp.isnan(energy) & (log_prior > start_log_prior - _DIVERGED)


def _where(accept: Array, new: Points, old: Points) -> Points:
    chosen = jax.tree.map(lambda a, b: jnp.where(accept.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)
    return chosen._replace(nans=new.nans)


@jax.jit
def hmc_move(
    target: Target, tuning: Tuning, start: Points, momentum: Array, jitter: Array, log_uniform: Array
) -> tuple[Points, Array]:
    """One steered HMC move; returns the points and each acceptance probability.

    A leapfrog step is reversible and keeps volume under any force, so the exact energy in the Metropolis test
    is all that invariance needs. With a `jitter` of 0 nothing moves, and the points are just evaluated.
    """
    step = (tuning.step * jitter)[:, None]

    def leap(_: int, state: tuple[Points, Array]) -> tuple[Points, Array]:
        points, velocity = state
        velocity = velocity - 0.5 * step * points.gradient
        z = points.z + step * tuning.colour(jnp, velocity)
        energy, log_prior, gradient = evaluate(target, tuning, z)
        gradient = tuning.pull_back(jnp, gradient)
        nans = points.nans + met_nan(energy, log_prior, start.log_prior)
        return Points(z, energy, log_prior, gradient, nans), velocity - 0.5 * step * gradient

    end, velocity = jax.lax.fori_loop(0, tuning.leaps, leap, (start, momentum))
    kinetic = 0.5 * (momentum**2 - velocity**2).sum(axis=1)
    log_ratio = tempered(tuning.lam, start.energy - end.energy) + (end.log_prior - start.log_prior) + kinetic
    log_ratio = jnp.where(jnp.isnan(log_ratio), -jnp.inf, log_ratio)
    return _where((log_uniform < log_ratio) | (jitter == 0), end, start), jnp.exp(jnp.minimum(log_ratio, 0))


@jax.jit
def slice_move(
    target: Target, tuning: Tuning, start: Points, normals: Array, uniforms: Array
) -> tuple[Points, Array]:
    """`SLICE_UPDATES` gradient-free slice updates; returns the points and the share that moved.

    They alternate between an ellipse of the pilot's Gaussian, which is quick where that fits, and a line,
    which does not stick in heavy tails. `normals` is n × updates × dim, `uniforms` n × updates × tries + 2.
    """

    def update(points: Points, inputs: tuple[Array, Array, Array]) -> tuple[Points, Array]:
        ellipse, white, chance = inputs
        direction, offset = tuning.colour(jnp, white), points.z - tuning.center
        own = tuning.whiten(jnp, offset)
        stretch, overlap = (white**2 - own**2).sum(axis=1), (own * white).sum(axis=1)
        length = jnp.where(ellipse, 2 * jnp.pi, _LINE_LENGTH)

        def attempt(
            state: tuple[Array, Points, Array, Array, Array],
        ) -> tuple[Array, Points, Array, Array, Array]:
            count, found, done, low, high = state
            # On a circle the first try is the bracket's own end, which keeps the shrinkage reversible.
            angle = jnp.where(ellipse & (count == 0), high, low + (high - low) * chance[:, 2 + count])
            along, across = jnp.where(ellipse, jnp.cos(angle), 1), jnp.where(ellipse, jnp.sin(angle), angle)
            z = points.z + (along - 1)[:, None] * offset + across[:, None] * direction
            energy, log_prior = target.energy(z), target.log_prior(z)
            gaussian = jnp.where(ellipse, 0.5 * across**2 * stretch + along * across * overlap, 0)
            gain = tempered(tuning.lam, points.energy - energy) + (log_prior - points.log_prior) + gaussian
            inside = ~done & (gain > jnp.log(chance[:, 0]))
            nans = found.nans + (~done & met_nan(energy, log_prior, points.log_prior))
            found = _where(inside, Points(z, energy, log_prior, found.gradient, nans), found)
            return (
                count + 1,
                found,
                done | inside,
                jnp.where(angle < 0, angle, low),
                jnp.where(angle < 0, high, angle),
            )

        high = length * chance[:, 1]
        first = (jnp.int32(0), points, jnp.zeros(len(high), bool), high - length, high)
        _, found, done, _, _ = jax.lax.while_loop(
            lambda s: (s[0] < SLICE_TRIES) & ~s[2].all(), attempt, first
        )
        return found, done

    kinds = jnp.arange(SLICE_UPDATES) % 2 == 0
    points, moved = jax.lax.scan(update, start, (kinds, normals.swapaxes(0, 1), uniforms.swapaxes(0, 1)))
    return points, moved.mean(axis=0)


@jax.jit
def exact_values(target: Target, z: Array) -> tuple[Array, Array]:
    """(energy, log prior), with no gradient."""
    return target.energy(z), target.log_prior(z)


score_spread = jax.jit(Target.score_spread)

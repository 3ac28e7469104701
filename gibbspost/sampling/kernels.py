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
_JITTER = 0.3
# A point this many nats down the prior is reached only by a trajectory that has diverged.
_DIVERGED = 700.0


class _State(NamedTuple):
    """Particles with what is known at each. `nans` counts the NaN losses met on the way."""

    z: Array
    energy: Array
    log_prior: Array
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


def _where(accept: Array, new: _State, old: _State) -> _State:
    chosen = jax.tree.map(lambda a, b: jnp.where(accept.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)
    return chosen._replace(nans=new.nans)


def _infinite_if_nan(energy: Array) -> Array:
    return jnp.where(jnp.isnan(energy), jnp.inf, energy)


def _packed(state: _State, acceptance: Array) -> Array:
    """n × (dim + 3): z, the energy, the acceptance and the NaN count. One array is quicker to fetch."""
    columns = (_infinite_if_nan(state.energy), acceptance, state.nans)
    return jnp.column_stack([state.z, *(column.astype(state.z.dtype) for column in columns)])


@jax.jit
def hmc_move(target: Target, tuning: Tuning, z: Array, momentum: Array, chance: Array) -> Array:
    """One steered HMC move. `chance` is n × 2 uniform numbers. With no `leaps`, it only evaluates `z`.

    A leapfrog step is reversible and keeps volume under any force, so the exact energy in the Metropolis test
    is all that invariance needs.
    """
    step = tuning.step * (1 + _JITTER * (2 * chance[:, :1] - 1))

    def leap(index: Array, carried: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        # Pass 0 evaluates the start, so that the target is compiled once. Half kicks begin and end the path.
        state, velocity, start = carried
        there = state.z + jnp.where(index > 0, step, 0) * tuning.colour(jnp, velocity)
        energy, log_prior, gradient = evaluate(target, tuning, there)
        kick = jnp.where((index == 0) | (index == tuning.leaps), 0.5, 1) * step
        start = jnp.where(index == 0, jnp.stack([energy, log_prior]), start)
        state = _State(there, energy, log_prior, state.nans + met_nan(energy, log_prior, start[1]))
        return state, velocity - kick * tuning.pull_back(jnp, gradient), start

    zeros = jnp.zeros(len(z), z.dtype)
    first = (_State(z, zeros, zeros, zeros), momentum, jnp.stack([zeros, zeros]))
    end, velocity, (energy, log_prior) = jax.lax.fori_loop(0, tuning.leaps + 1, leap, first)
    kinetic = 0.5 * (momentum**2 - velocity**2).sum(axis=1)
    gain = tempered(tuning.lam, _infinite_if_nan(energy) - end.energy) + (end.log_prior - log_prior) + kinetic
    gain = jnp.where(jnp.isnan(gain), -jnp.inf, gain)
    state = _where(jnp.log1p(-chance[:, 1]) < gain, end, _State(z, energy, log_prior, zeros))
    return _packed(state, jnp.exp(jnp.minimum(gain, 0)))


def _evaluated(target: Target, z: Array) -> _State:
    energy = target.energy(z)
    return _State(z, _infinite_if_nan(energy), target.log_prior(z), jnp.isnan(energy).astype(z.dtype))


@jax.jit
def exact_values(target: Target, z: Array) -> Array:
    """The points at `z`, found with no gradient."""
    return _packed(_evaluated(target, z), jnp.ones(len(z)))


@jax.jit
def slice_move(target: Target, tuning: Tuning, z: Array, normals: Array, uniforms: Array) -> Array:
    """`SLICE_UPDATES` gradient-free slice updates. The acceptance is the share of them that moved.

    They alternate between an ellipse of the pilot's Gaussian, which is quick where that fits, and a line,
    which does not stick in heavy tails. `normals` is n × updates × dim, `uniforms` n × updates × tries + 2.
    """

    def update(points: _State, inputs: tuple[Array, Array, Array]) -> tuple[_State, Array]:
        ellipse, white, chance = inputs
        direction, offset = tuning.colour(jnp, white), points.z - tuning.center
        own = tuning.whiten(jnp, offset)
        stretch, overlap = (white**2 - own**2).sum(axis=1), (own * white).sum(axis=1)
        length = jnp.where(ellipse, 2 * jnp.pi, _LINE_LENGTH)

        def attempt(
            state: tuple[Array, _State, Array, Array, Array],
        ) -> tuple[Array, _State, Array, Array, Array]:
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
            found = _where(inside, _State(z, energy, log_prior, nans), found)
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
    inputs = (kinds, normals.swapaxes(0, 1), uniforms.swapaxes(0, 1))
    points, moved = jax.lax.scan(update, _evaluated(target, z), inputs)
    return _packed(points, moved.mean(axis=0))


score_spread = jax.jit(Target.score_spread)

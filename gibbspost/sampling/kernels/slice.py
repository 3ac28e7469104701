"""A gradient-free slice sampler, for a loss that gives no force."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gibbspost.models.target import Target
from gibbspost.sampling.kernels.base import Generators, Points, repeated
from gibbspost.sampling.kernels.radius import with_fresh_radius
from gibbspost.sampling.kernels.traced import start_checks
from gibbspost.sampling.kernels.traced.potential import (
    State,
    infinite_if_nan,
    met_nan,
    packed,
    select,
    tempered,
)
from gibbspost.sampling.kernels.traced.sampler import TracedSampler
from gibbspost.sampling.plan import Tuning

# A move then costs about as much as one of HMC.
_UPDATES_PER_MOVE = 8
# An update that has shrunk its bracket this many times stays put. By then the bracket is all but a point.
_MAX_TRIES = 24
# A line's first bracket, in the pilot's standard deviations. It is long, since it is never stepped out.
_LINE_LENGTH = 12.0
_Bracket = tuple[Array, State, Array, Array, Array]


class Slice(TracedSampler):
    @classmethod
    def supports(cls, target: Target, rng: np.random.Generator) -> bool:
        if target.is_users:
            start_checks.check_start(target, rng, with_force=False)
        return True

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        return self.in_batches(exact_values, (), z)

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        def once(z: np.ndarray, _: int) -> Points:
            z = with_fresh_radius(z, rngs) if self.target.scale_free else z
            normals = self.noise(rngs, len(z), "standard_normal", _UPDATES_PER_MOVE, z.shape[1])
            uniforms = self.noise(rngs, len(z), "random", _UPDATES_PER_MOVE, _MAX_TRIES + 2)
            return self.in_batches(slice_move, (tuning,), z, normals, uniforms)

        return repeated(once, z, moves)


def _evaluated(target: Target, z: Array) -> State:
    energy = target.energy(z)
    return State(z, infinite_if_nan(energy), target.log_prior(z), jnp.isnan(energy).astype(z.dtype))


@jax.jit
def exact_values(target: Target, z: Array) -> Array:
    """The points at `z`, found with no gradient."""
    return packed(_evaluated(target, z), jnp.ones(len(z)))


@jax.jit
def slice_move(target: Target, tuning: Tuning, z: Array, normals: Array, uniforms: Array) -> Array:
    """`_UPDATES_PER_MOVE` gradient-free slice updates. The acceptance is the share of them that moved.

    They alternate between an ellipse of the pilot's Gaussian, which is quick where that fits, and a line,
    which does not stick in heavy tails. `normals` is n × updates × dim, `uniforms` n × updates × tries + 2.
    """

    def update(points: State, inputs: tuple[Array, Array, Array]) -> tuple[State, Array]:
        ellipse, white, uniform = inputs
        direction = tuning.colour(jnp, white)
        offset = points.z - tuning.center
        own = tuning.whiten(jnp, offset)
        stretch = (white**2 - own**2).sum(axis=1)
        overlap = (own * white).sum(axis=1)
        length = jnp.where(ellipse, 2 * jnp.pi, _LINE_LENGTH)

        def attempt(state: _Bracket) -> _Bracket:
            count, found, done, low, high = state
            # On a circle the first try is the bracket's own end, which keeps the shrinkage reversible.
            angle = jnp.where(ellipse & (count == 0), high, low + (high - low) * uniform[:, 2 + count])
            along = jnp.where(ellipse, jnp.cos(angle), 1)
            across = jnp.where(ellipse, jnp.sin(angle), angle)
            z = points.z + (along - 1)[:, None] * offset + across[:, None] * direction
            energy = target.energy(z)
            log_prior = target.log_prior(z)
            gaussian = jnp.where(ellipse, 0.5 * across**2 * stretch + along * across * overlap, 0)
            gain = tempered(tuning.lam, points.energy - energy) + (log_prior - points.log_prior) + gaussian
            inside = ~done & (gain > jnp.log(uniform[:, 0]))
            nans = found.nans + (~done & met_nan(energy, log_prior, points.log_prior))
            found = select(inside, State(z, energy, log_prior, nans), found)
            low = jnp.where(angle < 0, angle, low)
            high = jnp.where(angle < 0, high, angle)
            return count + 1, found, done | inside, low, high

        high = length * uniform[:, 1]
        first = (jnp.int32(0), points, jnp.zeros(len(high), bool), high - length, high)
        _, found, done, _, _ = jax.lax.while_loop(lambda s: (s[0] < _MAX_TRIES) & ~s[2].all(), attempt, first)
        return found, done

    kinds = jnp.arange(_UPDATES_PER_MOVE) % 2 == 0
    inputs = (kinds, normals.swapaxes(0, 1), uniforms.swapaxes(0, 1))
    points, moved = jax.lax.scan(update, _evaluated(target, z), inputs)
    return packed(points, moved.mean(axis=0))

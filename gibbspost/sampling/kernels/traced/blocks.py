"""Blocks of NUTS or HMC transitions on the steered potential, with frozen tuning."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc_util import IntegratorState

from gibbspost._support.jax_versions import fastest_keys
from gibbspost.models.target import Target
from gibbspost.sampling.kernels.traced.potential import evaluate, met_nan, steered, tempered
from gibbspost.sampling.kernels.traced.trajectories import Outcome
from gibbspost.sampling.plan import Tuning

# A trajectory that meets a NaN loss is given this potential there. It then ends on that point, where it is
# counted and refused.
_NAN_WELL = -1e30


class Transitions(NamedTuple):
    """One entry a transition: the point that it started from, that point's energy, and how it went."""

    z: Array
    energy: Array
    acceptance: Array
    nans: Array
    steps: Array
    diverging: Array
    hamiltonian: Array  # at the start


def _transition(
    target: Target, tuning: Tuning, transition: Callable[..., Outcome], z: Array, key: Array, jitter: Array
) -> tuple[Array, Transitions]:
    energy, log_prior, gradient = (value[0] for value in evaluate(target, tuning, z[None]))

    def value_and_gradient(white: Array) -> tuple[Array, Array]:
        # Whitened coordinates and energies are measured from the start, which keeps them precise in float32.
        there = evaluate(target, tuning, (z + tuning.colour(jnp, white))[None])
        value = tempered(tuning.lam, there.energy[0] - energy) - (there.log_prior[0] - log_prior)
        value = jnp.where(met_nan(there.energy[0], there.log_prior[0], log_prior), _NAN_WELL, value)
        return value, tuning.pull_back(jnp, there.gradient[0])

    # On a CPU, Philox halves the cost of a small leapfrog step, most of which goes to splitting keys. They
    # are split as NumPyro's kernel splits them, so that a checkpoint made with it resumes on the same stream.
    key = jax.random.split(jax.random.wrap_key_data(key, impl=fastest_keys()), 3)[0]
    _, momentum_key, key = jax.random.split(key, 3)
    momentum = jax.random.normal(momentum_key, z.shape, z.dtype)
    start = IntegratorState(
        jnp.zeros_like(z), momentum, jnp.zeros((), z.dtype), tuning.pull_back(jnp, gradient)
    )
    end = transition(steered(value_and_gradient), start, jnp.ones_like(z), tuning.step, jitter, key)
    nan = end.potential < _NAN_WELL / 2
    moved = jnp.where(nan, z, z + tuning.colour(jnp, end.z))
    hamiltonian = tempered(tuning.lam, energy) - log_prior + 0.5 * momentum @ momentum
    return moved, Transitions(z, energy, end.acceptance, nan, end.steps, end.diverging, hamiltonian)


def _block(
    target: Target,
    tuning: Tuning,
    transition: Callable[..., Outcome],
    count: Array,
    z: Array,
    keys: Array,
    jitters: Array,
    radii: Array,
) -> tuple[Array, Transitions]:
    def step(index: Array, state: tuple[Array, Transitions]) -> tuple[Array, Transitions]:
        z, history = state
        z, new = _transition(target, tuning, transition, z, keys[index], jitters[index])
        if target.scale_free:
            z = z * (radii[index] / jnp.linalg.norm(z))
        return z, jax.tree.map(lambda past, value: past.at[index].set(value.astype(past.dtype)), history, new)

    size = len(keys)
    real = jnp.zeros(size, z.dtype)
    whole = jnp.zeros(size, jnp.int32)
    empty = Transitions(jnp.zeros((size, len(z)), z.dtype), real, real, whole, whole, whole, real)
    return jax.lax.fori_loop(0, count, step, (z, empty))


@partial(jax.jit, static_argnames="transition")
def run_block(
    target: Target,
    tuning: Tuning,
    count: Array,
    z: Array,
    keys: Array,
    jitters: Array,
    radii: Array,
    *,
    transition: Callable[..., Outcome],
) -> tuple[Array, Transitions]:
    """`count` transitions of each chain, and where they end. Chains lie along the inputs' first axis."""
    one = partial(_block, target, tuning, transition, count)
    if len(z) == 1:  # Batching a single chain would only slow its loops down.
        return jax.tree.map(lambda values: values[None], one(z[0], keys[0], jitters[0], radii[0]))
    return jax.vmap(one)(z, keys, jitters, radii)

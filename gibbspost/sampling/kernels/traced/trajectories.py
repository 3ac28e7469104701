"""One NUTS or HMC transition from NumPyro's parts, with no limit on the energy error.

NumPyro's own NUTS abandons a trajectory whose energy rises 1,000 nats above its start. That rule depends on
which point of the trajectory is the start, so a barrier near that height is crossed one way only. Here only a
U-turn or the depth ends a trajectory, which leaves the posterior exactly invariant.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState, momentum_generator
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy, velocity_verlet
from numpyro.util import is_prng_key

# With a mass fitted by the pilot, a trajectory that needs more than 128 steps is better cut short.
MAX_TREE_DEPTH = 7
_HMC_LENGTH = 1.8  # A little over a quarter turn of a standard normal.
# A trajectory has diverged if it ends with this much more kinetic energy than it began with. The number is
# Stan's. The potential is left out, so that a wall or a jump in the loss is not taken for a divergence.
DIVERGENCE = 1000.0


class Outcome(NamedTuple):
    """Where a transition led, and how it went. `diverging` is a report, and has no effect on the move."""

    z: Any
    potential: Array
    gradient: Any
    hamiltonian: Array
    acceptance: Array
    steps: Array
    diverging: Array


def _diverged(inverse_mass: Any, start: Any, end: Any) -> Array:
    gain = euclidean_kinetic_energy(inverse_mass, end) - euclidean_kinetic_energy(inverse_mass, start)
    return ~(gain <= DIVERGENCE)


def nuts_transition(
    potential: Callable[[Any], Array],
    start: IntegratorState,
    inverse_mass: Any,
    step: Array,
    jitter: Array,
    key: Array,
) -> Outcome:
    step = step * jitter
    leapfrog = velocity_verlet(potential, euclidean_kinetic_energy)[1]
    tree = build_tree(
        leapfrog, euclidean_kinetic_energy, start, inverse_mass, step, key, jnp.inf, MAX_TREE_DEPTH
    )
    return Outcome(
        tree.z_proposal,
        tree.z_proposal_pe,
        tree.z_proposal_grad,
        tree.z_proposal_energy,
        tree.sum_accept_probs / tree.num_proposals,
        tree.num_proposals,
        _diverged(inverse_mass, start.r, tree.r_left) | _diverged(inverse_mass, start.r, tree.r_right),
    )


def hmc_transition(
    potential: Callable[[Any], Array],
    start: IntegratorState,
    inverse_mass: Any,
    step: Array,
    jitter: Array,
    key: Array,
) -> Outcome:
    """A path of a fixed length, in equal steps of at most `step`. Both are multiplied by `jitter`."""
    length = jnp.minimum(_HMC_LENGTH, 2**MAX_TREE_DEPTH * step) * jitter
    step = step * jitter
    leapfrog = velocity_verlet(potential, euclidean_kinetic_energy)[1]
    steps = jnp.ceil(length / step).astype(jnp.int32)
    end = jax.lax.fori_loop(0, steps, lambda _, state: leapfrog(length / steps, inverse_mass, state), start)
    before, after = (s.potential_energy + euclidean_kinetic_energy(inverse_mass, s.r) for s in (start, end))
    acceptance = jnp.where(jnp.isnan(after - before), 0, jnp.exp(jnp.minimum(before - after, 0)))
    kept, energy = jax.tree.map(
        partial(jnp.where, jax.random.bernoulli(key, acceptance)), (end, after), (start, before)
    )
    diverging = _diverged(inverse_mass, start.r, end.r)
    return Outcome(kept.z, kept.potential_energy, kept.z_grad, energy, acceptance, steps, diverging)


class InvariantNUTS(NUTS):
    """`nuts_transition` as a kernel for NumPyro's `MCMC`. It never adapts."""

    def sample(self, state: HMCState, model_args: Any, model_kwargs: Any) -> HMCState:
        advance = partial(_advance, self._potential_fn_gen(*model_args, **(model_kwargs or {})))
        return advance(state) if is_prng_key(state.rng_key) else jax.vmap(advance)(state)


def _advance(potential: Callable[[Any], Array], state: HMCState) -> HMCState:
    key, momentum_key, tree_key = jax.random.split(state.rng_key, 3)
    tuning = state.adapt_state
    momentum = momentum_generator(state.z, tuning.mass_matrix_sqrt, momentum_key)
    start = IntegratorState(state.z, momentum, state.potential_energy, state.z_grad)
    jitter = jnp.ones((), tuning.step_size.dtype)
    inverse_mass = tuning.inverse_mass_matrix
    outcome = nuts_transition(potential, start, inverse_mass, tuning.step_size, jitter, tree_key)
    mean = state.mean_accept_prob
    return state._replace(
        i=state.i + 1,
        z=outcome.z,
        z_grad=outcome.gradient,
        potential_energy=outcome.potential,
        energy=outcome.hamiltonian,
        num_steps=outcome.steps,
        accept_prob=outcome.acceptance,
        mean_accept_prob=mean + (outcome.acceptance - mean) / (state.i + 1),
        diverging=outcome.diverging,
        rng_key=key,
    )

"""The potential that JAX's samplers share: an exact value with a steered gradient, and its NaNs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gibbspost.models.target import Target
from gibbspost.sampling.plan import Tuning

# A point this many nats down the prior is reached only by a trajectory that has diverged.
DIVERGED = 700.0


class State(NamedTuple):
    """Particles with what is known at each. `nans` counts the NaN losses met on the way."""

    z: Array
    energy: Array
    log_prior: Array
    nans: Array


class Evaluation(NamedTuple):
    energy: Array  # exact
    log_prior: Array
    gradient: Array  # of the potential, steered


def tempered(lam: Array, change: Array) -> Array:
    """lam × a change of energy, which is 0 at lam = 0 even if the change is infinite."""
    return jnp.where(lam > 0, lam * change, 0)


def step_shift(lam: Array) -> Array:
    """How far into the wrong side the smoothed step is centred, in widths.

    A centred step would make the right side of a boundary look less likely than it is. This shift gives the
    smoothed and the exact density about the same mass there; its slope at lam = 0 is exact.
    """
    return 0.5 * jnp.tanh(7 / 30 * lam)


def evaluate(target: Target, tuning: Tuning, z: Array) -> Evaluation:
    """A gradient that is not finite is 0."""
    energy, force = target.energy_and_force(z, tuning.width, step_shift(tuning.lam))
    log_prior, pull_back = jax.vjp(target.log_prior, z)
    gradient = tuning.lam * force - pull_back(jnp.ones_like(log_prior))[0]
    if target.dtype == jnp.float64 or target.is_users:
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
    return Evaluation(energy, log_prior, gradient)


@jax.jit
def smooth_values(target: Target, z: Array, lam: Array) -> Array:
    """n × (2 + dim): the energy, the log prior with its constant, and the potential's own gradient."""
    width = jnp.ones((len(target.weights), 1), target.dtype)
    energy, log_prior, gradient = evaluate(target, Tuning(lam, None, None, None, None, None, width), z)
    return jnp.column_stack([energy, log_prior + target.prior.log_constant, gradient])


def met_nan(energy: Any, log_prior: Any, start_log_prior: Any, xp: Any = jnp) -> Any:
    return xp.isnan(energy) & (log_prior > start_log_prior - DIVERGED)


def select(accept: Array, new: State, old: State) -> State:
    chosen = jax.tree.map(lambda a, b: jnp.where(accept.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)
    return chosen._replace(nans=new.nans)


def infinite_if_nan(energy: Array) -> Array:
    return jnp.where(jnp.isnan(energy), jnp.inf, energy)


def packed(state: State, acceptance: Array) -> Array:
    """n × (dim + 3): z, the energy, the acceptance and the NaN count. One array is quicker to fetch."""
    columns = (infinite_if_nan(state.energy), acceptance, state.nans)
    return jnp.column_stack([state.z, *(column.astype(state.z.dtype) for column in columns)])


def steered(value_and_gradient: Callable[[Array], tuple[Array, Array]]) -> Callable[[Array], Array]:
    """A potential whose value is exact and whose gradient is whatever the function says it is."""

    @jax.custom_jvp
    def potential(z: Array) -> Array:
        return value_and_gradient(z)[0]

    @potential.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = value_and_gradient(primals[0])
        return value, jnp.vdot(gradient, tangents[0])

    return potential

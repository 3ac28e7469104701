"""A transition leaves the posterior invariant across a barrier at NumPyro's limit on the energy error."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer import hmc_util
from scipy import stats

from gibbspost.sampling.kernels.traced import trajectories

COUNT = 20_000
LEFT = 1 / (1 + np.e)


def barrier(z):
    """A standard normal with a wall in its middle, 999.5 nats above its left and 1000.5 above its right."""
    return (0.5 * z**2 + jnp.where(z < -0.6, 1.0, jnp.where(z < 0.6, 1000.5, 0.0))).sum()


def after_one(transition, potential, z, step):
    def one(z, key):
        momentum_key, key = jax.random.split(key)
        momentum = jax.random.normal(momentum_key, z.shape)
        start = hmc_util.IntegratorState(z, momentum, *jax.value_and_grad(potential)(z))
        return transition(potential, start, jnp.ones(1), step, 1.0, key)

    return jax.jit(jax.vmap(one))(jnp.asarray(z[:, None]), jax.random.split(jax.random.key(0), len(z)))


def across_the_barrier(transition):
    """(the left side's change of mass in standard errors, the outcome), from exact draws."""
    rng = np.random.default_rng(0)
    z = stats.truncnorm.rvs(0.6, np.inf, size=COUNT, random_state=rng)
    outcome = after_one(transition, barrier, np.where(np.arange(COUNT) < LEFT * COUNT, -z, z), 0.3)
    return abs((outcome.z < 0).mean() - LEFT) / np.sqrt(LEFT * (1 - LEFT) / COUNT), outcome


@pytest.mark.parametrize("transition", [trajectories.nuts_transition, trajectories.hmc_transition])
def test_a_barrier_is_crossed_both_ways_and_is_no_divergence(transition):
    misfit, outcome = across_the_barrier(transition)
    assert misfit < 4
    assert (outcome.z[: int(LEFT * COUNT)] > 0).mean() > 0.05
    assert not outcome.diverging.any()


def test_a_limit_measured_from_the_start_is_caught(monkeypatch):
    monkeypatch.setattr(trajectories, "build_tree", lambda *a: hmc_util.build_tree(*a[:6], 1000.0, a[7]))
    assert across_the_barrier(trajectories.nuts_transition)[0] > 8


def test_an_unstable_step_is_a_divergence():
    outcome = after_one(trajectories.nuts_transition, lambda z: 500 * (z**2).sum(), np.full(100, 0.03), 1.0)
    assert outcome.diverging.mean() > 0.9

"""The mixture of fits: modes get their weights, its moves are exact, and missing modes are flagged."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import gibbspost as gp
from benchmarks.sampling.known_answers import quartic
from gibbspost.sampling.kernels.mixture_hmc import MixtureHMC
from gibbspost.sampling.mixture import Mixture
from gibbspost.sampling.pilot.fitters.mixture import _unseen_modes
from gibbspost.sampling.pilot.fitters.optima import Optimum, find_optima
from gibbspost.sampling.pilot.state import FitRefusedError
from gibbspost.sampling.plan import unit_tuning
from tests.sampling.support import LIMIT, misfit, problem_of

DIM = 8
SCORE = gp.Loss(lambda score, y: score, task="regression")


def energy(x, X):
    """A row holds (mass, centre, width) for each of two normal densities, so one compiled model serves."""
    one, other = (jnp.log(p[0]) + dist.Normal(p[1], p[2]).log_prob(x).sum() for p in X[0].reshape(2, 3))
    return -jnp.logaddexp(one, other) + 0 * X[:, 0]


PAIR = gp.Model(lambda: numpyro.sample("x", dist.Normal().expand([DIM])), energy)


def data_of(parts):
    return np.reshape(parts, (1, 6)), np.zeros(1)


def masses(parts):
    return np.array(
        [mass * stats.norm.pdf(center, 0, np.hypot(1, width)) ** DIM for mass, center, width in parts]
    )


def test_a_second_mode_gets_its_weight():
    parts = [(0.2, 0.5, 0.1), (0.8, -0.5, 0.1)]
    post = gp.sample(data_of(parts), 1.0, model=PAIR, loss=SCORE)
    assert (post.diagnostics.ok, post.diagnostics.log_z_ok) == (True, True)
    assert (post.draws["x"].sum(axis=2) > 0).mean() == pytest.approx(0.2, abs=0.03)
    assert post.log_z == pytest.approx(np.log(masses(parts).sum()), abs=LIMIT * post.log_z_se)


def test_a_spike_that_annealing_passes_by():
    parts = [(100, 0.0, 0.005), (1, 0.0, 0.1)]
    run = partial(gp.sample, data_of(parts), 1.0, model=PAIR, loss=SCORE, draws=100)
    post = run()
    assert abs(post.log_z - np.log(masses(parts).sum())) < LIMIT * post.log_z_se < 0.05
    assert (np.abs(post.draws["x"]).max(axis=2) < 0.03).mean() > 0.95
    assert run(sampler="hmc").log_z < post.log_z - 4


@pytest.mark.parametrize("share", [1.0, 0.0])
def test_moves_by_a_poor_mixture_leave_each_end_of_the_bridge_in_place(share):
    rng = np.random.default_rng(0)
    target = problem_of(data_of([(1, 1.0, 1.0), (1, 1.0, 1.0)]), PAIR, SCORE).target
    factors = np.eye(DIM) * np.array([0.5, 1.0])[:, None, None] + 0.1 * rng.standard_normal((2, DIM, DIM))
    fit = Mixture(np.array([0.3, 0.7]), np.array([[0.2], [0.8]]) * np.ones(DIM), factors)
    tuning = fit.into(unit_tuning(target).at(1.0))

    def posterior(count):
        return 0.5 + np.sqrt(0.5) * rng.standard_normal((count, DIM))

    def statistics(z):
        return np.column_stack([z, (z**2).sum(axis=1), fit.log_density(z)])

    own, other = (posterior, partial(fit.draw, rng))[:: 1 if share else -1]
    start = own(8192)
    moved = MixtureHMC(target).move_between(fit, share, start, tuning, [rng], 4)[0].z
    assert (moved != start).any(axis=1).mean() > 0.99
    assert misfit(statistics(moved) - statistics(own(8192)), 0) < LIMIT
    assert misfit(statistics(moved) - statistics(other(8192)), 0) > LIMIT


def test_a_mixtures_density_and_draws_are_those_of_its_parts():
    rng = np.random.default_rng(0)
    fit = Mixture(np.array([0.3, 0.7]), rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 3)))
    parts = [stats.multivariate_t(c, f @ f.T, fit.dof) for c, f in zip(fit.centers, fit.factors, strict=True)]
    z = fit.draw(rng, 20_000)
    densities = np.array([part.pdf(z) for part in parts])
    np.testing.assert_allclose(fit.log_density(z), np.log(fit.weights @ densities))
    ratios = (densities / (fit.weights @ densities)).T
    assert misfit(ratios, 1) < LIMIT < misfit(ratios, 1.1)


def test_descents_find_each_well_and_its_curvature():
    def wells(z):
        return (z[:, 0] ** 2 - 1) ** 2 + 5e3 * z[:, 1] ** 2, np.c_[
            4 * z[:, 0] ** 3 - 4 * z[:, 0], 1e4 * z[:, 1]
        ]

    optima = find_optima(wells, np.random.default_rng(0).normal(size=(64, 2)), np.ones(2), 8)
    assert sorted(each.center[0] for each in optima) == pytest.approx([-1, 1], abs=1e-2)
    assert sum(each.share for each in optima) == 1
    np.testing.assert_allclose(optima[0].factor @ optima[0].factor.T, np.diag([1 / 8, 1e-4]), atol=2e-3)


def test_a_mode_that_was_hardly_found_is_a_doubt_unless_it_is_a_copy():
    def optima(height, share):
        return [Optimum(np.zeros(1), np.eye(1), *each, True) for each in ((0.0, 0.9), (height, share))]

    assert "probably missed others" in _unseen_modes(optima(1.0, 0.001), np.nan)
    assert not _unseen_modes(optima(1.0, 0.1), np.nan)
    assert not _unseen_modes(optima(20.0, 0.001), np.nan)
    with pytest.raises(FitRefusedError, match="too many modes"):
        _unseen_modes(optima(0.0, 0.001), np.nan)


def test_descents_that_stall_along_a_narrow_ridge_are_no_modes():
    known = quartic()
    post = gp.sample(known.data, 1.0, model=known.model, loss=known.loss)
    assert post.diagnostics.ok
    assert post.diagnostics.log_z_ok
    assert post.log_z == pytest.approx(known.log_z, abs=0.05)

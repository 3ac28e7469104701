"""One coarse move of many exact draws must leave them exact."""

import numpy as np
import pytest
from scipy import stats

from gibbspost.sampling.kernels.traced import windowed_hmc as kernels
from gibbspost.sampling.plan import unit_tuning
from tests.exact import Arcs, angle_of, noisy_halfplane
from tests.sampling.support import problem_of

DATA = noisy_halfplane()
LAM = 2.0
COUNT = 200_000
ARCS = Arcs(*DATA)


@pytest.fixture(scope="module")
def problem():
    return problem_of(DATA)


def p_value_after_a_move(problem, leapfrog_steps, spoil=lambda chance: chance):
    """Of the moved points' angle and radius, in 20 × 5 cells of equal probability."""
    rng = np.random.default_rng(0)
    target = problem.target
    basis = problem.setup.predictor.basis
    tuning = unit_tuning(target).at(LAM)
    tuning = tuning._replace(
        step=np.float32(0.05), leapfrog_steps=np.int32(leapfrog_steps), width=0.6 * tuning.width
    )
    z = (ARCS.draw(LAM, rng, COUNT) @ basis).astype(np.float32)
    momentum = rng.standard_normal(z.shape, dtype=np.float32)
    chance = spoil(rng.random((COUNT, kernels.UNIFORMS), dtype=np.float32))
    packed = np.asarray(kernels.hmc_move(target, tuning, z, momentum, chance))
    w = packed[:, :2] @ basis.T
    assert (packed[:, :2] != z).any(axis=1).mean() > 0.2
    assert (packed[:, 2] != ARCS.errors_of(w)).mean() < 1e-4  # A margin may round to the other side.
    levels = ARCS.cdf(LAM, angle_of(w)), stats.chi2.cdf((w**2).sum(axis=1), 2)
    return stats.chisquare(np.histogram2d(*levels, bins=(20, 5), range=[(0, 1), (0, 1)])[0].ravel()).pvalue


@pytest.mark.parametrize("leapfrog_steps", [1, 3, 8, 23, 60])
def test_an_hmc_move_keeps_the_posterior(problem, leapfrog_steps):
    assert p_value_after_a_move(problem, leapfrog_steps) > 1e-4


def test_a_start_that_always_leads_its_window_is_caught(problem):
    def leading(chance):
        chance[:, 1] = 0
        return chance

    assert p_value_after_a_move(problem, 23, leading) < 1e-8


def test_a_pick_that_ignores_the_weights_is_caught(problem):
    def last_point(chance):
        chance[:, 3:] = 1
        return chance

    assert p_value_after_a_move(problem, 23, last_point) < 1e-8

"""A chain's draws are those of many walkers, laid end to end."""

import arviz as az
import numpy as np
import pytest

import gibbspost as gp
from gibbspost.records.diagnostics import diagnose_draws
from gibbspost.sampling import anneal
from tests.exact import noisy_halfplane
from tests.sampling.support import PLAIN, misfit


def test_each_place_alone_is_a_draw_by_weight():
    weights = np.array([0.6, 0.3, 0.1])
    runs = 4000
    z = np.tile(np.arange(3.0)[:, None], (runs, 1, 1))
    population = anneal.Population(
        z, np.zeros((runs, 3)), np.tile(np.log(weights), (runs, 1)), *[np.zeros(runs)] * 5
    )
    picked, _ = anneal.pick(population, 0.0, [np.random.default_rng(0)] * runs, 4)
    assert (
        misfit(picked == np.arange(3), weights) < 4 < misfit(np.sort(picked, axis=1) == np.arange(3), weights)
    )


@pytest.mark.parametrize("draws", [1, 7, 33, 100])
def test_any_number_of_draws_keeps_its_shape(draws):
    post = gp.sample(noisy_halfplane(), 0.4, model=PLAIN, draws=draws)
    assert post.draws["w"].shape == (4, draws, 2)
    assert ("walkers each" in str(post)) == (draws > 1)


@pytest.mark.parametrize(("lag", "fails"), [(0.0, False), (0.5, True)])
def test_walkers_that_all_lag_alike_fail_the_checks(lag, fails):
    rng = np.random.default_rng(0)
    risks = rng.standard_normal((4, 1000)) + lag * np.tile(np.linspace(1, 0, 32), 32)[:1000]
    options = {"scale_free": False, "remedy": "more draws", "nans": 0, "walkers": 32}
    found = diagnose_draws(rng.standard_normal((4, 1000, 2)), risks, np.ones((4, 1000)), **options)
    assert found.rhat < 1.01
    assert ["earlier draws" in problem for problem in found.problems] == [True] * fails


@pytest.mark.parametrize("rows", [60, 3000])
def test_arvizs_error_agrees_with_the_spread_over_seeds(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 4))
    data = X, X[:, 0] + rng.standard_normal(rows) > 0
    runs = [
        gp.sample(data, 6 / rows**0.5, model=PLAIN, draws=256, seed=seed).draws["w"] for seed in range(24)
    ]
    stated = [[np.ravel(az.mcse(w[..., k]))[0] for k in range(4)] for w in runs]
    ratio = np.var([w.mean(axis=(0, 1)) for w in runs], axis=0, ddof=1) / np.mean(np.square(stated), axis=0)
    assert 0.7 < np.sqrt(ratio.mean()) < 1.3

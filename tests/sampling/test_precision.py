"""At extreme lams, weights and scales, a run gives the exact answer or is refused."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling import precision
from gibbspost.sampling.kernels.elliptical import Elliptical
from gibbspost.sampling.kernels.exact_hmc import ExactHMC
from gibbspost.sampling.kernels.hmc import HMC
from gibbspost.sampling.plan import unit_tuning
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import LIMIT, PLAIN, misfit, problem_of, thorough, tiny

X, Y = noisy_halfplane()
ARCS = Arcs(X, Y)
# The last row contradicts the first.
CONTRADICTED = np.vstack([X, X[:1]]), np.append(Y, -Y[0])
FRACTIONS = np.random.default_rng(0).uniform(0.5, 1.5, len(Y))
VOTERS = gp.Voters([lambda X, j=j: np.where(X[:, j] > 0, 1, -1) for j in range(2)])
LOSING_KHAT = {
    "lam": lambda: tiny((X, Y), 1e18),
    "weights": lambda: tiny(CONTRADICTED, sample_weight=np.r_[1e18, np.ones(47), 1e18]),
    "sweep": lambda: gp.sweep((X, Y), [1e18], model=PLAIN, progress=False),
    "exact sum": lambda: gp.sweep((X, Y), [1e18], model=VOTERS, progress=False).certificate(),
}


@pytest.mark.parametrize("lam", [1e6, 1e12])
def test_a_frozen_posterior_keeps_its_kl(lam):
    assert tiny((X, Y), lam, particles=2048).kl == pytest.approx(ARCS.kl(100), abs=0.3)


@pytest.mark.parametrize("name", LOSING_KHAT)
def test_a_run_whose_khat_would_be_lost_in_rounding_is_refused(name, monkeypatch):
    with pytest.raises(ValueError, match="too narrow for float64 precision"):
        LOSING_KHAT[name]()
    if name == "lam":
        monkeypatch.setattr(precision, "_MAX_ROUNDING", np.inf)
        assert abs(LOSING_KHAT[name]().kl - ARCS.kl(100)) > 3


@pytest.mark.parametrize("kind", [Elliptical, HMC])
def test_sums_in_single_precision_serve_a_cold_run_only_if_they_are_whole_numbers(kind):
    def check(weights, lam):
        target = problem_of((X, Y)).target.reweighted(weights)
        kind(target).check_precision(unit_tuning(target).at(lam), np.full(4, 6.0))

    check(np.full(len(Y), 3.0), 1e6)
    check(FRACTIONS, 100)
    with pytest.raises(ValueError, match="too narrow for float32 precision"):
        check(FRACTIONS, 1e6)


def test_exact_hmc_gives_a_point_one_energy_whether_or_not_it_moves():
    sampler = ExactHMC(problem_of((X, Y)).target.reweighted(FRACTIONS))
    rng = np.random.default_rng(0)
    tuning = unit_tuning(sampler.target).at(0.1)
    points = sampler.move(sampler.target.draw_prior(rng, 100), tuning, [rng])
    np.testing.assert_allclose(sampler.evaluate(points.z, tuning).energy, points.energy, rtol=1e-14)


@pytest.mark.parametrize("weight", [99999999999, 1e18])
def test_a_heavy_row_does_not_drown_the_others(weight):
    post = thorough(CONTRADICTED, 0.5, sample_weight=np.append(np.ones(48), weight), draws=10)
    middles = (ARCS.edges[:-1] + ARCS.edges[1:]) / 2
    allowed = np.column_stack([np.cos(middles), np.sin(middles)]) @ X[0] * Y[0] < 0
    ratios = np.exp(post.chain_log_z - ARCS.log_z(0.5)) / ARCS.masses(0.5)[allowed].sum()
    assert misfit(ratios, 1) < LIMIT < misfit(ratios, np.exp(0.5))  # As if the contradicted row cost nothing.


@pytest.mark.parametrize("size", [1e-50, 1e40])
def test_values_beyond_single_precision_are_refused(size):
    with pytest.raises(ValueError, match=r"sample_weight is at most .* float32"):
        tiny((X, Y), sample_weight=size)
    with pytest.raises(ValueError, match=r"prior_scale .* float32"):
        tiny((X, Y), model=gp.Linear(prior_scale=size))

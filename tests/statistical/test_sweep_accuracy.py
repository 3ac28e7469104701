"""A sweep's curves against exact answers, and the honesty of its error bars."""

from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import logsumexp

import gibbspost as gp
from gibbspost import bounds
from tests.editing import edited
from tests.exact import Arcs, noisy_halfplane
from tests.finite_classes import Thresholds, noisy_threshold
from tests.sampling.support import asking

PLANE = gp.Linear(standardize=False, intercept=False)
DATA = noisy_halfplane()
ARCS = Arcs(*DATA)
LAMS = [0, 0.03, 0.1, 0.3, 1, 2, 5]
CHAINS = 16
# A t statistic of 15 degrees of freedom passes this with chance 2e-4.
T_LIMIT = stats.t.ppf(1 - 1e-4, CHAINS - 1)


def assert_both_estimates_match(swept, exact):
    rule = np.minimum(swept.log_z_ti_error, 0.1)  # A wide error bar must not excuse a poor estimate.
    assert (np.abs(swept.log_z - exact) <= T_LIMIT * swept.log_z_se + 1e-9).all()
    assert (np.abs(swept.log_z_ti - exact) <= T_LIMIT * swept.log_z_ti_se + rule + 1e-9).all()
    assert max(swept.log_z_se.max(), swept.log_z_ti_se.max()) < 0.1


@pytest.fixture(scope="module")
def swept():
    return gp.sweep(DATA, LAMS, model=PLANE, test=noisy_halfplane(seed=1), chains=CHAINS)


def test_both_estimators_match_the_exact_curve(swept):
    assert_both_estimates_match(swept, [ARCS.log_z(lam) for lam in LAMS])
    assert swept.diagnostics.ok


def test_the_other_curves_match_the_exact_ones(swept):
    errors_sd = np.sqrt([ARCS.error_variance(lam) for lam in LAMS])
    independent = CHAINS * 256 / 8  # Resampling is allowed to cost a factor of 8.
    risk_tolerance = 4 * errors_sd / ARCS.m / np.sqrt(independent)
    assert (np.abs(swept.risk - [ARCS.risk(lam) for lam in LAMS]) <= risk_tolerance).all()
    kl_tolerance = T_LIMIT * swept.log_z_se + np.array(LAMS) * ARCS.m * risk_tolerance + 1e-9
    assert (np.abs(swept.kl - [ARCS.kl(lam) for lam in LAMS]) <= kl_tolerance).all()
    np.testing.assert_allclose(swept.heat_capacity[:4], errors_sd[:4] ** 2, rtol=0.35)
    np.testing.assert_allclose(swept.free_energy[1:] * ARCS.m * LAMS[1:], -swept.log_z[1:])
    assert swept.free_energy[0] == swept.risk[0]
    tested = Arcs(*noisy_halfplane(seed=1)).errors_of(ARCS.draw(1, np.random.default_rng(0), 20_000)) / 48
    assert swept.test_risk[LAMS.index(1)] == pytest.approx(
        tested.mean(), abs=5 * tested.std() / np.sqrt(independent)
    )


def test_the_diagnostics_see_estimators_that_disagree(swept):
    drift = 2 * swept._record.path.rungs / swept._record.path.rungs[-1]
    broken = edited(swept, path=replace(swept._record.path, log_z=swept._record.path.log_z + drift))
    assert "disagree" in " ".join(broken.diagnostics.problems)
    assert str(broken).startswith("CHECKS FAILED")


def test_the_diagnostics_warn_when_the_chains_spread():
    rough = gp.sweep(DATA, [5], model=PLANE, chains=CHAINS, particles=3, moves=0)
    assert "error bars are too narrow" in " ".join(rough.diagnostics.problems)
    assert "One chain" in " ".join(gp.sweep(DATA, [1], model=PLANE, chains=1).diagnostics.problems)


def test_voters_are_summed_exactly():
    voters = Thresholds(np.linspace(0, 1, 41))
    data = noisy_threshold(300, 0)
    held = noisy_threshold(50, 1)
    exact = gp.sweep(data, LAMS, model=voters.model, test=held)
    weights = np.array([voters.weights(data, lam) for lam in LAMS])
    errors = voters.errors(data)
    log_z = np.array([voters.log_z(data, lam) for lam in LAMS])
    np.testing.assert_allclose(exact.log_z, log_z, atol=1e-9)
    assert (np.abs(exact.log_z_ti - log_z) <= exact.log_z_ti_error + 1e-9).all()
    assert exact.log_z_ti_error.max() < 1e-4
    np.testing.assert_allclose(exact.risk, weights @ errors / 300)
    np.testing.assert_allclose(exact.test_risk, weights @ voters.errors(held) / 50)
    np.testing.assert_allclose(exact.kl, stats.entropy(weights, np.ones((1, 41)), axis=1), atol=1e-9)
    np.testing.assert_allclose(exact.heat_capacity, weights @ errors**2 - (weights @ errors) ** 2, atol=1e-8)
    assert not exact.log_z_se.any()


@pytest.mark.parametrize(
    "settings", [{}, {"fine_rung_ess": 0.4, "max_growth": 4.0}], ids=["default ladder", "coarse ladder"]
)
def test_the_error_bars_cover_at_their_rate(settings):
    """A 90% interval misses 20 times in 200, give or take 4.2. Integration's bar has a margin on top."""
    with asking(**settings):
        runs = [gp.sweep(DATA, [0.7], model=PLANE, particles=64, moves=2, seed=seed) for seed in range(200)]
    smc, smc_se, ti, ti_se, ti_error = (
        np.concatenate([getattr(run, name) for run in runs])
        for name in ("log_z", "log_z_se", "log_z_ti", "log_z_ti_se", "log_z_ti_error")
    )
    t = stats.t.ppf(0.95, 3)
    exact = ARCS.log_z(0.7)
    fewest, most = stats.binom.interval(0.999, 200, 0.1)
    assert np.sqrt(np.mean(4 * smc_se**2)) < 0.3
    assert fewest <= np.sum(np.abs(smc - exact) > t * smc_se) <= most
    assert np.sum(np.abs(ti - exact) > t * ti_se + ti_error) <= most


def location_prior():
    return numpyro.sample("location", dist.Normal(0, 1))


def location_scores(location, X):
    return location + 0 * X[:, 0]


LOCATION = gp.Model(location_prior, location_scores)
Y = np.random.default_rng(0).normal(0.7, 1.2, 48)


def location_log_z(lams, low=-np.inf, high=np.inf):
    grid = np.linspace(-8, 8, 8001)
    energy = np.clip((Y - grid[:, None]) ** 2, low, high).sum(axis=1)
    return logsumexp(stats.norm.logpdf(grid) - np.outer(lams, energy), axis=1) + np.log(grid[1] - grid[0])


def test_a_users_model_with_a_loss_that_has_no_range():
    lams = [0.01, 0.1, 0.5]
    swept = gp.sweep((DATA[0], Y), lams, model=LOCATION, loss="squared", chains=CHAINS)
    assert swept.risk.min() > 1
    assert_both_estimates_match(swept, location_log_z(lams))
    assert np.isnan(swept.bound).all()
    assert "No certificate" in str(swept)
    for ask in (swept.certificate, swept.local_bound, swept.posterior):
        with pytest.raises(ValueError, match="no range"):
            ask()
    assert len(swept.plot().axes) == 4


def test_a_ranged_regression_loss_is_certified_in_its_own_units():
    loss = gp.Loss("squared", value_range=(0.5, 4.5))
    lams = [0.01, 0.1, 0.5]
    swept = gp.sweep((DATA[0], Y), lams, model=LOCATION, loss=loss, chains=CHAINS)
    assert_both_estimates_match(swept, location_log_z(lams, 0.5, 4.5))
    found = swept.certificate()
    unit = bounds.seeger((found.risk - 0.5) / 4, found.kl + np.log(3), 48, 0.05)
    assert found.bound == pytest.approx(0.5 + 4 * unit)

    local = swept.local_bound(lam=0.5, beta=0.02)
    shifted = location_log_z([0.5, 0.02], 0.5, 4.5) + np.array([0.5, 0.02]) * 48 * 0.5
    unit = bounds.local(*shifted, 48, 4 * 0.5, 4 * 0.02, 0.05)
    # One nat moves this bound by about 4 / (48 × 0.8), and log Z is within 0.3 nats.
    assert local.bound == pytest.approx(0.5 + 4 * unit, abs=0.03)
    assert not local.to_dict()["vacuous"]
    assert any("clipped to [0.5, 4.5]" in line for line in local.assumptions)

    models = [LOCATION, gp.Voters([np.sign])]
    with pytest.raises(ValueError, match="Voters"):
        gp.select((DATA[0], Y), models, loss=loss)
    alone = gp.select((DATA[0], Y), [LOCATION], lam=0.5, loss=loss, chains=CHAINS, draws=50)
    shifted = location_log_z([0.5, alone.beta], 0.5, 4.5) + np.array([0.5, alone.beta]) * 48 * 0.5
    unit = bounds.local(*shifted, 48, 4 * 0.5, 4 * alone.beta, 0.05 / 4)
    assert alone.certificate(method="partially_local").bound == pytest.approx(0.5 + 4 * unit, abs=0.03)
    assert Y.std() ** 2 / 2 < alone.certificate().risk < alone.certificate().bound < 4.5
    assert alone.predict(DATA[0]) == pytest.approx(Y.mean(), abs=0.5)

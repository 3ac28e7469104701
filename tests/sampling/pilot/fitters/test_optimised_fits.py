"""The fitted start of large problems, made to serve small ones whose answers are known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import linalg, special, stats

import gibbspost as gp
from gibbspost.bounds import seeger
from gibbspost.sampling import anneal
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.bridge import Bridge
from gibbspost.sampling.kernels.fitted_hmc import FittedHMC
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot import bridging
from gibbspost.sampling.pilot.fitters import laplace, mean_field, mode
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Pilot
from gibbspost.sampling.plan import QUARTER_TURN, Plan
from gibbspost.sampling.seeds import Seed
from tests.sampling.support import LIMIT, PLAIN, asking, chain_misfit, misfit, problem_of, z_misfit

RNG = np.random.default_rng(0)
Y = np.arange(48) % 3
X = np.array([[1, 0], [-0.5, 1], [-0.5, -1]])[Y] + 0.8 * RNG.standard_normal((48, 2))
LAM = 0.2


def exact(loss, lam):
    """(log Z, the mean weights), by quasi-Monte Carlo over the prior's six dimensions."""
    w = special.ndtri(stats.qmc.Sobol(6, seed=0).random(2**15)).reshape(-1, 2, 3)
    scores = X / np.linalg.norm(X, axis=1, keepdims=True) @ w
    own = scores[:, np.arange(len(Y)), Y]
    losses = np.log(np.exp(scores).sum(axis=2)) - own if loss == "logistic" else own < scores.max(axis=2)
    weights = np.exp(-lam * losses.sum(axis=1))
    return np.log(weights.mean()), np.tensordot(weights / weights.sum(), w, 1)


@pytest.mark.parametrize(("loss", "start"), [("logistic", "laplace"), ("zero_one", "mean_field")])
def test_three_classes_match_the_exact_answer(loss, start):
    with asking(start=start):
        post = gp.sample((X, Y), LAM, model=PLAIN, loss=loss, chains=24, draws=30, particles=32)
    assert post._record.sampling.sampler == "fitted_hmc"
    for lam, holds in ((LAM, True), (2 * LAM, False)):
        log_z, mean = exact(loss, lam)
        assert (z_misfit(post, log_z) < LIMIT) == holds
        assert (chain_misfit(post.draws["w"], mean) < LIMIT) == holds


def test_a_poor_fit_keeps_zhat_unbiased(monkeypatch):
    problem = problem_of((X, Y), loss=gp.Loss("logistic"))
    rng = np.random.default_rng(1)
    runs = 2000
    sampler = FittedHMC(problem.target)
    log_z, mean = exact("logistic", LAM)
    good = laplace.of_linear_scores(sampler, LAM)
    poor = good._replace(center=good.center + 0.3, factor=1.3 * np.eye(6))
    crossed = bridging.cross(sampler, Fitted(LAM, poor), rng, lambda lam: None)
    assert crossed.squared_length > 1
    whole = bridging.plan_bridge("fitted_hmc", 1, crossed, Run(Seed(0)))
    few = np.linspace(0, len(whole.lams) - 1, 4).astype(int)
    bridge = Plan.of(whole.sampler, whole.lams[few], [whole.tuning(rung) for rung in few], 1, 1)

    def worst_misfit():
        bridged = Bridge(sampler, crossed.end, LAM)
        particles = anneal.start(bridged, bridge, Seed(1), range(runs), 1, bridged.fit)
        for rung in range(1, len(bridge.lams)):
            particles = anneal.advance(bridged, bridge, Seed(1), range(runs), rung, particles)
        ratio = np.exp(particles.log_z - log_z)
        w = problem.setup.predictor.draws(particles.z[:, 0], None)["w"]
        return max(misfit(ratio, 1), misfit(ratio[:, None, None] * w, mean))

    assert worst_misfit() < 4
    draw = Fit.draw
    monkeypatch.setattr(Fit, "draw", lambda fit, rng, n: (draw(fit, rng, n) + good.center) / 2)
    assert worst_misfit() > 4


def test_quarter_turns_with_no_force_reach_the_posterior_from_a_poor_fit(monkeypatch):
    """Such moves are independent proposals, which are all weighed in one batch."""
    problem = problem_of((X, Y), loss=gp.Loss("logistic"))
    chains = 600
    sampler = FittedHMC(problem.target)
    mean = exact("logistic", LAM)[1]
    good = laplace.of_linear_scores(sampler, LAM)
    poor = good._replace(
        center=good.center + 0.2,
        factor=1.3 * good.factor,
        step=np.array(QUARTER_TURN),
        leapfrog_steps=np.array(0),
    )
    monkeypatch.setattr(sampler, "_path", None)

    def misfit_after(moves):
        start = np.tile(poor.center, (chains, 1))
        z = sampler.draw(start, poor, [np.random.default_rng(0)], 1, moves).ends
        return misfit(problem.setup.predictor.draws(z, None)["w"], mean)

    assert misfit_after(60) < LIMIT < misfit_after(1)


@pytest.mark.parametrize("dense", [0, 2, 3])
def test_a_fit_has_the_density_and_the_draws_of_a_t_distribution(dense):
    factor = np.array([[0.5, 0, 0], [0.7, 2, 0], [-1, 0.2, 0.3]])[:dense, :dense]
    scale = np.full(3 - dense, 3)
    fit = Fit(np.arange(3), factor, scale)
    root = linalg.block_diag(factor, np.diag(scale))
    law = stats.multivariate_t(np.arange(3), root @ root.T, fit.dof)
    z = fit.draw(np.random.default_rng(0), 50_000)
    np.testing.assert_allclose(fit.log_density(fit.whiten(z)[0]), law.logpdf(z))
    assert misfit(law.logpdf(z), -law.entropy()) < LIMIT < misfit(law.logpdf(1.03 * z), -law.entropy())


def test_the_laplace_fit_of_three_classes_has_the_potentials_curvature():
    sampler = FittedHMC(problem_of((X, Y), loss=gp.Loss("logistic")).target)
    fit = laplace.of_linear_scores(sampler, LAM)
    slopes = (
        sampler.potential(fit.center + 1e-4 * np.vstack([np.zeros(6), fit.factor.T]), LAM)[1] @ fit.factor
    )
    np.testing.assert_allclose(slopes[0], 0, atol=0.02)
    np.testing.assert_allclose((slopes[1:] - slopes[0]) / 1e-4, np.eye(6), atol=0.02)
    assert np.abs(fit.factor - np.eye(6)).max() > 0.2


def bent(w, X):
    return w[0] ** 2 * X[:, 0] + w[0] * X[:, 1] + w[1]


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_users_model_starts_from_a_fit_unless_it_has_a_second_mode(mirrored, monkeypatch):
    """Where the second column is zero, w[0] and its negative fit alike."""
    rng = np.random.default_rng(0)
    lam = 0.2
    rows = rng.standard_normal((1024, 2)) * [1, not mirrored]
    y = bent([1, 0.5], rows) + rng.standard_normal(len(rows))
    model = gp.Model(lambda: numpyro.sample("w", dist.Normal(0, 2).expand([2]).to_event(1)), bent)
    options = {"model": model, "loss": "squared", "particles": 32}
    if mirrored:
        samplers = Samplers(problem_of((rows, y), model, gp.Loss("squared")).target)
        with pytest.raises(FitRefusedError, match="several modes"):
            mode.fit(Pilot(samplers, "nuts", Goal(lam), Run(Seed(0))))
        monkeypatch.setattr(mode, "has_modes", lambda z, scale_free: False)  # The descents find it too.
        with pytest.raises(FitRefusedError, match="several modes"):
            mode.fit(Pilot(samplers, "nuts", Goal(lam), Run(Seed(0))))
        return
    with asking(start="mode"):
        post = gp.sample((rows, y), lam, chains=24, draws=20, **options)
    assert post._record.sampling.sampler == "fitted_hmc"
    grid = np.stack(np.meshgrid(np.linspace(0.85, 1.15, 41), np.linspace(0.2, 0.8, 41))).reshape(2, -1, 1)
    logs = stats.norm(0, 2).logpdf(grid).sum(axis=(0, 2)) - lam * ((y - bent(grid, rows)) ** 2).sum(axis=1)
    log_z = special.logsumexp(logs) + np.log(0.3 / 40 * 0.6 / 40)
    assert z_misfit(post, log_z) < LIMIT < z_misfit(post, log_z + 0.2)
    assert chain_misfit(post.draws["w"], grid[..., 0] @ special.softmax(logs)) < LIMIT


def test_random_labels_get_no_bound_below_chance():
    """Every classifier errs 0.9 of the time, though a draw fits most of these rows."""
    model = replace(PLAIN, prior_scale=10)
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = rng.standard_normal((60, 30)), rng.permutation(60) % 10
        with asking(start="mean_field", bridge_budget=2e6):
            post = gp.sample(data, 1, model=model, loss="logistic", chains=1, draws=2, seed=seed)
        assert post._record.sampling.sampler == "fitted_hmc"
        found.append(post.certificate(0.05, of="draw", loss="zero_one"))
    assert sum(each.bound < 0.9 for each in found) <= 1
    assert all(seeger(each.risk, 0, each.m, 0.05) < 0.9 for each in found)


@pytest.mark.parametrize("is_apart", [False, True])
def test_draws_that_never_come_near_the_second_mean_field_fit_fail_the_checks(is_apart, monkeypatch):
    def shifted(tuning):
        return Fit.of(tuning._replace(center=tuning.center + 30 * is_apart))

    monkeypatch.setattr(mean_field, "Fit", SimpleNamespace(of=shifted))
    with asking(start="mean_field", bridge_budget=2e6):
        post = gp.sample((X, Y), LAM, model=PLAIN, loss="logistic", draws=100)
    assert any("miss a region" in problem for problem in post.diagnostics.problems) == is_apart

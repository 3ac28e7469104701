"""A run that misses a funnel's neck or a mode says so, and its log Z and error bar can be believed."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost.sampling import anneal
from gibbspost.sampling.kernels.nuts import NUTS
from gibbspost.sampling.kernels.traced import adaptation
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Tuning
from gibbspost.sampling.reach import missed_share
from gibbspost.sampling.seeds import Seed
from tests.exact import noisy_halfplane
from tests.sampling.support import PLAIN, problem_of

DATA = noisy_halfplane()


def energy(x, X):
    """The first column picks the shape, so that one compiled model serves for all three."""
    funnel = -dist.Normal(0, 3).log_prob(x[0]) - dist.Normal(0, jnp.exp(x[0])).log_prob(x[1:]).sum()
    small, large = (np.log(w) + dist.Normal(c, 0.5).log_prob(x).sum() for w, c in ((0.2, 4), (0.8, -4)))
    return jnp.array([funnel, -jnp.logaddexp(small, large), -large])[X[:, 0].astype(int)]


SHAPES = gp.Model(lambda: numpyro.sample("x", dist.Normal(0, 5).expand([3])), energy)
SCORE = gp.Loss(lambda score, y: score, task="regression")


def shape(index, **options):
    data = np.full((4, 1), float(index)), np.arange(4.0)
    return gp.sample(data, 0.25, model=SHAPES, loss=SCORE, progress=False, **options)


def test_divergences_fail_the_check_and_are_printed():
    post = shape(0, draws=60, sampler="nuts")
    assert post.diagnostics.divergences > 0
    assert f"{post.diagnostics.divergences} transitions diverged" in " ".join(str(post).split())
    assert "non-centred" in str(post.diagnostics)
    assert not post.diagnostics.log_z_ok


def test_one_round_mode_raises_no_alarm():
    found = shape(2).diagnostics
    assert (found.ok, found.divergences) == (True, 0)


def test_a_steered_force_counts_no_divergences():
    post = gp.sample(
        DATA, 30, model=PLAIN, sampler="nuts", chains=2, draws=500, particles=128, progress=False
    )
    assert post._record.sampling.statistics["diverging"].any()
    assert "diverge" not in str(post)


def test_chains_that_all_start_in_one_mode_are_reported(monkeypatch):
    monkeypatch.setattr(NUTS, "walkers", 1)
    runs = [shape(1, seed=seed, chains=2, sampler="nuts") for seed in range(4)]
    assert not any(post.diagnostics.ok for post in runs)
    agreeing = [post for post in runs if post.diagnostics.rhat < 1.01 and (post.draws["x"] < 0).all()]
    assert agreeing
    for post in agreeing:
        assert "another mode" in str(post.diagnostics)
        assert post._record.sampling.missed == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize("dim", [2, 100, 400])
def test_a_mode_that_no_single_coordinate_shows(dim):
    rng = np.random.default_rng(0)
    even = np.full((4, 256), 1 / 256)
    draws = rng.standard_normal((4, 100, dim))
    particles = rng.standard_normal((4, 64, dim)).repeat(4, axis=1)
    assert missed_share(draws, particles, even) < 0.02
    particles[:, :64] += 12 / np.sqrt(dim)
    assert missed_share(draws, particles, even) == pytest.approx(0.25, abs=0.05)


def test_log_z_of_a_collinear_regression_with_an_unknown_scale():
    rng = np.random.default_rng(0)
    sd = np.array([100, 0.03])
    A = np.c_[np.ones(48), 4000 + np.arange(48)]
    y = rng.standard_normal(48)

    def prior():
        return numpyro.sample("b", dist.Normal(0, sd)), numpyro.sample("sigma", dist.Uniform(0, 100))

    model = gp.Model(prior, lambda p, X: (X @ p[0], p[1] + 0 * X[:, 0]))
    loss = gp.Loss(lambda s, y: -dist.Normal(*s).log_prob(y), task="regression")
    post = gp.sample((A, y), 1.0, model=model, loss=loss, draws=20, progress=False)
    spectrum, axes = np.linalg.eigh(A * sd**2 @ A.T)
    sigmas, gap = np.linspace(0.3, 3, 500, retstep=True)
    densities = stats.norm.logpdf(y @ axes, 0, np.sqrt(spectrum + sigmas[:, None] ** 2)).sum(axis=1)
    assert post.log_z_se < 0.25
    assert post.log_z == pytest.approx(
        special.logsumexp(densities) + np.log(gap / 100), abs=4 * post.log_z_se
    )


def test_the_whitened_mass_follows_a_ridge():
    rng = np.random.default_rng(0)
    # The third coordinate is nearly the difference of the others, and the second has just narrowed.
    root = np.array([[1, 0, 0], [0, 1, 0], [1, -1, 1e-4]])
    start = Tuning(0, 0, 0, root * [1, 1.5, 1], np.ones(0), np.zeros(3), 0)
    z = rng.standard_normal((256, 3)) @ root.T

    def stretch(with_mass):
        return np.linalg.cond(np.linalg.solve(root, with_mass(start, z).factor))

    assert stretch(adaptation.with_whitened_mass) < 1.5
    assert stretch(adaptation.with_mass) > 100


@pytest.fixture(scope="module")
def planned():
    target = problem_of(DATA).target
    return NUTS(target), make_plan(
        target, Goal(1.0), Run(Seed(0), sampler="nuts", particles=128), then_draw=False
    ).plan


@pytest.mark.parametrize("moves", [0, 1])
def test_the_ancestry_gives_the_variance_of_log_z(planned, moves):
    sampler = planned[0]
    plan = replace(planned[1], moves=moves * planned[1].moves)
    population = anneal.start(sampler, plan, Seed(1), range(200), 128)
    for rung in range(1, len(plan.lams)):
        population = anneal.advance(sampler, plan, Seed(1), range(200), rung, population)
    # The variance of 200 runs is known to about 10%.
    assert population.variance.mean() == pytest.approx(population.log_z.var(), rel=0.4)

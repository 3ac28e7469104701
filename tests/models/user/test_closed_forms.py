"""Users' priors and losses against closed forms and quadrature."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.options import Settings
from gibbspost.sampling.pilot.climb import Climber
from gibbspost.sampling.pilot.search import Goal
from tests.exact import Arcs, noisy_halfplane
from tests.models.user.examples import COUNTS, POISSON, RATE, constant
from tests.sampling.support import (
    LIMIT,
    assert_matches_arcs,
    chain_misfit,
    problem_of,
    thorough,
    tiny,
    z_misfit,
)

rng = np.random.default_rng(0)
X = rng.standard_normal((48, 2)) @ [[1.0, 0.8], [0.0, 0.6]]
y = X @ [1.5, -0.5] + 0.5 * rng.standard_normal(48)


def gaussian_posterior(X, y, lam):
    """(mean, covariance, log Z) under the prior N(0, I) and the squared loss."""
    covariance = np.linalg.inv(np.eye(X.shape[1]) + 2 * lam * X.T @ X)
    mean = covariance @ (2 * lam * X.T @ y)
    least = lam * ((y - X @ mean) ** 2).sum() + mean @ mean / 2
    return mean, covariance, np.linalg.slogdet(covariance)[1] / 2 - least


def assert_gaussian(w, mean, covariance):
    white = (w - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert chain_misfit(white, 0) < LIMIT
    assert chain_misfit(white[..., None] * white[..., None, :], np.eye(len(mean))) < LIMIT


@pytest.mark.parametrize(("lam", "sampler"), [(0.01, "nuts"), (2.0, "nuts"), (1e7, "nuts"), (2.0, "slice")])
def test_a_gaussian_prior_with_the_squared_loss(lam, sampler):
    post = thorough((X, y), lam, loss="squared", sampler=sampler, draws=150)
    mean, covariance, log_z = gaussian_posterior(X, y, lam)
    assert_gaussian(post.draws["w"], mean, covariance)
    assert z_misfit(post, log_z) < LIMIT
    assert post.log_z_se < 0.15
    np.testing.assert_allclose(post.predict(X), X @ post.draws["w"].mean(axis=(0, 1)))


def test_a_posterior_too_narrow_for_the_precision_is_refused():
    with pytest.raises(ValueError, match="too narrow for float64 precision"):
        tiny((X, y), 1e18, loss="squared")


def test_regression_is_summarised_in_the_users_units():
    column = 300 + 40 * X[:, :1]
    target = 5000 + 200 * y
    post = thorough((column, target), 1e-3, model=gp.Linear(), loss="squared", draws=100)
    design = np.column_stack([column, np.ones(48)])
    frame = post.summary()
    assert list(frame.index) == ["w[x0]", "w[intercept]"]
    # The prior is weak here, so the posterior is that of least squares.
    deviation = np.sqrt(np.diag(np.linalg.inv(2e-3 * design.T @ design)))
    assert (np.abs(frame["mean"] - np.linalg.lstsq(design, target)[0]) < 0.2 * deviation).all()
    np.testing.assert_allclose(frame["sd"], deviation, rtol=0.15)
    far = np.array([[1e5]])  # Regression clips no feature.
    assert post.predict(far) == pytest.approx(frame["mean"] @ [1e5, 1])
    found = post.evaluate((column, target))
    assert found.gibbs_risk == pytest.approx(post.risk)
    assert found.vote_risk == pytest.approx(np.mean((post.predict(column) - target) ** 2))
    assert post.predict_gibbs(column, seed=0).shape == (48,)
    assert post.classes is None
    with pytest.raises(ValueError, match="for classification"):
        post.predict_proba(column)


def test_a_constrained_site():
    post = thorough((None, COUNTS), 0.05, model=RATE, loss=POISSON)
    shape = 2 + 0.05 * COUNTS.sum()
    rate = 1 + 0.05 * 48
    levels = np.array([0.1, 0.5, 0.9])
    assert chain_misfit(post.draws["rate"][..., None] < stats.gamma.ppf(levels, shape) / rate, levels) < LIMIT
    assert z_misfit(post, special.gammaln(shape) - shape * np.log(rate)) < LIMIT
    drawn = post.draws["rate"]
    np.testing.assert_allclose(post.draws["wait"], 1 / drawn)
    assert post.risk == pytest.approx(np.mean(drawn - COUNTS.mean() * np.log(drawn)))  # No Jacobian in it.
    assert list(post.summary().index) == ["rate", "wait"]
    assert post.predict(None) == pytest.approx([drawn.mean()])


def test_a_hierarchical_prior_with_a_moving_support_a_simplex_and_a_plate():
    def prior():
        top = numpyro.sample("top", dist.Uniform(1.0, 3.0))
        with numpyro.plate("groups", 2):
            level = numpyro.sample("level", dist.Uniform(0.0, top))
        return {"level": level, "share": numpyro.sample("share", dist.Dirichlet(jnp.array([2.0, 3.0])))}

    def predict(params, X):
        return {"mean": jnp.full(len(X), params["level"] @ params["share"]), "unit": 1 + X[:, 0] ** 2}

    loss = gp.Loss(lambda scores, y: (y - scores["mean"]) ** 2 / scores["unit"], task="regression")
    post = thorough((X, COUNTS - 1), 0.02, model=gp.Model(prior, predict), loss=loss)

    rng = np.random.default_rng(1)  # Importance sampling from the prior, far more precise than the chains.
    top = rng.uniform(1, 3, 10**6)
    share = rng.beta(2, 3, 10**6)
    level = top * rng.random((2, 10**6))
    mean = share * level[0] + (1 - share) * level[1]
    unit = 1 + X[:, 0] ** 2
    weights = np.exp(
        -0.02 * np.polyval([(c / unit).sum() for c in (1, 2 - 2 * COUNTS, (COUNTS - 1) ** 2)], mean)
    )
    assert z_misfit(post, np.log(weights.mean())) < LIMIT
    assert chain_misfit(post.draws["top"], np.average(top, weights=weights)) < LIMIT
    assert chain_misfit(post.draws["level"], np.average(level, axis=1, weights=weights)) < LIMIT
    assert chain_misfit(post.draws["share"][..., 0], np.average(share, weights=weights)) < LIMIT
    assert post.scores(X[:3])["mean"].shape == (24, 250, 3)
    np.testing.assert_allclose(post.predict(X[:3])["unit"], unit[:3])
    np.testing.assert_allclose(post.predict_gibbs(X[:3])["unit"], unit[:3])
    assert post.evaluate((X, COUNTS - 1)).gibbs_risk == pytest.approx(post.risk)


CAUCHY = gp.Model(lambda: numpyro.sample("location", dist.Cauchy(0.0, 5.0)), constant)
SKEWED = gp.Loss(lambda score, y: jnp.where(y > score, 9.0, 1.0) * (y - score) ** 2, task="regression")


def test_a_skewed_loss_under_a_cauchy_prior_matches_quadrature():
    post = thorough((None, y), 0.1, model=CAUCHY, loss=SKEWED)
    grid = np.linspace(-10, 10, 20_001)
    residuals = y - grid[:, None]
    mass = stats.cauchy.pdf(grid, 0, 5) * np.exp(-0.1 * (np.where(residuals > 0, 9, 1) * residuals**2).sum(1))
    for power in (1, 2):
        assert chain_misfit(post.draws["location"] ** power, np.average(grid**power, weights=mass)) < LIMIT
    assert z_misfit(post, np.log(mass.sum() * 1e-3)) < LIMIT


def test_its_ladder_ends_with_each_rung_near_the_target_ess():
    rng = np.random.default_rng(0)
    samplers = Samplers(problem_of((None, y), CAUCHY, SKEWED).target)
    rungs = Climber(samplers, "nuts", rng, 256, Settings()).climb(Goal(0.1), lambda lam: None).rungs
    assert rungs[-1].lam == 0.1
    assert 3 < len(rungs) < 40
    np.testing.assert_allclose([rung.ess for rung in rungs[1:-1]], Settings().rung_ess, atol=0.03)


def test_a_users_model_with_the_zero_one_loss_is_the_linear_classifier():
    model = gp.Model(lambda: numpyro.sample("w", dist.Normal().expand([2])), lambda w, X: X @ w)
    data = noisy_halfplane()
    post = thorough(data, 1.0, model=model)
    assert_matches_arcs(post, Arcs(*data))
    assert (post.certificate().m, post.certificate().guaranteed) == (48, True)
    np.testing.assert_allclose(post.scores(data[0][:3]), post.draws["w"] @ data[0][:3].T)


def test_a_network_matches_importance_sampling_from_its_prior():
    rows, _ = noisy_halfplane()
    labels = np.digitize(rows[:, 0], [-0.5, 0.5])
    post = thorough((rows, labels), 0.1, model=gp.MLP(2), reserve=0, draws=100)
    scaled = np.clip((rows - rows.mean(axis=0)) / rows.std(axis=0), -3, 3)

    def errors(w1, b1, w2, b2):
        hidden = np.maximum((scaled @ w1 + b1[..., None, :]) / np.sqrt(2), 0)
        return ((hidden @ w2 + b2[..., None, :]).argmax(axis=-1) != labels).sum(axis=-1)

    rng = np.random.default_rng(1)
    prior = errors(*(rng.standard_normal((100_000, *shape)) for shape in [(2, 2), (2,), (2, 3), (3,)]))
    weights = np.exp(-0.1 * prior)
    assert z_misfit(post, np.log(weights.mean())) < LIMIT
    assert chain_misfit(errors(**post.draws), np.average(prior, weights=weights)) < LIMIT
    assert post.certificate().risk == pytest.approx(errors(**post.draws).mean() / 48)

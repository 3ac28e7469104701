"""The results of a NumPyro function, on a regression whose every answer has a closed form."""

import pickle

import arviz as az
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import gibbspost as gp
from tests.sampling.support import LIMIT

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X @ [1.0, -0.5] + RNG.normal(size=200)
DATA = {"x": X, "y": Y}


def regression(x, y=None, scale=1.0):
    w = numpyro.sample("w", dist.Normal(0, scale).expand([2]))
    numpyro.deterministic("total", w.sum())
    numpyro.sample("y", dist.Normal(numpyro.deterministic("fitted", x @ w)), obs=y)


def exact(lam):
    """(the mean, the covariance)."""
    covariance = np.linalg.inv(np.eye(2) + lam * X.T @ X)
    return covariance @ (lam * X.T @ Y), covariance


def exact_log_z(scale):
    return stats.multivariate_normal.logpdf(Y, cov=scale**2 * X @ X.T + np.eye(200))


@pytest.fixture(scope="module")
def post():
    return gp.sample(DATA, model=regression, draws=256)


@pytest.fixture(scope="module")
def sweep():
    return gp.sweep(DATA, model=regression)


def test_a_bayes_factor(post):
    wide = gp.sample(DATA | {"scale": 5.0}, model=regression, draws=256)
    value, se, ok = gp.log_bayes_factor(post, wide)
    assert ok
    assert abs(value - exact_log_z(1) + exact_log_z(5)) < LIMIT * se < 0.05 < abs(value)
    with pytest.raises(ValueError, match="two results of sample"):
        gp.log_bayes_factor(post, 3.0)


def test_a_bayes_factor_needs_one_lam_and_the_same_observations(post):
    with pytest.raises(ValueError, match="one lam"):
        gp.log_bayes_factor(post, gp.sample(DATA, 0.5, model=regression, draws=4))
    with pytest.raises(ValueError, match="observe other values"):
        gp.log_bayes_factor(post, gp.sample({"x": X, "y": 2 * Y}, model=regression, draws=4))


def test_predictive_draws(post):
    new = np.array([[30.0, 0.0]])
    drawn = post.predict({"x": new})
    mean, covariance = exact(1)
    assert drawn["y"].shape == (4, 256, 1)
    assert drawn["y"].mean() == pytest.approx(30 * mean[0], abs=0.4)
    assert drawn["y"].var() == pytest.approx(1 + 900 * covariance[0, 0], rel=0.2)
    assert (drawn["y"] - drawn["fitted"]).var() == pytest.approx(1, rel=0.2)


def test_there_is_no_certificate_and_the_error_says_how_to_get_one(post, sweep):
    for ask in (post.certificate, sweep.certificate, sweep.local_bound, lambda: gp.verify(post, DATA)):
        with pytest.raises(ValueError, match=r"gibbspost.Model\(prior, predict\).*value_range"):
            ask()
    with pytest.raises(ValueError, match=r"predict\(dict\)"):
        post.scores(X)
    assert "the NumPyro function regression, with 2 parameters" in str(post)
    assert "200 observations" in str(sweep)
    assert len(post.plot().axes) == 3


def loo_of(tree):
    found = az.loo(tree)
    return found.elpd_loo if az.__version__.startswith("0.") else found.elpd


def exact_loo():
    precision = np.linalg.inv(X @ X.T + np.eye(200))
    return stats.norm.logpdf(precision @ Y / np.diag(precision), 0, np.diag(precision) ** -0.5).sum()


def test_arviz_gives_the_exact_leave_one_out_score(post):
    tree = post.to_arviz(DATA)
    assert loo_of(tree) == pytest.approx(exact_loo(), abs=0.3)
    assert abs(tree.log_likelihood["y"].mean(("chain", "draw")).sum() - exact_loo()) > 0.6
    np.testing.assert_array_equal(tree.observed_data["y"], Y)
    np.testing.assert_allclose(tree.log_prior["w"], stats.norm.logpdf(post.draws["w"]).sum(axis=2))
    assert (tree.posterior_predictive["y"].to_numpy() - post.draws["fitted"]).std() == pytest.approx(
        1, abs=0.02
    )
    with pytest.raises(ValueError, match="not the result's training data"):
        post.to_arviz({"x": X, "y": -Y})


def test_the_log_likelihood_of_a_loss_is_minus_lam_times_each_rows():
    weights = 1.0 + np.arange(200) % 2
    model = gp.Linear(standardize=False, intercept=False)
    post = gp.sample((X, Y > 0), 0.5, model=model, draws=20, sample_weight=weights)
    tree = post.to_arviz((X, Y > 0))
    wrong = (post.draws["w"] @ X.T > 0) != (Y > 0)
    np.testing.assert_allclose(tree.log_likelihood["y"], -0.5 * weights * wrong)
    np.testing.assert_allclose(tree.log_prior["w"], -0.5 * (post.draws["w"] ** 2).sum(axis=2))


def test_a_file_holds_no_value_for_each_row_until_the_data_gives_them_back(post, tmp_path):
    post.save(path := tmp_path / "post.nc")
    assert path.stat().st_size < post.draws["fitted"].nbytes / 4
    assert Y[:2].tobytes() not in path.read_bytes()
    bare = gp.load(path)
    assert list(bare.draws) == ["w", "total"]
    assert str(bare) == str(post)
    assert gp.log_bayes_factor(bare, post).value == 0
    with pytest.raises(ValueError, match="holds no code"):
        bare.predict(DATA)
    bare.save(path)
    np.testing.assert_array_equal(gp.load(path, model=regression).predict(DATA)["y"], post.predict(DATA)["y"])
    np.testing.assert_allclose(
        gp.load(path, model=regression, data=DATA).draws["fitted"], post.draws["fitted"]
    )
    with pytest.raises(ValueError, match="does not give the densities"):
        gp.load(path, model=lambda x, y: regression(x, y, 2.0), data=DATA)
    assert str(pickle.loads(pickle.dumps(post))) == str(post)


def test_a_sweep_with_its_rows_is_loaded_and_continued(sweep, tmp_path):
    sweep.save(path := tmp_path / "sweep.nc", include_rows=True)
    assert Y[:2].tobytes() in path.read_bytes()
    loaded = gp.load(path, model=regression)
    assert loaded.summary().equals(sweep.summary())
    loaded.save(path)
    with pytest.raises(ValueError, match="saved without"):
        gp.load(path, model=regression).posterior()
    post = gp.load(path, model=regression, data=DATA).posterior(draws=64)
    assert post.lam == 1
    np.testing.assert_allclose(post.draws["w"].mean(axis=(0, 1)), exact(1)[0], atol=0.03)
    assert post.predict(DATA)["y"].shape == (4, 64, 200)


def test_a_checkpoint_resumes_to_the_same_draws_and_knows_its_data(post, tmp_path):
    options = {"model": regression, "draws": 256, "checkpoint": tmp_path / "run.ckpt"}
    for _ in range(2):
        np.testing.assert_array_equal(gp.sample(DATA, **options).draws["w"], post.draws["w"])
    with pytest.raises(ValueError, match="another"):
        gp.sample({"x": X, "y": -Y}, **options)


def test_a_sweeps_moments_lie_within_their_errors(sweep):
    frame = sweep.summary().loc[(slice(None), ["w[0]", "w[1]"]), :].sort_index()
    for factor, holds in ((1, True), (4, False)):
        means, covariances = map(np.array, zip(*map(exact, factor * sweep.lams), strict=True))
        sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        assert ((abs(frame["mean"] - means.ravel()) / frame["mean_se"]).max() < LIMIT) == holds
        assert ((abs(frame["sd"] - sds.ravel()) / frame["sd_se"]).max() < LIMIT) == holds
    (ax,) = sweep.plot(panels="parameters").axes
    assert [line.get_label() for line in ax.lines] == ["w[0]", "w[1]"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), frame["mean"].to_numpy()[1::2])


def test_wbic_and_the_learning_coefficient(sweep):
    lam = 1 / np.log(200)
    mean, covariance = exact(lam)
    energy = -stats.norm.logpdf(Y, X @ mean).sum() + np.trace(X.T @ X @ covariance) / 2
    assert sweep.wbic().ok
    assert sweep.wbic().value == pytest.approx(energy, abs=0.6)
    assert sweep.learning_coefficient().value == pytest.approx(1, rel=0.15)
    with pytest.raises(ValueError, match="sweep further"):
        gp.sweep(DATA, [0.01], model=regression).wbic()

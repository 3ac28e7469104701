"""Angles, cut points with tiny gaps, and models on very few rows."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import gibbspost as gp
from gibbspost.models.user import prior as user_prior
from gibbspost.models.user.functions import precision
from tests.models.user.examples import constant
from tests.sampling.support import LIMIT, assert_same_run, chain_misfit, problem_of, thorough, tiny, z_misfit

ANGLE = gp.Model(lambda: numpyro.sample("angle", dist.VonMises(1.0, 0.5)), constant)
TURN = gp.Loss(lambda angle, y: -4 * jnp.cos(y - angle), task="regression")
HEADINGS = np.random.default_rng(0).vonmises(np.pi, 4, 20)


def test_an_angle_crosses_pi_in_every_chain():
    post = thorough((None, HEADINGS), 1.0, model=ANGLE, loss=TURN, draws=100)
    resultant = 0.5 * np.exp(1j) + 4 * np.exp(1j * HEADINGS).sum()  # The posterior is von Mises too.
    angle = post.draws["angle"]
    size = abs(resultant)
    offset = angle - np.angle(resultant)
    assert chain_misfit(np.sin(offset), 0) < LIMIT
    assert chain_misfit(np.cos(offset), special.i1e(size) / special.i0e(size)) < LIMIT
    assert z_misfit(post, np.log(special.i0(size) / special.i0(0.5))) < LIMIT
    assert (np.diff(angle > 0, axis=1).sum(axis=1) > 10).all()


def test_a_checkpoint_with_its_angle_on_an_interval_resumes(tmp_path, monkeypatch):
    def run():
        options = {"model": ANGLE, "loss": TURN, "sampler": "slice", "checkpoint": tmp_path / "angle.npz"}
        return tiny((None, HEADINGS), 0.1, **options)

    with monkeypatch.context() as patch:
        patch.setattr(user_prior, "check_prior", partial(user_prior.check_prior, rings=False))
        first = run()
    assert_same_run(first, run())
    cut = problem_of((None, HEADINGS), ANGLE, TURN).in_numpyro_coordinates().setup.predictor
    assert cut.draws(np.ones((1, 1)), None)["angle"] == pytest.approx(np.pi * np.tanh(0.5))


def test_wide_cut_points_keep_their_tiny_gaps():
    cuts = dist.TransformedDistribution(dist.Normal(0, 10).expand([4]), dist.transforms.OrderedTransform())
    model = gp.Model(lambda: numpyro.sample("cuts", cuts), lambda cuts, X: cuts[1])
    target = problem_of((None, HEADINGS), model, TURN).target
    with precision(double=True):
        z = target.draw_prior(np.random.default_rng(0), 4000)
        density = jax.jit(target.log_prior)(z)
    assert (z[:, 2] - z[:, 1]).min() < -40  # This gap is below the last digit of its cut points.
    assert stats.kstest(z.ravel(), stats.norm(0, 10).cdf).pvalue > 1e-4
    np.testing.assert_allclose(density, stats.norm(0, 10).logpdf(z).sum(axis=1))


MEAN = gp.Model(lambda: numpyro.sample("mu", dist.Normal()), lambda mu, X: mu + X[:, 0])
HALF_SQUARED = gp.Loss(lambda mu, y: 0.5 * (y - mu) ** 2, task="regression", value_range=(0, 50))


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_model_on_very_few_rows(rows, tmp_path):
    data = np.zeros((rows, 1)), np.arange(1.0, rows + 1)
    post = thorough(data, 1.0, model=MEAN, loss=HALF_SQUARED, draws=50)
    assert chain_misfit(post.draws["mu"], data[1].sum() / (rows + 1)) < LIMIT
    assert (
        z_misfit(post, stats.multivariate_normal(cov=np.eye(rows) + 1).logpdf(data[1]) + rows * 0.9189)
        < LIMIT
    )
    certificate = post.certificate()
    assert (certificate.m, certificate.guaranteed) == (rows, True)
    assert certificate.risk < certificate.bound <= 50
    assert "nan" not in str(post).lower()
    post.save(tmp_path / "few.nc")
    loaded = gp.load(tmp_path / "few.nc", model=MEAN, loss=HALF_SQUARED)
    assert loaded.certificate().bound == certificate.bound
    np.testing.assert_array_equal(loaded.predict(data[0]), post.predict(data[0]))

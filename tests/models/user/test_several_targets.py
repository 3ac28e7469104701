"""The user's own loss may read a target of several columns."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax

import gibbspost as gp
from gibbspost.data import read

RNG = np.random.default_rng(0)
X = RNG.standard_normal((48, 1))
TIMES = RNG.exponential(np.exp(-0.7 * X[:, 0]))
ENDS = RNG.exponential(2, 48)
TABLE = pd.DataFrame({"x": X[:, 0], "time": np.minimum(TIMES, ENDS), "event": TIMES < ENDS})
Y = TABLE[["time", "event"]].to_numpy(float)


def censored(xp, log_rate, y):
    return y[:, 0] * xp.exp(log_rate) - y[:, 1] * log_rate


LOSS = gp.Loss(lambda scores, y: censored(jnp, scores, y), task="regression", value_range=(-4, 20))


def test_censored_times_give_the_exact_posterior_which_saves_and_verifies(tmp_path):
    model = gp.Linear(standardize=False, intercept=False)
    run = {"chains": 2, "draws": 500, "progress": False}
    post = gp.sample(TABLE, 1.0, target=["time", "event"], model=model, loss=LOSS, **run)
    grid = np.linspace(-4, 4, 4001)
    energy = np.clip(censored(np, np.outer(grid, X), Y), -4, 20).sum(axis=1)
    log_prior = np.log(softmax(-(grid**2) / 2))
    assert post.log_z == pytest.approx(logsumexp(log_prior - energy), abs=0.25)
    assert post.draws["w"].mean() == pytest.approx(softmax(log_prior - energy) @ grid, abs=0.04)
    assert post.evaluate(TABLE).gibbs_risk == pytest.approx(post.risk)
    post.save(path := tmp_path / "censored.nc")
    assert gp.verify(gp.load(path, loss=LOSS), TABLE).bound == pytest.approx(post.certificate().bound)
    swapped = gp.Loss(lambda s, y: censored(jnp, s, y[:, ::-1]), task="regression", value_range=(-4, 20))
    with pytest.raises(ValueError, match="does not reproduce"):
        gp.load(path, loss=swapped)
    with pytest.raises(ValueError, match="a target of 2 columns; got 3"):
        post.evaluate((X, Y[:, [0, 1, 1]]))


def test_a_frame_a_matrix_and_a_structured_array_are_read_alike():
    for y in (TABLE[["time", "event"]], Y.tolist(), TABLE[["time", "event"]].to_records(index=False)):
        np.testing.assert_array_equal(read((X, y), task="columns").y, Y)


def test_other_losses_and_holes_are_refused():
    for data, target in (((X, Y), None), (TABLE, ["time", "event"])):
        with pytest.raises(ValueError, match="Only a loss of your own"):
            gp.sample(data, 1.0, target=target, loss="squared")
    with pytest.raises(ValueError, match=r"no label.*row 3"):
        gp.sample((X, np.where(np.arange(48)[:, None] == 3, [1, np.nan], Y)), 1.0, loss=LOSS)

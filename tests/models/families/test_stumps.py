"""Stumps that repeat each other are sampled in their span, and keep their prior outside it."""

import numpy as np
from scipy.special import logsumexp

import gibbspost as gp
from tests.sampling.support import LIMIT, chain_misfit, misfit, problem_of, thorough, tiny, z_misfit


def test_the_posterior_is_that_of_all_the_stumps():
    rng = np.random.default_rng(0)
    lam = 0.1
    model = gp.Stumps()
    X = rng.integers(3, size=(48, 4)).astype(float)
    data = X, (X[:, 0] > 0) ^ (rng.random(48) < 0.1)
    problem = problem_of(data, model)
    signed = problem.setup.predictor.rows(X) * (2.0 * data[1] - 1)[:, None]
    assert problem.target.dim == 16 < signed.shape[1]
    assert problem.setup.predictor.design(X)[2] is None  # These rows see none of the prior's noise.

    w = rng.standard_normal((400_000, signed.shape[1]))
    log_weights = -lam * (w @ signed.T <= 0).sum(axis=1)
    weights = np.exp(log_weights - logsumexp(log_weights))
    post = thorough(data, lam, model=model)
    assert z_misfit(post, logsumexp(log_weights) - np.log(len(w))) < LIMIT
    assert chain_misfit(post.draws["w"], weights @ w) < LIMIT
    assert chain_misfit(post.draws["w"] ** 2, weights @ w**2) < LIMIT
    assert misfit(post.draws["w"].mean(axis=1), 0) > LIMIT  # The prior would not pass.


def test_stumps_on_constant_columns_certify_nothing():
    post = tiny((np.ones((48, 2)), np.arange(48) % 2), model=gp.Stumps())
    assert post.certificate().bound == 1

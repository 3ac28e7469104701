"""What the tests of the sampler share. They keep to 48 rows of two features, so that little is compiled."""

from functools import partial
from unittest.mock import patch

import numpy as np

import gibbspost as gp
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.sampling.options import Run, Settings
from tests.exact import angle_of

PLAIN = gp.Linear(standardize=False, intercept=False)
ZERO_ONE = gp.Loss("zero_one")
# The particles fill one compiled batch, as the pilot's do.
TINY = {"chains": 2, "draws": 20, "particles": 128, "progress": False}
THOROUGH = {"chains": 24, "draws": 250, "particles": 128, "progress": False}
# In standard errors from 24 independent chains. A sound sampler exceeds it once in 20,000 comparisons.
LIMIT = 5.0


def tiny(data, lam=0.5, **options):
    return gp.sample(data, lam, **{"model": PLAIN, **TINY, **options})


def in_small_blocks(data, **options):
    """A run whose draws take several blocks, so that it can be stopped among them."""
    with patch("gibbspost.sampling.costs.MOMENT", 1e6):
        return tiny(data, chains=3, draws=600, **options)


def asking(**settings):
    """Within it, every verb gives its pilot these `Settings`."""
    return patch("gibbspost.api.options.Run", partial(Run, settings=Settings(**settings)))


def thorough(data, lam, **options):
    return gp.sample(data, lam, **{"model": PLAIN, **THOROUGH, **options})


def problem_of(data, model=PLAIN, loss=ZERO_ONE):
    return make_problem(model, loss, split_for(model, read_for(loss, data, None, ()), None, 0), 0)


def misfit(estimates, expected):
    """How many standard errors lie between `expected` and the mean of independent estimates (first axis)."""
    estimates = np.asarray(estimates, float)
    error = estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    return float(np.max(np.abs(estimates.mean(axis=0) - expected) / np.maximum(error, 1e-12)))


def chain_misfit(values, expected):
    """`misfit` of the chains' means, for values of shape chains × draws × ...."""
    return misfit(np.mean(values, axis=1), expected)


def z_misfit(post, log_z):
    return misfit(np.exp(post.chain_log_z - log_z), 1)


def arc_misfit(w, arcs, lam):
    """The worst misfit of the draws `w` (chains × draws × 2) in their errors and their angle's quantiles."""
    levels = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    return max(
        chain_misfit(arcs.errors_of(w), arcs.m * arcs.risk(lam)),
        chain_misfit(angle_of(w)[..., None] < arcs.quantile(lam, levels), levels),
    )


def assert_matches_arcs(post, arcs):
    w = post.draws["w"]
    assert arc_misfit(w, arcs, post.lam) < LIMIT
    assert chain_misfit((w**2).sum(axis=-1), 2) < LIMIT
    assert z_misfit(post, arcs.log_z(post.lam)) < LIMIT
    assert post.log_z_se < 0.1


def assert_same_run(first, second):
    for name, values in first.draws.items():
        np.testing.assert_array_equal(second.draws[name], values)
    np.testing.assert_array_equal(second.chain_log_z, first.chain_log_z)

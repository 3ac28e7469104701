"""Whole runs on exact HMC: awkward data, what it refuses, and what it must not import."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gibbspost as gp
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import LIMIT, assert_matches_arcs, chain_misfit, misfit, thorough, tiny, z_misfit

X, Y = noisy_halfplane()
EXACT = {"sampler": "exact_hmc"}
AWKWARD = {
    "zero rows": (np.vstack([X, np.zeros((3, 2))]), np.append(Y, [1, -1, 1])),
    "equal and opposite rows": (np.vstack([X, X[:9], -X[9:20]]), np.concatenate([Y, Y[:20]])),
    "separable": (X, np.sign(X[:, 0])),
}


@pytest.mark.parametrize("lam", [0, 1, 50])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_rows_at_any_lam(name, lam):
    post = thorough(AWKWARD[name], lam, **EXACT)
    assert_matches_arcs(post, Arcs(*AWKWARD[name]))
    assert post._record.sampling.statistics["acceptance"].mean() > 0.999  # Every flight ended.


@pytest.mark.parametrize("lam", [0.05, 50])
def test_one_column(lam):
    errors = np.array([(Y * X[:, 0] <= 0).sum(), (Y * X[:, 0] >= 0).sum()])
    log_z = np.logaddexp(*(-lam * errors)) - np.log(2)
    post = thorough((X[:, :1], Y), lam, **EXACT)
    assert z_misfit(post, log_z) < LIMIT
    assert chain_misfit(post.draws["w"] > 0, np.exp(-lam * errors[0] - log_z) / 2) < LIMIT


@pytest.mark.parametrize(("copies", "sampler"), [(1, "exact_hmc"), (25, "auto")])
def test_rows_that_are_all_zero(copies, sampler):
    post = tiny((np.zeros((48 * copies, 2)), np.tile(Y, copies)), 0.5, sampler=sampler)
    assert (post.risk, post.log_z) == (1, pytest.approx(-24 * copies))


@pytest.mark.parametrize("model", [gp.Stumps(3), gp.Kernel(), gp.LearnedPrior(gp.Linear())], ids=repr)
def test_it_agrees_with_nuts(model):
    exact, nuts = (
        thorough((X, Y), 0.7, model=model, sampler=name, draws=60) for name in ("exact_hmc", "nuts")
    )
    risks = [post._record.sampling.statistics["risk"].mean(axis=1) for post in (exact, nuts)]
    assert misfit(risks[0] - risks[1], 0) < LIMIT
    assert misfit(np.exp(exact.chain_log_z - nuts.log_z) - np.exp(nuts.chain_log_z - nuts.log_z), 0) < LIMIT
    warmer = thorough((X, Y), 0.4, model=model, draws=60, **EXACT)
    assert misfit(warmer._record.sampling.statistics["risk"].mean(axis=1) - risks[1], 0) > LIMIT


def test_it_is_the_default_and_exports_what_nuts_does():
    exact = tiny((X, Y))
    nuts = tiny((X, Y), sampler="nuts")
    assert "exact_hmc" in str(exact)
    ours, theirs = (set(post.to_arviz()["sample_stats"].data_vars) for post in (exact, nuts))
    assert ours >= theirs - {"energy"}


@pytest.mark.parametrize(
    ("options", "reason"), [({"loss": "logistic"}, "logistic loss"), ({"model": gp.MLP(2)}, "not linear")]
)
def test_elsewhere_it_is_refused_with_the_reason(options, reason):
    with pytest.raises(ValueError, match=f"exact HMC needs the 0-1 loss.*{reason}"):
        tiny((X, Y), **options, **EXACT)


def printed(script):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_run_needs_no_jax():
    script = """
import sys
import numpy as np, gibbspost as gp
X = np.random.default_rng(0).normal(size=(100, 3))
print(gp.sample((X, X[:, 0] > 0)))
assert not {"jax", "arviz", "matplotlib", "sklearn"} & set(sys.modules)
"""
    assert "Mixed" in printed(script)


def test_the_loops_need_no_cache_that_can_be_written():
    script = """
import numba.core.caching as caching
caching.CacheImpl._locator_classes = []  # As if no folder could be written to.
from gibbspost._support.jit import compiled
from gibbspost.sampling.kernels import elliptical, exact_hmc
print(compiled(lambda x: x + 1)(1))
"""
    assert printed(script) == "2\n"

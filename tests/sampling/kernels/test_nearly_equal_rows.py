"""The compiled moves stay exact among rows that differ only in their last digits."""

import numpy as np
import pytest

from gibbspost.sampling.kernels import exact_hmc
from gibbspost.sampling.kernels.compiled import flights
from gibbspost.sampling.kernels.compiled.hyperplanes import hyperplanes
from gibbspost.sampling.kernels.elliptical import Elliptical
from gibbspost.sampling.kernels.exact_hmc import ExactHMC, NearHMC
from tests.exact import Arcs
from tests.sampling.kernels.rejection import Case
from tests.sampling.support import chain_misfit, problem_of

LAM = 0.5
LIMIT = 4.5


def copies(noise):
    """400 noisy copies of 12 points in the plane, with labels that differ among the copies."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(12, 2))[rng.integers(0, 12, 400)]
    y = (X[:, 0] + 2 * rng.normal(size=400) > 0).astype(int)
    return X * (1 + noise * rng.normal(size=X.shape)), y


def error_misfit(kind, noise):
    """Of the mean number of errors, in chains that start from exact draws."""
    arcs = Arcs(*copies(noise))
    problem = problem_of(copies(noise))
    rng = np.random.default_rng(0)
    basis = problem.setup.predictor.basis
    sampler = kind(problem.target)
    z = arcs.draw(LAM, rng, 500) @ basis
    draws = sampler.draw(z[:100], sampler.init_tuning(z, rng).at(LAM), [rng], 300, 1)[1]
    assert draws.acceptance.mean() > 0.2
    return chain_misfit(arcs.errors_of(draws.z @ basis.T), arcs.m * arcs.risk(LAM))


def test_the_exact_answer():
    arcs = Arcs(*copies(3e-7))
    assert (arcs.log_z(LAM), arcs.m * arcs.risk(LAM)) == pytest.approx((-79.3568, 154.1299), abs=1e-3)


@pytest.mark.parametrize("kind", [ExactHMC, NearHMC, Elliptical])
@pytest.mark.parametrize("noise", [1e-4, 3e-6, 3e-7, 3e-8, 1e-15])
def test_in_the_plane(kind, noise):
    assert error_misfit(kind, noise) < LIMIT


def test_flights_in_float32_are_caught(monkeypatch):
    monkeypatch.setattr(exact_hmc, "field_of", lambda planes: flights._field_in(planes, np.dtype("float32")))
    assert error_misfit(ExactHMC, 3e-7) > LIMIT


@pytest.mark.parametrize("noise", [1e-5, 2e-7])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (ExactHMC, {"columns": 6}),
        (ExactHMC, {"mean": (0.8, -0.5, 0.3)}),
        (ExactHMC, {"classes": 3, "copies": 8, "lam": 0.25}),
        (NearHMC, {}),
    ],
    ids=["six dimensions", "offsets", "three classes", "near flights"],
)
def test_in_more_dimensions(kind, settings, noise):
    case = Case(**{"rows": 6, "lam": 0.4, "copies": 12, "noise": noise} | settings)
    rng = np.random.default_rng(0)
    sampler = kind(case.target)
    tuning = sampler.init_tuning(case.start[:500], rng).at(case.lam)
    assert case.misfit(sampler.move(case.start, tuning, [rng], 3).z) < LIMIT


def test_ordinary_rows_keep_float32():
    X = np.random.default_rng(0).normal(size=(2000, 5))
    assert flights.field_of(hyperplanes(problem_of((X, X[:, 0] > 0)).target)).gram.dtype == np.float32

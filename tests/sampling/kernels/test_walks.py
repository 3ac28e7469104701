"""Walkers in lock-step leave the posterior invariant under any fit, and their energies are exact."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels import lockstep
from gibbspost.sampling.kernels.lockstep import FlyingWalk, SmoothedWalk
from tests.sampling.kernels.rejection import Case
from tests.sampling.support import problem_of

LIMIT = 4.5
CASES = {
    "plain": {},
    "weighted and degenerate": {"weighted": True, "degenerate": True},
    "with a mean": {"mean": 0.4},
    "three classes": {"classes": 3, "rows": 8},
    "three degenerate classes": {"classes": 3, "rows": 8, "lam": 0.4, "degenerate": True, "weighted": True},
    "nearly equal rows": {"rows": 6, "copies": 20, "noise": 1e-7, "lam": 0.06},
    "several blocks": {"rows": 900, "lam": 0.01},
}
MOVES = {"jumps": (SmoothedWalk, 0), "smoothed": (SmoothedWalk, 6), "flights": (FlyingWalk, 6)}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case(**CASES[request.param])


def poorly_tuned(sampler, case, steps):
    """The fit is off centre, skewed and narrow, so that many rows count as far."""
    rng = np.random.default_rng(0)
    dim = case.target.dim
    fit = Fit.along_axes(
        case.start.mean(axis=0) + 0.2, 0.6 * (np.eye(dim) + 0.15 * rng.standard_normal((dim, dim)))
    )
    tuning = fit.into(sampler.init_tuning(case.start, rng)).at(case.lam)
    return tuning._replace(step=np.float32(0.3), leapfrog_steps=np.int32(steps))


@pytest.mark.parametrize("move", MOVES)
def test_a_move_keeps_the_posterior_and_a_wrong_lam_does_not(case, move):
    kind, steps = MOVES[move]
    sampler = kind(case.target)
    rng = np.random.default_rng(1)
    tuning = poorly_tuned(sampler, case, steps)
    points = sampler.move(case.start, tuning, [rng], 2)
    assert case.misfit(points.z) < LIMIT
    assert points.acceptance.mean() > 0.05
    assert np.mean(np.abs(points.energy - case.energy(points.z)) > 1e-3) < 1e-3
    assert case.misfit(sampler.move(case.start, tuning.at(1.6 * case.lam), [rng], 2).z) > LIMIT


def test_flights_that_feel_few_planes_are_still_exact(monkeypatch):
    monkeypatch.setattr(lockstep, "MAX_NEAR_PLANES", 5)
    case = Case(classes=3, rows=8)
    sampler = FlyingWalk(case.target)
    moved = sampler.move(case.start, poorly_tuned(sampler, case, 6), [np.random.default_rng(1)], 3)
    assert case.misfit(moved.z) < LIMIT


def one_hot(rng, count):
    return np.hstack([np.eye(12)[rng.integers(12, size=count)] for _ in range(3)])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["one-hot", "SciPy", "stumps", "learned prior", "costs"])
def test_sparse_rows_stay_sparse_and_give_the_same_energy(kind, classes):
    from scipy import sparse

    rng = np.random.default_rng(0)
    X = rng.standard_normal((700, 3)) if kind == "stumps" else one_hot(rng, 700)
    models = {"stumps": gp.Stumps(), "learned prior": gp.LearnedPrior(gp.Linear())}
    costs = gp.Loss.costs((1 - np.eye(classes)) * np.arange(1, classes + 1)[:, None])
    problem = problem_of(
        (sparse.csr_array(X) if kind == "SciPy" else X, rng.integers(classes, size=700)),
        models.get(kind, gp.Linear()),
        costs if kind == "costs" else gp.Loss("zero_one"),
    )
    sampler = SmoothedWalk(problem.target)
    z = problem.target.draw_prior(rng, 40)
    tuning = sampler.init_tuning(z, rng).at(0.1)
    layout = sampler.prepared(tuning)[1].layout
    assert (len(layout.dense), len(layout.values) <= 4 * 700) == (0, True)
    points = sampler.move(z, tuning, [rng])
    scores = problem.setup.predictor.at(problem.training.X).scores(
        problem.setup.predictor.draws(points.z, rng)
    )
    named = scores[:, :, 0] > 0 if classes == 2 else scores[:, :, 0].argmax(axis=2)
    y = problem.training.y
    np.testing.assert_allclose(points.energy, (named != y) @ (y + 1.0 if kind == "costs" else 1 + 0 * y))


def test_rows_far_shorter_than_the_usual_one_have_their_exact_energy():
    """As a difference from the usual row, such a row's score would be float32's rounding."""
    rng = np.random.default_rng(0)
    X = np.column_stack([one_hot(rng, 700), np.ones(700)])
    X[::3] *= 1e-9
    y = rng.integers(2, size=700)
    problem = problem_of((X, y), gp.Linear(standardize=False, intercept=False), gp.Loss("zero_one"))
    sampler = SmoothedWalk(problem.target)
    z = problem.target.draw_prior(rng, 40)
    w = problem.setup.predictor.draws(z.astype(float), rng)["w"]
    np.testing.assert_array_equal(
        sampler.evaluate(z, sampler.init_tuning(z, rng)).energy, ((w @ X.T > 0) != y).sum(axis=1)
    )


def test_a_prior_scale_whose_square_overflows_float32_gives_the_same_posterior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    data = X, X[:, 0] + rng.normal(size=3000) > 0
    usual, huge = (
        gp.sample(data, 0.3, model=gp.Linear(prior_scale=scale), draws=64, progress=False)
        for scale in (1, 1e25)
    )
    assert huge.log_z == pytest.approx(usual.log_z, abs=LIMIT * np.hypot(huge.log_z_se, usual.log_z_se))


@pytest.mark.parametrize("classes", [2, 3])
def test_dense_rows_under_costs_have_their_exact_energy(classes):
    """Costs make the target float64, and the walks read float32."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=100)
    costs = gp.Loss.costs((1 - np.eye(classes)) * np.arange(1, classes + 1)[:, None])
    problem = problem_of((rng.standard_normal((100, 3)), y), gp.Linear(), costs)
    sampler = SmoothedWalk(problem.target)
    z = problem.target.draw_prior(rng, 40)
    points = sampler.move(z, sampler.init_tuning(z, rng).at(0.1), [rng])
    predictor = problem.setup.predictor
    scores = predictor.at(problem.training.X).scores(predictor.draws(points.z, rng))[:, :, 0]
    named = scores > 0 if classes == 2 else scores.argmax(axis=2)
    np.testing.assert_allclose(points.energy, (named != y) @ (y + 1.0))

"""A compiled move of many exact draws must leave them exact. The draws come from rejection sampling."""

from functools import cache

import numpy as np
import pytest

from gibbspost.sampling import anneal
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels import exact_hmc
from gibbspost.sampling.kernels.bridge import Bridge
from gibbspost.sampling.kernels.elliptical import Elliptical
from gibbspost.sampling.kernels.exact_hmc import ExactHMC, NearHMC
from gibbspost.sampling.plan import Plan, unit_tuning
from gibbspost.sampling.seeds import Seed
from tests.sampling.kernels.rejection import COUNT, Case
from tests.sampling.support import misfit, problem_of

LIMIT = 4.5


SETTINGS = {
    "plain": {},
    "offsets": {"mean": (0.8, -0.5, 0.3)},
    "weights": {"weighted": True, "lam": 0.6},
    "equal, opposite and zero rows": {"degenerate": True, "lam": 0.5},
    "all of those": {"degenerate": True, "weighted": True, "mean": (0.8, -0.5, 0.3), "lam": 0.4},
    "three classes": {"classes": 3, "lam": 0.5},
    "three classes with all of those": {
        "classes": 3,
        "degenerate": True,
        "weighted": True,
        "mean": ((-0.5, 0, 0.6), (0.3, 0, -0.2)),
        "lam": 0.25,
    },
    "many rows": {"rows": 600, "lam": 0.03},
    "many rows with offsets": {"rows": 600, "lam": 0.03, "mean": (0.8, -0.5, 0.3)},
}


@cache
def case_of(name):
    return Case(**SETTINGS[name])


def moved(sampler, case, tuning=None, moves=3, lam=None):
    rng = np.random.default_rng(1)
    tuning = (tuning or sampler.init_tuning(case.start[:500], rng)).at(lam or case.lam)
    points = sampler.move(case.start, tuning, [rng], moves)
    assert points.acceptance.mean() > 0.2
    assert (np.abs(points.energy - case.energy(points.z)) > 1e-4).mean() < 1e-3  # A margin may round to 0.
    return points


@pytest.mark.parametrize("name", list(SETTINGS)[:7])
def test_exact_hmc_keeps_the_posterior(name):
    case = case_of(name)
    sampler = ExactHMC(case.target)
    points = moved(sampler, case)
    assert case.misfit(points.z) < LIMIT
    assert points.acceptance.mean() > 0.999
    np.testing.assert_allclose(sampler.evaluate(case.start[:200], None).energy, case.energy(case.start[:200]))
    assert case.misfit(moved(sampler, case, lam=1.2 * case.lam).z) > LIMIT


def poor(sampler, case, on_sphere):
    """A fit that is off centre and of the wrong width. On the sphere, its plane is also tilted."""
    center = case.start.mean(axis=0) + np.array([0.3, -0.4, 0.2])
    tilted = (np.linalg.svd(center[:, None])[0][:, 1:] + 0.1 * center[:, None]) * [0.4, 1.5]
    factor = tilted if on_sphere else np.diag([0.5, 2, 1])
    return Fit.along_axes(center, factor).into(sampler.init_tuning(case.start[:500], None))


@pytest.mark.parametrize("kind", [Elliptical, NearHMC])
@pytest.mark.parametrize(
    ("name", "on_sphere"),
    [("many rows", True), ("many rows", False), ("many rows with offsets", False), ("all of those", False)],
)
def test_a_move_on_a_poor_fit_keeps_the_posterior(kind, name, on_sphere):
    case = case_of(name)
    sampler = kind(case.target)
    tuning = poor(sampler, case, on_sphere)
    assert case.misfit(moved(sampler, case, tuning).z) < LIMIT
    assert case.misfit(moved(sampler, case, tuning, lam=1.4 * case.lam).z) > LIMIT


@pytest.mark.parametrize(
    ("kind", "name", "from_fit"),
    [
        (ExactHMC, "all of those", False),
        (ExactHMC, "three classes with all of those", False),
        (Elliptical, "all of those", False),
        (Elliptical, "all of those", True),
        (NearHMC, "all of those", False),
    ],
)
def test_annealing_is_unbiased(kind, name, from_fit):
    """With no resampling, each particle is a run of its own. Plain draws of the prior give the answer."""
    case = case_of(name)
    sampler = kind(case.target)
    lams = case.lam * np.array([0, 0.3, 0.6, 1])
    tuning = sampler.init_tuning(case.start, None) if kind is ExactHMC else poor(sampler, case, False)
    if from_fit:
        sampler = Bridge(sampler, tuning.at(case.lam), case.lam)

    def weighted(z, weights):
        return weights[:, None] * np.column_stack([np.ones(COUNT), case.energy(z), z, z**2])

    def annealed(factor):
        plan = Plan.of("", lams, [tuning.at(factor * lam) for lam in lams], 1, 1, resample_below=0.0)
        runs = anneal.start(sampler, plan, Seed(0), [0], COUNT, sampler.fit if from_fit else None)
        for rung in (1, 2, 3):
            runs = anneal.advance(sampler, plan, Seed(0), [0], rung, runs)
        return weighted(runs.z[0], COUNT * np.exp(runs.log_weights[0] + runs.log_z))

    z = np.random.default_rng(2).standard_normal(case.start.shape)
    plain = weighted(z, np.exp(-case.lam * case.energy(z)))
    assert misfit(annealed(1) - plain, 0) < LIMIT < misfit(annealed(2) - plain, 0)


def test_a_fit_in_many_dimensions_takes_its_shape_from_the_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 40)) * np.geomspace(1, 0.05, 40)
    target = problem_of((X, X.sum(axis=1) + rng.standard_normal(len(X)) > 0)).target
    exact = ExactHMC(target)
    sampler = Elliptical(target)
    z = exact.target.draw_prior(rng, 4)
    z = exact.draw(z, exact.init_tuning(z, rng).at(0.2), [rng], 600, 1)[1].z[:, 100:].reshape(-1, 40)

    def worst_variance(fit):
        return np.abs(np.log(np.linalg.eigvalsh(np.cov(fit.whiten(z)[0].T)))).max()

    few = z[::40]
    tuning = unit_tuning(target, widths=False).at(0.2)
    alone = sampler.fit_of(tuning)
    for _ in range(3):
        tuning = sampler.adapt(tuning, few, 1.0, rng)
        alone = alone.refitted(few, scale_free=True)
    assert worst_variance(sampler.fit_of(tuning)) < np.log(2) < worst_variance(alone)


def test_near_flights_leave_planes_to_the_metropolis_test():
    case = case_of("many rows")
    sampler = NearHMC(case.target)
    field, far = sampler.prepared(poor(sampler, case, True).at(case.lam))[1]
    assert (len(field.jumps), np.count_nonzero(far.jumps)) == (256, 344)


@pytest.mark.parametrize(("kind", "name"), [(ExactHMC, "weights"), (ExactHMC, "offsets"), (NearHMC, "plain")])
@pytest.mark.parametrize(("guesses", "longest"), [((0, 1, 2.5), 50), ((0, -1, 3), 50), ((0, 0, -1), 0.4)])
def test_tempering_keeps_the_posterior_whatever_its_weights_and_its_cap(
    kind, name, guesses, longest, monkeypatch
):
    monkeypatch.setattr(exact_hmc, "_MAX_EXCURSION_FLIGHTS", longest)
    case = case_of(name)
    lams = case.lam * np.array([1, 0.6, 0.2])
    sampler = kind(case.target).tempered(np.column_stack([lams, guesses]))
    assert case.misfit(moved(sampler, case, moves=2).z) < LIMIT
    assert (sampler.visits[0][0] > COUNT / 100).all()


def test_tempered_flights_weigh_the_far_planes_at_their_own_level():
    case = case_of("many rows")
    sampler = NearHMC(case.target)
    tuning = poor(sampler, case, True)
    lams = case.lam * np.array([1, 0.5, 0.1])
    log_z = -(lams - case.lam) * case.energy(case.start).mean()
    tempered = sampler.tempered(np.column_stack([lams, log_z]))
    assert case.misfit(moved(tempered, case, tuning, moves=1).z) < LIMIT
    assert (tempered.visits[0][0] > COUNT / 10).all()


def test_a_tempered_chain_that_is_watched_at_another_level_is_caught():
    case = case_of("weights")
    sampler = ExactHMC(case.target).tempered(np.column_stack([case.lam * np.array([0.6, 1]), [0, -1]]))
    assert case.misfit(moved(sampler, case, moves=2).z) > LIMIT


@pytest.mark.parametrize("spread", [0.5, 3, 100])
def test_skipping_far_rows_gives_the_full_energy(spread):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 4))
    y = X[:, 0] + 0.3 * rng.standard_normal(len(X)) > 0
    problem = problem_of((X, y))
    sampler = Elliptical(problem.target)
    center = problem.setup.predictor.basis[0]
    fit = Fit.along_axes(center, 0.01 * np.linalg.svd(center[:, None])[0][:, 1:])
    z = fit.colour(spread * rng.standard_normal((200, 3)), rng)
    tuning = fit.into(sampler.init_tuning(z, rng)).at(1e-3)
    points = sampler.move(z, tuning, [rng])
    errors = (
        problem.setup.predictor.draws(points.z, None)["w"] @ (X * np.where(y, 1, -1)[:, None]).T <= 0
    ).sum(1)
    assert (points.energy != errors).sum() <= 1  # A margin may round to 0.
    assert (points.steps.mean() < 10) == (spread < 100)  # Of 79 blocks.

    frame = sampler.prepared(tuning)[1]
    frame.nearest[:] *= 3  # The control skips blocks that the points can reach.
    points = sampler.move(z, tuning, [rng])
    assert (points.energy != sampler.evaluate(points.z, tuning).energy).sum() > 10

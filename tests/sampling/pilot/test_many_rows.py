"""On many rows the chains start from a fit unless there are modes, and a climb sees only subsamples."""

from dataclasses import replace

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.options import Run, Settings
from gibbspost.sampling.pilot import climb
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.pilot.statistics import has_modes
from gibbspost.sampling.plan import Plan, stacked
from gibbspost.sampling.run import anneal_and_draw
from gibbspost.sampling.seeds import Seed
from tests.exact import ManyArcs, angle_of, on_circle
from tests.sampling.support import LIMIT, PLAIN, asking, assert_matches_arcs, misfit, problem_of, thorough

ROWS = 60_000
LAM = 0.03
RNG = np.random.default_rng(0)
X = RNG.standard_normal((ROWS, 2))
DATA = X, np.sign(X[:, 0] + 0.3 * RNG.standard_normal(ROWS))
ARCS = ManyArcs(*DATA)
PROBLEM = problem_of(DATA)


@pytest.fixture(scope="module", params=["expectation", "particles"])
def start(request):
    return request.param


@pytest.fixture(scope="module")
def pilot(start):
    return make_plan(PROBLEM.target, Goal(LAM), Run(Seed(0), settings=Settings(start=start)))


def test_a_run_starts_from_a_fit_and_matches_the_exact_answer(pilot, start):
    assert pilot.plan.bridge is not None
    assert len(pilot.plan.bridge.lams) < 8
    with asking(start=start):
        assert_matches_arcs(thorough(DATA, LAM, draws=40, particles=None), ARCS)


def test_most_of_the_pilots_rungs_see_few_rows(monkeypatch):
    seen = []
    rungs = climb.Climber.climb
    monkeypatch.setattr(climb.Climber, "climb", lambda *args: seen.append(rungs(*args)) or seen[0])
    with asking(start="ladder"):
        swept = gp.sweep(DATA, [LAM / 10, LAM], model=PLAIN, chains=12, particles=16)
    assert np.median([rung.share for rung in seen[0][0]]) < 0.1
    assert swept._record.plan.lams[0] == 0
    assert (np.abs(swept.log_z - [ARCS.log_z(lam) for lam in swept.lams]) < LIMIT * swept.log_z_se).all()


def with_start(pilot, predictor, angle, width):
    """The pilot's result, with a fit of this centre and width in place of its own."""
    plan = pilot.plan
    center, tangent = on_circle(np.array([angle, angle + np.pi / 2])) @ predictor.basis
    fit = Fit.along_axes(center, width * tangent[:, None])

    tunings = stacked([fit.into(plan.tuning(rung)) for rung in range(len(plan.lams))])
    return pilot._replace(plan=replace(plan, tunings=tunings))


def unbiasedness_misfit(pilot):
    """Of Zhat, and of Zhat times an indicator at the draw, over many runs of two particles."""
    pilot = pilot._replace(plan=replace(pilot.plan, particle_count=2))
    chains = anneal_and_draw(PROBLEM.target, pilot, Run(Seed(1), chains=600, draws=1))
    ratio = np.exp(chains.log_z - ARCS.log_z(LAM))
    w = PROBLEM.setup.predictor.draws(chains.draws.z[:, 0], None)["w"]
    return max(misfit(ratio, 1), misfit(ratio * (angle_of(w) < np.pi), ARCS.cdf(LAM, np.pi)))


def test_a_poor_fit_keeps_zhat_unbiased(pilot, monkeypatch):
    poor = with_start(pilot, PROBLEM.setup.predictor, 0.04, 0.06)
    assert unbiasedness_misfit(poor) < 4
    ratio = Fit.log_ratio
    monkeypatch.setattr(Fit, "log_ratio", lambda fit, z: ratio(fit, z) + np.log(2))  # As if on a half circle.
    assert unbiasedness_misfit(poor) > 4


def test_chains_anneal_on_from_the_end_of_their_bridge(pilot):
    plan = pilot.plan
    lams = LAM * np.array([1, 1.2, 1.5])
    tunings = [plan.tuning(0).at(lam) for lam in lams]
    plan = Plan.of("elliptical", lams, tunings, 1, 1, bridge=plan.bridge, particle_count=16)
    chains = anneal_and_draw(PROBLEM.target, pilot._replace(plan=plan), Run(Seed(0), chains=24, draws=1))
    ratio = np.exp(chains.log_z - ARCS.log_z(lams[-1]))
    assert misfit(ratio, 1) < LIMIT < misfit(ratio, 1.2)


def test_no_stream_serves_twice_in_the_chains_or_in_them_and_the_pilot(monkeypatch):
    paths = []
    rng = Seed.rng
    run = Run(Seed(0), draws=10)
    monkeypatch.setattr(
        Seed, "rng", lambda seed, *steps: paths.append(seed.child(*steps)) or rng(seed, *steps)
    )
    pilot = make_plan(PROBLEM.target, Goal(LAM), run)
    assert pilot.plan.bridge is not None
    paths[:] = of_pilot = set(paths)
    anneal_and_draw(PROBLEM.target, pilot, run)
    assert len(set(paths)) == len(paths) > len(of_pilot)


@pytest.mark.parametrize(("dim", "on_sphere"), [(2, False), (4, False), (2, True), (5, True)])
def test_a_fits_density_is_that_of_its_draws(dim, on_sphere):
    rng = np.random.default_rng(0)
    frame = np.eye(dim) + 0.15 * rng.normal(size=(dim, dim))
    fit = Fit.along_axes(frame[:, 0], frame[:, on_sphere:])
    own = fit.draw(rng, 200_000)
    prior = rng.standard_normal((200_000, dim))

    def near(z):
        return (np.abs(fit.whiten(z)[0]) < 1).all(axis=1) & fit.whiten(z)[1]

    assert misfit(near(own) * np.exp(-fit.log_ratio(own)) - near(prior), 0) < 4
    assert misfit(near(own) * np.exp(0.1 - fit.log_ratio(own)) - near(prior), 0) > 4


def two_wedges():
    """Each pair of rows is right together only inside a wedge, around one of two angles."""
    rng = np.random.default_rng(0)
    middles = np.repeat([0.5, 2.5], [7530, 7470])
    widths = np.tile(rng.uniform(0, 0.6, 7500), 2)
    rows = on_circle(np.concatenate([middles + np.pi / 2 - widths, middles - np.pi / 2 + widths]))
    y = np.resize([1, -1], len(rows))
    return rows * y[:, None], y


def test_two_modes_are_annealed_from_the_prior_and_keep_their_weights():
    data = two_wedges()
    lam = 0.01
    arcs = ManyArcs(*data)
    assert 0.2 < arcs.cdf(lam, 1.5) < 0.8
    post = thorough(data, lam, draws=20, particles=32)
    assert "refused (other starts led to another mode)" in post.diagnostics.route
    assert "refused (the pilot saw several modes)" in post.diagnostics.route
    assert misfit(np.exp(post.chain_log_z - arcs.log_z(lam)), 1) < LIMIT
    assert misfit((angle_of(post.draws["w"]) < 1.5).mean(axis=1), arcs.cdf(lam, 1.5)) < LIMIT


def test_a_mode_that_the_fit_lacks_is_reported(pilot):
    problem = problem_of(two_wedges())
    rng = np.random.default_rng(0)
    assert pilot.plan.lams[-1] == LAM
    particles = ManyArcs(*two_wedges()).draw(LAM, rng, 256) @ problem.setup.predictor.basis
    assert has_modes(particles, scale_free=True)
    one_mode = with_start(pilot._replace(particles=particles), problem.setup.predictor, 0.5, 0.005)
    assert anneal_and_draw(problem.target, one_mode, Run(Seed(0), draws=100)).missed > 0.05
    assert anneal_and_draw(PROBLEM.target, pilot, Run(Seed(0), draws=100)).missed < 0.02

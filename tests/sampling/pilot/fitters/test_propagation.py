"""The fit by expectation propagation, and the runs and sweeps that start from it, against exact answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

import gibbspost as gp
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.leads import leads_of
from gibbspost.sampling.options import Run, Settings
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.fitters.propagation import Propagation
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import stacked
from gibbspost.sampling.run import anneal_and_draw
from gibbspost.sampling.seeds import Seed
from tests.exact import ManyArcs, noisy_halfplane
from tests.sampling.kernels.rejection import Case
from tests.sampling.support import LIMIT, PLAIN, arc_misfit, asking, misfit, problem_of, thorough, z_misfit

CASES = {
    "smoothed": {"rows": 30, "lam": 0.4},
    "flights": {"rows": 10, "lam": 1.2},
    "weights and a mean": {"weighted": True, "mean": 0.3, "lam": 0.5},
    "three classes, smoothed": {"classes": 3, "rows": 10, "lam": 0.5},
    "three classes, flights": {"classes": 3, "rows": 6, "lam": 1.1},
}


@pytest.fixture(scope="module", params=CASES)
def known(request):
    """A case, with its log Z from many prior draws."""
    case = Case(**CASES[request.param])
    energy = case.energy(np.random.default_rng(1).standard_normal((1_000_000, case.target.dim)))
    return case, logsumexp(-case.lam * energy) - np.log(len(energy))


def test_the_fit_estimates_log_z_and_the_energy(known):
    case, log_z = known
    normal = Propagation(leads_of(case.target), case.target.dim, case.target.scale_free, map).at(case.lam)
    energy = case.energy(case.start)
    assert normal.log_z == pytest.approx(log_z, abs=0.5)
    assert normal.energy == pytest.approx(energy.mean(), abs=0.5 * energy.std())
    assert np.abs(normal.center - case.start.mean(axis=0)).max() < 0.3


def test_a_poor_fit_keeps_unb_for_every_walker(known, monkeypatch):
    case, log_z = known
    settings = Settings(start="expectation", entrants=("flying_walk" if case.lam > 1 else "smoothed_walk",))
    pilot = make_plan(case.target, Goal(case.lam), Run(Seed(0), draws=6, settings=settings))
    assert pilot.plan.sampler == settings.entrants[0]
    poor = Fit.along_axes(np.full(case.target.dim, 0.3), 1.1 * np.eye(case.target.dim))
    plan = replace(pilot.plan, tunings=stacked([poor.into(pilot.plan.tuning(0))]), thinning=1, walkers=2)
    plan = replace(
        plan, bridge=replace(plan.bridge, moves=np.arange(len(plan.bridge.lams)) % 2), particle_count=8
    )

    def worst(chains):
        found = anneal_and_draw(case.target, pilot._replace(plan=plan), Run(Seed(1), chains=chains, draws=3))
        ratio = np.exp(found.log_z - log_z)
        mean = case.energy(case.start).mean()
        return max(misfit(ratio, 1), misfit(ratio[:, None] * (found.draws.energy - mean), 0))

    assert worst(200) < 4
    ratio = Fit.log_ratio
    monkeypatch.setattr(Fit, "log_ratio", lambda fit, z: ratio(fit, z) + np.log(2))
    assert worst(100) > 4


def overlapping(count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, 2))
    return X, np.sign(X[:, 0] + 0.3 * rng.standard_normal(count))


def test_a_sweep_from_fits_matches_the_exact_path_and_replays():
    data = overlapping(30_000)
    lams = [0.001, 0.004, 0.02, 0.1]
    arcs = ManyArcs(*data)
    swept = gp.sweep(data, lams, model=PLAIN, chains=24, particles=32)
    plan = swept._record.plan
    assert "a fit at each temperature, because" in swept.diagnostics.route
    assert 0 < len(plan.restarts) < len(plan.lams) - 1
    ratios = np.exp(swept._record.reading.log_z - [arcs.log_z(lam) for lam in lams])
    assert misfit(ratios, 1) < LIMIT < misfit(ratios, 1.3)
    np.testing.assert_allclose(swept.log_z_ti, swept.log_z, atol=0.5)
    np.testing.assert_allclose(swept.risk, [arcs.risk(lam) for lam in lams], rtol=0.03)
    assert swept.particles(0.02).evaluate(data).gibbs_risk == pytest.approx(swept.risk[2])
    assert arc_misfit(swept.posterior(0.02, draws=64).draws["w"], arcs, 0.02) < LIMIT


def test_an_accelerator_starts_from_the_same_fit(monkeypatch):
    monkeypatch.setattr("gibbspost.sampling.runtime.workers.batches_chains", lambda device: True)
    data = noisy_halfplane()
    with asking(start="expectation"):
        post = thorough(data, 0.4, draws=64, particles=32)
    arcs = ManyArcs(*data)
    assert post._record.sampling.sampler == "fitted_hmc"
    assert arc_misfit(post.draws["w"], arcs, 0.4) < LIMIT < arc_misfit(post.draws["w"], arcs, 0.15)
    assert z_misfit(post, arcs.log_z(0.4)) < LIMIT


def test_the_searched_lam_gives_nearly_the_best_bound():
    data = overlapping(5000)
    arcs = ManyArcs(*data)
    post = gp.sample(data, model=PLAIN, draws=8)
    assert "expectation propagation, because" in post.diagnostics.route

    def bound(lam):
        return gp.bounds.seeger(arcs.risk(lam), arcs.kl(lam), 5000, 0.05)

    assert bound(post.lam) < 1.02 * min(map(bound, np.geomspace(0.005, 1, 30))) < bound(post.lam / 8)


def test_rows_that_no_weights_can_change_fall_back_on_the_prior():
    problem = problem_of((np.zeros((3000, 2)), np.arange(3000) % 2))
    plan = make_plan(problem.target, Goal(0.1), Run(Seed(0), draws=8)).plan
    assert "no row's loss depends" in plan.route

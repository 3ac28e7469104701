"""E[Zhat Σ W_i f(h_i)] = E_P[exp(-U) f], the one property of a run on which the certificate rests."""

from dataclasses import replace

import numpy as np
import pytest

from gibbspost.sampling import anneal, weights
from gibbspost.sampling.kernels.registry import find
from gibbspost.sampling.options import Run, Settings
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.run import anneal_and_draw
from gibbspost.sampling.seeds import Seed
from tests.exact import Arcs, noisy_halfplane
from tests.sampling.support import misfit, problem_of

DATA = noisy_halfplane()
LAM = 0.4
RUNS = 3000
PARTICLES = 4
ARCS = Arcs(*DATA)
PROBLEM = problem_of(DATA)
LIMIT = 4.0


@pytest.fixture(scope="module")
def target():
    return PROBLEM.target


@pytest.fixture(scope="module")
def plan(target):
    return make_plan(target, Goal(LAM), Run(Seed(0), sampler="nuts", particles=128), then_draw=False).plan


def misfits(target, plan):
    """(those of Z, of an indicator and of the indicator at the picked particle; how often runs resampled)."""
    sampler = find(plan.sampler)(target)
    seed = Seed(1)
    runs = range(RUNS)
    population = anneal.start(sampler, plan, seed, runs, PARTICLES)
    resampled = []
    for rung in range(1, len(plan.lams)):
        population = anneal.advance(sampler, plan, seed, runs, rung, population)
        resampled.append(np.ptp(population.log_weights, axis=1) == 0)
    picked, log_z = anneal.pick(population, 0.0, [np.random.default_rng(2)] * RUNS, 3)
    ratio = np.exp(log_z - ARCS.log_z(LAM))
    least = ARCS.errors.min() + 1
    chance = ARCS.masses(LAM) @ (ARCS.errors <= least)
    weighted = (np.exp(population.log_weights) * (population.energy <= least)).sum(axis=1)
    chosen = ARCS.errors_of(PROBLEM.setup.predictor.draws(picked[:, -1], None)["w"]) <= least
    found = [misfit(ratio, 1), misfit(ratio * weighted, chance), misfit(ratio * chosen, chance)]
    return found, np.mean(resampled)


@pytest.mark.parametrize(("threshold", "share"), [(2.0, (1, 1)), (0.0, (0, 0.1)), (0.8, (0.1, 0.9))])
def test_resampling_always_never_and_sometimes(target, plan, threshold, share):
    found, resampled = misfits(target, replace(plan, resample_below=threshold))
    assert share[0] <= resampled <= share[1]
    assert max(found) < LIMIT


def test_without_moves(target, plan):
    assert max(misfits(target, replace(plan, moves=0 * plan.moves))[0]) < LIMIT


@pytest.mark.parametrize("sampler", ["exact_hmc", "slice"])
def test_with_another_sampler(target, sampler):
    run = Run(Seed(0), sampler=sampler, particles=128, moves=1)
    assert max(misfits(target, make_plan(target, Goal(LAM), run, then_draw=False).plan)[0]) < LIMIT


def test_exact_hmc_at_the_wrong_lam_is_caught(target):
    plan = make_plan(target, Goal(LAM), Run(Seed(0), sampler="exact_hmc"), then_draw=False).plan
    assert max(misfits(target, replace(plan, tunings=plan.tunings | {"lam": 1.5 * plan.lams}))[0]) > LIMIT


def test_a_run_whose_draws_are_tempered_with_wrong_weights(target):
    settings = Settings(entrants=("tempered exact_hmc",))
    pilot = make_plan(target, Goal(LAM), Run(Seed(0), draws=1, particles=PARTICLES, settings=settings))
    lams, log_z = pilot.plan.levels.T
    assert lams[0] == LAM

    def found(lams):
        plan = replace(pilot.plan, levels=np.column_stack([lams, log_z + np.cos(np.arange(len(lams)))]))
        chains = anneal_and_draw(target, pilot._replace(plan=plan), Run(Seed(1), chains=150, draws=40))
        ratio = np.exp(chains.log_z - ARCS.log_z(LAM))
        errors = chains.draws.energy.mean(axis=1)
        return misfit(ratio * (errors - ARCS.m * ARCS.risk(LAM)), 0)

    assert found(lams) < LIMIT < found(0.8 * lams)


def test_a_biased_weight_is_caught(target, plan, monkeypatch):
    def forgetful(log_weights, energy, rise):
        """Zhat's factor ignores the weights so far, which is right only just after resampling."""
        even = np.full_like(log_weights, -np.log(PARTICLES))
        return weights.reweight(log_weights, energy, rise)[0], weights.reweight(even, energy, rise)[1]

    monkeypatch.setattr(anneal, "reweight", forgetful)
    assert min(misfits(target, replace(plan, resample_below=0.0))[0]) > LIMIT

"""Runs the pilot along its route, or reads its plan from a checkpoint."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.registry import Samplers
from gibbspost.sampling.options import Run, digest
from gibbspost.sampling.pilot import starts
from gibbspost.sampling.pilot.race import race
from gibbspost.sampling.pilot.routes import Facts, Route, choose_route, facts_of
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.pilot.state import FitRefusedError, Pilot
from gibbspost.sampling.plan import PilotResult, Plan, unit_tuning
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.runtime.devices import on_accelerator
from gibbspost.sampling.runtime.workers import local_groups, workers


def make_plan(target: Target, goal: Goal, run: Run, *, then_draw: bool = True) -> PilotResult:
    """Every host ends with the first host's plan."""
    facts = facts_of(target, goal, run, then_draw=then_draw, accelerated=on_accelerator())
    if target.is_users and hosts.count() > 1:  # A function's name says nothing about what it computes.
        hosts.require_close(_probe(target))
    if run.checkpoint.active:
        arrays = [*target.arrays, target.weights, *([_probe(target)] if target.is_users else [])]
        elsewhere = ", or on a processor or with libraries that round the features differently"
        run.checkpoint.claim(run.section("target"), digest(arrays), elsewhere)
        run.checkpoint.claim(run.section("particles"), str(run.particles))
    saved = run.checkpoint.get(run.section("plan"))
    if saved is None:
        found = _run_pilot(facts, run, then_draw)
        saved = found.plan.to_arrays() | {"particles": found.particles, "bound": np.asarray(found.bound)}
    shared = hosts.from_first(saved)
    run.checkpoint.put(run.section("plan"), shared.copy)
    rest = shared.copy()
    particles = rest.pop("particles")
    bound = float(rest.pop("bound"))
    return PilotResult(Plan.from_arrays(rest), particles, bound)


def _probe(target: Target) -> np.ndarray:
    from gibbspost.sampling.kernels.traced.start_checks import probe

    return probe(target)


def _run_pilot(facts: Facts, run: Run, then_draw: bool) -> PilotResult:
    target = facts.target
    route = choose_route(facts, run.settings)
    groups = local_groups(run.chains) if then_draw else []
    with workers() as team, run.progress.stage("pilot"), ThreadPoolExecutor(1) as background:
        shared = Samplers(target, team.placement(shared=True))
        pilot = Pilot(shared, route.move.sampler, facts.goal, run, route.can_fall_back)
        if groups:
            alone = Samplers(target, team.placement(groups[0].device))
            compiling = background.submit(_compile_draws, alone, route, len(groups[0].chains))
        while True:
            try:
                path = starts.plan_path(pilot, route.start.fitter)
                plan = replace(path.plan, walkers=costs.BATCH)  # A sweep keeps this many at each lam.
                if groups:
                    compiling.result()
                    plan = race(route, path, alone, run, len(groups[0].chains), team.map)
                break
            except FitRefusedError as refusal:
                route = route.after_refusal(facts, str(refusal))
        plan = replace(plan, option=run.sampler, route=route.sentence, doubt=" ".join(pilot.doubts))
        return PilotResult(plan, np.vstack([path.points.z, *path.other_points]), path.bound)


def _compile_draws(samplers: Samplers, route: Route, chains: int) -> None:
    """JAX can compile the chains' transition while the pilot climbs."""
    if route.start.move is None and (sampler := samplers[route.move.sampler]).follows_force:
        z = np.ones((chains, sampler.target.dim))
        sampler.draw(z, unit_tuning(sampler.target), [np.random.default_rng(0)] * chains, 1, 1)

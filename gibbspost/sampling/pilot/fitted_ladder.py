"""A sweep's ladder from the fits at its temperatures.

Where a fit is close to the posterior, the runs begin afresh from it, with exact weights. Elsewhere they
anneal on from the rung below, and move around the fit. Either way each rung's Zhat is unbiased.
"""

import math
from dataclasses import replace

import numpy as np

from gibbspost.sampling import anneal
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.pilot.bridging import ROUGHLY_NORMAL
from gibbspost.sampling.pilot.climb import MAX_RUNGS, reweighted
from gibbspost.sampling.pilot.fitters import expectation
from gibbspost.sampling.pilot.moving import Rung, Tuner
from gibbspost.sampling.pilot.state import FitRefusedError, Path, Pilot
from gibbspost.sampling.pilot.statistics import next_rise
from gibbspost.sampling.plan import Plan
from gibbspost.sampling.weights import relative_ess, resample

_PILOT_PARTICLES = 128
# The runs restart from a fit whose draws keep this relative ESS.
_RESTART_ESS = 0.55
# Reweighting a rung to any lam before the next fit must leave this relative ESS.
_READING_ESS = 0.55
# A reported lam gets a fit of its own unless it is within this factor of the one below.
_MIN_LAM_RATIO = 1.1
# With slower moves, the posterior has wells that the fit does not cover.
_MAX_AUTOCORRELATION_TIME = 15.0


def plan_ladder(pilot: Pilot, variance: float) -> Path:
    """With enough particles for one chain's log Zhat to have this `variance`."""
    goal = pilot.goal
    target = pilot.target
    rng = pilot.rng
    top = goal.lam or 0.0
    if goal.search is not None:
        best = expectation.best_lam(pilot, expectation.propagation_of(pilot))
        top = (goal.search.beyond or 1.0) * best.lam
    wanted = np.sort(np.append(goal.reported(top) if goal.reported else [], top))
    propagation = expectation.propagation_of(pilot)
    weigher = pilot.samplers["smoothed_walk"]
    z = target.draw_prior(rng, _PILOT_PARTICLES)
    flat = weigher.init_tuning(z, rng)
    rungs = [Rung(0.0, flat, weigher.evaluate(z, flat))]
    names = ["smoothed_walk"]
    restarts = []
    tuner = Tuner(rng)
    while (last := rungs[-1]).lam < top:
        lam = _next_level(pilot, last, wanted)
        name, tuning = expectation.walk_at(pilot, propagation.at(lam))
        fit = Fit.held_by(tuning)
        points = weigher.evaluate(fit.draw(rng, _PILOT_PARTICLES), flat)
        log_weights, _ = anneal.weighed(fit, lam, points.z, points.energy)
        ess = float(relative_ess(log_weights))
        if ess >= _RESTART_ESS and log_weights.var() < -math.log(_RESTART_ESS):
            restarts.append(len(rungs))
            kept = points.take(resample(log_weights, rng, _PILOT_PARTICLES))
            work = weigher.cost(flat.without_leapfrog())
            rungs.append(Rung(lam, tuning.without_leapfrog(), kept, work=work, ess=ess))
            names.append("smoothed_walk")
            continue
        if log_weights.std() < ROUGHLY_NORMAL:
            tuning = tuning.without_leapfrog()
        elif last.tuning.leapfrog_steps and names[-1] == name:
            tuning = tuning.with_steps_of(last.tuning)
        rung = last._replace(tuning=tuning)
        while rung.lam < lam:
            rung = reweighted(rung, lam, pilot.run.settings.rung_ess, rng)
            rung = tuner.tune_and_move(pilot.samplers[name], rung)
            rungs.append(rung)
            names.append(name)
            pilot.report(rung.lam)
        if len(rungs) > MAX_RUNGS or (
            pilot.can_fall_back and np.median([r.time for r in rungs[-5:]]) > _MAX_AUTOCORRELATION_TIME
        ):
            raise FitRefusedError("walks around it were slow")
    expectation.require_one_mode(pilot, propagation)
    weigher.check_precision(rungs[-1].tuning, rungs[-1].points.energy)
    moves = [2 * rung.moves if pilot.run.moves is None else pilot.run.moves for rung in rungs]
    plan = Plan.of("", [r.lam for r in rungs], [r.tuning for r in rungs], moves, [r.work for r in rungs])
    count = weigher.lanes * math.ceil(_worst_variance(rungs, restarts) / variance / weigher.lanes)
    plan = replace(
        plan,
        samplers=np.array(names),
        moves=np.where(np.isin(np.arange(len(rungs)), restarts), 1, plan.moves),
        restarts=np.array(restarts, int),
        particle_count=int(np.clip(count, _PILOT_PARTICLES, 4 * _PILOT_PARTICLES)),
    )
    return Path(plan, rungs[-1].points, math.nan, rungs)


def _next_level(pilot: Pilot, last: Rung, wanted: np.ndarray) -> float:
    """Every lam up to it must be readable from the last rung, and integration needs close rungs too."""
    ahead = wanted[wanted > _MIN_LAM_RATIO * last.lam]
    stop = float(ahead[0] if len(ahead) else wanted[-1])
    first = 1 / float(last.points.energy.std() or 1) / 4
    max_lam = max(pilot.run.settings.max_growth * last.lam, first)
    reach = last.lam + next_rise(last.points.energy, max_lam - last.lam, _READING_ESS)
    is_close = stop <= last.lam + _MIN_LAM_RATIO * (reach - last.lam)
    return stop if is_close else min(reach, (last.lam + stop) / 2)


def _worst_variance(rungs: list[Rung], restarts: list[int]) -> float:
    """Of one particle's log weight, which builds up from each restart."""
    total = worst = 0.0
    for index, rung in enumerate(rungs):
        slowness = 1 if index in restarts else 1 / math.tanh(max(rung.moves, 0.1) / rung.time)
        total = total * (index not in restarts) + (1 / rung.ess - 1) * slowness
        worst = max(worst, total)
    return worst

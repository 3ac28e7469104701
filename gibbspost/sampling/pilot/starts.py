"""The two ways to the posterior: a ladder from the prior, and a bridge from a fit. Each ends in a `Path`."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from itertools import takewhile

import numpy as np

from gibbspost.sampling import costs
from gibbspost.sampling.pilot.bridging import (
    MIN_IMPORTANCE_ESS,
    allowed_variance,
    cross,
    plan_bridge,
    plan_importance,
)
from gibbspost.sampling.pilot.climb import adopted
from gibbspost.sampling.pilot.moving import MAX_MOVES, SLOW_TIME, Rung
from gibbspost.sampling.pilot.state import FitRefusedError, Fitted, Path, Pilot
from gibbspost.sampling.pilot.statistics import finite_mean
from gibbspost.sampling.plan import Plan

# A slow rung gets this many times the moves if the colder rungs are quick again.
_BOTTLENECK_FACTOR = 3
# The variance of one chain's log Zhat at which a sweep aims, whose product is log Z itself.
_FINE_VARIANCE = 0.015
# Chains mixed in our benchmarks at every rung with a step this long and an autocorrelation time this short.
_FREE_STEP = 0.1
_FREE_TIME = 6.0
# The way from the prior has a squared length of about this many times the KL.
_SQUARED_LENGTH_PER_KL = 3.0


def plan_path(pilot: Pilot, fitter: str | None) -> Path:
    """It raises `FitRefusedError` if the fit will not serve."""
    if fitter is None:
        return from_prior(pilot)
    if pilot.goal.fine:
        from gibbspost.sampling.pilot.fitted_ladder import plan_ladder

        return plan_ladder(pilot, _FINE_VARIANCE)
    return from_fit(pilot, import_module(f"{__package__}.fitters.{fitter}").fit(pilot))


def from_fit(pilot: Pilot, fitted: Fitted) -> Path:
    kernel = pilot.samplers[fitted.kernel]
    if fitted.ess >= MIN_IMPORTANCE_ESS and fitted.points is not None:
        bridge = plan_importance(fitted, kernel, pilot.run)
        points = fitted.points
        plan = Plan.of(
            fitted.kernel, [fitted.lam], [fitted.tuning], 0, kernel.cost(fitted.tuning), bridge=bridge
        )
    else:
        crossing = cross(kernel, fitted, pilot.rng, pilot.report)
        if crossing.squared_length > (fitted.max_squared_length or 1 + _SQUARED_LENGTH_PER_KL * crossing.kl):
            raise FitRefusedError("a trial crossing found it far from the posterior")
        bridge = plan_bridge(fitted.kernel, kernel.lanes, crossing, pilot.run, kernel.walkers)
        points = fitted.points or crossing.points
        plan = Plan.of(fitted.kernel, [fitted.lam], [crossing.end], 0, crossing.work, bridge=bridge)
    plan = replace(plan, particle_count=bridge.particle_count, log_z_variance=bridge.log_z_variance)
    if not fitted.rungs:
        return Path(plan, points, fitted.bound, (), fitted.other_points)
    last = fitted.rungs[-1]
    plan = replace(plan, mixing_lam=_mixing_lam(fitted.rungs)).drawing_with(
        pilot.sampler, last.tuning, last.work
    )
    return Path(plan, last.points, fitted.bound, fitted.rungs)


def from_prior(pilot: Pilot) -> Path:
    rungs, bound, _ = pilot.climb
    sampler = pilot.samplers[pilot.sampler]
    moves = [_moves(rung, rungs[index + 1 :], pilot.goal.fine) for index, rung in enumerate(rungs)]
    plan = Plan.of(
        pilot.sampler,
        [rung.lam for rung in rungs],
        [rung.tuning if rung.share == 1 else adopted(sampler, rung.tuning, pilot.rng) for rung in rungs],
        moves if pilot.run.moves is None else pilot.run.moves,
        [rung.work / rung.share for rung in rungs],
        mixing_lam=_mixing_lam(rungs),
        step_sizes=sampler.step_sizes,
    )
    plan = replace(plan, particle_count=_particle_count(pilot, plan))
    if pilot.goal.fine and pilot.target.has_users_prior and pilot.run.moves is None:
        plan = _within_budget(plan)
    return Path(plan, rungs[-1].points, bound, rungs)


def _within_budget(plan: Plan) -> Plan:
    """Along a singular model's ridges the coordinates never mix, and would take any number of moves.

    The energy mixes much sooner, and a sweep's checks fail if it does not.
    """
    share = costs.CHAIN_BUDGET / 4 / max(plan.particle_count * plan.annealing_work, 1)
    return replace(plan, moves=np.ceil(min(share, 1) * plan.moves).astype(int))


def _moves(rung: Rung, colder: list[Rung], fine: bool) -> int:
    """At a slow rung the particles lag, which makes log Z too low in every chain alike.

    It matters most at a bottleneck, where the posterior changes abruptly and then mixes well again.
    """
    if rung.time <= SLOW_TIME:
        return rung.moves
    if fine:
        return 2 * rung.moves
    is_quick_again = statistics.median([other.time for other in colder] or [SLOW_TIME]) < SLOW_TIME
    return _BOTTLENECK_FACTOR * rung.moves if is_quick_again and rung.moves <= MAX_MOVES else rung.moves


def _mixing_lam(rungs: Sequence[Rung]) -> float:
    """Beyond a slow rung the particles may move freely again, but each within its own mode."""
    free = takewhile(lambda rung: rung.tuning.step >= _FREE_STEP and rung.time <= _FREE_TIME, rungs[1:])
    return max((rung.lam for rung in free), default=0.0)


def _particle_count(pilot: Pilot, plan: Plan) -> int:
    """Enough for a precise log Z. A rung adds 1 / ESS - 1 to its variance, or more if it is slow."""
    rungs = pilot.climb.rungs
    variance = sum(
        (1 / rung.ess - 1) / math.tanh(0.5 * max(moves, 0.1) / rung.time)
        for rung, moves in zip(rungs[1:], plan.moves[1:], strict=True)
    )
    kl = -rungs[-1].log_z - rungs[-1].lam * finite_mean(rungs[-1].points.energy)
    needed = variance / (_FINE_VARIANCE if pilot.goal.fine else allowed_variance(kl))
    work = max(plan.annealing_work, 1)
    free = min(costs.CALL_OVERHEAD * (len(rungs) - 1) / work, 2 * costs.BATCH)
    count = min(max(needed, free), costs.CHAIN_BUDGET / work, 8 * costs.BATCH)
    if pilot.samplers[pilot.sampler].on_jax and (
        2 * count >= costs.BATCH or pilot.target.size <= costs.LARGE
    ):
        return 2 * costs.BATCH  # As the pilot has, whose compiled code then serves. Only far fewer would pay.
    return 16 * max(math.ceil(count / 16), 1)

"""The pilot at one temperature: how it tunes a sampler there, and how many moves that sampler needs."""

import math
from typing import NamedTuple

import numpy as np

from gibbspost.sampling.kernels.base import Points, Sampler, move_in_turns
from gibbspost.sampling.pilot.statistics import autocorrelation, energy_drift
from gibbspost.sampling.plan import Tuning

# A rung gets moves until the autocorrelation is this low.
_TARGET_CORRELATION = 0.7
# A few moves are enough for one rung, since its neighbours help.
MAX_MOVES = 4
# A rung is slow if its autocorrelation time is more than this many moves.
SLOW_TIME = 2.0
# Particles are out of equilibrium when their energy drifts down by this many standard errors.
_DRIFT_Z_SCORE = 3.5
# The extra moves for that are capped: a model that never catches up, such as a network, would use any number.
_MAX_EXTRA_MOVES = 48
# Where a move is cheap, the cap is as many as take this much work for one particle.
_EXTRA_WORK = 4e6
# In a funnel, log Z runs low unless particles enter the neck. So slow rungs get moves of several step sizes
# until the autocorrelation is this low.
_MIXED_BELOW = 0.15
# Over all rungs. It bounds the cost of a model that is always slow.
_MAX_MIXING_MOVES = 300


class Rung(NamedTuple):
    """The pilot's particles after a rung's moves.

    Attributes:
        time: The moves in which the particles' autocorrelation falls by a factor of e.
        work: The counted work of one move of one particle, on the rows that the pilot had.
        ess: The relative ESS that the reweighting to this rung left.
        share: The share of the rows that the pilot had.
    """

    lam: float
    tuning: Tuning
    points: Points
    log_z: float = 0.0
    moves: int = 0
    time: float = 1.0
    work: float = 0.0
    ess: float = 1.0
    share: float = 1.0


class Tuner:
    """Moves the pilot's particles, and keeps its budgets for extra moves."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._extra_moves = 0
        self._mixing_moves = 0

    def tune_and_move(self, sampler: Sampler, old: Rung, *, mix: bool = True) -> Rung:
        rung = self._equilibrate(sampler, old.points, self._measure(sampler, old))
        return self._mix(sampler, old.points, rung) if mix and rung.time > SLOW_TIME else rung

    def _measure(self, sampler: Sampler, rung: Rung) -> Rung:
        """Move until the particles begin to forget where they were, and then adapt the tuning to them."""
        tuning = rung.tuning.at(rung.lam)
        points = rung.points
        acceptances: list[float] = []
        correlation = 1.0
        while correlation > _TARGET_CORRELATION and len(acceptances) < MAX_MOVES:
            points = sampler.move(points.z, tuning, [self._rng])
            acceptances.append(float(points.acceptance.mean()))
            correlation = autocorrelation(rung.points, points, scale_free=sampler.target.scale_free)
        return rung._replace(
            work=sampler.cost(tuning, points.mean_steps),
            tuning=sampler.adapt(tuning, points.z, float(np.mean(acceptances)), self._rng),
            points=points,
            moves=len(acceptances),
            time=len(acceptances) / -math.log(min(max(correlation, 0.05), 0.99)),
        )

    def _moved(self, sampler: Sampler, rung: Rung, moves: int, step_sizes: int) -> Rung:
        points = move_in_turns(sampler, rung.points.z, rung.tuning, [self._rng], moves, step_sizes)
        return rung._replace(points=points, moves=rung.moves + moves)

    def _equilibrate(self, sampler: Sampler, before: Points, rung: Rung) -> Rung:
        """Move on for as long as the energy drifts down.

        It drifts where the posterior changes abruptly and the particles lag behind, which biases log Z low.
        """
        limit = _DRIFT_Z_SCORE
        budget = max(_MAX_EXTRA_MOVES, _EXTRA_WORK / rung.work)
        while self._extra_moves + MAX_MOVES <= budget and energy_drift(before, rung.points) > limit:
            before = rung.points
            limit = _DRIFT_Z_SCORE / 2
            rung = self._moved(sampler, rung, MAX_MOVES, 1)
            self._extra_moves += MAX_MOVES
        return rung

    def _mix(self, sampler: Sampler, before: Points, rung: Rung) -> Rung:
        """Move on with steps of every size until `before` is forgotten."""
        sizes = sampler.step_sizes
        budget = min(self._mixing_moves + _MAX_EXTRA_MOVES, _MAX_MIXING_MOVES)
        while (
            sizes > 1 and self._mixing_moves < budget and autocorrelation(before, rung.points) > _MIXED_BELOW
        ):
            rung = self._moved(sampler, rung, sizes, sizes)
            self._mixing_moves += sizes
        return rung

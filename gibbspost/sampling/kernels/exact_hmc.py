"""Exact HMC for the 0-1 loss on linear scores. It has no step size, and no error to correct."""

import math
from collections.abc import Callable
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import special

from gibbspost.models.target import Target
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.compiled import exact_moves
from gibbspost.sampling.kernels.compiled.fitted import FittedSampler
from gibbspost.sampling.kernels.compiled.flights import ELLIPSE, LINE, RAY, Field, blank_flight, field_of
from gibbspost.sampling.kernels.compiled.frames import BLOCK, Frame, empty_frame, frame_of
from gibbspost.sampling.kernels.compiled.history import History, blank_history
from gibbspost.sampling.kernels.compiled.hyperplanes import most_planes
from gibbspost.sampling.kernels.compiled.sampler import CompiledSampler
from gibbspost.sampling.plan import Tuning

# `"auto"` takes exact HMC up to this many planes, whose Gram matrix then holds 256 MiB.
MOST_PLANES = 8192
# Just short of a quarter turn, after which a free flight has forgotten its start and tan t has a pole.
_QUARTER_TURN = 1.5
# The longest straight flight, in standard deviations of the fit.
_STRAIGHT_TIME = 0.7
# Near planes are added until the far ones make the log density vary by less than this, up to a cap.
_FAR_VARIANCE, _MOST_NEAR_BLOCKS = 2.5, 16
# An excursion is dropped after this many flights for each squared level: a random walk would long be home.
_EXCURSION = 50
# A colder level's flights are shorter, by this power of lam, since they stay within one well anyway.
_POWER = 0.7


class _Flying(CompiledSampler):
    """What both kinds of flight share: their tempering, and the work of an event."""

    can_temper = True

    def tempered(self, levels: np.ndarray) -> Self:
        other = copy(self)
        other.levels, other.visits = levels, []
        return other

    def fly(
        self,
        field: Field,
        far: Frame,
        path: int,
        time: float,
        tuning: Tuning,
        starts: np.ndarray,
        thinning: int,
        rng: Any,
        history: History,
    ) -> None:
        lams, log_z = self.levels.T.copy() if len(self.levels) else np.array([[tuning.lam], [0.0]], float)
        times = time * (lams[-1] / lams) ** _POWER if len(lams) > 1 else np.array([time])
        levels = exact_moves.Levels(lams, log_z, times, int(_EXCURSION * len(lams) ** 2))
        visits = np.zeros((2, len(lams)))
        exact_moves.run_chains(
            field,
            blank_flight(field),
            far,
            path,
            levels,
            visits,
            starts,
            thinning,
            rng,
            history,
            self.placement.stop,
        )
        if len(self.levels):
            self.visits.append(visits)

    def flight_work(self, events: float, planes: int, each: float) -> float:
        # A Gram matrix beyond the cache is read at the speed of memory.
        each += 0.08 * (planes > 1000) + 0.2 * (planes > 2500)
        dim = self.target.dim
        flights = max(len(self.levels), 1)
        return flights * (500 + 12 * dim + planes * (1.5 + 0.06 * dim)) + events * (
            60 + 0.3 * dim + each * planes
        )


class ExactHMC(_Flying):
    """Flights under the prior, among all planes."""

    pilot_particles = 128

    @classmethod
    def suits(cls, target: Target) -> bool:
        return most_planes(target) <= MOST_PLANES

    def runner(self, tuning: Tuning) -> Callable[[np.ndarray, int, int, np.random.Generator], History]:
        field, far = self.kept("field", self._field)
        path = RAY if self.target.scale_free else ELLIPSE

        def run(z: np.ndarray, count: int, thinning: int, rng: np.random.Generator) -> History:
            history = blank_history(len(z), count, z.shape[1])
            self.fly(field, far, path, _QUARTER_TURN, tuning, z, thinning, rng, history)
            return history

        return run

    def _field(self) -> tuple[Field, Frame]:
        return field_of(self.planes), empty_frame()

    def first_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        # Under the prior a flight of time t crosses a share t / π of the planes.
        return self.adapt(super().first_tuning(z, rng), 1.0, len(self.planes.jumps) * _QUARTER_TURN / math.pi)

    def work(self, tuning: Tuning) -> float:
        each = 0.18 if self.target.scale_free else 0.35
        return self.flight_work(float(tuning.leaps), len(self.planes.jumps), each)


class NearHMC(_Flying, FittedSampler[tuple[Field, Frame]]):
    """Straight flights under a fit's covariance, among the planes near its centre.

    A Metropolis test on the far planes and the prior makes them exact. They serve a cold posterior on many
    rows, whose energy is a field of narrow wells.
    """

    fewest_rows = 1000

    def key(self, tuning: Tuning) -> tuple[Any, ...]:
        return (*super().key(tuning), float(tuning.lam))

    def prepare(self, fit: Fit, tuning: Tuning) -> tuple[Field, Frame]:
        frame = frame_of(self.planes, fit)
        flips = special.ndtr(-np.abs(frame.offsets))
        variances = float(tuning.lam) ** 2 * (frame.jumps**2 * flips).sum(axis=1)[::-1].cumsum()
        near, far = frame.split(int(np.clip((variances > _FAR_VARIANCE).sum(), 1, _MOST_NEAR_BLOCKS)))
        return field_of(near), far

    def run(
        self,
        ready: tuple[Field, Frame],
        tuning: Tuning,
        u: np.ndarray,
        thinning: int,
        rng: Any,
        history: History,
    ) -> None:
        self.fly(*ready, LINE, _STRAIGHT_TIME, tuning, u, thinning, rng, history)

    def first_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        return self.adapt(super().first_tuning(z, rng), 1.0, BLOCK)

    def preparation(self, tuning: Tuning) -> float:
        return super().preparation(tuning) + 1.5 * self.prepared(tuning)[1][0].gram.size

    def work(self, tuning: Tuning) -> float:
        field, far = self.prepared(tuning)[1]
        tested = BLOCK * np.searchsorted(far.nearest, math.sqrt(self.target.dim))
        return self.flight_work(float(tuning.leaps), len(field.jumps), 0.18) + tested * 0.05 * self.target.dim

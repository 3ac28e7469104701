"""Exact HMC for the 0-1 loss on linear scores. It has no step size, and no error to correct."""

import math
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from gibbspost.models.target import Target
from gibbspost.sampling import costs
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.base import Placement
from gibbspost.sampling.kernels.compiled import exact_moves
from gibbspost.sampling.kernels.compiled.fitted import FittedSampler
from gibbspost.sampling.kernels.compiled.flights import ELLIPSE, LINE, RAY, Field, blank_flight, field_of
from gibbspost.sampling.kernels.compiled.frames import BLOCK, Frame, empty_frame, frame_of
from gibbspost.sampling.kernels.compiled.history import History, blank_history
from gibbspost.sampling.kernels.compiled.sampler import CompiledSampler, Runner
from gibbspost.sampling.plan import Tuning

# Just short of a quarter turn, after which a free flight has forgotten its start and tan t has a pole.
_FLIGHT_TIME = 1.5
# The longest straight flight, in standard deviations of the fit.
_STRAIGHT_FLIGHT_TIME = 0.7
# Near planes are added until the far ones make the log density vary by less than this, up to a cap.
_FAR_VARIANCE = 2.5
_MAX_NEAR_BLOCKS = 16
# An excursion is dropped after this many flights for each squared level: a random walk would long be home.
_MAX_EXCURSION_FLIGHTS = 50
# A colder level's flights are shorter, by this power of lam, since they stay within one well anyway.
_FLIGHT_TIME_EXPONENT = 0.7


class _Flying(CompiledSampler):
    """What both kinds of flight share: their tempering, and the work of an event."""

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        super().__init__(target, placement)
        self.levels = np.zeros((0, 2))
        self.visits: list[np.ndarray] = []

    def tempered(self, levels: np.ndarray) -> Self:
        other = copy(self)
        other.levels = levels
        other.visits = []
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
        times = time * (lams[-1] / lams) ** _FLIGHT_TIME_EXPONENT if len(lams) > 1 else np.array([time])
        levels = exact_moves.Levels(lams, log_z, times, int(_MAX_EXCURSION_FLIGHTS * len(lams) ** 2))
        visits = np.zeros((2, len(lams)))
        course = field, blank_flight(field), far, path, levels
        exact_moves.run_chains(*course, visits, starts, thinning, rng, history, self.placement.stop)
        if len(self.levels):
            self.visits.append(visits)

    def _cost(self, field_size: int, events: float, *, curved: bool = False) -> float:
        return costs.flights(self.target.dim, field_size, max(len(self.levels), 1), events, curved=curved)


class ExactHMC(_Flying):
    """Flights under the prior, among all planes."""

    pilot_particles = 128

    def runner(self, tuning: Tuning) -> Runner:
        field, far = self.kept("field", lambda: (field_of(self.planes), empty_frame()))
        path = RAY if self.target.scale_free else ELLIPSE

        def run(z: np.ndarray, count: int, thinning: int, rng: np.random.Generator) -> History:
            history = blank_history(len(z), count, z.shape[1])
            self.fly(field, far, path, _FLIGHT_TIME, tuning, z, thinning, rng, history)
            return history

        return run

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        """A step is an event. Under the prior a flight of time t crosses a share t / π of the planes."""
        planes = len(self.planes.jumps)
        events = planes * _FLIGHT_TIME / math.pi if steps is None else steps
        return self._cost(planes, events, curved=not self.target.scale_free)


class NearHMC(_Flying, FittedSampler[tuple[Field, Frame]]):
    """Straight flights under a fit's covariance, among the planes near its centre.

    A Metropolis test on the far planes and the prior makes them exact. They serve a cold posterior on many
    rows, whose energy is a field of narrow wells.
    """

    def key(self, tuning: Tuning) -> tuple[Any, ...]:
        return (*super().key(tuning), float(tuning.lam))

    def prepare(self, fit: Fit, tuning: Tuning) -> tuple[Field, Frame]:
        frame = frame_of(self.planes, fit)
        flips = special.ndtr(-np.abs(frame.offsets))
        variances = float(tuning.lam) ** 2 * (frame.jumps**2 * flips).sum(axis=1)[::-1].cumsum()
        near, far = frame.split(int(np.clip((variances > _FAR_VARIANCE).sum(), 1, _MAX_NEAR_BLOCKS)))
        return field_of(near), far

    def runner(self, tuning: Tuning, share: float = 1.0) -> Runner:
        assert share == 1
        fit, (field, far) = self.prepared(tuning)
        return self.on_fit(fit, partial(self.fly, field, far, LINE, _STRAIGHT_FLIGHT_TIME, tuning))

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        field, far = self.prepared(tuning)[1]
        tested = BLOCK * float(np.searchsorted(far.nearest, math.sqrt(self.target.dim)))
        events = BLOCK if steps is None else steps
        return self._cost(len(field.jumps), events) + costs.far_test(self.target.dim, tested)

"""A compiled sampler that works in the coordinates of a fit, which its tuning holds."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np

from gibbspost.sampling import precision
from gibbspost.sampling.fit import Fit
from gibbspost.sampling.kernels.base import Generators, Points
from gibbspost.sampling.kernels.compiled.curvature import reshaped
from gibbspost.sampling.kernels.compiled.frames import BLOCK
from gibbspost.sampling.kernels.compiled.history import History, blank_history
from gibbspost.sampling.kernels.compiled.sampler import CompiledSampler, Runner
from gibbspost.sampling.plan import Tuning

Prepared = TypeVar("Prepared")
# A fresh fit is refined this many times, since each refit keeps some of the last one's shape.
_REFITS = 3
# With fewer particles, the fit is corrected from the rows by Newton steps.
_MIN_PARTICLES_PER_PARAMETER = 8
_NEWTON_STEPS = 3


class FittedSampler(CompiledSampler, Generic[Prepared]):
    def fit_of(self, tuning: Tuning) -> Fit:
        return self.prepared(tuning)[0]

    @abstractmethod
    def runner(self, tuning: Tuning, share: float = 1.0) -> Runner:
        """At this `share` of a bridge from the fit."""

    def move_between(
        self, fit: Fit, share: float, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int
    ) -> tuple[Points, np.ndarray]:
        points = self._moved(self.runner(tuning, share), z, tuning, rngs, moves)
        return points, fit.log_ratio(points.z)

    @abstractmethod
    def prepare(self, fit: Fit, tuning: Tuning) -> Prepared:
        """The planes as the loop needs them under this fit."""

    def key(self, tuning: Tuning) -> tuple[Any, ...]:
        """What `prepare` depends on."""
        return tuning.center.tobytes(), tuning.factor.tobytes()

    def prepared(self, tuning: Tuning) -> tuple[Fit, Prepared]:
        """Chains at the same rung share it. It is as large as the data, so few are kept."""
        lock, recent = self.kept("prepared", lambda: (Lock(), OrderedDict[Any, Any]()))
        key = type(self).prepare, *self.key(tuning)
        found: list[Any]
        with lock:
            own_lock, found = recent[key] = recent.pop(key, None) or (Lock(), [])
            while len(recent) > max(2, 2_000_000 // self.target.size):
                recent.popitem(last=False)
        with own_lock:
            if not found:
                fit = Fit.held_by(tuning)
                found += [fit, self.prepare(fit, tuning)]
        return found[0], found[1]

    def on_fit(
        self, fit: Fit, loop: Callable[[np.ndarray, int, np.random.Generator, History], None]
    ) -> Runner:
        """The runner of a `loop(starts, thinning, generator, history)` in the fit's coordinates."""

        def run(z: np.ndarray, count: int, thinning: int, rng: np.random.Generator) -> History:
            u, covered = fit.whiten(z)
            history = blank_history(len(z), count, fit.rank)
            loop(np.ascontiguousarray(u), thinning, rng, history)
            history = history._replace(z=fit.colour(history.z, rng))
            if not covered.all():  # No move leaves the fit's hemisphere, so a point outside it stays put.
                history.z[~covered] = z[~covered, None]
                history.acceptance[~covered] = 0
                history.energy[~covered] = self.energies(z[~covered])[:, None]
                history.hamiltonian[~covered] = np.nan
            return history

        return run

    @property
    def stakes(self) -> np.ndarray:
        """The terms of the energy."""
        return self.planes.jumps

    def check_precision(self, tuning: Tuning, energy: np.ndarray) -> None:
        """A frame's blocks are summed in float32."""
        jumps = self.stakes
        size = precision.typical_size(energy)
        rounding = precision.rounding_of_sum(min(size, BLOCK * float(jumps.max(initial=0))), jumps)
        precision.require_resolved(float(tuning.lam), size, rounding)

    def init_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        tuning = super().init_tuning(z, rng)
        for _ in range(_REFITS):
            tuning = self.adapt(tuning, z, 1.0, rng)
        return tuning

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        fit = Fit.held_by(tuning).refitted(z.astype(np.float64), scale_free=self.target.scale_free)
        if len(z) < _MIN_PARTICLES_PER_PARAMETER * self.target.dim:
            for _ in range(_NEWTON_STEPS):
                fit = reshaped(fit, self.planes, float(tuning.lam))
        return fit.into(tuning)

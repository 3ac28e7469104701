"""Annealing from a fit q to the posterior, through the densities q^(1 - t) × posterior^t."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from gibbspost.sampling.kernels.base import Generators, Points, Sampler
from gibbspost.sampling.plan import Tuning


@runtime_checkable
class AroundFit(Protocol):
    """A sampler that can move on a bridge."""

    def fit_of(self, tuning: Tuning) -> Any:
        """The `Fit` or the `Mixture` that the tuning holds."""

    def move_between(
        self, fit: Any, share: float, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int
    ) -> tuple[Points, np.ndarray]:
        """(the points after any number of moves at t = `share`, their ln(q / P)). P and q are normalised."""


class Bridge(Sampler):
    """The sampler whose prior is the fit in `end`, and whose energy is E + ln(q / P) / `lam`.

    Annealing it from exact draws of `fit`, from 0 to `lam`, ends at the posterior with the same Zhat. Its own
    tunings leave the fit out, since that can be as large as the data. `end.lam` may be rounded to float32.
    """

    def __init__(self, kernel: Sampler, end: Tuning, lam: float) -> None:
        assert isinstance(kernel, AroundFit)
        super().__init__(kernel.target, kernel.placement)
        self.fit = kernel.fit_of(end)
        self._kernel = kernel
        self._end = end
        self._lam = lam

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        return self.move(z, tuning, [np.random.default_rng(0)], 0)._replace(z=z)

    def move(self, z: np.ndarray, tuning: Tuning, rngs: Generators, moves: int = 1) -> Points:
        share = float(tuning.lam) / float(self._end.lam)
        own = self._end.with_steps_of(tuning)
        points, log_ratio = self._kernel.move_between(self.fit, share, z, own, rngs, moves)
        with np.errstate(invalid="ignore"):
            energy = points.energy + log_ratio / self._lam
        return points._replace(energy=np.where(np.isnan(energy), np.inf, energy))

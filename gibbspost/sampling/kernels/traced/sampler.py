"""A sampler whose moves JAX compiles: its device, its batches, and its tuning."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from gibbspost.models.target import Target
from gibbspost.models.user.functions import precision
from gibbspost.sampling import costs
from gibbspost.sampling.kernels.base import Generators, Placement, Points, Sampler
from gibbspost.sampling.kernels.traced import adaptation
from gibbspost.sampling.plan import Tuning, unit_tuning
from gibbspost.sampling.precision import require_resolved, rounding_of_sum, too_narrow, typical_size

# Below this many rows × dimensions, a call's overhead matters more, and it takes two batches.
_SMALL_SIZE = 30_000

# Ranking a row among the others costs about as much as this many more dimensions.
_RANKING_COST_IN_DIMS = 200

# The samplers of one target share its rows on each device.
_PLACED = WeakKeyDictionary[Target, dict[Any, Target]]()


class TracedSampler(Sampler):
    on_jax = True

    def __init__(self, target: Target, placement: Placement | None = None) -> None:
        super().__init__(target, placement)
        self.size = max(target.weights.size, target.observations) * (
            target.dim + _RANKING_COST_IN_DIMS * target.loss.kind.ranks
        )
        with self.settings():
            placed = _PLACED.setdefault(target, {})
            if self.placement.device not in placed:
                placed[self.placement.device] = jax.device_put(target)
        self.on_device = placed[self.placement.device]

    @contextmanager
    def settings(self) -> Iterator[None]:
        with precision(self.target.dtype == np.float64), jax.default_device(self.placement.device):
            yield

    def init_tuning(self, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        return self.with_width(adaptation.with_mass(unit_tuning(self.target), z, trust=True), z, rng)

    def adapt(self, tuning: Tuning, z: np.ndarray, acceptance: float, rng: np.random.Generator) -> Tuning:
        smoothed = self.target.is_smoothed
        # The step and the widths of a smoothed force are matched to the mass that is fitted along the axes.
        with_mass = adaptation.with_mass if smoothed else adaptation.with_whitened_mass
        tuning = adaptation.with_step(tuning, acceptance, smoothed=smoothed)
        return self.with_width(with_mass(tuning, z), z, rng)

    def cost(self, tuning: Tuning, steps: float | None = None) -> float:
        return (float(tuning.leapfrog_steps) + 1) * costs.gradient_pass(self.target)

    def check_precision(self, tuning: Tuning, energy: np.ndarray) -> None:
        target = self.target
        eps = float(np.finfo(target.dtype).eps)
        size = typical_size(energy)
        rounding = rounding_of_sum(size, target.weights) if target.loss.kind.counts_errors else size * eps
        require_resolved(float(tuning.lam), size, rounding)
        spread = np.concatenate([np.abs(np.diag(tuning.factor)), tuning.scale])
        if (spread < 30 * eps * np.abs(tuning.center)).any():
            raise too_narrow(float(tuning.lam), target.dtype.name)

    def with_width(self, tuning: Tuning, z: np.ndarray, rng: np.random.Generator) -> Tuning:
        """The tuning with each row's smoothing width. Only a sampler that follows a force has any."""
        return tuning

    def noise(self, rngs: Generators, points: int, method: str, *axes: int) -> np.ndarray:
        """points × axes random numbers, from the generators' `method`."""
        shape = (points // len(rngs), *axes)
        parts = [getattr(rng, method)(size=shape, dtype=self.target.dtype) for rng in rngs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def in_batches(self, kernel: Callable[..., Any], shared: tuple[Any, ...], *arrays: np.ndarray) -> Points:
        """`kernel(target, *shared, *arrays)`, whose result is packed as `potential.packed` does it."""
        count = len(arrays[0])
        cpu_batch = costs.BATCH * (2 if self.size < _SMALL_SIZE else 1)
        size = count if self.placement.batched else min(cpu_batch, count)

        def run(start: int) -> np.ndarray:
            self.placement.check()
            rows: Any = slice(start, start + size)
            if start + size > count:  # Repeat the last particle, so that every batch has one shape.
                rows = np.minimum(np.arange(start, start + size), count - 1)
            batch = (array[rows].astype(self.target.dtype, copy=False) for array in arrays)
            with self.settings():
                return np.asarray(kernel(self.on_device, *shared, *batch))

        spread = self.placement.spread
        packed = run(0) if size == count else np.concatenate(list(spread(run, range(0, count, size))))
        z = packed[:count, :-3]
        energy, acceptance, nans = packed[:count, -3:].T
        return Points(np.ascontiguousarray(z), energy, acceptance, nans.astype(np.int64))

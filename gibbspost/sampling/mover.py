"""Drives the compiled kernels over any number of particles, from NumPy and back to it."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from gibbspost.models.target import Target
from gibbspost.models.user_functions import precision
from gibbspost.sampling import kernels
from gibbspost.sampling.kernels import Points
from gibbspost.sampling.tuning import Tuning

# A CPU moves this many particles at a time, so that their scores stay in cache.
CPU_BATCH = 128
_JITTER = 0.3


class Mover:
    """A target placed on one device.

    Args:
        batch: The particles in one compiled call. None puts them all in one, as suits an accelerator.
        spread: A `map` that may run the batches on several threads. The results do not depend on it.
        check: Called before each compiled call. It raises to stop the run.
    """

    def __init__(
        self,
        target: Target,
        sampler: str,
        *,
        device: Any = None,
        batch: int | None = CPU_BATCH,
        spread: Callable[..., Iterable[Any]] = map,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self.sampler, self.dtype, self.check = sampler, target.dtype, check
        self._device, self._batch, self._spread = device, batch, spread
        with self.settings():
            self.target = jax.device_put(target)

    @contextmanager
    def settings(self) -> Iterator[None]:
        with precision(self.dtype == np.float64), jax.default_device(self._device):
            yield

    def reweighted(self, weights: np.ndarray) -> "Mover":
        """The same mover with one weight for each row. Nothing is compiled again."""
        other = copy.copy(self)
        with self.settings():
            other.target = jax.device_put(self.target.reweighted(weights))
        return other

    def draw_prior(self, rngs: Sequence[np.random.Generator], each: int) -> np.ndarray:
        with self.settings():
            return np.concatenate([self.target.draw_prior(rng, each) for rng in rngs])

    def redraw_radius(self, z: np.ndarray, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        """An exact Gibbs update of |z|, where the target allows it."""
        if not self.target.scale_free:
            return z
        radius = np.sqrt(np.concatenate([rng.chisquare(z.shape[1], len(z) // len(rngs)) for rng in rngs]))
        return z * (radius / np.linalg.norm(z, axis=1)).astype(self.dtype)[:, None]

    def evaluate(self, z: np.ndarray, tuning: Tuning) -> Points:
        """The points at `z`. A NaN loss is counted, and gives an infinite energy."""
        zeros, still = np.zeros(len(z), self.dtype), np.zeros_like(z)
        points = Points(z, zeros, zeros, still, np.zeros(len(z), np.int32))  # type: ignore[arg-type]
        if self.sampler == "slice":
            energy, log_prior = self._in_batches(kernels.exact_values, (), z)
            points = points._replace(energy=energy, log_prior=log_prior)
        else:
            once = tuning._replace(leaps=np.ones_like(tuning.leaps))
            points = self._in_batches(kernels.hmc_move, (once,), points, still, zeros, zeros)[0]
        nans = np.isnan(points.energy)
        cleaned: dict[str, Any] = {
            "energy": np.where(nans, np.inf, points.energy),
            "nans": nans.astype(np.int32),
        }
        return points._replace(**cleaned)

    def move(
        self, points: Points, tuning: Tuning, rngs: Sequence[np.random.Generator]
    ) -> tuple[Points, np.ndarray]:
        """One move of every point, and its acceptance. Each generator serves an equal run of the points."""
        each, dim = len(points.z) // len(rngs), points.z.shape[1]

        def draw(method: str, *shape: int) -> np.ndarray:
            parts = [getattr(rng, method)((each, *shape), dtype=self.dtype) for rng in rngs]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        if self.sampler == "slice":
            normals = draw("standard_normal", kernels.SLICE_UPDATES, dim)
            uniforms = draw("random", kernels.SLICE_UPDATES, kernels.SLICE_TRIES + 2)
            return self._in_batches(kernels.slice_move, (tuning,), points, normals, uniforms)
        momentum, jitter = draw("standard_normal", dim), 1 + _JITTER * (2 * draw("random") - 1)
        return self._in_batches(
            kernels.hmc_move, (tuning,), points, momentum, jitter, -draw("standard_exponential")
        )

    def score_spread(self, z: np.ndarray, velocity: np.ndarray) -> np.ndarray:
        with self.settings():
            return np.asarray(kernels.score_spread(self.target, z[:CPU_BATCH], velocity[:CPU_BATCH]))

    def _in_batches(self, kernel: Callable[..., Any], shared: tuple[Any, ...], *per_particle: Any) -> Any:
        leaves, structure = jax.tree.flatten(per_particle)
        count = len(leaves[0])
        size = min(self._batch or count, count)

        def run(start: int) -> Any:
            self.check()
            rows: Any = slice(start, start + size)
            if start + size > count:  # Repeat the last particle, so that every batch has one shape.
                rows = np.minimum(np.arange(start, start + size), count - 1)
            with self.settings():
                result = kernel(
                    self.target, *shared, *jax.tree.unflatten(structure, [leaf[rows] for leaf in leaves])
                )
            return jax.tree.map(np.asarray, result)

        if size == count:
            return run(0)
        parts = list(self._spread(run, range(0, count, size)))
        return jax.tree.map(lambda *pieces: np.concatenate(pieces)[:count], *parts)

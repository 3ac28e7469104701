"""Draws from a warm posterior, which importance weights turn into draws for any bootstrap sample.

With few parameters, the posteriors of most resamples lie within a warmer posterior of the full data. One
table of each draw's loss on each row then gives all of their energies, as a product of matrices.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gibbspost.sampling.kernels.base import Sampler
from gibbspost.sampling.plan import Tuning
from gibbspost.sampling.weights import resample

# From sets × rows weights and n points to sets × n.
Energies = Callable[[np.ndarray, np.ndarray], np.ndarray]

# With more parameters the weights are too uneven to serve.
_MAX_DIM = 20
# More rows × resamples would take too much memory.
_MAX_WEIGHTS = 2e7
# The losses of about this many points × rows are held at once.
_TABLE_SIZE = 1e6
# A resample is served if its weights rest on this share of the particles. One particle's draws count as one,
# so slow moves cannot flatter the count.
_MIN_ESS = 0.2
# A pool serves a lam that lies within this factor of the one that it was made for.
_MAX_LAM_RATIO = 1.6


def suits(dim: int, rows: int, resamples: int) -> bool:
    return dim <= _MAX_DIM and rows * resamples <= _MAX_WEIGHTS


def warming(dim: int) -> float:
    """lam over its pool's lam. About 2 is best for normal posteriors; few dimensions can afford a margin."""
    return 1.3 + 2.5 / math.sqrt(dim)


@dataclass(frozen=True)
class Pool:
    """`z` holds particles × moves × dim draws of the full data's posterior at `lam`."""

    lam: float
    z: np.ndarray
    energy: np.ndarray

    @classmethod
    def drawn(cls, sampler: Sampler, tuning: Tuning, z: np.ndarray, rng: np.random.Generator) -> "Pool":
        visited = [sampler.move(z, tuning, [rng])]
        while len(visited) < min(16 + 8 * z.shape[1], 64):
            visited.append(sampler.move(visited[-1].z, tuning, [rng]))
        energy = np.stack([points.energy for points in visited], axis=1).astype(np.float64)
        return cls(float(tuning.lam), np.stack([points.z for points in visited], axis=1), energy)

    def serves(self, lam: float) -> bool:
        return 1 / _MAX_LAM_RATIO < lam / (self.lam * warming(self.z.shape[2])) < _MAX_LAM_RATIO

    def energies(self, of_points: Energies, weights: np.ndarray) -> np.ndarray:
        """sets × draws, from the sets × rows `weights`."""
        z = self.z.reshape(-1, self.z.shape[2])
        blocks = np.array_split(z, min(math.ceil(len(z) * weights.shape[1] / _TABLE_SIZE), len(z)))
        return np.concatenate([of_points(weights, block) for block in blocks], axis=1)

    def take(
        self, lam: float, energy: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """(points, their energies) from the posterior that `energy` has at `lam`. None if it lies too far."""
        log_weights = self.lam * self.energy.ravel() - lam * energy
        if not np.isfinite(log_weights).all():
            return None
        log_weights -= log_weights.max()
        each = np.exp(log_weights).reshape(self.energy.shape).sum(axis=1)
        if each.sum() ** 2 < _MIN_ESS * len(each) * (each @ each):
            return None
        chosen = resample(log_weights, rng, len(each))
        return self.z.reshape(len(energy), -1)[chosen], energy[chosen]

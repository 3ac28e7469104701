"""What the pilot reads from its particles: how far lam may rise, and how well the moves mix."""

import math

import numpy as np

from gibbspost.sampling.kernels.base import Points

# Modes are sought along this many principal axes.
_PRINCIPAL_AXES = 3
# Of kurtosis less squared skewness. Two normal modes fall below it once they are 5 to 9 deviations apart.
_BIMODAL_LIMIT = 1.5
# A coordinate of the uniform law on a circle already has 1.5.
_BIMODAL_LIMIT_ON_CIRCLE = 1.2


def next_rise(energy: np.ndarray, max_rise: float, ess: float) -> float:
    """The rise of lam, up to `max_rise`, at which the relative ESS of finite energies falls to `ess`.

    The search is on a log scale, since a heavy-tailed loss can need rises of any size.
    """
    finite = energy[np.isfinite(energy)].astype(np.float64)
    if not finite.size:
        return max_rise
    finite -= finite.min()

    def holds(rise: float) -> bool:
        weights = np.exp(-rise * finite)
        return bool(weights.sum() ** 2 >= ess * len(finite) * (weights @ weights))

    if holds(max_rise):
        return max_rise
    # Normal energies would need this rise. Widen a bracket around it until the answer lies inside.
    spread = float(finite.std())
    guess = math.sqrt(-math.log(ess)) / spread if 0 < spread < math.inf else max_rise
    low = high = math.log(min(guess, max_rise))
    reach = 0.15
    while not holds(math.exp(low)):
        high = low
        low = low - reach
        reach = 2 * reach
    while holds(math.exp(high)):
        low = high
        high = min(high + reach, math.log(max_rise) + 1e-9)
        reach = 2 * reach
    while high - low > 0.04:
        middle = (low + high) / 2
        if holds(math.exp(middle)):
            low = middle
        else:
            high = middle
    return math.exp(low)


def directions(z: np.ndarray) -> np.ndarray:
    """A redrawn radius makes every coordinate look lively, so it is left out."""
    return z / np.sqrt(np.einsum("...i,...i->...", z, z))[..., None]


def autocorrelation(before: Points, after: Points, *, scale_free: bool = False) -> float:
    """The larger of the energy's rank correlation and the coordinates' mean correlation, at least 0."""
    energy = _correlation(_ranks(before.energy), _ranks(after.energy))
    z = (directions(points.z) if scale_free else points.z for points in (before, after))
    return float(max(energy[0], _correlation(*z).mean(), 0))


def has_modes(z: np.ndarray, *, scale_free: bool) -> bool:
    """Whether the particles lie in separate clusters, along a coordinate or one of their principal axes.

    Kurtosis less squared skewness is 1 for two points of any weights, 1.8 for a uniform and 3 for a normal
    law.
    """
    z = directions(z) if scale_free else z.astype(np.float64)
    spread = z.std(axis=0)
    z = (z - z.mean(axis=0))[:, spread > 0] / spread[spread > 0]
    views = np.hstack([z, np.linalg.svd(z, full_matrices=False)[0][:, :_PRINCIPAL_AXES] * math.sqrt(len(z))])
    squares = views * views
    limit = _BIMODAL_LIMIT_ON_CIRCLE if scale_free and z.shape[1] == 2 else _BIMODAL_LIMIT
    return bool(((squares * squares).mean(axis=0) - (squares * views).mean(axis=0) ** 2 < limit).any())


def energy_drift(before: Points, after: Points) -> float:
    """How far the particles' energy has fallen, in standard errors. Signs alone count: tails can be heavy."""
    down = int((after.energy < before.energy).sum())
    up = int((after.energy > before.energy).sum())
    return (down - up) / math.sqrt(max(down + up, 1))


def finite_mean(values: np.ndarray) -> float:
    return float(values[np.isfinite(values)].astype(np.float64).mean())


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values)[:, None].astype(np.float64)


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first = first - first.sum(axis=0) / len(first)
    second = second - second.sum(axis=0) / len(second)
    size = np.sqrt(np.einsum("ij,ij->j", first, first)) * np.sqrt(np.einsum("ij,ij->j", second, second))
    return np.einsum("ij,ij->j", first, second) / np.where(size > 0, size, 1)

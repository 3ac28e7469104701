"""How often intervals cover, judged on bootstrap samples."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from gibbspost.calibration.bootstrap import FULL_SETS

# Draws stand for the posterior at another lam as long as reweighting leaves them this relative ESS.
_MIN_ESS = 0.5
# The multiples of lam to which they are reweighted.
_LAM_FACTORS = 1.03 ** np.arange(-37, 38)
# A parameter is identified if the data move it at least this much, beside the one that they move most.
_MIN_MOVEMENT = 0.5
# An interval is near its level if it has between these multiples of the length that would cover exactly.
_MIN_LENGTH = 0.84
_MAX_LENGTH = 1.35


def half_width(level: float) -> float:
    """Of a normal law's interval, in deviations."""
    return float(special.ndtri((1 + level) / 2))


def is_near(coverage: np.ndarray, level: float, bootstraps: int) -> np.ndarray:
    """Whether each coverage is near `level`. For 95% and 200 bootstraps, that is above 90% and below 100%."""
    low, high = (2 * special.ndtr(share * half_width(level)) - 1 for share in (_MIN_LENGTH, _MAX_LENGTH))
    return (low <= coverage) & (np.round(coverage * bootstraps) <= math.ceil(high * bootstraps))


@dataclass(frozen=True)
class Resampled:
    """Draws at `lam`, in sets: `FULL_SETS` for the full data, and then one for each resample.

    A resample's interval should contain the full data's mean. That is the check of Syring and Martin.

    Attributes:
        values: sets × draws × parameters.
        energy: sets × draws.
        both_ways: The full data's interval should also contain a resample's mean, and the worse share counts.
            Where the posterior is rough, as under a loss with steps, the first check leaves intervals short.
    """

    lam: float
    level: float
    values: np.ndarray
    energy: np.ndarray
    both_ways: bool

    def stretch(self, chosen: np.ndarray) -> float:
        """The factor by which the chosen parameters' intervals would have to grow to cover."""
        values = self.values[:, :, chosen]
        full = np.concatenate(values[:FULL_SETS])[None]
        resampled = values[FULL_SETS:]
        levels = [(1 - self.level) / 2, 0.5, (1 + self.level) / 2]
        needs = []
        for draws, means in ((resampled, full.mean(axis=1)), (full, resampled.mean(axis=1))):
            lower, middle, upper = np.quantile(draws, levels, axis=1, method="median_unbiased")
            reach = np.where(means > middle, upper - middle, middle - lower)
            factors = np.abs(means - middle) / np.maximum(reach, 1e-100) * _varies(values)
            needs.append(float(np.quantile(factors, self.level)))
        return max(needs) if self.both_ways else needs[0]

    @cached_property
    def movement(self) -> np.ndarray:
        """How far resampling moves each parameter, in its posterior's deviations. Calibration makes it 1."""
        resampled = self.values[FULL_SETS:]
        moved = resampled.mean(axis=1).var(axis=0, ddof=1)
        spread = resampled.var(axis=1).mean(axis=0)
        return np.sqrt(moved / np.maximum(spread, 1e-200)) * _varies(self.values)

    def identified(self, candidates: np.ndarray) -> np.ndarray:
        """The candidates that the data move. The others cover at any lam, and hide those that do not."""
        return candidates & (self.movement >= _MIN_MOVEMENT * self.movement[candidates].max())

    def calibrated(self, coverage: np.ndarray) -> np.ndarray:
        """Which intervals deserve the name. With few resamples, coverage alone cannot show one too long."""
        moved = (coverage < 1) | (self.movement >= _MIN_MOVEMENT)
        return is_near(coverage, self.level, len(self.values) - FULL_SETS) & moved

    def nearest(self, chosen: np.ndarray) -> tuple[float, np.ndarray]:
        """(the lam within reach at which the chosen parameters cover best, the coverage of each there)."""
        lams = self.lam * _LAM_FACTORS
        reached = {lam: weights for lam in lams if (weights := self._weights(lam)) is not None}
        values = self.values[:, :, chosen]
        gaps = np.array([abs(self._coverage(values, w).mean() - self.level) for w in reached.values()])
        best = np.flatnonzero(gaps <= gaps.min() + 1e-9)
        lam = list(reached)[best[len(best) // 2]]
        return float(lam), self._coverage(self.values, reached[lam])

    def _weights(self, lam: float) -> np.ndarray | None:
        """Each draw's share of its set at `lam`. None if too few draws would carry it."""
        energy = np.where(np.isfinite(self.energy), self.energy, 0).astype(np.float64)
        weights = special.softmax((self.lam - lam) * energy, axis=1)
        return weights if _MIN_ESS * weights.shape[1] * (weights**2).sum(axis=1).mean() <= 1 else None

    def _coverage(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        means = np.einsum("sd,sdp->sp", weights, values)
        tail = (1 - self.level) / 2
        offsets = values[FULL_SETS:] - means[:FULL_SETS].mean(axis=0)
        tails = [np.einsum("sd,sdp->sp", weights[FULL_SETS:], side) for side in (offsets <= 0, offsets >= 0)]
        coverage = (np.minimum(*tails) >= tail).mean(axis=0)
        if self.both_ways:
            full = np.concatenate(values[:FULL_SETS])
            shares = weights[:FULL_SETS].ravel()
            lower, upper = np.quantile(full, [tail, 1 - tail], axis=0, weights=shares, method="inverted_cdf")
            coverage = np.minimum(coverage, ((lower <= means) & (means <= upper))[FULL_SETS:].mean(axis=0))
        return np.where(_varies(values), coverage, 1.0)


def _varies(values: np.ndarray) -> np.ndarray:
    """A constant always covers, though its mean may miss it by a rounding error."""
    return np.ptp(values, axis=(0, 1)) > 0

"""Scalings of columns and targets. A scaling is part of the prior, so only the prior's rows may set it."""

from dataclasses import dataclass

import numpy as np

from gibbspost.data import Prepared

# A classifier's standardized columns are clipped here, so that no outlier sets a row's direction.
CLIP = 3.0


@dataclass(frozen=True)
class Scaling:
    """x -> (x - center) / scale, clipped to ±`clip` unless that is None."""

    center: np.ndarray
    scale: np.ndarray
    clip: float | None = None

    def transform(self, X: np.ndarray) -> np.ndarray:
        scaled = X - self.center
        scaled /= self.scale
        return scaled if self.clip is None else np.clip(scaled, -self.clip, self.clip, out=scaled)


def fit_scaling(rows: np.ndarray, *, standardize: bool, center: bool = True, clip: bool = True) -> Scaling:
    """The scaling that `rows` give. A constant column keeps its unit."""
    width = rows.shape[1]
    if not standardize:
        return Scaling(np.zeros(width), np.ones(width))
    # Dividing first keeps the squares of very large and very small values in range.
    size = np.abs(rows).max(axis=0)
    size[size == 0] = 1.0
    mean = (rows / size).mean(axis=0) if center else np.zeros(width)
    spread = np.sqrt(((rows / size - mean) ** 2).mean(axis=0))
    return Scaling(mean * size, np.where(spread > 1e-14, spread * size, 1.0), CLIP if clip else None)


def fit_target_scaling(data: Prepared, *, standardize: bool, center: bool) -> Scaling:
    """A target of several columns is left as it is, since only the loss knows what a score stands for."""
    if data.y.ndim > 1:
        return Scaling(np.zeros(1), np.ones(1))
    return fit_scaling(data.prior_rows.y[:, None], standardize=standardize, center=center, clip=False)

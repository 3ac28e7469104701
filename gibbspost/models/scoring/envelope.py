"""Which rows no member of a linear ensemble can flip. They need no scores.

An ellipsoid around the members' centre c holds every member w = c + L u, with |u| ≤ ρ. A row x then has a
score within ρ |Lᵀx| of the centre's, by Cauchy and Schwarz. That holds for any invertible L, so the members'
own covariance may choose it.
"""

from typing import NamedTuple

import numpy as np

from gibbspost.models.base import Draws, View

# Few of a block's rows are left to score, so a block may be this long.
SETTLED_BLOCK = 4096
# With more features than this, an ellipsoid is too loose to settle many rows.
_MAX_FEATURES = 64
# Room for float64's rounding, as a share of the weights' length.
_ROUNDING = 1e-9


class Envelope(NamedTuple):
    """`reach` is ρ L. A `cone` holds a positive multiple of each member, which serves without offsets."""

    center: np.ndarray
    reach: np.ndarray
    is_cone: bool

    def signs(self, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """For each row, the sign that every member gives its score, or 0 if they may differ."""
        if self.is_cone and offset.any():
            return np.zeros(len(matrix))
        scores = matrix @ self.center + offset
        spans = matrix @ self.reach
        return np.sign(scores) * (scores**2 > np.einsum("ij,ij->i", spans, spans))


def envelope_of(weights: np.ndarray, *, as_cone: bool) -> Envelope | None:
    """For members × features. None where it would not pay."""
    count, features = weights.shape
    if features > _MAX_FEATURES or count < 4 * features or not np.isfinite(weights).all():
        return None
    center = weights.mean(axis=0)
    if is_cone := bool(as_cone and (weights @ center).min() > 0):
        weights = weights * (center @ center / (weights @ center))[:, None]
    offsets = weights - center
    variances, axes = np.linalg.eigh(offsets.T @ offsets / count)
    floor = _ROUNDING * float(np.linalg.norm(weights, axis=1).max())
    if not floor > 0:
        return None
    deviations = np.sqrt(np.maximum(variances, 0)) + floor
    radius = np.linalg.norm(offsets @ axes / deviations, axis=1).max()
    return Envelope(center, (radius + 1e-3) * axes * deviations, is_cone)


def on_rows(affine: tuple[np.ndarray, np.ndarray], chosen: np.ndarray) -> View:
    """The view at some of the rows. It takes the weights by themselves, or as the one site of named draws."""
    matrix = np.ascontiguousarray(np.asarray(affine[0][chosen]).T)
    offset = affine[1][chosen]

    def scores(members: Draws | np.ndarray) -> np.ndarray:
        (weights,) = members.values() if isinstance(members, dict) else (members,)
        return (weights @ matrix + offset if offset.any() else weights @ matrix)[:, :, None]

    return View(scores)


def with_settled_rows(masses: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Each run's `class_masses` on all rows, from those on the rows whose `signs` are 0."""
    table = np.zeros((len(masses), len(signs), 3))
    table[:, :, 0] = signs < 0
    table[:, :, 1] = signs > 0
    table[:, signs == 0] = masses
    return table

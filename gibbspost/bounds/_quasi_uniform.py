"""Posteriors that give each voter and its negative a total mass of 1/n (V5, X2)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._checks import Array
from ._numerics import up


def quasi_uniform(
    w: ArrayLike, *, margin: float | None = None, voter_margins: ArrayLike | None = None
) -> Array:
    """w/(n max|w_j|): signed weights in [-1/n, 1/n] with the same vote and the same C-bound  (V5).

    A transform, not a bound. w_j = Q(h_j) - Q(-h_j). With `margin` and `voter_margins`, the means of
    y h_j(x), the result is shrunk further, until its empirical margin equals `margin`.

    Returns:
        The scaled weights.

    Raises:
        ValueError: If w is all zeros, or the margin cannot be reached.

    Examples:
        >>> np.round(gp.bounds.quasi_uniform([4, -1]), 4).tolist()
        [0.5, -0.125]
    """
    w = check.vector("w", w)
    if not w.any():
        raise ValueError("w is all zeros, so it defines no vote")
    scaled = w / np.abs(w).max() / w.size
    if margin is None and voter_margins is None:
        return scaled
    if margin is None or voter_margins is None:
        raise ValueError("margin and voter_margins must be given together")
    margin = check.positive("margin", margin)
    reached = float(scaled @ check.vector("voter_margins", voter_margins, w.size))
    if margin > up(reached, 1e-12):
        raise ValueError(
            f"margin must be at most {reached:.6g}, the most that this vote reaches, got {margin}"
        )
    return scaled * min(1.0, margin / reached)


def quasi_uniform_kl(w: ArrayLike) -> float:
    """KL = mean_j kl((1 + n w_j)/2, 1/2), from the uniform prior over n voters and their negatives  (X2).

    An identity, for use in a certificate. It lies between (n/2)|w|^2 and n ln(2) |w|^2. Needs |w_j| <= 1/n.

    Returns:
        The divergence, in nats.

    Raises:
        ValueError: If a weight lies outside ±1/n.

    Examples:
        >>> round(gp.bounds.quasi_uniform_kl([0.5, -0.125]), 4)
        0.3624
    """
    w = check.vector("w", w)
    u = np.abs(w) * w.size
    if u.max() > 1 + check.SINGLE_TOLERANCE:
        raise ValueError(
            f"w must lie in [-1/n, 1/n] = ±{1 / w.size:.6g}, got {np.abs(w).max():.6g}: see quasi_uniform"
        )
    terms = np.full(w.size, math.log(2))
    small = u < 0.5
    large = (u >= 0.5) & (u < 1)
    # Each form keeps its digits at its own end of the interval.
    terms[small] = u[small] * np.arctanh(u[small]) + np.log1p(-(u[small] ** 2)) / 2
    terms[large] = ((1 + u[large]) * np.log1p(u[large]) + (1 - u[large]) * np.log1p(-u[large])) / 2
    return up(float(terms.mean()))

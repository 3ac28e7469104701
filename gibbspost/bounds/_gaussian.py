"""Risk and divergence of a Gaussian posterior over linear classifiers (G6)."""

import numpy as np
from numpy.typing import ArrayLike

from . import _checks as check
from ._numerics import as_risk, up


def gaussian_linear(
    X: ArrayLike, y: ArrayLike, w: ArrayLike, *, prior_mean: ArrayLike | None = None
) -> tuple[float, float]:
    """(risk, kl) = (mean_i Pr[N(0, 1) > y_i w.x_i/|x_i|], |w - prior_mean|^2/2)  (G6).

    These are exact for the posterior N(w, I) and the prior N(prior_mean, I) over classifiers sign(v.x), so
    `seeger(risk, kl, m, delta)` is a certificate. Labels are ±1. A row of zeros is a tie, and so an error.

    Returns:
        The empirical Gibbs risk, and the KL in nats.

    Raises:
        ValueError: If the shapes do not agree, a value is not finite, or a label is not ±1.

    Examples:
        >>> np.round(gp.bounds.gaussian_linear([[1, 0], [-1, 1]], [1, -1], [2, 0]), 4).tolist()
        [0.0507, 2.0]
    """
    from scipy.special import ndtr

    X = check.array("X", X)
    if X.ndim != 2 or X.size == 0:
        raise ValueError(f"X must be two-dimensional and not empty, got shape {X.shape}")
    y = check.vector("y", y, X.shape[0])
    w = check.vector("w", w, X.shape[1])
    if (np.abs(y) != 1).any():
        raise ValueError("y must hold only the labels -1 and +1")
    shift = w if prior_mean is None else w - check.vector("prior_mean", prior_mean, w.size)
    largest = np.abs(X).max(axis=1)
    kept = largest > 0
    rows = X[kept] / largest[kept, None]  # so that the norms neither overflow nor underflow
    losses = np.ones(len(X))
    losses[kept] = ndtr(-y[kept] * (rows @ w) / np.linalg.norm(rows, axis=1))
    return as_risk(losses.mean()), up(float(np.square(shift).sum()) / 2)
